"""nncc-run and nncc-inspect."""

import json
from pathlib import Path

import numpy as np
import pytest
from harness import (
    COMPILE,
    assert_close,
    concat_network,
    inspect,
    refuse,
    residual_network,
    run_plan,
    succeed,
)

RUN = ("nncc-run", "model.plan", "-o", "outputs.npz")


def compiled(model, *options):
    model.save()
    succeed(*COMPILE, *options)
    for name, value in model.inputs.items():
        np.save(name, value)
    return model


@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(lambda x: x.astype("float64"), id="float64"),
        pytest.param(lambda x: x.astype(">f4"), id="big-endian"),
        pytest.param(np.asfortranarray, id="column-major"),
    ],
)
def test_inputs_in_other_forms(convert):
    model = compiled(concat_network())
    np.save("data", convert(model.inputs["data"]))
    succeed(*RUN, "--input", "side=side.npy", "--input", "data=data.npy")
    assert_close(dict(np.load("outputs.npz")), model.outputs())


def test_bytes_become_floats():
    compiled(residual_network(), "--output", "stem")
    pixels = np.arange(768).astype(np.uint8).reshape(1, 3, 16, 16)
    np.testing.assert_equal(run_plan({"data": pixels}), run_plan({"data": pixels.astype("f")}))


def test_only_input_needs_no_name():
    model = compiled(residual_network())
    printed = succeed("nncc-run", "model.plan", "--input", "data.npy").stdout
    assert "softmax_output: float32 1x10" in printed
    assert f"largest:  [{model.values['softmax'].argmax()}] " in printed
    assert f"arena: {inspect()['arena_bytes']} bytes" in printed


def test_shape_chooses_the_entry_point():
    compiled(residual_network(), "--shape", "data=1x3x16x16", "--shape", "data=4x3x16x16")
    for model in map(residual_network, (4, 1, 2)):
        assert_close(run_plan(model.inputs), model.outputs())
    np.save("five", residual_network(batch=5).inputs["data"])
    refuse(*RUN, "--input", "five.npy", saying=["5x3x16x16", "1x3x16x16", "4x3x16x16", "--shape"])


@pytest.mark.parametrize(
    ("inputs", "status", "phrases"),
    [
        (["data=data.npy"], 1, ["side: float32 2x2x9x11", "--input side=FILE.npy"]),
        (["data=side.npy"], 1, ["'data' has shape 2x2x9x11", "takes 2x5x9x11"]),
        (["date=data.npy"], 1, ["no input 'date'", "data: float32", "side: float32"]),
        (["data=absent.npy"], 1, ["'absent.npy'", "No such file"]),
        (["data=model.json"], 1, ["'model.json'", "numpy.save"]),
        (["data=cut.npy"], 1, ["'cut.npy'", "truncated"]),
        (["data=text.npy"], 1, ["'text.npy'", "not a number type"]),
        (["data=data.npy", "data=data.npy"], 2, ["'data' is given twice"]),
        (["data.npy"], 2, ["2 inputs", "--input NAME=data.npy"]),
    ],
)
def test_bad_inputs(inputs, status, phrases):
    compiled(concat_network())
    Path("cut.npy").write_bytes(Path("data.npy").read_bytes()[:-1])
    np.save("text", np.array(["one"]))
    Path("outputs.npz").write_text("older")
    refuse(*RUN, *(f"--input={argument}" for argument in inputs), status=status, saying=phrases)


def test_output_never_replaces_the_plan():
    compiled(residual_network())
    refuse("nncc-run", "model.plan", "--input", "data.npy", "-o", "model.plan", status=2)


def test_bench_makes_up_inputs():
    compiled(concat_network(), "--threads", 2)
    command = ("nncc-run", "model.plan", "--bench", "--json", "--seconds", 0, "--threads", 1)
    report = json.loads(succeed(*command).stdout)
    assert min(report[key] for key in ("median_ms", "load_ms", "peak_rss_bytes")) > 0
    assert report["threads"] == 1
    assert [output["name"] for output in report["outputs"]] == ["second_output", "right_output"]


def test_profile_lists_every_step():
    compiled(residual_network())
    command = ("nncc-run", "model.plan", "--profile", "--seconds", 0)
    names = [step["name"] for step in inspect()["entries"][0]["steps"]]
    steps = json.loads(succeed(*command, "--json").stdout)["steps"]
    assert [step["name"] for step in steps] == names
    assert "reference" not in [step["implementation"] for step in steps]
    rows = succeed(*command).stdout.splitlines()[1:]
    assert all(map(str.endswith, rows, names))


def test_inspect_json():
    model = compiled(concat_network(), "--target", "reference")
    plan = inspect()
    assert plan["format_version"] >= 1
    assert plan["target"] == "reference"
    for key, tensors in [("inputs", model.inputs), ("outputs", model.outputs())]:
        assert plan[key] == [
            {"name": name, "dtype": "float32", "shape": list(value.shape)}
            for name, value in tensors.items()
        ]
    assert 0 < plan["weight_bytes"] < Path("model.plan").stat().st_size


def test_inspect_finds_the_peak():
    # The reference kernels need no scratch. At the pooling, 32x16x16 and 32x8x8 floats are live.
    compiled(residual_network(), "--target", "reference", "--disable-pass", "plan-tile-bands")
    plan = inspect()
    entry = plan["entries"][0]
    peak = entry["steps"][entry["peak_step"]]
    assert (peak["name"], peak["live_bytes"], plan["live_bound_bytes"]) == ("pool", 40960, 40960)
    live = [("stem + stem_norm + stem_relu", 32768), ("pool", 8192)]
    assert [(piece["name"], piece["bytes"]) for piece in entry["live_at_peak"]] == live

    table, at_peak = succeed("nncc-inspect", "model.plan").stdout.split("Live at the peak")
    rows = [line.split(maxsplit=5) for line in table.strip().splitlines()[-len(entry["steps"]) :]]
    assert [(row[1], int(row[3]), row[5]) for row in rows] == [
        (step["kernel"], step["live_bytes"], step["name"]) for step in entry["steps"]
    ]
    rows = [line.split(maxsplit=3) for line in at_peak.splitlines()[2:]]
    assert [(row[3], int(row[0])) for row in rows] == live
