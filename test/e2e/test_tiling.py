"""Plans that run in bands of rows, against the same networks on whole tensors."""

from pathlib import Path

import numpy as np
import pytest
from harness import assert_close, inspect, refuse, run_plan, succeed
from int8_harness import calibrate
from onnx_harness import COMPILE, evaluate, noise, save
from tiling_harness import RandomNetwork

WHOLE = ("--disable-pass", "plan-tile-bands")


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


@pytest.mark.parametrize("threads", [2, 3, 4])
def test_smaller_shapes_fit_in_the_arena_of_the_largest(threads):
    text = """(float[1, 3, h, w] x) => (float[] y) {
        a = Conv(x, first)
        r = Relu(a)
        p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (r)
        b = Conv(p, second)
        c = Conv(b, third)
        y = Conv(c, last)
    }"""
    sizes = {"first": (10, 3, 3), "second": (16, 10, 3), "third": (32, 16, 3), "last": (2, 32, 1)}
    save(text, **{name: noise(*size, size[-1]) for name, size in sizes.items()})
    shapes = [f"--shape=x=1x3x{3 * side}x{4 * side}" for side in range(96, 30, -8)]
    succeed(*COMPILE, "--threads", threads, shapes[0])
    largest = inspect()["arena_bytes"]
    succeed(*COMPILE, "--threads", threads, *reversed(shapes))
    assert inspect()["arena_bytes"] <= largest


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


def test_thin_bands_do_not_repack_a_matrix_again_and_again():
    text = """(float[12, 384, 64] q, float[12, 64, 384] k) => (float[] y) {
        a = Transpose <perm = [1, 0, 2]> (q)
        b = MatMul(a, w)
        c = Transpose <perm = [1, 0, 2]> (b)
        scores = MatMul(c, k)
        p = Softmax(scores)
        y = MatMul(p, v)
    }"""
    save(text, w=noise(64, 64), v=noise(12, 384, 64))
    for kernel, options in (("attention", []), ("matmul", ["--disable-pass=nn-fuse-attention"])):
        succeed(*COMPILE, "--threads", 2, *options)
        assert max(step["turns"] for step in steps() if step["kernel"] == kernel) <= 12


def test_impossible_budget_names_one_that_works():
    RandomNetwork(2).save()
    Path("model.plan").unlink(missing_ok=True)
    message = refuse(*COMPILE, "--memory-budget", "1kB", saying=["bands of"])
    least = int(message.partition("reached is ")[2].split()[0])
    succeed(*COMPILE, "--memory-budget", least)
    assert inspect()["arena_bytes"] <= least


ENLARGING = {
    "nearest": 'u = Resize(d, "", twice)',
    "linear": 'u = Resize <mode = "linear"> (d, "", twice)',
    "aligned corners": """u = Resize
        <mode = "linear", coordinate_transformation_mode = "align_corners"> (d, "", twice)""",
    "transposed 2x2": "u = ConvTranspose <strides = [2, 2]> (d, two)",
    "transposed 4x4": "u = ConvTranspose <strides = [2, 2], pads = [1, 1, 1, 1]> (d, four)",
}


def save_u_net(enlarging):
    text = f"""(float[1, 3, h, w] x) => (float[] y) {{
        a = Conv <pads = [1, 1, 1, 1]> (x, first)
        skip = Relu(a)
        d = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (skip, down)
        {ENLARGING[enlarging]}
        joined = Concat <axis = 1> (skip, u)
        y = Conv <pads = [1, 1, 1, 1]> (joined, last)
    }}"""
    sizes = {
        "first": (16, 3, 3),
        "down": (16, 16, 3),
        "two": (16, 16, 2),
        "four": (16, 16, 4),
        "last": (2, 32, 3),
    }
    weights = {name: noise(*size, size[-1]) / 8 for name, size in sizes.items()}
    save(text, twice=np.float32([1, 1, 2, 2]), **weights)


def whole_results(*shape):
    inputs = {"x": noise(*shape)}
    succeed(
        *COMPILE,
        "--target=reference",
        *WHOLE,
        "--disable-pass=nn-lighten-pooling",
        f"--shape=x={shape}",
    )
    return inputs, run_plan(inputs)


@pytest.mark.parametrize("enlarging", ENLARGING)
def test_bands_cross_what_enlarges(enlarging):
    save_u_net(enlarging)
    inputs, expected = whole_results(1, 3, 402, 64)
    for _ in ways_to_tile("--shape=x=1x3x402x64"):
        assert_close(run_plan(inputs), expected)
    succeed(*COMPILE, "--shape=x=1x3x402x64", "--prefer=memory", "--threads=1")
    # Not even the smallest of its images exists whole.
    assert inspect()["arena_bytes"] < 4 * 16 * 201 * 32


@pytest.mark.parametrize("enlarging", ["nearest", "transposed 4x4"])
def test_bands_cross_what_enlarges_at_any_size(enlarging):
    save_u_net(enlarging)
    cases = [whole_results(1, 3, *size) for size in [(402, 64), (2, 2), (250, 38), (36, 64)]]
    succeed(*COMPILE, "--shape=x=1x3x2..402x2..64", "--prefer=memory", "--threads=1")
    assert inspect()["arena_bytes"] < 4 * 16 * 201 * 32
    for inputs, expected in cases:
        assert_close(run_plan(inputs), expected)


@pytest.mark.parametrize("activation", ["Identity", "Relu"])
def test_a_large_image_need_not_exist_whole_to_be_pooled(activation):
    text = f"""(float[1, 3, h, w] x) => (float[] y) {{
        a = Conv(x, widen)
        b = {activation}(a)
        mean = GlobalAveragePool(b)
        gate = Sigmoid(mean)
        c = Mul(b, gate)
        y = Conv(c, last)
    }}"""
    save(text, widen=noise(32, 3, 1, 1), last=noise(2, 32, 1, 1))
    inputs, expected = whole_results(1, 3, 400, 200)
    succeed(*COMPILE, "--shape=x=1x3x400x200", "--memory-budget=1MB")
    assert_close(run_plan(inputs), expected)


def test_bands_at_any_size_follow_many_strides():
    chain = " ".join(f"x{n + 1} = Conv <strides = [2]> (x{n}, w)" for n in range(9))
    model = save(f"(float[1, 8, t] x0) => (float[] x9) {{ {chain} }}", w=noise(8, 8, 3) / 5)
    succeed(*COMPILE, "--dim=t=2000..200000", "--prefer=memory")
    assert inspect()["arena_bytes"] < 4 * 8 * 100000
    inputs = {"x0": noise(1, 8, 30001)}
    assert_close(run_plan(inputs), evaluate(model, inputs))
