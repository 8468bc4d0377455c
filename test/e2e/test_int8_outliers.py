"""Calibration evens out a transformer's outlying channels, and leaves in float what it cannot."""

from pathlib import Path

import numpy as np
import onnx
from harness import run_plan, succeed
from int8_harness import layer_types, read_rows, relative_error, write_rows
from onnx_harness import COMPILE, evaluate, noise, save

WIDTH = 64
TABLE = ("--int8", "--isa=avx512_vnni", "--ranges=ranges.csv")


def calibrate_layer(tokens, weight):
    save("(float[1, 200, 64] x) => (float[] y) { y = MatMul(x, w) }", w=weight)
    np.savez("data.npz", x=tokens)
    return succeed(*COMPILE, *TABLE[:2], "--calibrate=data.npz", "--save-ranges=ranges.csv").stdout


def error_on(tokens):
    return relative_error(
        run_plan({"x": tokens})["y"], evaluate(onnx.load("model.onnx"), {"x": tokens})["y"]
    )


def test_large_channels_move_into_the_weight():
    sizes = np.where(np.arange(WIDTH) % 20 == 0, np.float32(100), np.float32(1))
    tokens = noise(1, 200, WIDTH) * sizes
    report = calibrate_layer(tokens, noise(WIDTH, WIDTH) / sizes[:, None])
    assert "evened out for 1 layers; 0 stay in float" in report
    assert layer_types() == [("uint8", "int8")]
    assert error_on(tokens) < 0.02

    calibrated = Path("model.plan").read_bytes()
    succeed(*COMPILE, *TABLE)
    assert Path("model.plan").read_bytes() == calibrated
    write_rows([row for row in read_rows() if "[" not in row["tensor"]])
    succeed(*COMPILE, *TABLE)
    assert error_on(tokens) > 0.2


def test_a_layer_with_one_huge_token_stays_in_float():
    tokens = noise(1, 200, WIDTH)
    tokens[0, 0] *= 200
    assert "1 stay in float" in calibrate_layer(tokens, noise(WIDTH, WIDTH))
    assert layer_types() == [("float32", "float32")]
    succeed(*COMPILE, *TABLE, "--force-int8")
    assert layer_types() == [("uint8", "int8")]
