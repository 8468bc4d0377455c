"""Times whole steps of fine-tuning, in PyTorch or with nncc's Trainer."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from frameworks.workers.protocol import Job, import_nncc, save_arrays
from frameworks.workers.pytorch import finetuning
from frameworks.workers.timing.loop import durations_ms, status_bytes
from frameworks.workers.timing.pytorch_training import CHANNELS_LAST, checkpoint_blocks


def _in_pytorch(job: Job, module: torch.nn.Module, batch: finetuning.Batch) -> Callable[[], float]:
    if "images" in batch:
        if job["recompute"]:
            checkpoint_blocks(module)
        layout = CHANNELS_LAST[batch["images"].dim()]
        module.to(memory_format=layout)
        batch = {"images": batch["images"].contiguous(memory_format=layout)}
    elif job["recompute"]:
        module.gradient_checkpointing_enable({"use_reentrant": False})
    return partial(finetuning.step_in_pytorch, module, finetuning.optimizer_for(job, module), batch)


def main(job: Job) -> dict[str, float]:
    torch.set_num_threads(job["threads"])
    module, batch = finetuning.build(job), finetuning.random_batch(job, job["shape"])
    figures = {}
    if (options := job.get("trainer")) is None:
        step = _in_pytorch(job, module, batch)
    else:
        start, optimizer = time.perf_counter(), finetuning.optimizer_for(job, module)
        trainer = import_nncc(job).torch.Trainer(module, optimizer, batch, **options)
        figures["compile_seconds"] = time.perf_counter() - start
        trainer.save_plan(job["plan"])
        save_arrays(Path(job["inputs"]), batch)
        step = partial(trainer.step, **batch)
    # The first step touches its memory for the first time.
    figures["step_ms"] = min(durations_ms(step, 0, job["steps"]))
    return figures | {"peak_bytes": status_bytes("VmHWM")}


if __name__ == "__main__":
    print(json.dumps(main(json.load(sys.stdin))))
