"""Writes small MXNet models, computes their results with NumPy, and runs the programs on them."""

import contextlib
import json
import os
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np

COMPILE = ("nncc", "model.json", "-o", "model.plan")


def execute(*command, **environment):
    return subprocess.run(
        [str(word) for word in command],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=120,
        check=False,
    )


def succeed(*command, **environment):
    result = execute(*command, **environment)
    assert result.returncode == 0, result.stderr
    return result


def refuse(*command, status=1, saying=()):
    """Expects one error that has each phrase of `saying`, and no change to any file."""

    def files():
        return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}

    before = files()
    result = execute(*command)
    assert result.returncode == status, result.stderr
    assert result.stderr.startswith("error: ")
    assert result.stderr.count("error: ") == 1
    for phrase in saying:
        assert phrase in result.stderr
    assert not result.stdout
    assert files() == before
    return result.stderr


def read_terminal(screen, terminal):
    """Closes both ends of a pseudo-terminal, and gives all that it was shown."""
    os.close(terminal)
    shown = b""
    # Linux ends a terminal's output with an error.
    with contextlib.suppress(OSError):
        while part := os.read(screen, 4096):
            shown += part
    os.close(screen)
    return shown


def inspect(plan="model.plan"):
    return json.loads(succeed("nncc-inspect", plan, "--json").stdout)


def run_plan(inputs, plan="model.plan"):
    np.savez("inputs.npz", **inputs)
    succeed("nncc-run", plan, "--input", "inputs.npz", "-o", "outputs.npz")
    return dict(np.load("outputs.npz"))


def assert_close(actual, expected):
    """Compares arrays, or dictionaries of them, to 1e-5 of the largest magnitude."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for name in expected:
            assert_close(actual[name], expected[name])
    else:
        assert actual.shape == expected.shape
        assert np.abs(actual - expected).max() <= 1e-5 * np.abs(expected).max()


def encode_array(array, form="v2"):
    rank, sizes = array.ndim, array.shape
    header = {
        "legacy": struct.pack(f"<I{rank}I", rank, *sizes),
        "v1": struct.pack(f"<II{rank}q", 0xF993FAC8, rank, *sizes),
        "v2": struct.pack(f"<Iii{rank}q", 0xF993FAC9, 0, rank, *sizes),
        "v3": struct.pack(f"<Iii{rank}q", 0xF993FACA, 0, rank, *sizes),
    }[form]
    dtype = ["float32", "float64", "float16"].index(array.dtype.name)
    return header + struct.pack("<iii", 1, 0, dtype) + array.tobytes()


def encode_params(records):
    """A .params file, from names and encoded arrays."""
    names = b"".join(struct.pack("<Q", len(name.encode())) + name.encode() for name in records)
    count = struct.pack("<Q", len(records))
    return struct.pack("<QQ", 0x112, 0) + count + b"".join(records.values()) + count + names


def windows(x, kernel, stride, pad, fill=0.0):
    """The windows of an image batch, as N x C x H x W x kernel x kernel."""
    padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=fill)
    every = np.lib.stride_tricks.sliding_window_view(padded, (kernel, kernel), axis=(2, 3))
    return every[:, :, ::stride, ::stride]


class Tensor(NamedTuple):
    node: int
    value: np.ndarray


class Model:
    """A symbol that computes each node's value as the node is added.

    Weights are drawn apart from inputs, so they are the same at every input shape."""

    def __init__(self):
        self.nodes, self.heads, self.weights, self.inputs, self.values = [], [], {}, {}, {}
        self.random = np.random.default_rng(0)

    def op(self, op, name, inputs, value, **attributes):
        node = {"op": op, "name": name, "inputs": [[x.node, 0, 0] for x in inputs]}
        if attributes:
            node["attrs"] = {key: str(setting) for key, setting in attributes.items()}
        self.nodes.append(node)
        self.values[name] = value
        return Tensor(len(self.nodes) - 1, value)

    def input(self, name, *shape):
        value = np.random.default_rng([len(self.inputs), *shape]).standard_normal(shape, "f")
        self.inputs[name] = value
        return self.op("null", name, [], value.astype(float), __shape__=shape)

    def weight(self, name, *shape, low=-1.0, prefix="arg:"):
        # float16 holds these exactly, so every stored type gives the same results.
        value = self.random.uniform(low, 1, shape) / np.sqrt(np.prod(shape[1:]))
        self.weights[prefix + name] = value = value.astype("e").astype("f")
        return self.op("null", name, [], value.astype(float))

    def conv(self, name, x, filters, kernel=3, stride=1):
        w = self.weight(f"{name}_weight", filters, x.value.shape[1], kernel, kernel)
        b = self.weight(f"{name}_bias", filters)
        y = np.einsum("nchwij,fcij->nfhw", windows(x.value, kernel, stride, kernel // 2), w.value)
        sizes = {"kernel": (kernel,) * 2, "stride": (stride,) * 2, "pad": (kernel // 2,) * 2}
        y += b.value[:, None, None]
        return self.op("Convolution", name, [x, w, b], y, num_filter=filters, **sizes)

    def deconv(self, name, x, filters):
        """Doubles the image's size, with a 4x4 kernel."""
        batch, channels, height, width = x.value.shape
        w = self.weight(f"{name}_weight", channels, filters, 4, 4)
        y = np.zeros((batch, filters, 2 * height + 2, 2 * width + 2))
        for i, j in np.ndindex(4, 4):
            tap = np.einsum("nchw,cf->nfhw", x.value, w.value[:, :, i, j])
            y[:, :, i : i + 2 * height : 2, j : j + 2 * width : 2] += tap
        sizes = {"kernel": (4, 4), "stride": (2, 2), "pad": (1, 1)}
        return self.op(
            "Deconvolution", name, [x, w], y[..., 1:-1, 1:-1], num_filter=filters, **sizes
        )

    def batch_norm(self, name, x, **attributes):
        channels = x.value.shape[1]
        operands = [
            self.weight(f"{name}_gamma", channels),
            self.weight(f"{name}_beta", channels),
            self.weight(f"{name}_moving_mean", channels, prefix="aux:"),
            self.weight(f"{name}_moving_var", channels, low=0.1, prefix="aux:"),
        ]
        gamma, beta, mean, variance = (operand.value[:, None, None] for operand in operands)
        gamma = 1 if attributes.get("fix_gamma", True) else gamma
        y = (x.value - mean) / np.sqrt(variance + attributes.get("eps", 1e-3)) * gamma + beta
        return self.op("BatchNorm", name, [x, *operands], y, **attributes)

    def pool(self, name, x, pool_type):
        """3x3 with stride 2. An average counts the padding."""
        each = windows(x.value, 3, 2, 1, -np.inf if pool_type == "max" else 0)
        y = each.max((4, 5)) if pool_type == "max" else each.mean((4, 5))
        sizes = {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1)}
        return self.op("Pooling", name, [x], y, pool_type=pool_type, **sizes)

    def dense(self, name, x, units):
        rows = x.value.reshape(len(x.value), -1)
        w = self.weight(f"{name}_weight", units, rows.shape[1])
        b = self.weight(f"{name}_bias", units)
        y = rows @ w.value.T + b.value
        return self.op("FullyConnected", name, [x, w, b], y, num_hidden=units)

    def relu(self, name, x):
        return self.op("Activation", name, [x], np.maximum(x.value, 0), act_type="relu")

    def add(self, name, x, y):
        return self.op("elemwise_add", name, [x, y], x.value + y.value)

    def concat(self, name, *pieces):
        y = np.concatenate([piece.value for piece in pieces], axis=1)
        return self.op("Concat", name, pieces, y, num_args=len(pieces))

    def softmax_output(self, name, x):
        label = self.op("null", f"{name}_label", [], None)
        y = np.exp(x.value)
        return self.op("SoftmaxOutput", name, [x, label], y / y.sum(1, keepdims=True))

    def returning(self, *heads):
        self.heads = heads
        return self

    def node(self, name):
        return next(node for node in self.nodes if node["name"] == name)

    def outputs(self):
        return {self.nodes[head.node]["name"] + "_output": head.value for head in self.heads}

    def symbol(self):
        return {
            "nodes": self.nodes,
            "arg_nodes": [i for i, node in enumerate(self.nodes) if node["op"] == "null"],
            "heads": [[head.node, 0, 0] for head in self.heads],
            "attrs": {"mxnet_version": ["int", 10901]},
        }

    def save(self, symbol=None):
        Path("model.json").write_text(json.dumps(symbol or self.symbol()))
        records = {name: encode_array(array) for name, array in self.weights.items()}
        Path("model.params").write_bytes(encode_params(records))
        return self

    def check(self, *options):
        """Compiles the saved files, runs the plan and compares. Returns the compiler's result."""
        result = succeed(*COMPILE, *options)
        assert_close(run_plan(self.inputs), self.outputs())
        return result


