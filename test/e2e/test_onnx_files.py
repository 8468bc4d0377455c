"""Reading an ONNX file: its shapes, data files and element types, and the options that amend it."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import assert_close, inspect, refuse, run_plan, succeed
from onnx import TensorProto, helper
from onnx_harness import COMPILE, check, classifier, evaluate, noise, parse, save

IMAGE = {"x": noise(1, 3, 8, 8)}
SYMBOLIC = """(float[batch, length, 2] x, float[batch, length, 1] mask) => (float[batch, ?] y) {
    masked = Mul(x, mask)
    batch = Shape <end = 1> (x)
    rest = Constant <value_ints = [-1]> ()
    target = Concat <axis = 0> (batch, rest)
    y = Reshape(masked, target)
}"""
PRODUCT = "(float[2, 8] x) => (float[2, 6] y) { y = MatMul(x, w) }"


def test_a_symbolic_size_asks_for_a_shape():
    save(SYMBOLIC)
    refuse(*COMPILE, saying=["'x'", "--shape x=<batch>x<length>x2"])


def test_one_shape_fixes_a_symbol_in_every_input():
    save(SYMBOLIC)
    succeed(*COMPILE, "--shape", "x=2x3x2", "--shape", "x=1x5x2")
    for entry in inspect()["entries"]:
        assert [step["kernel"] for step in entry["steps"] if step["samples"] == 1] == ["map"]
    for batch, length in [(2, 3), (1, 5)]:
        x, mask = noise(batch, length, 2), noise(batch, length, 1)
        assert_close(run_plan({"x": x, "mask": mask}), {"y": (x * mask).reshape(batch, -1)})


def test_a_shape_overrides_the_models_own():
    save(PRODUCT, w=noise(8, 6))
    check({"x": noise(5, 8)}, {"y": noise(5, 8) @ noise(8, 6)}, "--shape", "x=5x8")


@pytest.mark.parametrize(
    ("shape", "phrase"), [("x=2x3", "has 3 axes"), ("masks=2x3x1", "did you mean 'mask'")]
)
def test_a_shape_that_does_not_suit(shape, phrase):
    save(SYMBOLIC)
    refuse(*COMPILE, "--shape", shape, saying=[phrase])


def test_an_input_with_an_initializer_is_a_weight():
    save("(float[3] x, float[3] w) => (float[3] y) { y = Add(x, w) }", w=noise(3, seed=1))
    check({"x": noise(3)}, {"y": noise(3) + noise(3, seed=1)})
    np.save("w.npy", noise(3))
    check({"x": noise(3)}, {"y": 2 * noise(3)}, "--constant", "w=w.npy")


def test_a_constant_fixes_a_shape_like_input():
    save("(float[6] x, int64[2] sizes) => (float[?, ?] y) { [fold] y = Reshape(x, sizes) }")
    refuse(*COMPILE, saying=["node 'fold'", "--constant sizes=FILE.npy"])
    np.save("sizes.npy", [3, 2])
    check({"x": noise(6)}, {"y": noise(6).reshape(3, 2)}, "--constant", "sizes=sizes.npy")
    assert [each["name"] for each in inspect()["inputs"]] == ["x"]
    refuse(*COMPILE, "--constant", "size=sizes.npy", saying=["did you mean 'sizes'"])


def test_a_constant_of_the_wrong_shape():
    """Broadcasting would hide the mistake."""
    save("(float[2, 2] x, float[2, 1] rows) => (float[2, 2] y) { y = Add(x, rows) }")
    np.save("rows.npy", noise(2))
    refuse(*COMPILE, "--constant", "rows=rows.npy", saying=["'rows'", "2x1"])


def test_outputs_by_node_or_tensor_name():
    onnx.save(classifier(), "model.onnx")
    check(IMAGE, evaluate(classifier(), IMAGE, ["l", "n"]), "--output", "logits", "--output", "n")
    refuse(*COMPILE, "--output", "logit", saying=["did you mean 'logits'"])


def save_apart(path="model.onnx"):
    """Puts every weight in weights.bin, beside `path`."""
    options = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    onnx.save(classifier(), path, **options)


def test_external_data_is_found_beside_the_model():
    Path("folder").mkdir()
    save_apart("folder/model.onnx")
    succeed("nncc", "folder/model.onnx", "-o", "model.plan")
    assert_close(run_plan(IMAGE), evaluate(classifier(), IMAGE))


def test_missing_external_data():
    save_apart()
    Path("weights.bin").unlink()
    refuse(*COMPILE, saying=["weights.bin", "missing"])
    succeed(*COMPILE, "--random-weights")


def test_truncated_external_data():
    save_apart()
    Path("weights.bin").write_bytes(Path("weights.bin").read_bytes()[:-1])
    refuse(*COMPILE, saying=["weights.bin", "truncated"])


def test_external_data_is_not_overwritten():
    save_apart()
    refuse("nncc", "model.onnx", "-o", "weights.bin", status=2, saying=["weights.bin"])


def save_with_data_fields(path, **fields):
    model = parse(PRODUCT)
    weight = model.graph.initializer.add(
        name="w", data_type=TensorProto.FLOAT, dims=[8, 6], data_location=TensorProto.EXTERNAL
    )
    for key, value in fields.items():
        weight.external_data.add(key=key, value=str(value))
    Path(path).write_bytes(model.SerializeToString())


def test_external_data_at_an_odd_offset():
    Path("weights.bin").write_bytes(b"abc" + noise(8, 6).tobytes())
    save_with_data_fields("model.onnx", location="weights.bin", offset=3)
    check({"x": noise(2, 8)}, {"y": noise(2, 8) @ noise(8, 6)})


def test_external_data_shorter_than_its_tensor():
    """The bytes after it belong to another tensor."""
    noise(100).tofile("weights.bin")
    save_with_data_fields("model.onnx", location="weights.bin", length=96)
    refuse(*COMPILE, saying=["'w'"])


@pytest.mark.parametrize("location", ["../weights.bin", "a/../../weights.bin", "{}/weights.bin"])
def test_external_data_outside_the_folder(location):
    Path("folder/a").mkdir(parents=True)
    noise(8, 6).tofile("weights.bin")
    save_with_data_fields("folder/model.onnx", location=location.format(Path.cwd()))
    refuse("nncc", "folder/model.onnx", "-o", "model.plan", saying=["'w'", "the model's folder"])


@pytest.mark.parametrize("is_raw", [True, False])
@pytest.mark.parametrize("kind", ["float16", "bfloat16", "double"])
def test_other_floats_are_computed_as_float32(kind, is_raw):
    number = getattr(TensorProto, kind.upper())
    w = noise(8, 6).astype(helper.tensor_dtype_to_np_dtype(number))
    model = parse(PRODUCT.replace("float", kind))
    stored = w.tobytes() if is_raw else w.astype("f").ravel().tolist()
    model.graph.initializer.append(helper.make_tensor("w", number, w.shape, stored, raw=is_raw))
    onnx.save(model, "model.onnx")
    result = check({"x": noise(2, 8)}, {"y": noise(2, 8) @ w.astype("f")})
    assert (
        result.stderr == f"note: the model's {w.dtype} tensors are read and computed as float32\n"
    )


def test_the_lowest_double_stays_finite():
    """Attention masks multiply it by zero, which would turn an infinity into NaN."""
    text = "(double[3] mask) => (double[3] y) { a = Mul(mask, lowest) y = Softmax(a) }"
    save(text, lowest=np.finfo("d").min)
    check({"mask": np.float32([0, 0, 1])}, {"y": np.float32([0.5, 0.5, 0])})


def test_an_unsupported_element_type():
    save("(string[1] words) => (string[1] y) { y = Identity(words) }")
    refuse(*COMPILE, saying=["'words'", "STRING"])


def test_an_opset_from_the_future():
    save(PRODUCT, opset=1000, w=noise(8, 6))
    refuse(*COMPILE, saying=["opset 1000", "older opset"])


def test_a_truncated_file():
    whole = classifier().SerializeToString()
    for size in [1, 2, 40, len(whole) // 2, len(whole) - 1]:
        Path("model.onnx").write_bytes(whole[:size])
        refuse(*COMPILE, saying=["model.onnx", "truncated"])


def test_the_profile_names_nodes_and_kernels():
    onnx.save(classifier(), "model.onnx")
    succeed(*COMPILE, "--disable-pass", "plan-tile-bands")
    command = ("nncc-run", "model.plan", "--profile", "--seconds", 0)
    steps = json.loads(succeed(*command, "--json").stdout)["steps"]
    for kernel, nodes in [
        ("conv", ["stem", "norm", "relu"]),
        ("max_pool", ["pool"]),
        ("dense", ["logits"]),
        ("softmax", ["softmax"]),
    ]:
        (step,) = [step for step in steps if step["kernel"] == kernel]
        assert all(node in step["name"] for node in nodes)
        assert step["implementation"] != "reference"
    for step, row in zip(steps, succeed(*command).stdout.splitlines()[1:], strict=False):
        assert all(step[column] in row for column in ["name", "kernel", "implementation"])
