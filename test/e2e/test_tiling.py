"""Plans that run in bands of rows, against the same networks on whole tensors."""

from pathlib import Path

import numpy as np
import pytest
from harness import assert_close, inspect, refuse, run_plan, succeed
from int8_harness import calibrate
from onnx_harness import COMPILE, noise, save

WHOLE = ("--disable-pass", "plan-tile-bands")


class RandomNetwork:
    """Windows of every kind on an image of odd sizes, with branches that join again or leave."""

    def __init__(self, seed, height=None):
        self.random = np.random.default_rng(seed)
        self.lines, self.weights = [], {}
        self.shape = (1, 3, height or int(self.random.integers(150, 260)), 2 * self.pick(30, 45) + 1)
        self.channels, self.least_side = 3, min(self.shape[2:])
        x = self.conv("x", self.pick(16, 24, 33), self.window(self.pick(1, 3, 7)))
        self.outputs = []
        for _ in range(self.pick(3, 5, 7)):
            x = self.pick(self.windowed, self.pooled, self.residual, self.inverted, self.joined)(x)
            if self.pick(0, 0, 0, 0, 1):
                self.outputs.append(x)
        self.outputs.append(self.conv(x, 2, "kernel_shape = [1, 1]"))

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def node(self, operator, attributes, *inputs):
        name = f"t{len(self.lines)}"
        settings = f"<{attributes}>" if attributes else ""
        self.lines.append(f"[{name}] {name} = {operator} {settings} ({', '.join(inputs)})")
        return name

    def window(self, size, *, keeps_size=False, dilates=True):
        is_roomy = self.least_side > 24
        dilation = self.pick(1, 1, 2) if dilates and is_roomy else 1
        stride = self.pick(1, 2, 2, 3) if is_roomy and not keeps_size else 1
        reach = (size - 1) * dilation
        before = [int(self.random.integers(min(reach, size - 1) + 1)) for _ in range(2)]
        if keeps_size or not is_roomy:
            before = [max(pad, reach - size + 1) for pad in before]
            after = [reach - pad for pad in before]
        else:
            after = [int(self.random.integers(size)) for _ in before]
            self.least_side = (self.least_side - reach) // stride
        dilations = f", dilations = {[dilation] * 2}" if dilates else ""
        return f"kernel_shape = {[size] * 2}, strides = {[stride] * 2}, pads = {before + after}{dilations}"

    def conv(self, x, filters, window, *, depthwise=False):
        size = int(window.partition("[")[2].partition(",")[0])
        depth, number = 1 if depthwise else self.channels, len(self.lines)
        self.weights[f"w{number}"] = noise(filters, depth, size, size, seed=number) / size / depth**0.5
        self.weights[f"b{number}"] = noise(filters, seed=number) / 4
        self.channels = filters
        groups = f", group = {filters}" if depthwise else ""
        return self.node("Conv", window + groups, x, f"w{number}", f"b{number}")

    def activated(self, x):
        return self.node(self.pick("Relu", "Relu", "HardSwish", "Abs"), "", x)

    def windowed(self, x):
        return self.activated(self.conv(x, self.pick(8, 20, 48), self.window(self.pick(1, 2, 3, 3))))

    def pooled(self, x):
        window = f"{self.window(self.pick(2, 3), dilates=False)}, ceil_mode = {self.pick(0, 1)}"
        if self.pick(0, 1):
            return self.node("MaxPool", window, x)
        return self.node("AveragePool", f"{window}, count_include_pad = {self.pick(0, 1)}", x)

    def residual(self, x):
        channels = self.channels
        y = self.activated(self.conv(x, 48, self.window(3, keeps_size=True)))
        y = self.conv(y, channels, self.window(3, keeps_size=True))
        return self.activated(self.node("Add", "", x, y))

    def inverted(self, x):
        y = self.activated(self.conv(x, 72, self.window(1, keeps_size=True)))
        y = self.activated(self.conv(y, 72, self.window(self.pick(3, 5)), depthwise=True))
        return self.conv(y, 16, self.window(1, keeps_size=True))

    def joined(self, x):
        channels = self.channels
        y = self.conv(x, 12, self.window(3, keeps_size=True))
        self.channels += channels
        return self.node("Concat", "axis = 1", x, y)

    def save(self):
        outputs = ", ".join(f"float[] {name}" for name in self.outputs)
        body = "\n".join(self.lines)
        save(f"(float{list(self.shape)} x) => ({outputs}) {{ {body} }}", 19, **self.weights)
        return {"x": noise(*self.shape)}


