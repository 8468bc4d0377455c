"""The frozen plans that need format 2."""

import numpy as np
import onnx
import onnx_harness
from decoder_harness import logits_of, save_decoder, some_tokens
from harness import run_plan, succeed
from onnx_harness import COMPILE, evaluate, noise, save
from sizes_harness import nncc
from training_harness import run_step

CPU = ("--isa", "avx2", "--threads", 2)
REFERENCE = ("--target", "reference")


def by_reference_kernels(inputs, *options, run=run_plan):
    succeed(*COMPILE, *options, *REFERENCE)
    return run(inputs)


def freeze_decoders(keep, folder):
    save_decoder()
    tokens = some_tokens(12)
    inputs, expected = {"input_ids": tokens[:, :9]}, {"logits": logits_of(tokens)[:, 8:9]}
    context = (*COMPILE, "--context=16", "--dim=sequence=1..4")
    keep("halved-state", inputs, expected, *context, "--state-type=f16", *CPU)
    keep("decoder", inputs, expected, *context, *CPU)
    decoder = nncc.load("model.plan").instance()
    decoder.run(inputs)
    (folder / "decoder.state").write_bytes(decoder.save_state())
    tokens[:, 9:].tofile(folder / "decoder-next.int64")
    logits_of(tokens)[:, -1].astype("f").tofile(folder / "decoder-next.float32")


def freeze_weights(keep):
    text = "(int64[5] i) => (float[] y) { e = Gather(table, i) y = MatMul(e, head) }"
    model = save(text, table=noise(70, 96), head=noise(96, 70) / 10)
    inputs = {"i": np.array([3, 69, 0, 17, 3])}
    for kind in ("f16", "bf16", "int8", "int4"):
        expected = by_reference_kernels(inputs, f"--weights={kind}")
        keep(f"weights-{kind}", inputs, expected, *COMPILE, f"--weights={kind}", *CPU)
    keep("bfloat", inputs, evaluate(model, inputs), *COMPILE, "--precision=bf16", *CPU)


def freeze_bands(keep, folder):
    text = """(float[n, 3, h, 16] x) => (float[] y) {
        a = Conv <pads = [1, 1, 1, 1]> (x, first) r = Relu(a)
        u = Resize <mode = "nearest", coordinate_transformation_mode = "asymmetric",
                    nearest_mode = "floor"> (r, , scales)
        b = Conv <pads = [1, 1, 1, 1]> (u, second)
        t = ConvTranspose <strides = [2, 2]> (b, up)
        y = MatMul(t, across)
    }"""
    shapes = {
        "first": (16, 3, 3, 3),
        "second": (8, 16, 3, 3),
        "up": (8, 2, 2, 2),
        "across": (64, 3),
    }
    weights = {name: noise(*shape) / 6 for name, shape in shapes.items()}
    model = save(text, scales=np.float32([1, 1, 2, 2]), **weights)
    onnx.save(model, folder / "sizes.onnx")
    inputs = {"x": noise(2, 3, 45, 16)}
    expected, sizes = evaluate(model, inputs), ("--dim=n=1..3", "--dim=h=4..200")
    keep("sizes", inputs, expected, *COMPILE, *sizes, "--prefer=memory", *CPU)
    keep("neon", inputs, expected, *COMPILE, *sizes, "--isa=neon", "--threads=4")
    keep("cuda-sizes", inputs, expected, *COMPILE, *sizes, "--target=cuda")


def freeze_control(keep):
    text = """(float[n, 3, 3] x, float[6, 3, 3] m, int64 trips)
        => (float[] d, int64[] places, float[] y, float[] h) {
        d = Det(m)
        positive = Greater(d, zero) places = NonZero(positive)
        total = ReduceSum <keepdims = 0> (x) flag = Greater(total, zero)
        chosen = If(flag) <then_branch = yes () => (float[] a) { a = Tanh(x) },
                           else_branch = no () => (float[] b) { b = Neg(x) }>
        y = Loop(trips, , chosen) <
            body = body (int64 i, bool go, float[] v) => (bool on, float[] w) {
                on = Identity(go) w = Sin(v) }>
        counted = Range(none, trips, one) floats = Cast <to = 1> (counted)
        third = Div(floats, three)
        half = Cast <to = 10> (third) back = Cast <to = 1> (half)
        brain = Cast <to = 16> (third) again = Cast <to = 1> (brain) h = Add(back, again)
    }"""
    model = onnx_harness.parse(text, zero=np.float32(0), three=np.float32(3), none=0, one=1)
    onnx.helper.set_model_props(model, {"labels": "cat\ndog"})
    onnx.save(model, "model.onnx")
    inputs = {"x": noise(4, 3, 3), "m": noise(6, 3, 3), "trips": np.array(5)}
    options = ("--dim=n=1..9", "--bound=20")
    keep("control", inputs, by_reference_kernels(inputs, *options), *COMPILE, *options, *CPU)


def freeze_fine_tuning(keep):
    text = """(float[1, 4, 8, 8] x, float[3, 4] boxes, int64[3] owners) => (float[] y) {
        a = Conv(x, trained)
        r = RoiAlign <output_height = 4, output_width = 4, sampling_ratio = 2> (a, boxes, owners)
        f = Flatten(r) y = MatMul(f, frozen)
    }"""
    save(text, trained=noise(6, 4, 1, 1), frozen=noise(96, 70) / 10)
    boxes = np.float32([[0, 0, 7, 5], [1.5, 2, 6, 7.5], [3, 0.5, 5, 4]])
    inputs = {
        "x": noise(1, 4, 8, 8),
        "boxes": boxes,
        "owners": np.zeros(3, int),
        "label": noise(3, 70),
    }
    options = ("--train", "--loss=mse", "--train-only=trained", "--weights=int8")
    expected = by_reference_kernels(inputs, *options, run=run_step)
    keep("fine-tuning", inputs, expected, *COMPILE, *options, *CPU)


def freeze(keep, folder):
    freeze_decoders(keep, folder)
    freeze_weights(keep)
    freeze_bands(keep, folder)
    freeze_control(keep)
    freeze_fine_tuning(keep)
