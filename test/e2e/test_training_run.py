"""Training plans in nncc-run, nncc-inspect and the C API."""

import json
import os
import pty
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import (
    assert_close,
    encode_array,
    encode_params,
    inspect,
    refuse,
    residual_network,
    succeed,
)
from onnx_harness import COMPILE, noise, save

RUN = ("nncc-run", "model.plan")
TRAIN = (*RUN, "--data", "data.npz", "--learning-rate", 0.1)
SGD = ("--loss", "cross-entropy", "--optimizer", "sgd")
ADAM = ("--loss", "cross-entropy", "--optimizer", "adam")
BATCH, FEATURES, CLASSES = 4, 6, 3
INITIAL = {"w": noise(FEATURES, CLASSES), "b": noise(CLASSES)}


def linear(*options):
    text = (
        f"(float[{BATCH}, {FEATURES}] x) => (float[{BATCH}, {CLASSES}] y) {{ y = Gemm(x, w, b) }}"
    )
    save(text, **INITIAL)
    return succeed(*COMPILE, "--train", *options)


def samples(count, save_as=np.savez):
    data = {"x": noise(count, FEATURES), "label": noise(count, CLASSES, seed=1).argmax(1)}
    save_as("data.npz", **data)
    return data


def loss_and_gradients(weights, data, rows=slice(None)):
    """Of the linear model, under cross-entropy."""
    x, wanted = data["x"][rows].astype(float), np.eye(CLASSES)[data["label"][rows]]
    p = np.exp(x @ weights["w"] + weights["b"])
    p /= p.sum(1, keepdims=True)
    slope = (p - wanted) / len(x)
    return -(wanted * np.log(p)).sum(1).mean(), {"w": x.T @ slope, "b": slope.sum(0)}


def sgd(momentum=0.0, decay=0.0):
    velocity = dict.fromkeys(INITIAL, 0)

    def direction(name, weight, gradient, _step):
        velocity[name] = momentum * velocity[name] + gradient + decay * weight
        return velocity[name]

    return direction


def adam(betas=(0.9, 0.999), epsilon=1e-8, decay=0.0):
    mean, variance = dict.fromkeys(INITIAL, 0), dict.fromkeys(INITIAL, 0)

    def direction(name, weight, gradient, step):
        gradient = gradient + decay * weight
        mean[name] = betas[0] * mean[name] + (1 - betas[0]) * gradient
        variance[name] = betas[1] * variance[name] + (1 - betas[1]) * gradient**2
        spread = np.sqrt(variance[name] / (1 - betas[1] ** step))
        return mean[name] / (1 - betas[0] ** step) / (spread + epsilon)

    return direction


def train_in_numpy(data, groups, direction, scale=1.0):
    """Updates once for each group of batches. Returns the weights and each batch's loss."""
    weights, losses = dict(INITIAL), []
    for step, group in enumerate(groups, 1):
        results = [loss_and_gradients(weights, data, rows) for rows in group]
        losses += [loss for loss, _ in results]
        for name, weight in weights.items():
            gradient = scale * np.mean([gradients[name] for _, gradients in results], axis=0)
            weights[name] = weight - 0.1 * direction(name, weight, gradient, step)
    return weights, losses


def batches(count):
    return [range(BATCH * i, BATCH * (i + 1)) for i in range(count)]


def report_of(*command):
    return json.loads(succeed(*command, "--json").stdout)


def trained(*options, command=TRAIN):
    succeed(*command, *options, "--save-weights", "weights.npz")
    return dict(np.load("weights.npz"))


def deep(*options):
    """Has every kind of variable, and enough layers for a budget to matter."""
    layers = "".join(
        f"c{i} = Conv <pads = [1, 1, 1, 1]> (h{i}, w{i})\n h{i + 1} = Tanh(c{i})\n"
        for i in range(6)
    )
    text = f"""(float[4, 8, 12, 12] h0) => (float[4, 3] y) {{
        {layers}
        n, m, v = BatchNormalization <training_mode = 1> (h6, scale, shift, mean, variance)
        p = GlobalAveragePool(n)
        f = Flatten(p)
        ratio = Constant <value = float {{0.25}}> ()
        training = Constant <value = bool {{1}}> ()
        d = Dropout(f, ratio, training)
        y = MatMul(d, head)
    }}"""
    weights = {f"w{i}": noise(8, 8, 3, 3, seed=i) / 8 for i in range(6)}
    weights |= {name: noise(8, seed=i) for i, name in enumerate(["scale", "shift", "mean"])}
    save(text, **weights, variance=1 + noise(8) ** 2, head=noise(8, 3))
    data = {"h0": noise(14, 8, 12, 12), "label": np.arange(14) % 3}
    np.savez("data.npz", **data)
    np.savez("batch.npz", **{name: array[:4] for name, array in data.items()})
    return succeed(*COMPILE, "--train", *ADAM, *options)