def steps():
    return inspect()["entries"][0]["steps"]


def ways_to_tile(*options):
    """Compiles for each preference and for some budgets, and yields after each."""
    arenas = []
    for preference in (WHOLE, (), ("--prefer", "speed"), ("--prefer", "memory")):
        succeed(*COMPILE, *options, "--threads", 3, *preference)
        arenas.append(inspect()["arena_bytes"])
        yield
    whole, least = arenas[0], arenas[-1]
    assert least < whole
    assert any(step["turns"] > 1 for step in steps())
    for share in (0.1, 0.5):
        budget = int(least + share * (whole - least))
        succeed(*COMPILE, *options, "--threads", 3, "--memory-budget", budget)
        assert inspect()["arena_bytes"] <= budget
        yield


@pytest.mark.parametrize("seed", range(12))
def test_float_bands_agree_with_the_reference(seed):
    inputs = RandomNetwork(seed).save()
    succeed(*COMPILE, "--target", "reference", *WHOLE)
    expected = run_plan(inputs)
    for _ in ways_to_tile():
        for name, actual in run_plan(inputs).items():
            assert np.abs(actual - expected[name]).max() <= 5e-5 * np.abs(expected[name]).max()


@pytest.mark.parametrize("seed", range(12, 18))
def test_int8_bands_give_the_same_integers(seed):
    inputs = RandomNetwork(seed).save()
    calibrate(inputs, *WHOLE)
    expected = run_plan(inputs)
    for _ in ways_to_tile("--int8", "--force-int8", "--ranges", "ranges.csv"):
        assert_close(run_plan(inputs), expected)


def test_lanes_run_on_fewer_threads():
    np.savez("inputs.npz", **RandomNetwork(3, height=600).save())
    succeed(*COMPILE, "--threads", 3)
    assert {step["lane"] for step in steps()} == {0, 1, 2}
    results = []
    for threads in (1, 2, 3):
        run = ("nncc-run", "model.plan", "--input", "inputs.npz", "-o", "outputs.npz")
        assert "extra" not in succeed(*run, "--threads", threads, OMP_NUM_THREADS="3").stdout
        results.append(dict(np.load("outputs.npz")))
        assert_close(results[-1], results[0])


def test_plan_and_arena_do_not_grow_with_the_height():
    sizes = set()
    for height in (864, 8 * 864):
        RandomNetwork(1, height).save()
        succeed(*COMPILE, "--prefer", "memory")
        sizes.add((len(steps()), inspect()["arena_bytes"], Path("model.plan").stat().st_size))
    assert len(sizes) == 1


def test_never_cuts_what_needs_the_whole_image():
    text = """(float[1, 3, 200, 90] x) => (float[] y) {
        a = Conv <pads = [1, 1, 1, 1]> (x, w)
        [norm] n = InstanceNormalization(a, b, b)
        g = GlobalAveragePool(n)
        e = Mul(a, g)
        r = Add(e, n)
        y = Conv(r, v)
    }"""
    save(text, w=noise(32, 3, 3, 3), b=noise(32), v=noise(2, 32, 3, 3))
    inputs = {"x": noise(1, 3, 200, 90)}
    succeed(*COMPILE, "--target", "reference", *WHOLE)
    expected = run_plan(inputs)
    succeed(*COMPILE, "--prefer", "memory")
    assert_close(run_plan(inputs), expected)
    assert [step["loop"] for step in steps() if step["kernel"] == "normalize"] == [None]


def test_impossible_budget_names_one_that_works():
    RandomNetwork(2).save()
    Path("model.plan").unlink(missing_ok=True)
    message = refuse(*COMPILE, "--memory-budget", "1kB", saying=["bands of"])
    least = int(message.partition("reached is ")[2].split()[0])
    succeed(*COMPILE, "--memory-budget", least)
    assert inspect()["arena_bytes"] <= least
