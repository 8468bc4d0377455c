"""Times frozen TorchScript in PyTorch, with its oneDNN layouts and fusions, and no autograd."""

from collections.abc import Callable

import torch

from tools.frameworks.workers.protocol import Arrays, Job
from tools.frameworks.workers.timing import serve_timing


def load(job: Job, inputs: Arrays) -> Callable[[], object]:
    torch.set_num_threads(job["threads"])
    torch.set_grad_enabled(False)
    model = torch.jit.optimize_for_inference(torch.jit.load(job["model"]))
    tensors = [torch.from_numpy(value) for value in inputs.values()]
    return lambda: model(*tensors)


if __name__ == "__main__":
    serve_timing(load)