def test_one_step_saves_the_gradients_from_before_the_update():
    linear(*SGD, "--input-gradient", "x")
    data = samples(BATCH)
    weights = trained("--learning-rate", 0.1, "-o", "out.npz", command=(*RUN, "--input=data.npz"))
    loss, gradients = loss_and_gradients(INITIAL, data)
    out = dict(np.load("out.npz"))
    assert list(out)[:3] == ["y", "loss", "grad:x"]
    assert out["loss"] == pytest.approx(loss, rel=1e-5)
    assert_close({name: out[f"grad:{name}"] for name in INITIAL}, gradients)
    assert_close(weights, {name: INITIAL[name] - 0.1 * gradients[name] for name in INITIAL})


def test_one_step_from_a_given_gradient():
    linear()
    x, given = noise(BATCH, FEATURES), noise(BATCH, CLASSES)
    np.save("x", x)
    np.save("given", given)
    refuse(*RUN, "--input=x=x.npy", saying=["--input grad:y=FILE.npy"])
    assert not succeed(*RUN, "--input=x=x.npy", "--input=grad:y=given.npy", "-o", "out.npz").stderr
    assert_close(np.load("out.npz")["grad:w"], x.T @ given)


@pytest.mark.parametrize(
    ("options", "optimizer"),
    [
        (SGD, sgd),
        ((*SGD, "--momentum", 0.9, "--weight-decay", 0.05), lambda: sgd(0.9, 0.05)),
        (ADAM, adam),
        (
            (*ADAM, "--betas", "0.5,0.8", "--epsilon", 0.01, "--weight-decay", 0.05),
            lambda: adam((0.5, 0.8), 0.01, 0.05),
        ),
    ],
    ids=["sgd", "momentum", "adam", "adam_with_options"],
)
def test_optimizers_follow_numpy(options, optimizer):
    linear(*options)
    data = samples(3 * BATCH)
    report = report_of(*TRAIN, "--epochs", 2, "--save-weights", "weights.npz")
    weights, losses = train_in_numpy(data, [[rows] for rows in 2 * batches(3)], optimizer())
    assert_close(dict(np.load("weights.npz")), weights)
    assert [epoch["epoch"] for epoch in report["epochs"]] == [1, 2]
    means = [np.mean(losses[:3]), np.mean(losses[3:])]
    assert [epoch["loss"] for epoch in report["epochs"]] == pytest.approx(means, rel=1e-4)


def test_accumulation_averages_a_shorter_last_group_too():
    linear(*SGD)
    data, each = samples(5 * BATCH), batches(5)
    expected, _ = train_in_numpy(data, [each[:3], each[3:]], sgd(), scale=0.5)
    assert_close(trained("--accumulate", 3, "--gradient-scale", 0.5), expected)


@pytest.mark.parametrize(
    ("options", "phrase", "last"),
    [([], "3 is dropped", []), (["--last-batch", "fill"], "3 is filled", [[[4, 5, 6, 4]]])],
)
def test_short_last_batch(options, phrase, last):
    linear(*SGD)
    data = samples(7)
    result = succeed(*TRAIN, *options, "--save-weights", "weights.npz")
    assert phrase in result.stdout
    assert re.search(r"^epoch 1: mean loss \d", result.stdout, re.MULTILINE)
    assert not result.stderr
    assert_close(dict(np.load("weights.npz")), train_in_numpy(data, [batches(1), *last], sgd())[0])


def test_shuffling_takes_every_sample_once_with_its_label():
    linear(*SGD)
    samples(5 * BATCH)
    assert_close(trained("--accumulate", 5, "--shuffle"), trained("--accumulate", 5))


