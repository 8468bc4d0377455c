"""Calibration data, range tables, and what the compiler says about int8."""

import pty
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import read_terminal, refuse, run_plan, succeed
from int8_harness import (
    CALIBRATE,
    calibrate,
    layer_types,
    read_rows,
    relative_error,
    saved_range,
    write_rows,
)
from onnx_harness import COMPILE, evaluate, noise, parse, save

REUSE = (*COMPILE, "--int8", "--force-int8", "--ranges", "ranges.csv")


def two_layers(batch=4, **weights):
    text = f"""(float[{batch}, 16] x) => (float[{batch}, 8] y) {{
        [first] a = MatMul(x, w)
        [hidden] r = Relu(a)
        [second] y = MatMul(r, v)
    }}"""
    return save(text, **{"w": noise(16, 32), "v": noise(32, 8)} | weights)


def two_inputs():
    text = """(float[4, 16] x, float[4, 8] z) => (float[4, 8] y) {
        [left] a = MatMul(x, w)
        [right] b = MatMul(z, v)
        [product] y = Mul(a, b)
    }"""
    save(text, w=noise(16, 8), v=noise(8, 8))


def plan_bytes():
    return Path("model.plan").read_bytes()


@pytest.mark.parametrize(
    ("method", "low", "high"), [("minmax", 12, 12), ("entropy", 2.5, 6), ("percentile", 2.9, 3.3)]
)
def test_only_minmax_keeps_an_outlier(method, low, high):
    model, x = two_layers(batch=256), noise(2048, 16)
    x[1000, 3] = 12
    options = ["--percentile", 99.9] if method == "percentile" else []
    calibrate({"x": x}, "--calibration", method, *options)
    assert low <= saved_range("x")[1] <= high
    inputs = {"x": noise(256, 16)}
    assert relative_error(run_plan(inputs)["y"], evaluate(model, inputs)["y"]) < 0.05


@pytest.mark.parametrize("shape", [(1, 16), (11, 16), (3, 4, 16)])
def test_every_sample_counts_and_nothing_else_does(shape):
    # Had a partial batch been filled with zeros, they would give 100.
    text = """(float[4, 16] x) => (float[4, 8] y) { [layer] y = Gemm(x, w, b) }"""
    save(text, w=-np.ones((16, 8), "f"), b=np.full(8, 100, "f"))
    x = np.ones(shape, "f")
    x.flat[-1] = 9
    report = calibrate({"x": x})
    assert f"on {x.size // 16} sample" in report
    assert saved_range("x")[1] == 9
    assert saved_range("layer")[1] == (76 if x.size == 16 else 84)


def test_a_partial_batch_weighs_no_more_than_its_samples():
    x = noise(257, 16)
    x[-1] = 50
    ranges = []
    for batch in (257, 256):
        two_layers(batch)
        calibrate({"x": x}, "--calibration", "percentile", "--percentile", 99)
        ranges.append(saved_range("x"))
    assert ranges[1] == pytest.approx(ranges[0], rel=0.05)


def test_inputs_are_matched_by_name():
    two_inputs()
    x, z = noise(6, 16), 10 * noise(6, 8)
    calibrate({"z": z, "x": x})
    assert saved_range("x") == (x.min(), x.max())
    assert saved_range("z") == (z.min(), z.max())


@pytest.mark.parametrize(
    ("count", "phrase"), [(None, "no array 'z'"), (12, "12 samples"), (7, "7 samples")]
)
def test_every_input_needs_as_many_samples(count, phrase):
    two_inputs()
    np.savez("data.npz", x=noise(6, 16), **({"z": noise(count, 8)} if count else {}))
    refuse(*CALIBRATE, saying=["data.npz", phrase])


def test_file_formats_give_the_same_plan():
    two_layers()
    x = noise(9, 16)
    calibrate({"x": x})
    expected = plan_bytes()
    np.save("plain.npy", x)
    np.savez_compressed("compressed.npz", x)
    for path in ("plain.npy", "compressed.npz"):
        succeed(*CALIBRATE[:-1], path)
        assert plan_bytes() == expected


def ending_in(value):
    x = noise(10, 16)
    x[-1, -1] = value
    return {"x": x}


@pytest.mark.parametrize(
    ("data", "phrases"),
    [
        ({"x": noise(4, 15)}, ["4x15", "4x16"]),
        (ending_in(np.nan), ["sample 9", "NaN"]),
        ({"x": noise(0, 16)}, ["empty"]),
        ({}, ["empty"]),
    ],
)
def test_bad_data_is_refused(data, phrases):
    two_layers()
    np.savez("data.npz", **data)
    refuse(*CALIBRATE, "--save-ranges", "ranges.csv", saying=["data.npz", *phrases])


def test_a_constant_zero_tensor_is_harmless():
    two_layers()
    zeros = {"x": np.zeros((4, 16), "f")}
    for method in ("minmax", "entropy"):
        report = calibrate(zeros, "--calibration", method)
        assert not re.search(r"\b(nan|inf)\b", report)
        assert not run_plan(zeros)["y"].any()