def residual_network(batch=1):
    m = Model()
    x = m.conv("stem", m.input("data", batch, 3, 16, 16), 32)
    x = m.relu("stem_relu", m.batch_norm("stem_norm", x, fix_gamma=False, eps=2e-5))
    x = m.pool("pool", x, "max")
    y = m.relu("inner_relu", m.conv("inner", x, 16, kernel=1))
    y = m.batch_norm("outer_norm", m.conv("outer", y, 32))
    x = m.relu("block", m.add("sum", x, y))
    x = m.add("self_sum", m.conv("self", x, 32), x)
    logits = m.dense("logits", m.pool("average", x, "avg"), 10)
    return m.returning(m.softmax_output("softmax", logits))


def concat_network():
    m = Model()
    x = m.relu("stem_relu", m.conv("stem", m.input("data", 2, 5, 9, 11), 7))
    x = m.concat("first", x, m.conv("left", x, 13), m.input("side", 2, 2, 9, 11))
    y = m.conv("right", m.relu("first_relu", m.batch_norm("first_norm", x)), 22, kernel=1)
    return m.returning(m.concat("second", m.add("sum", y, x), x), y)


def deconvolution_network():
    m = Model()
    skip = m.relu("down_relu", m.conv("down", m.input("data", 1, 3, 12, 20), 16))
    x = m.deconv("up", m.conv("bottom", skip, 24, stride=2), 16)
    x = m.relu("up_relu", m.add("sum", m.batch_norm("up_norm", x), skip))
    return m.returning(m.deconv("mask", x, 3))


NETWORKS = [residual_network, concat_network, deconvolution_network]