def test_shuffling_depends_on_the_seed_and_the_epoch():
    linear(*SGD)
    samples(2 * BATCH - 1)

    def losses(*options):
        # The weights stand still, so the loss tells which samples were dropped.
        report = report_of(*TRAIN[:-1], 0, "--epochs", 5, *options)
        return [epoch["loss"] for epoch in report["epochs"]]

    assert len(set(losses())) == 1
    assert len(set(losses("--shuffle"))) > 2
    assert losses("--shuffle") == losses("--shuffle", "--seed=0") != losses("--shuffle", "--seed=1")


@pytest.mark.parametrize("order", [[], ["--shuffle"]])
def test_file_formats_give_the_same_weights(order):
    linear(*SGD)
    data, options = samples(3 * BATCH + 1), ("--epochs", 3, *order)
    expected = trained(*options)
    np.save("x", data["x"].astype(">f8"))
    np.save("label", data["label"].astype(np.uint8))
    separate = (*RUN, "--data=label=label.npy", "--data=x=x.npy", "--learning-rate", 0.1)
    np.testing.assert_equal(trained(*options, command=separate), expected)
    samples(3 * BATCH + 1, np.savez_compressed)
    np.testing.assert_equal(trained(*options), expected)
    assert ("temporary file" in succeed(*TRAIN, *options).stderr) == bool(order)


@pytest.mark.parametrize(
    ("save_as", "order"),
    [(np.savez, []), (np.savez, ["--shuffle"]), (np.savez_compressed, ["--shuffle"])],
)
def test_data_is_not_held_in_memory(save_as, order):
    width = 1 << 14
    save(f"(float[4, {width}] x) => (float[4, 2] y) {{ y = MatMul(x, w) }}", w=noise(width, 2))
    succeed(*COMPILE, "--train", *SGD)

    def peak(count):
        save_as("data.npz", x=np.zeros((count, width), "f"), label=np.zeros(count, int))
        return report_of(*TRAIN, *order)["peak_rss_bytes"]

    assert peak(512) - peak(4) < 512 * width * 4 / 4


def test_progress_shows_on_a_terminal():
    linear(*SGD)
    samples(3 * BATCH + 1)
    screen, terminal = pty.openpty()
    command = [*map(str, TRAIN), "--epochs=2", "--evaluate"]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, timeout=120, check=True)
    shown = os.read(screen, 4096)
    os.close(terminal)
    os.close(screen)
    assert re.search(rb"Epoch 2 \[#+\] 3/3.*Evaluating \[#+\] 4/4", shown)


def test_warns_if_nothing_is_saved():
    linear(*SGD)
    samples(BATCH)
    for source in ("--data", "--input"):
        printed = succeed(*RUN, source, "data.npz", "--learning-rate", 0.1).stderr
        assert re.match("warning: .*--save-weights", printed)


def test_evaluation_covers_every_sample():
    linear("--loss", "cross-entropy")
    data = samples(2 * BATCH + 3)
    data["label"][0] = -1
    np.savez("data.npz", **data)
    scores = data["x"] @ INITIAL["w"] + INITIAL["b"]
    correct = (scores.argmax(1) == data["label"]).sum()
    assert f"{correct} of 10" in succeed(*RUN, "--evaluate", "--data", "data.npz").stdout

    np.save("x", data["x"])
    assert "accuracy" not in report_of(*RUN, "--evaluate", "--data", "x.npy", "-o", "out.npz")
    assert_close(dict(np.load("out.npz")), {"y": scores})
    samples(BATCH)
    succeed(*RUN, "--evaluate", "--input", "data.npz", "-o", "out.npz")
    assert_close(np.load("out.npz")["y"], noise(BATCH, FEATURES) @ INITIAL["w"] + INITIAL["b"])


def test_evaluation_follows_training():
    linear(*SGD)
    data = samples(5 * BATCH + 1)
    options = ("--epochs", 9, "--evaluate", "-o", "out.npz", "--save-weights", "weights.npz")
    report, weights = report_of(*TRAIN, *options), np.load("weights.npz")
    scores = data["x"] @ weights["w"] + weights["b"]
    assert_close(np.load("out.npz")["y"], scores)
    assert report["accuracy"] == pytest.approx((scores.argmax(1) == data["label"]).mean())


@pytest.mark.parametrize(("loss", "has_accuracy"), [("cross-entropy", True), ("mse", False)])
def test_accuracy_of_each_position(loss, has_accuracy):
    w, x = noise(3, 2, 1), noise(3, 2, 5)
    save("(float[2, 2, 5] x) => (float[2, 3, 5] y) { y = Conv(x, w) }", w=w)
    succeed(*COMPILE, "--train", "--loss", loss)
    scores = np.einsum("oc,ncp->nop", w[..., 0], x)
    np.savez("data.npz", x=x, label=scores.argmax(1) if has_accuracy else scores)
    report = report_of(*RUN, "--evaluate", "--data", "data.npz")
    assert (report.get("correct"), report.get("labels")) == (
        (15, 15) if has_accuracy else (None,) * 2
    )


