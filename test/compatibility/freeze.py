"""Writes a folder of what this release makes, for later ones to be tested against."""

import json
import os
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "e2e"))

import interface
import newer_plans
import numpy as np
import onnx_harness
from harness import COMPILE, Model, deconvolution_network, run_plan, succeed
from newer_plans import CPU, REFERENCE
from onnx_harness import noise
from training_harness import run_step


def small_network(batch, height=12, trains=False):
    m = Model()
    x = m.relu(
        "stem_relu",
        m.batch_norm(
            "norm", m.conv("stem", m.input("data", batch, 3, height, 10), 16), fix_gamma=False
        ),
    )
    for layer in range(3 * trains):
        x = m.relu(f"relu{layer}", m.batch_norm(f"norm{layer}", m.conv(f"conv{layer}", x, 16, 1)))
    x = m.pool("pool", m.add("sum", m.conv("inner", x, 16), x), "max")
    x = m.conv("head", m.pool("average", x, "avg"), 4, kernel=1)
    if trains:
        x = m.op("Dropout", "dropout", [x], x.value, p=0.25)
    return m.returning(x if height > 12 else m.dense("logits", x, 5)).save()


def other_operators():
    text = """(float[2, 4, 6, 6] x, int64[3] i)
        => (float[] a, float[] b, float[] c, int64[] d, float[] e, float[] f) {
        r = Resize <mode = "linear"> (x, , scales)
        n = InstanceNormalization(r, v, v)
        a = GlobalAveragePool(n)
        g = Gather <axis = 2> (x, i)
        s = Softmax(g)
        b = MatMul(s, x)
        j = Concat <axis = 1> (x, x)
        c, d = TopK(j, two)
        e = CumSum(x, one)
        t = Erf(x)
        f = ReduceMax(t, two)
    }"""
    model = onnx_harness.save(text, scales=np.float32([1, 1, 2, 2]), v=noise(4), two=[2], one=1)
    inputs = {"x": noise(2, 4, 6, 6), "i": np.array([5, 0, 2])}
    return inputs, onnx_harness.evaluate(model, inputs)


def save(folder, name, inputs, expected, *command):
    succeed(*command)
    shutil.copy("model.plan", folder / f"{name}.plan")
    np.savez_compressed(folder / f"{name}-inputs.npz", **inputs)
    np.savez(
        folder / f"{name}-expected.npz",
        **{n: np.asarray(y, "f" if y.dtype == float else None) for n, y in expected.items()},
    )


def freeze_detection(keep):
    m = Model()
    boxes, image, regions = (
        m.input("boxes", 2, 9, 6),
        m.input("image", 1, 4, 8, 8),
        m.input("r", 3, 5),
    )
    kept = m.op("_contrib_box_nms", "nms", [boxes], None, overlap_thresh=0.3, id_index=0)
    pooled = m.op(
        "_contrib_ROIAlign", "align", [image, regions], None, pooled_size=(2, 2), spatial_scale=0.5
    )
    m.returning(kept, pooled).save()
    corners = abs(m.inputs["boxes"][..., 2:4])
    m.inputs["boxes"][..., 0] = np.arange(9) % 2
    m.inputs["boxes"][..., 2:] = np.concatenate([corners, corners + 2], axis=-1)
    m.inputs["r"] = np.float32([[0, 0, 0, 9, 7], [0, 2.5, 3, 14, 15], [0, 6, 1, 7, 4]])
    succeed(*COMPILE, *REFERENCE)
    keep("detection", m.inputs, run_plan(m.inputs), *COMPILE, *CPU)


def freeze_embedding(keep):
    text = """(int64[3, 5] i) => (float[] y) {
        e = Gather(table, i)
        h = MatMul(e, w)
        r = LeakyRelu(h)
        y = MatMul(r, v)
    }"""
    onnx_harness.save(text, table=noise(7, 6), w=noise(6, 11) / 3, v=noise(11, 2) / 3)
    inputs = {"i": np.arange(15).reshape(3, 5) % 7, "label": noise(3, 5, 2)}
    train = (*onnx_harness.COMPILE, "--train", "--loss", "mse")
    succeed(*train, *REFERENCE)
    keep("embedding", inputs, run_step(inputs), *train, *CPU)


def freeze(folder):
    keep = partial(save, folder)
    newer_plans.freeze(keep, folder)
    freeze_detection(keep)
    freeze_embedding(keep)
    model = small_network(1, height=96)
    keep("tiled", model.inputs, model.outputs(), *COMPILE, *CPU, "--prefer", "memory")
    model = deconvolution_network().save()
    keep("cuda", model.inputs, model.outputs(), *COMPILE, "--target", "cuda")
    keep("operators", *other_operators(), *onnx_harness.COMPILE, *CPU)
    model = small_network(3)
    keep("float", model.inputs, model.outputs(), *COMPILE, *CPU)
    keep("reference", model.inputs, model.outputs(), *COMPILE, *REFERENCE)

    int8 = (*COMPILE, "--int8", "--force-int8")
    np.savez("data.npz", **model.inputs)
    succeed(
        *int8,
        *REFERENCE,
        "--calibrate",
        "data.npz",
        "--save-ranges",
        folder / "ranges.csv",
    )
    keep(
        "int8",
        model.inputs,
        run_plan(model.inputs),
        *int8,
        "--isa=avx512_vnni",
        "--threads=2",
        "--ranges",
        folder / "ranges.csv",
    )
    for name in ("model.json", "model.params"):
        shutil.copy(name, folder)

    inputs = small_network(3, trains=True).inputs | {"label": np.array([4, 0, 2])}
    train = (
        *COMPILE,
        "--train",
        "--loss",
        "cross-entropy",
        "--optimizer",
        "adam",
        "--epsilon",
        0.01,
        "--prefer",
        "memory",
    )
    succeed(*train, *REFERENCE)
    expected = run_step(inputs)
    epoch = ("nncc-run", "model.plan", "--data", "inputs.npz", "--learning-rate", 0.01)
    succeed(*epoch, "--epochs", 2, "--save-state", folder / "state.npz")
    succeed(*epoch, "--resume", folder / "state.npz", "--save-weights", folder / "resumed.npz")
    keep("training", inputs, expected, *train, *CPU)

    shutil.copy(interface.ROOT / "runtime/schema/plan.fbs", folder)
    shutil.copytree(interface.ROOT / "runtime/include", folder, dirs_exist_ok=True)
    kernels = interface.kernels(int(folder.name.removeprefix("format-")))
    (folder / "kernels.json").write_text(json.dumps(kernels, indent=1) + "\n")
    named = {kind: sorted(names) for kind, names in interface.named("model.plan").items()}
    (folder / "interface.json").write_text(
        json.dumps(interface.numbered() | named, indent=1) + "\n"
    )


if __name__ == "__main__":
    (destination := Path(sys.argv[1]).resolve()).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        freeze(destination)
