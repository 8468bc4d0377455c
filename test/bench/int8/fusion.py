"""One int8 convolution with a float result: its dequantize fused and not, and in MXNet."""

import re
import statistics
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import groupby, product
from pathlib import Path

import numpy as np

from bench.report import Report
from bench.table import Cell, print_table
from bench.timers import Peer, Settings, Timer, Timing, interleave, ratio, within
from frameworks import int8, mxnet_zoo
from frameworks.accuracy import Mismatch
from frameworks.environments import MXNET, SetupError
from frameworks.nncc import Plan, temporary_plan
from frameworks.workers.protocol import Arrays, save_arrays

Shape = tuple[int, ...]

_GRID = [
    (batch, channels, size, size)
    for channels, size, batch in product(
        (1, 3, 16, 64), (32, 64, 128, 248, 512, 1024), (1, 3, 8, 32, 64)
    )
    if 4 * batch * channels * size * size <= 1e9
]
_VARIANTS = {"fused": ["--force-int8"], "unfused": ["--force-int8", *int8.UNFUSED]}
_LEAST_NOISE = 0.03
_TARGET_SPEEDUP = 1.5
_MOST_ERROR = 0.05


@dataclass(frozen=True)
class _Row:
    fused_ms: float
    unfused_ms: float
    # Unfused time over fused, and the share by which it may be off.
    gain: float
    noise: float
    mxnet_ms: float | None
    fused_error: float
    unfused_error: float
    fired: bool


def run(settings: Settings, only: re.Pattern[str]) -> Report:
    shapes = [shape for shape in _GRID if only.search(_name(shape))]
    if not shapes:
        raise SetupError("--only matches no shape")
    rows = {}

    def cells() -> Iterator[list[Cell]]:
        for _, group in groupby(shapes, key=lambda shape: shape[1]):
            for shape, row in _measure_model(list(group), settings):
                rows[_name(shape)] = row
                times = [row.fused_ms, row.unfused_ms, row.gain, 100 * row.noise]
                peer = [row.mxnet_ms, row.mxnet_ms and row.mxnet_ms / row.fused_ms]
                yield [_name(shape), *times, *peer, 100 * row.fused_error, 100 * row.unfused_error]

    titles = ["Input", "Fused ms", "Unfused ms", "Unfused / fused", "Noise %"]
    titles += ["MXNet* ms", "MXNet* / fused", "Fused error %", "Unfused error %"]
    print_table(titles, cells())
    print("* MXNet 1.9.1, which predates MXNet's own form of this fusion")
    return Report({name: asdict(row) for name, row in rows.items()}, _verdicts(rows))


def _measure_model(shapes: list[Shape], settings: Settings) -> Iterator[tuple[Shape, _Row]]:
    """Shapes with one channel count share their weights, and one MXNet process."""
    model, params = mxnet_zoo.workload("convolution", (1, shapes[0][1], 3, 3))
    mxnet_ms = {}
    if settings.mxnet:
        job = settings.peer_job(model=model, params=params, shapes=shapes)
        for shape, figures in zip(shapes, Peer("timing.mxnet_int8", MXNET).ask(job), strict=True):
            if figures["error"] > _MOST_ERROR:
                raise Mismatch(f"MXNet's error at {_name(shape)} is {figures['error']:.2g}")
            mxnet_ms[shape] = figures["median_ms"]
    with temporary_plan() as fused, temporary_plan() as unfused:
        plans = {"fused": fused, "unfused": unfused}
        trial = _Trial(model, params, fused.folder / "ranges.csv", plans, settings)
        for sample_shape, group in groupby(shapes, key=lambda shape: shape[1:]):
            sample, exact = trial.calibrate((1, *sample_shape))
            for shape in group:
                trial.compile(shape)
                ours, base = trial.time(shape[0], sample, exact)
                yield (
                    shape,
                    _Row(
                        fused_ms=ours.median_ms,
                        unfused_ms=base.median_ms,
                        gain=ratio(base, ours),
                        noise=_noise(ours, base),
                        mxnet_ms=mxnet_ms.get(shape),
                        fused_error=ours.error,
                        unfused_error=base.error,
                        fired=_writes_floats(fused) is True and _writes_floats(unfused) is False,
                    ),
                )