def test_nan_overwrites_nothing():
    linear("--loss", "mse", "--optimizer", "sgd")
    np.savez("data.npz", x=noise(40, FEATURES), label=noise(40, CLASSES))
    for name in ("weights.npz", "state.npz"):
        Path(name).write_text("older")
    saving = ("--save-weights", "weights.npz", "--save-state", "state.npz")
    refuse(*TRAIN[:-1], 1e20, "--json", *saving, saying=["NaN", "epoch 1", "--learning-rate"])
    np.savez("data.npz", x=np.full((BATCH, FEATURES), np.nan), label=noise(BATCH, CLASSES))
    refuse(*RUN, "--input", "data.npz", "-o", "out.npz", *saving, saying=["NaN"])


@pytest.mark.parametrize("again", [[], ["--seed", 7]])
def test_resuming_gives_the_same_bits_under_another_budget(again):
    command = (*TRAIN, "--shuffle", "--accumulate", 2, "--save-state")
    deep("--prefer", "speed")
    roomy = inspect()["arena_bytes"]
    succeed(*command, "whole.npz", "--epochs", 3, "--seed", 7)
    succeed(*command, "state.npz", "--seed", 7)
    deep("--prefer", "memory")
    assert inspect()["arena_bytes"] < roomy
    report = report_of(*command, "state.npz", "--resume", "state.npz", "--epochs", 2, *again)
    assert [epoch["epoch"] for epoch in report["epochs"]] == [2, 3]
    np.testing.assert_equal(dict(np.load("state.npz")), dict(np.load("whole.npz")))
    assert np.load("state.npz")["dropout_seed"] == (7 << 32) + 9


def test_state_becomes_weights():
    linear(*ADAM, "--freeze", "b")
    samples(BATCH)
    expected = trained("--save-state", "state.npz")
    assert "b" not in np.load("state.npz")
    np.testing.assert_equal(expected["b"], INITIAL["b"])
    np.testing.assert_equal(trained("--resume", "state.npz", command=RUN), expected)


@pytest.mark.parametrize(
    ("changes", "phrases"),
    [
        ({"adam_mean:w": None}, ["lacks 'adam_mean:w'", "--optimizer"]),
        ({"momentum:w": INITIAL["w"]}, ["has 'momentum:w'"]),
        ({"w": INITIAL["w"].T}, ["'w' is float32 3x6", "float32 6x3"]),
        ({"b": np.arange(CLASSES)}, ["'b' is int64"]),
        ({"nncc:state_version": 2}, ["version 2"]),
        ({"nncc:state_version": None}, ["not a saved state", "--params"]),
        ({"nncc:epochs": -1}, ["damaged"]),
    ],
)
def test_unsuitable_states(changes, phrases):
    linear(*ADAM)
    samples(BATCH)
    succeed(*TRAIN, "--save-state", "state.npz")
    state = dict(np.load("state.npz")) | changes
    np.savez("state.npz", **{name: value for name, value in state.items() if value is not None})
    refuse(*TRAIN, "--resume=state.npz", "--save-state=state.npz", saying=["state.npz", *phrases])


def test_mxnet_weights_keep_their_names_and_deploy():
    model = residual_network(batch=2).save()
    compile_it = ("nncc", "model.json", "-o", "model.plan")
    succeed(*compile_it, "--train", "--optimizer", "sgd", "--freeze", "stem_weight")
    np.savez("data.npz", **model.inputs, softmax_label=[3, 7])
    evaluating = ("--epochs", 2, "--evaluate", "-o", "out.npz")
    assert "accuracy" in report_of(*TRAIN, *evaluating, "--save-weights", "trained.params")

    weights = trained("--epochs", 2)
    prefixed = {name.split(":")[1]: name for name in model.weights}
    assert weights.keys() == prefixed.keys()
    records = {prefixed[name]: encode_array(array) for name, array in weights.items()}
    assert Path("trained.params").read_bytes() == encode_params(records)

    succeed(*compile_it, "--params", "trained.params")
    np.save("data", model.inputs["data"])
    succeed(*RUN, "--input", "data.npy", "-o", "deployed.npz")
    assert_close(dict(np.load("deployed.npz")), dict(np.load("out.npz")))


