"""Times what pytorch_compile has made."""

import torch
from torch._inductor import aoti_load_package

from frameworks.workers.protocol import Arrays, Job
from frameworks.workers.timing.loop import Run, serve_timing


def load(job: Job, inputs: Arrays) -> Run:
    torch.set_num_threads(job["threads"])
    torch.set_grad_enabled(False)
    model = aoti_load_package(job["model"])
    tensors = [torch.from_numpy(value) for value in inputs.values()]
    return lambda: model(*tensors)


if __name__ == "__main__":
    serve_timing(load)
