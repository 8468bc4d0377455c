"""Runs training steps, and writes seeded networks to train."""

import numpy as np
from harness import Model, inspect, succeed

CPU = ("--target", "cpu", "--threads", 2)


def given_gradients(plan="model.plan"):
    """A seeded gradient for each output that the plan wants one for."""
    backward = next(entry for entry in inspect(plan)["entries"] if entry["name"] == "backward")
    random = np.random.default_rng(1)
    wanted = [tensor for tensor in backward["inputs"] if tensor["name"].startswith("grad:")]
    return {tensor["name"]: random.standard_normal(tensor["shape"], "f") for tensor in wanted}


def run_step(inputs, *options):
    """The outputs and gradients of one step."""
    np.savez("inputs.npz", **inputs)
    succeed("nncc-run", "model.plan", "--input", "inputs.npz", "-o", "outputs.npz", *options)
    return dict(np.load("outputs.npz"))


def random_network(seed, layers=24):
    """Layers on images of one size, each of which may read any of the last few results."""
    m, random = Model(), np.random.default_rng(seed)
    results = [m.conv("stem", m.input("data", 4, 3, 16, 16), 16)]

    def add_layer(kind, name, x, other):
        channels = x.value.shape[1]
        match kind:
            case "norm":
                return m.relu(f"{name}_relu", m.batch_norm(name, x, fix_gamma=False))
            case "conv":
                return m.conv(name, x, int(random.choice([8, 13, 16])), int(random.choice([1, 3])))
            case "dropout":
                return m.op("Dropout", name, [x], x.value, p=0.3)
            case "tanh":
                return m.op("tanh", name, [x], np.tanh(x.value))
            case "pool":
                pooled = m.pool(name, x, str(random.choice(["max", "avg"])))
                return m.deconv(f"{name}_up", pooled, 8)
            case "concat":
                return m.concat(name, x, m.conv(f"{name}_new", other, 8))
            case "sum":
                return m.add(name, x, m.conv(f"{name}_branch", other, channels, 1))

    kinds = ["norm", "norm", "conv", "dropout", "tanh", "pool", "concat", "sum"]
    for index, kind in enumerate(random.permutation(np.resize(kinds, layers))):
        other = results[random.integers(max(0, len(results) - 6), len(results))]
        results.append(add_layer(kind, f"{kind}{index}", results[-1], other))
    side = m.pool("side", results[layers // 2], "avg")
    return m.returning(m.dense("logits", results[-1], 5), side)