@dataclass(frozen=True)
class _Trial:
    model: Path
    params: Path
    ranges: Path
    plans: dict[str, Plan]
    settings: Settings

    def calibrate(self, shape: Shape) -> tuple[np.ndarray, Arrays]:
        """Saves the ranges of one sample. Returns another, and its result in float."""
        random, plan = np.random.default_rng(0), self.plans["fused"]
        seen, unseen = ({"data": random.random(shape, np.float32) * 2 - 1} for _ in range(2))
        samples = plan.folder / "calibration.npz"
        save_arrays(samples, seen)
        saving = [*int8.calibrated_on(samples), "--force-int8", "--save-ranges", str(self.ranges)]
        self._compile(plan, shape, saving)
        samples.unlink()
        self._compile(plan, shape, [])
        return unseen["data"], plan.run(unseen)

    def compile(self, shape: Shape) -> None:
        for name, plan in self.plans.items():
            self._compile(plan, shape, ["--int8", "--ranges", str(self.ranges), *_VARIANTS[name]])

    def time(self, batch: int, sample: np.ndarray, exact: Arrays) -> tuple[Timing, Timing]:
        inputs = {"data": np.repeat(sample, batch, axis=0)}
        timers = {name: self._timer(plan, inputs, exact) for name, plan in self.plans.items()}
        fused, unfused = interleave(timers, {}, self.settings.rounds).values()
        # Among a hundred shapes some lose by chance, so a loss has to repeat.
        if _is_slower(ratio(unfused, fused), _noise(fused, unfused)):
            fused, unfused = interleave(timers, {}, 2 * self.settings.rounds).values()
        return fused, unfused

    def _timer(self, plan: Plan, inputs: Arrays, exact: Arrays) -> Timer:
        """The outputs are checked once, since saving them takes far longer than a round."""
        ((name, samples),) = plan.run(inputs).items()
        if not (samples == samples[:1]).all():
            raise Mismatch("equal samples gave unequal results")
        error = within(_MOST_ERROR)({name: samples[:1]}, exact)
        return lambda: plan.report({}, self.settings.bench_options) | {"error": error}

    def _compile(self, plan: Plan, shape: Shape, options: list[str]) -> None:
        common = ["--params", str(self.params), "--shape", f"data={_name(shape)}"]
        plan.compile(self.model, [*common, *options, *self.settings.nncc_options])


def _name(shape: Shape) -> str:
    return "x".join(map(str, shape))


def _writes_floats(plan: Plan) -> bool | None:
    """None if the convolution is not in int8 at all."""
    layers = int8.layers(plan)
    if not layers or not all(map(int8.is_int8, layers)):
        return None
    return all(layer["dtype"] == "float32" for layer in layers)


def _noise(*timings: Timing) -> float:
    """Twice the way from the best round to the median, which one stalled round cannot inflate."""
    spreads = [2 * (1 - min(timing.rounds_ms) / timing.median_ms) for timing in timings]
    return max(_LEAST_NOISE, *spreads)


def _is_slower(gain: float, noise: float) -> bool:
    return gain * (1 + noise) < 1


def _verdicts(rows: dict[str, _Row]) -> dict[str, bool]:
    gain = statistics.geometric_mean(row.gain for row in rows.values())
    exceptions = {
        "the fusion fired, and only when enabled": [n for n, r in rows.items() if not r.fired],
        f"fused is never slower beyond noise (unfused / fused: {gain:.2f} in geometric mean)": [
            name for name, row in rows.items() if _is_slower(row.gain, row.noise)
        ],
        "fused is closer to the float result": [
            name for name, row in rows.items() if not row.fused_error < row.unfused_error
        ],
    }
    verdicts = {
        target + (f"; not at {', '.join(names)}" if names else ""): not names
        for target, names in exceptions.items()
    }
    if speedups := [row.mxnet_ms / row.fused_ms for row in rows.values() if row.mxnet_ms]:
        speedup = statistics.geometric_mean(speedups)
        target = f"at least {_TARGET_SPEEDUP} times as fast as MXNet 1.9.1 in geometric mean"
        verdicts[f"{target}: {speedup:.2f}"] = speedup >= _TARGET_SPEEDUP
    return verdicts
