"""Models that MXNet quantized, against an integer simulation of its formulas and against MXNet."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Literal

from compare.cases import NEEDS_SLOW, Case, Options, Outcome, Skip, Status, attempt_all
from compare.int8_checks import ONE_STEP, near, worst_everywhere
from frameworks import int8, mxnet_zoo
from frameworks.accuracy import Mismatch, distance
from frameworks.environments import MXNET
from frameworks.example import Example
from frameworks.jobs import Product, Worker
from frameworks.simulation.network import LayerError, replay
from frameworks.simulation.values import Mode
from frameworks.workers.protocol import EXPECTED_FILE, INPUTS_FILE, Arrays, load_arrays

# Two runs that round independently are about 1.4 times the rounding noise apart.
_NOISE_MULTIPLE = 3
# Of MXNet's values in a layer, from rounding in float32. More would mean a wrong formula.
_MOST_DIFFERING = 0.02
_QUICK_INPUT_SIDE = 224
# Otherwise `quantize_model` never sees the results of convolutions, and leaves them uncalibrated.
_NO_FUSION_AT_BIND = (("MXNET_SUBGRAPH_BACKEND", "NONE"),)


@dataclass(frozen=True)
class _Recipe:
    network: str
    calibration: Literal["none", "naive", "entropy"]
    dtype: Literal["auto", "int8", "uint8"] = "auto"
    granularity: Literal["tensor-wise", "channel-wise"] = "tensor-wise"
    # By `quantize_net`, or else by `quantize_model`.
    fused: bool = True
    # The version of MXNet whose operator names the file uses.
    spelling: Literal["1.3", "1.9", "2.0"] = "1.9"

    @property
    def name(self) -> str:
        words = [self.network, self.calibration, self.dtype]
        words += [word for word in (self.granularity, self.spelling) if word not in _USUAL]
        return f"{'fused' if self.fused else 'unfused'}/{'-'.join(words)}"


_USUAL = ("tensor-wise", "1.9")
_unfused = partial(_Recipe, fused=False)
_RECIPES = [
    _Recipe("conv", "none"),
    _Recipe("conv", "naive"),
    _Recipe("grouped", "naive"),
    _Recipe("dense", "none"),
    _Recipe("dense", "naive"),
    _Recipe("dense", "naive", granularity="channel-wise"),
    _Recipe("unflattened", "naive"),
    _Recipe("plain", "none"),
    _Recipe("plain", "naive", "uint8"),
    _Recipe("plain", "entropy"),
    _Recipe("dense", "entropy", "int8"),
    _Recipe("residual", "none"),
    _Recipe("residual", "naive"),
    _Recipe("residual", "entropy", granularity="channel-wise"),
    _Recipe("residual", "naive", spelling="2.0"),
    _Recipe("mobile", "naive"),
    _Recipe("branches", "naive"),
    _Recipe("branches", "naive", "int8"),
    _unfused("conv", "naive", "int8"),
    _unfused("conv", "naive", "uint8"),
    _unfused("conv", "none", "uint8", spelling="1.3"),
    _unfused("dense", "none", "int8"),
    _unfused("dense", "naive"),
    _unfused("dense", "none", "int8", spelling="1.3"),
    _unfused("plain", "none", "int8"),
    _unfused("plain", "naive", "uint8"),
    _unfused("plain", "entropy"),
    _unfused("residual", "naive", "int8"),
    _unfused("branches", "naive"),
]


def run(options: Options) -> Iterator[Outcome]:
    # MXNet's results depend on the processor. The oneDNN in it knows only this form of VNNI.
    exact = int8.has_vnni("avx512_vnni")
    small = {r.name: asdict(r) | {"vnni": exact} for r in _RECIPES if options.selects(r.name)}
    published = {}
    for model in mxnet_zoo.find_models(options.models):
        if model.obstacle == mxnet_zoo.QUANTIZED and options.selects(model.name):
            side = max((max(shape) for shape in model.shapes.values()), default=0)
            if side <= _QUICK_INPUT_SIDE or options.slow:
                files = {"symbol": model.symbol, "params": model.trained_params}
                published[model.name] = files | {"shapes": model.shapes, "vnni": exact}
            else:
                yield Outcome(model.name, Status.SKIPPED, NEEDS_SLOW)
    products = Worker("int8.mxnet_small", MXNET, _NO_FUSION_AT_BIND).produce(small)
    products |= Worker("int8.mxnet_published", MXNET).produce(published)
    checks = {
        "simulation": partial(_check_simulation, exact=exact),
        "layers": partial(_check_layers, options=options),
        "whole": partial(_check_whole, options=options),
    }
    cases = [
        Case(f"{name} {aspect}", partial(check, product))
        for name, product in products.items()
        for aspect, check in checks.items()
    ]
    yield from attempt_all(cases, options)


def _check_simulation(product: Product, exact: bool) -> str:
    """The oracle's own test: MXNet goes through the check that nncc's layers do."""
    errors = [LayerError(**error) for error in product.read_json("summary.json")["mxnet_errors"]]
    if not errors:
        raise Skip("MXNet cannot run this graph on a CPU")
    if not exact:
        raise Skip("MXNet saturates without VNNI")
    _within_one_step(errors)
    most = max(errors, key=lambda error: error.differing)
    if most.differing > _MOST_DIFFERING:
        raise Mismatch(f"{most.differing:.1%} of MXNet's values differ in {most.name}")
    return f"MXNet's {len(errors)} layers within a step; at most {most.differing:.2%} differ"


def _check_layers(product: Product, options: Options) -> str:
    summary = product.read_json("summary.json")
    example = replace(_example(product), cut_at=tuple(summary["observable"]))
    variables = load_arrays(product.folder / "weights.npz") | example.inputs()

    def judge(outputs: Arrays) -> float:
        observed = dict(zip(example.cut_at, outputs.values(), strict=True))
        errors = replay(summary["nodes"], variables, observed, Mode())
        _within_one_step(errors)
        return max(error.differing for error in errors)

    share = worst_everywhere(example, int8.UNFUSED, judge, options)
    return f"every layer within a step; at most {share:.2%} differ"


def _check_whole(product: Product, options: Options) -> str:
    example = _example(product)
    references, note = {"the simulation": example.expected()}, ""
    unrounded, unclipped = (
        distance(load_arrays(product.folder / file), example.expected())
        for file in ("unrounded.npz", "unclipped.npz")
    )
    if (file := product.folder / "mxnet.npz").exists():
        mxnet = load_arrays(file)
        theirs = distance(mxnet, example.expected())
        note = f"  MXNet {theirs:.2%}"
        if theirs <= 2 * unrounded:
            references["MXNet"] = mxnet
        else:  # It saturated, or met one of its defects.
            note += " (not compared)"
    # A layer that writes floats is not clipped either.
    unfused, fused = (
        worst_everywhere(example, flags, near(references, _NOISE_MULTIPLE * noise), options)
        for flags, noise in ((int8.UNFUSED, unrounded), ([], max(unrounded, unclipped)))
    )
    return f"{unfused:.2%}  fused {fused:.2%}  noise {unrounded:.2%}{note}"


def _example(product: Product) -> Example:
    folder = product.folder
    return Example(
        folder / "model.json",
        folder / INPUTS_FILE,
        folder / EXPECTED_FILE,
        folder / "model.params",
        cut_at=tuple(product.read_json("summary.json")["cut_at"]),
    )


def _within_one_step(errors: list[LayerError]) -> None:
    if wrong := [error for error in errors if error.steps > ONE_STEP]:
        lines = [f"{e.name}: {e.steps:.2f} steps, {e.differing:.2%} differ" for e in wrong[:5]]
        heading = f"{len(wrong)} of {len(errors)} layers are more than a step from the simulation"
        raise Mismatch("\n".join([heading, *lines]))