DATA, RATE = "--data=data.npz", "--learning-rate=0.1"


@pytest.mark.parametrize(
    ("options", "phrases"),
    [
        ([DATA], ["--learning-rate 0.01"]),
        ([DATA, "--learning-rate=-1"], ["negative"]),
        ([DATA, "--learning-rate=nan"], ["finite"]),
        ([DATA, RATE, "--epochs=0"], ["--epochs"]),
        ([DATA, RATE, "--accumulate=0"], ["--accumulate"]),
        ([DATA, RATE, "--seed=-1"], ["--seed"]),
        ([DATA, RATE, "--last-batch=pad"], ["drop", "fill"]),
        ([DATA, RATE, "--input=data.npz"], ["--data and --input"]),
        ([DATA, RATE, "--bench"], ["--input instead"]),
        ([DATA, RATE, "-o", "out.npz"], ["--save-weights", "--evaluate"]),
        ([DATA, RATE, "--evaluate"], ["--epochs N"]),
        ([DATA, "--evaluate", "--shuffle"], ["--shuffle", "--epochs N"]),
        ([DATA, DATA, RATE], ["given twice"]),
        (["--input=data.npz", "--epochs=2"], ["--epochs", "--data"]),
        (["--input=data.npz", "--gradient-scale=2"], ["--learning-rate"]),
        (["--bench", "--save-state=state.npz"], ["--bench"]),
        ([DATA, RATE, "--save-weights=weights.pt"], [".npz or .params"]),
        ([DATA, RATE, "--save-weights=data.npz"], ["overwrite 'data.npz'"]),
        ([DATA, RATE, "--save-state=model.plan"], ["overwrite 'model.plan'"]),
        (["--resume=data.npz", "--save-weights=data.npz"], ["overwrite 'data.npz'"]),
        ([DATA, RATE, "--save-weights=a.npz", "--save-state=./a.npz"], ["twice"]),
    ],
)
def test_options_that_make_no_sense(options, phrases):
    linear(*SGD)
    samples(BATCH)
    refuse(*RUN, *options, status=2, saying=phrases)


def test_options_that_the_plan_cannot_serve():
    samples(BATCH)
    linear("--loss", "cross-entropy")
    refuse(*TRAIN, status=2, saying=["--optimizer"])
    refuse(*RUN, "--input=data.npz", RATE, status=2, saying=["--optimizer"])
    linear("--optimizer", "sgd")
    refuse(*TRAIN, status=2, saying=["--loss"])
    succeed(*COMPILE)
    for option in (DATA, RATE, "--evaluate", "--seed=1", "--save-weights=w.npz", "--resume=s.npz"):
        refuse(*RUN, option, status=2, saying=[option.split("=")[0], "--train"])


@pytest.mark.parametrize(
    ("change", "phrases"),
    [
        (lambda x, label: {"x": x[:3], "label": label[:3]}, ["3 samples", "--last-batch fill"]),
        (lambda x, _: {"x": x}, ["data.npz", "no array 'label'"]),
        (lambda x, label: {"x": x, "label": label[:5]}, ["5 samples of 'label'", "8 of 'x'"]),
        (lambda x, label: {"x": x[:, :5], "label": label}, ["8x5", "4x6"]),
        (lambda x, label: {"x": x, "label": label + 0.5}, ["data.npz", "int64 cannot hold"]),
        (lambda x, label: {"x": x * np.inf, "label": label}, ["sample 0", "infinity"]),
        (lambda x, label: {"x": np.asfortranarray(x), "label": label}, ["Fortran"]),
    ],
)
def test_bad_data(change, phrases):
    linear(*SGD)
    np.savez("data.npz", **change(*samples(2 * BATCH).values()))
    refuse(*TRAIN, "--json", "--save-weights", "weights.npz", saying=phrases)


