"""Calibration data that nncc has to refuse, or to survive."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from compare.cases import Case, Options
from frameworks import int8
from frameworks.accuracy import Mismatch
from frameworks.jobs import Product
from frameworks.nncc import Plan, Refusal, temporary_plan
from frameworks.workers.protocol import INPUTS_FILE, Arrays, load_arrays, save_arrays

METHODS = ("minmax", "entropy", "percentile")

Change = Callable[[np.ndarray], np.ndarray]

# How to spoil the samples, and a regular expression for the cause that nncc must give.
_REFUSED: dict[str, tuple[Change, str]] = {
    "wrong-shape": (lambda x: x[..., 1:], r"shape|\d+x\d+"),
    "nan": (lambda x: np.where(x == x[-1].max(), np.float32("nan"), x), "nan|finite"),
    "empty": (lambda x: x[:0], "empty|no samples"),
}


def cases(options: Options) -> Iterator[Case]:
    checks = {name: partial(_check_refusal, *entry) for name, entry in _REFUSED.items()}
    checks |= {f"zeros-{method}": partial(_check_zeros, method, options) for method in METHODS}
    for name, check in checks.items():
        if options.selects(f"calibration/{name}"):
            product = int8.small_onnx_models(["network"])["network"]
            yield Case(f"calibration/{name}", partial(check, product))


def _check_refusal(change: Change, cause: str, product: Product) -> str:
    try:
        with temporary_plan() as plan:
            _compile(plan, product, change, [])
    except Refusal as refusal:
        if not re.search(cause, refusal.reason, re.IGNORECASE):
            raise Mismatch(f"the refusal does not match '{cause}': {refusal.reason}") from None
        return "refused, as it should be"
    raise Mismatch("the data was accepted")


def _check_zeros(method: str, options: Options, product: Product) -> str:
    """A zero or infinite scale would lose the biases, which are all that reaches the output."""
    with temporary_plan(keep_in=options.keep) as plan:
        zeros = _compile(plan, product, np.zeros_like, ["--force-int8", "--calibration", method])
        for inputs in (zeros, load_arrays(product.folder / INPUTS_FILE)):
            (output,) = plan.run(inputs).values()
            if not (np.isfinite(output).all() and output.any()):
                raise Mismatch(f"the output is all zeros, or not finite: {output.ravel()[:5]}")
    return "finite outputs"


def _compile(plan: Plan, product: Product, change: Change, flags: list[str]) -> Arrays:
    samples = {n: change(value) for n, value in load_arrays(product.folder / INPUTS_FILE).items()}
    file = plan.folder / "calibration.npz"
    save_arrays(file, samples)
    plan.compile(product.folder / "model.onnx", int8.calibrated_on(file) + flags)
    return samples
