"""Calibrates small models, and reads what the compiler made of them."""

import csv
from pathlib import Path

import numpy as np
from harness import inspect, succeed
from onnx_harness import COMPILE

CALIBRATE = (*COMPILE, "--int8", "--force-int8", "--calibrate", "data.npz")


def calibrate(data, *options):
    """Compiles model.onnx with every layer in int8, saving ranges.csv. Returns the report."""
    np.savez("data.npz", **data)
    return succeed(*CALIBRATE, "--save-ranges", "ranges.csv", *options).stdout


def read_rows():
    with Path("ranges.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def write_rows(rows):
    with Path("ranges.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0].keys())
        writer.writeheader()
        writer.writerows(rows)


def saved_range(tensor):
    (row,) = (row for row in read_rows() if row["tensor"] == tensor)
    return np.float32(row["min"]), np.float32(row["max"])


def layer_types():
    """The types of the input and the weight, for each layer of model.plan."""
    steps = inspect()["entries"][0]["steps"]
    kernels = {"conv", "conv_transpose", "dense", "matmul"}
    found = [step for step in steps if step["kernel"] in kernels and step["samples"] == 1]
    # A layer that runs in bands has several steps.
    layers = {n if s["loop"] is None else (s["loop"], s["name"]): s for n, s in enumerate(found)}
    return [tuple(step["input_dtypes"][:2]) for step in layers.values()]


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)