def test_saved_ranges_reproduce_the_plan_until_edited():
    two_layers()
    calibrate({"x": noise(9, 16)}, "--calibration", "entropy")
    expected, rows = plan_bytes(), read_rows()
    succeed(*REUSE)
    assert plan_bytes() == expected

    write_rows(rows[::-1])
    np.savez("other.npz", x=5 * noise(3, 16))
    assert "on 3 samples" in succeed(*REUSE, "--calibrate", "other.npz").stdout
    assert plan_bytes() == expected

    write_rows([row | {"max": 100} if row["tensor"] == "hidden" else row for row in rows])
    succeed(*REUSE)
    assert plan_bytes() != expected


def test_bad_tables_are_refused():
    two_layers()
    calibrate({"x": noise(4, 16)})
    first, second, *rest = read_rows()
    for replacement, phrases in [
        ([], ["no range", f"'{second['tensor']}'"]),
        ([second | {"max": "wide"}], ["ranges.csv:3", "'wide'"]),
        ([second | {"min": "nan"}], ["ranges.csv:3", "finite"]),
        ([second | {"min": 2, "max": 1}], ["ranges.csv:3", "above"]),
        ([second, second], ["ranges.csv:4", "twice"]),
    ]:
        write_rows([first, *replacement, *rest])
        refuse(*REUSE, saying=["ranges.csv", *phrases])


def test_report_names_the_layer_at_fault():
    # One huge channel, which the second layer ignores, takes up its input's whole range.
    w, v = noise(16, 32), noise(32, 8)
    w[:, 0] *= 300
    v[0] = 0
    model, inputs = two_layers(batch=32, w=w, v=v), {"x": noise(32, 16)}

    def measure(*options):
        report = calibrate(inputs, *options)
        error = 100 * relative_error(run_plan(inputs)["y"], evaluate(model, inputs)["y"])
        assert float(re.search(r"error +([\d.]+)% of y", report)[1]) == pytest.approx(
            error, abs=0.01
        )
        return error, re.search(r"worst +[\d.]+% from (\S+)", report)[1]

    before, culprit = measure()
    assert culprit == "second"
    after, _ = measure("--keep-float", culprit)
    assert layer_types() == [("uint8", "int8"), ("float32", "float32")]
    assert after < before / 10


@pytest.mark.parametrize(
    ("between", "options"),
    [("MaxPool <kernel_shape = [3], pads = [1, 1]>", ["--keep-float", "second"]), ("Erf", [])],
    ids=["kept_after_a_pool", "rounded_before_a_map"],
)
def test_report_leaves_no_large_error_unexplained(between, options):
    w, v = noise(8, 8, 1), noise(8, 8, 1, seed=1)
    w[0] *= 300
    v[:, 0] = 0
    text = f"""(float[1, 8, 64] x) => (float[1, 8, 64] y) {{
        [first] a = Conv(x, w)
        p = {between} (a)
        [second] y = Conv(p, v)
    }}"""
    save(text, w=w, v=v)
    report = calibrate({"x": noise(1, 8, 64)}, *options)
    error = float(re.search(r"error +([\d.]+)% of y", report)[1])
    assert error < 4 * float(re.search(r"worst +([\d.]+)%", report)[1]), report


def test_report_counts_a_matmul():
    save("(float[9, 9] x) => (float[9, 9] y) { [product] y = MatMul(x, x) }")
    assert "1 of 1 layers" in calibrate({"x": noise(9, 9)})


def test_keep_float_needs_a_layer():
    two_layers()
    np.savez("data.npz", x=noise(4, 16))
    refuse(*CALIBRATE, "--keep-float", "secnod", saying=["'secnod'", "'second'"])


def test_progress_shows_only_on_a_terminal():
    two_layers()
    np.savez("data.npz", x=noise(12, 16))
    piped = succeed(*CALIBRATE)
    assert not piped.stderr
    assert "Calibrating" not in piped.stdout

    screen, terminal = pty.openpty()
    subprocess.run(CALIBRATE, stdout=subprocess.DEVNULL, stderr=terminal, timeout=120, check=True)
    shown = read_terminal(screen, terminal)
    assert re.search(rb"Calibrating \[#+\] 3/3", shown)
    assert shown.endswith(b"\r\x1b[K")


def test_any_name_survives_the_table_and_is_no_formula():
    names = [" in", "in ", "in", "=1+1", "-x", "@x", "'=x", 'a,"b', "last"]
    body = " ".join(f"t{n + 1} = MatMul(t{n}, w)" for n in range(len(names)))
    model = parse(f"(float[4, 8] t0) => (float[] t{len(names)}) {{ {body} }}", w=noise(8, 8))
    for name, maker, reader in zip(names, model.graph.node, model.graph.node[1:], strict=False):
        maker.name = maker.output[0] = reader.input[0] = name
    onnx.save(model, "model.onnx")
    calibrate({"t0": noise(4, 8)})
    calibrated = Path("model.plan").read_bytes()
    assert not [row for row in read_rows() if row["tensor"].lstrip().startswith(tuple("=+-@"))]
    succeed(*COMPILE, "--int8", "--force-int8", "--ranges=ranges.csv")
    assert Path("model.plan").read_bytes() == calibrated
