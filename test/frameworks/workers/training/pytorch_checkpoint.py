"""Loads saved weights into a PyTorch module, and predicts."""

from pathlib import Path

import torch

from frameworks.workers.protocol import EXPECTED_FILE, Job, load_arrays, save_arrays, serve
from frameworks.workers.pytorch import modules as pytorch_modules


def predict(job: Job, folder: Path) -> None:
    model = pytorch_modules.build(job["module"]).eval()
    model.load_state_dict({n: torch.from_numpy(v) for n, v in load_arrays(job["params"]).items()})
    with torch.no_grad():
        output = model(torch.from_numpy(load_arrays(job["inputs"])["data"]))
    save_arrays(folder / EXPECTED_FILE, {"output": output.numpy()})


if __name__ == "__main__":
    serve(predict)
