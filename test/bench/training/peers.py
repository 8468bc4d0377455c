"""A training step in PyTorch and in MXNet, in each of the ways that their users would run it."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench.timers import KEEPING_ALLOCATOR, Figures, Peer, Settings, Timers
from bench.training.checks import Agreement
from bench.training.workloads import Workload
from frameworks import mxnet_zoo
from frameworks.environments import MXNET, PYTORCH_PEER
from frameworks.jobs import WorkerError
from frameworks.workers.protocol import Job

_PYTORCH = Peer("timing.pytorch_training", PYTORCH_PEER)
_MXNET = Peer("timing.mxnet_training", MXNET)


def peers(workload: Workload, settings: Settings, inputs: Path, agreement: Agreement) -> Timers:
    common = settings.peer_job(
        inputs=inputs, input_gradient=workload.input_gradient, recompute=False, least_steps=1
    )

    def time_it(title: str, peer: Peer, job: Job) -> Figures:
        try:
            figures, results = peer.time(common | job)
        except WorkerError as error:
            print(f"{title}: {error}", file=sys.stderr)
            return {}
        agreement.check(title, "mxnet" if peer is _MXNET else "pytorch", results)
        return figures

    def time_tuned(title: str, job: Job) -> Figures:
        """The allocator that keeps freed memory is the faster, and the default one the leaner."""
        lean = time_it(title, _PYTORCH, job | {"seconds": 0})
        # Only the second step finds memory to use again.
        keeping = replace(_PYTORCH, variables=KEEPING_ALLOCATOR)
        fast = time_it(title, keeping, job | {"least_steps": 2})
        return lean and fast and lean | {"step_ms": min(lean["step_ms"], fast["step_ms"])}

    timers: Timers = {}
    if settings.pytorch:
        state = None if workload.from_mxnet else workload.files()[1]
        job: Job = {"module": workload.in_pytorch, "state": state, "channels_last": True}
        for title, recompute in (("PyTorch", False), ("PyTorch, checkpointed", True)):
            timers[title] = partial(time_tuned, title, job | {"recompute": recompute})
        title = "PyTorch, its defaults"
        timers[title] = partial(time_it, title, _PYTORCH, job | {"channels_last": False})
    if settings.mxnet:
        _, params = mxnet_zoo.workload(workload.in_mxnet, workload.shape)
        for title, recompute in (("MXNet", False), ("MXNet, mirrored", True)):
            job = {"network": workload.in_mxnet, "params": params, "recompute": recompute}
            timers[title] = partial(time_it, title, _MXNET, job)
    return timers
