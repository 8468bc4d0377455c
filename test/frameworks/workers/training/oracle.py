"""Records what a framework's training gives, and how far rounding alone can move each result.

Results are named as nncc-run names them, with `statistic:NAME` for a running statistic after
training, and `change:NAME` for what an optimizer has added to a weight.
"""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from frameworks.workers.protocol import EXPECTED_FILE, INPUTS_FILE, Arrays, save_arrays

# The weights before training.
STATE_FILE = "state.npz"
NOISE_FILE = "noise.json"
# Relative, and a little more than the rounding errors that float32 gathers in a deep network.
_NUDGE = 3e-6

Train = Callable[[Arrays, type], Arrays]


def record(folder: Path, train: Train, inputs: Arrays, precise_type: type | None) -> None:
    """`precise_type` is for deep networks: the widest float that the framework can run one in.

    There a ReLU whose input is within rounding of 0 may go either way, which changes the gradients
    before it by much more than rounding. Nudging the inputs both ways flips those same ReLUs.
    """
    expected = train(inputs, precise_type or np.float32)
    variants = []
    if precise_type:
        variants = [train(_nudged(inputs, by), precise_type) for by in (_NUDGE, -_NUDGE)]
        variants.append(train(inputs, np.float32))
    noise = {
        name: max((float(np.linalg.norm(other[name] - value)) for other in variants), default=0)
        for name, value in expected.items()
    }
    save_arrays(folder / INPUTS_FILE, inputs)
    save_arrays(folder / EXPECTED_FILE, converted(expected, np.float32))
    (folder / NOISE_FILE).write_text(json.dumps(noise))


def converted(arrays: Arrays, float_type: type) -> Arrays:
    return {n: a.astype(float_type) if a.dtype.kind == "f" else a for n, a in arrays.items()}


def is_continuous(value: np.ndarray) -> bool:
    """Whole numbers are taken for indices, classes or conditions, which have no gradient."""
    return bool(np.any(value % 1))


def split(inputs: Arrays, batches: int) -> list[Arrays]:
    return [{n: np.split(a, batches)[i] for n, a in inputs.items()} for i in range(batches)]


def _nudged(inputs: Arrays, by: float) -> Arrays:
    random = np.random.default_rng(0)
    return {
        name: value * (1 + by * random.standard_normal(value.shape))
        if is_continuous(value) and not name.startswith("grad:")
        else value
        for name, value in inputs.items()
    }