def test_bad_files():
    linear(*SGD)
    data = samples(2 * BATCH + 1)
    saving = ("--json", "--save-weights", "weights.npz")
    refuse(*TRAIN, "--save-weights", "absent/weights.npz", saying=["absent/weights.npz"])
    np.save("x", data["x"])
    refuse(*TRAIN, "--data=z=x.npy", saying=["no input 'z'", "label: int64"])
    refuse(*TRAIN, "--data=x.npy", status=2, saying=["--data NAME=x.npy"])
    Path("x.npy").write_bytes(Path("x.npy").read_bytes()[:-1])
    refuse(*RUN, "--evaluate", "--data=x.npy", saying=["'x.npy'", "truncated"])
    first = data["x"][0].tobytes()
    Path("data.npz").write_bytes(Path("data.npz").read_bytes().replace(first, bytes(len(first))))
    for order in ([], ["--shuffle"]):
        refuse(*TRAIN, *saving, *order, saying=["data.npz", "damaged"])


def test_profile_covers_a_whole_step():
    deep("--prefer", "memory")
    entries = {entry["name"]: entry["steps"] for entry in inspect()["entries"]}

    def listed(*names):
        keys = ("name", "recomputes", "predicted_ms")
        return [(name, *map(step.get, keys)) for name in names for step in entries[name]]

    def profiled(*options):
        steps = report_of(*RUN, "--profile", "--seconds", 0, *options)["steps"]
        return [(s["entry"], s["name"], s["recomputes"], s["predicted_ms"]) for s in steps]

    assert profiled() == listed("forward", "backward")
    assert profiled(RATE) == listed("forward", "backward", "update")
    assert profiled("--evaluate") == listed("evaluate")


def test_inspect_describes_training():
    summary = deep("--prefer", "memory", "--freeze", "w0", "--input-gradient", "h0").stdout
    plan = inspect()
    assert [tensor["name"] for tensor in plan["inputs"]] == ["h0", "label"]
    assert [tensor["name"] for tensor in plan["outputs"]] == ["y", "loss", "grad:h0"]
    assert summary.count("input    h0: ") == 1

    variables = {v["name"]: (v["role"], v["trainable"]) for v in plan["variables"]}
    assert "grad:w0" not in variables
    assert variables.items() >= {
        ("w0", ("weight", False)),
        ("w1", ("weight", True)),
        ("mean", ("statistic", False)),
        ("grad:w1", ("gradient", False)),
        ("adam_mean:w1", ("optimizer", False)),
        ("dropout_seed", ("seed", False)),
    }

    forward, backward = plan["entries"][:2]
    steps = forward["steps"] + backward["steps"]
    again = [step["predicted_ms"] for step in steps if step["recomputes"]]
    once = [step["predicted_ms"] for step in steps if not step["recomputes"]]
    assert 0 < plan["predicted_extra_time"] == pytest.approx(sum(again) / sum(once))
    share = 100 * plan["predicted_extra_time"]
    assert f"{len(again)} steps recomputed, for a predicted {share:.1f}% extra time" in summary

    parts, peak = backward["bytes_at_peak"], backward["steps"][backward["peak_step"]]
    assert parts["gradients"] == 4 * (5 * 8 * 8 * 9 + 2 * 8 + 8 * 3)
    assert parts["activations"] == sum(piece["bytes"] for piece in backward["live_at_peak"])
    assert sum(parts.values()) == plan["state_bytes"] + parts["activations"] == peak["live_bytes"]
    assert peak["live_bytes"] <= plan["live_bound_bytes"] <= plan["arena_bytes"]
    assert succeed("nncc-inspect", "model.plan").stdout.count("(recomputed)") == len(again)


@pytest.mark.parametrize("options", [["--prefer", "memory"], ["--target", "reference"]])
def test_c_api_trains_in_the_exact_arena(options):
    deep("--freeze", "w0", "--input-gradient", "h0", *options)
    plan, batch = inspect(), dict(np.load("batch.npz"))
    for name, array in batch.items():
        array.tofile(name)
    # glibc counts the freed blocks in its thread cache as used.
    tunables = "glibc.malloc.tcache_count=0"
    printed = succeed("nncc-embedder", "model.plan", "raw", *batch, GLIBC_TUNABLES=tunables).stdout
    assert int(printed.split()[0]) == plan["arena_bytes"]

    step = ("--input=batch.npz", "--learning-rate=0.25", "--gradient-scale=0.5", "-o", "out.npz")
    variables = trained(*step, "--save-state=state.npz", command=RUN) | dict(np.load("state.npz"))
    expected = [np.load("out.npz")[output["name"]] for output in plan["outputs"]]
    expected += [variables[variable["name"]] for variable in plan["variables"]]
    assert Path("raw").read_bytes() == 2 * b"".join(array.tobytes() for array in expected)
