"""Each gradient rule against central differences of the same plan's outputs.

The cases of a family are independent parts of one model, so that they share its runs.
"""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx_harness
import pytest
from harness import COMPILE, Model, assert_close, refuse, succeed
from onnx import compose, save
from training_harness import given_gradients, run_step

each_target = pytest.mark.parametrize("target", ["cpu", "reference"])

STEP = 0.004
DIRECTIONS = 2


def check_gradients(model, target, cases):
    """`cases` gives the operands of each case, which are the inputs NAME_x0, NAME_x1 and so on.

    Its output is NAME_y.
    """
    inputs = {f"{n}_x{i}": x for n, operands in cases.items() for i, x in enumerate(operands)}
    wanted = [f"--input-gradient={name}" for name in inputs]
    succeed("nncc", model, "-o", "model.plan", "--train", "--target", target, *wanted)
    given = given_gradients()
    gradients = run_step(inputs | given)

    random, wrong = np.random.default_rng(2), {}
    for position in DIRECTIONS * list(range(max(map(len, cases.values())))):
        moved = {n: f"{n}_x{position}" for n, operands in cases.items() if position < len(operands)}
        signs = {x: random.choice(np.float32([-1, 1]), inputs[x].shape) for x in moved.values()}
        above, below = (
            run_step(inputs | given | {x: inputs[x] + step * signs[x] for x in signs})
            for step in (STEP, -STEP)
        )
        for name, x in moved.items():
            y, gradient = f"{name}_y", gradients[f"grad:{x}"]
            measured = np.vdot(given[f"grad:{y}"], above[y].astype(float) - below[y]) / (2 * STEP)
            derived = np.vdot(gradient, signs[x])
            rounding = 1e-7 * np.linalg.norm(above[y]) / STEP
            if not abs(measured - derived) <= 1e-3 * np.linalg.norm(gradient) + 5 * rounding:
                wrong[x] = f"{derived} by the rule, {measured} by differences"
    assert not wrong


def scalar_functions():
    """The mnemonic and arity of each function that is defined on floats."""
    table = Path(__file__).parents[2] / "runtime" / "core" / "Functions.def"
    rows = re.findall(r"^FUNCTION\(\w+, (\w+), (\d), (.*)\)$", table.read_text(), re.MULTILINE)
    # Finite differences of a rounding to 16 bits are noise.
    rows = [row for row in rows if not row[0].startswith("round_to_")]
    return {name: int(arity) for name, arity, value in rows if value != "integersOnly"}


# No combination of these is within a step of any function's kink or jump.
SIZES = np.float32([0.13, 0.37, 0.71, 1.23, 1.87, 2.61, 3.41])
A, B, C = np.broadcast_arrays(
    np.append(SIZES, -SIZES), np.float32([[0.53], [1.07], [-0.83]]), np.float32(0.25)
)
DOMAINS = {
    **dict.fromkeys(["sqrt", "log", "log1p", "pow", "acosh"], abs(A) + 1.1),
    **dict.fromkeys(["asin", "acos", "atanh", "tan"], A / 4),
}
# These have a slope of 0, so they are multiplied by something that has one.
STEPS = "sign floor ceil round_even round_away trunc equal not_equal less less_equal"


def write_maps(programs, cases):
    def tensor(*arrays):
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        return f"tensor<{''.join(f'{size}x' for size in shape)}f32>"

    arguments, results, body = [], [], []
    for name, operands in cases.items():
        inputs = {f"{name}_x{i}": tensor(x) for i, x in enumerate(operands)}
        arguments += [f'%{x}: {kind} {{nn.name = "{x}"}}' for x, kind in inputs.items()]
        results.append(f'{tensor(*operands)} {{nn.name = "{name}_y"}}')
        body.append(
            f"%{name} = nn.map <{programs[name]}> %{', %'.join(inputs)}"
            f" : ({', '.join(inputs.values())}) -> {tensor(*operands)}"
        )
    types = ", ".join(tensor(*operands) for operands in cases.values())
    body.append(f"return %{', %'.join(cases)} : {types}")
    function = f"({', '.join(arguments)}) -> ({', '.join(results)}) {{ {' '.join(body)} }}"
    Path("model.mlir").write_text(f"func.func @forward{function}")


@each_target
def test_scalar_functions(target):
    programs, cases = {}, {}
    for name, arity in scalar_functions().items():
        call = f"{name}({', '.join(f'x{i}' for i in range(arity))})"
        programs[name] = f"{call}, mul(t0, x0)" if name in STEPS.split() else call
        cases[name] = [DOMAINS.get(name, A), B, C][:arity]
    programs["select"] = "less(x0, 0.0), select(t0, x1, x2), mul(t1, x0)"
    assert len(cases) > 50
    write_maps(programs, cases)
    check_gradients("model.mlir", target, cases)


@each_target
def test_programs_with_literals_and_broadcasts(target):
    programs = {
        "leaky": "leaky_relu(x0, 0.2)",
        "steep": "leaky_relu(x0, -1.5)",
        "relu6": "clip(x0, 0.0, 2.0)",
        "floor": "max(x0, 0.5)",
        "ceiling": "min(0.5, x0)",
        "cube": "pow(x0, 3.0)",
        "exponential": "pow(1.5, x0)",
        "square": "mul(x0, x0)",
        "chain": "mul(x0, x1), tanh(t0), div(t1, x2), add(t2, t0)",
    }
    cases = {name: [A] for name in programs} | {"chain": [A[0], B[:, :1], C[:1, :1] + 1]}
    write_maps(programs, cases)
    check_gradients("model.mlir", target, cases)


@each_target
def test_saturated_functions_have_finite_gradients(target):
    names = ["sigmoid", "tanh", "softplus", "silu", "gelu", "gelu_tanh", "erf"]
    programs = {name: f"{name}(x0)" for name in names} | {"elu": "elu(x0, 1.0)"}
    x = np.float32([-200, -90, 90, 200])
    write_maps(programs, {name: [x] for name in programs})
    wanted = [f"--input-gradient={name}_x0" for name in programs]
    succeed("nncc", "model.mlir", "-o", "model.plan", "--train", "--target", target, *wanted)
    inputs = {f"{name}_x0": x for name in programs}
    results = run_step(inputs | {f"grad:{name}_y": np.ones_like(x) for name in programs})
    for name in programs:
        slope = 0 if name in ("sigmoid", "tanh", "erf") else 1
        np.testing.assert_allclose(results[f"grad:{name}_x0"], (x > 0) * slope, atol=1e-6)


class Case(NamedTuple):
    """ONNX nodes that compute y from x0, x1... of the given shapes, and from constants."""

    text: str
    shapes: list
    constants: dict


def case(text, *shapes, **constants):
    return Case(text if re.search(r"\by\b", text) else f"y = {text}", shapes, constants)


LINE, IMAGE, VOLUME = (2, 4, 9), (2, 4, 5, 6), (1, 4, 3, 4, 5)
TRAINING_NORM = "y, m, v = BatchNormalization <training_mode = 1> (x0, x1, x2, mean, variance)"
STATISTICS = {"mean": np.float32([0, 1, -1, 2]), "variance": np.float32([1, 2, 0.5, 3])}

FAMILIES = {
    "views": {
        "reshape": case("Reshape(x0, shape)", IMAGE, shape=[8, -1]),
        "transpose": case("Transpose <perm = [2, 0, 3, 1]> (x0)", IMAGE),
        "slice": case("Slice(x0, a, b, axes)", IMAGE, a=[1, 2], b=[3, 5], axes=[1, 3]),
        "strided": case(
            "Slice(x0, a, b, axes, by)", IMAGE, a=[4, 1], b=[0, 6], axes=[2, 3], by=[-2, 3]
        ),
        "broadcast": case("Expand(x0, shape)", (4, 1, 6), shape=IMAGE),
        "concat": case("Concat <axis = 1> (x0, x1, x0)", IMAGE, (2, 1, 5, 6)),
        "split": case("a, b = Split <axis = 1, num_outputs = 2> (x0) y = Mul(a, b)", IMAGE),
        "pad": case('Pad <mode = "reflect"> (x0, pads)', LINE, pads=[0, 1, 2, 0, 0, 3]),
    },
    "convolutions": {
        "line": case(
            "Conv <strides = [2], dilations = [2], pads = [3, 1], group = 2> (x0, x1, x2)",
            *(LINE, (6, 2, 3), (6,)),
        ),
        "image": case("Conv <pads = [1, 0, 2, 1]> (x0, x1, x2)", IMAGE, (5, 4, 3, 2), (5,)),
        "unread_edge": case("Conv <strides = [3, 3]> (x0, x1)", IMAGE, (3, 4, 1, 2)),
        "depthwise": case("Conv <group = 4, strides = [2, 2]> (x0, x1)", IMAGE, (4, 1, 3, 3)),
        "volume": case("Conv <pads = [1, 1, 1, 1, 1, 1]> (x0, x1)", VOLUME, (2, 4, 3, 3, 3)),
        "transposed_line": case(
            "ConvTranspose <strides = [3], output_padding = [2], group = 2> (x0, x1, x2)",
            *(LINE, (4, 3, 2), (6,)),
        ),
        "transposed_image": case(
            "ConvTranspose <strides = [2, 2], dilations = [1, 2], pads = [1, 0, 1, 2]> (x0, x1)",
            *(IMAGE, (4, 3, 4, 2)),
        ),
        "transposed_volume": case(
            "ConvTranspose <strides = [2, 1, 2]> (x0, x1)", VOLUME, (4, 2, 2, 3, 2)
        ),
    },
    "products": {
        "dense": case("Gemm <transB = 1> (x0, x1, x2)", (3, 7), (5, 7), (5,)),
        "scaled": case("Gemm <transA = 1, alpha = 0.5> (x0, x1, x2)", (7, 3), (7, 5), (3, 1)),
        "matmul": case("MatMul(x0, x1)", (2, 1, 3, 4), (3, 4, 5)),
        "vector": case("MatMul(x0, x1)", LINE, (9,)),
        "determinant": case("Det(x0)", (2, 3, 3)),
        "gram": case("t = Transpose <perm = [0, 2, 1]> (x0) y = MatMul(x0, t)", LINE),
    },
    "pools": {
        "max_line": case("MaxPool <kernel_shape = [3], dilations = [2]> (x0)", LINE),
        "max_image": case(
            "MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 0, 1]> (x0)", IMAGE
        ),
        "max_volume": case("MaxPool <kernel_shape = [2, 2, 2], strides = [2, 1, 3]> (x0)", VOLUME),
        "avg_line": case("AveragePool <kernel_shape = [3], pads = [1, 2]> (x0)", LINE),
        "avg_image": case(
            "AveragePool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1],"
            " count_include_pad = 1, ceil_mode = 1> (x0)",
            IMAGE,
        ),
        "avg_volume": case("AveragePool <kernel_shape = [2, 3, 2]> (x0)", VOLUME),
        "avg_global": case("GlobalAveragePool(x0)", IMAGE),
        **{
            f"resample_{mode}": case(
                f'Resize <mode = "{mode}"> (x0, "", "", sizes)', IMAGE, sizes=[2, 4, 8, 4]
            )
            for mode in ("nearest", "linear", "cubic")
        },
    },
    "along_axes": {
        **{
            kind.lower(): case(f"Reduce{kind}(x0, axes)", (2, 4, 3), axes=[0, 2])
            for kind in ("Sum", "Mean", "Prod", "Max", "Min")
        },
        "softmax": case("Softmax <axis = 1> (x0)", IMAGE),
        "log_softmax": case("LogSoftmax(x0)", LINE),
        "top_k": case("y, positions = TopK <axis = 1> (x0, k)", LINE, k=[2]),
        "bottom_k": case("y, positions = TopK <largest = 0> (x0, k)", LINE, k=[3]),
        "running_sum": case("CumSum <exclusive = 1, reverse = 1> (x0, axis)", LINE, axis=2),
    },
    "norms": {
        "layer": case("LayerNormalization <axis = 2> (x0, x1, x2)", IMAGE, (5, 6), (5, 6)),
        "instance": case("InstanceNormalization <epsilon = 0.5> (x0, x1, x2)", LINE, (4,), (4,)),
        "group": case("GroupNormalization <num_groups = 2> (x0, x1, x2)", IMAGE, (4,), (4,)),
        "batch": case(TRAINING_NORM, IMAGE, (4,), (4,), **STATISTICS),
        "batch_rows": case(TRAINING_NORM, (7, 4), (4,), (4,), **STATISTICS),
        "stored": case(
            "BatchNormalization(x0, x1, x2, mean, variance)", IMAGE, (4,), (4,), **STATISTICS
        ),
    },
    "indexing": {
        "gather": case("Gather <axis = 2> (x0, at)", LINE, at=[[1, -1], [8, 1]]),
        "gather_elements": case("GatherElements(x0, at)", (3, 2), at=[[2, 0], [2, -2]]),
        "scatter": case("ScatterND(x0, at, x1)", (5, 3), (2, 3), at=[[3], [0]]),
        "scatter_add": case(
            'ScatterND <reduction = "add"> (x0, at, x1)', (5, 3), (3, 3), at=[[3], [0], [3]]
        ),
    },
}


def spaced(shapes):
    """Operands whose values are all distinct, so that a step changes no maximum's position."""
    sizes = [np.prod(shape) for shape in shapes]
    count = sum(sizes)
    values = (np.random.default_rng(0).permutation(count) + 0.25) * (4 / count) - 2
    pieces = np.split(np.float32(values), np.cumsum(sizes)[:-1])
    return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]


@each_target
@pytest.mark.parametrize("family", FAMILIES)
def test_operators(family, target):
    model = onnx_harness.parse("() => () {}", opset=21)
    for name, (text, shapes, constants) in FAMILIES[family].items():
        inputs = ", ".join(f"float{list(shape)} x{i}" for i, shape in enumerate(shapes))
        part = onnx_harness.parse(f"({inputs}) => (float[] y) {{ {text} }}", **constants)
        model.graph.MergeFrom(compose.add_prefix_graph(part.graph, f"{name}_"))
    save(model, "model.onnx")
    cases = {name: spaced(case.shapes) for name, case in FAMILIES[family].items()}
    check_gradients("model.onnx", target, cases)


@each_target
@pytest.mark.parametrize("preference", ["speed", "memory"])
@pytest.mark.parametrize("shared_axes", [(), (2, 3)])
def test_dropout_passes_gradients_through_its_own_mask(target, preference, shared_axes):
    m = Model()
    x = m.input("data", 16, 32, 5, 6)
    # The convolution leaves channels last, whereas the gradient arrives row-major.
    m.returning(m.op("Dropout", "drop", [m.conv("mix", x, 32, 1)], None, p=0.25, axes=shared_axes))
    m.weights["arg:mix_weight"] = np.eye(32, dtype="f")[:, :, None, None]
    m.weights["arg:mix_bias"][:] = 0
    m.save()
    options = ("--target", target, "--prefer", preference, "--input-gradient", "data")
    succeed(*COMPILE, "--train", *options)
    given = given_gradients()
    results = run_step(m.inputs | given)

    kept = results["drop_output"] != 0
    assert abs(kept.mean() - 0.75) < 0.07
    assert (kept == kept[:, :, :1, :1]).all() == bool(shared_axes)
    np.testing.assert_allclose(results["drop_output"], kept * m.inputs["data"] / 0.75, rtol=1e-5)
    np.testing.assert_allclose(
        results["grad:data"], kept * given["grad:drop_output"] / 0.75, rtol=1e-5
    )


def test_softmax_output_can_scale_a_given_gradient():
    """MXNet 1.9.1 is no oracle for `out_grad`: it multiplies by the output instead."""
    m = Model()
    head = m.softmax_output("head", m.input("data", 4, 5))
    m.node("head")["attrs"] = {"out_grad": "True"}
    m.returning(head).save()
    succeed(*COMPILE, "--train", "--input-gradient", "data")
    given, label = given_gradients(), np.array([0, 4, 2, 2])
    results = run_step(m.inputs | given | {"head_label": label.astype("f")})
    assert_close(results["grad:data"], (head.value - np.eye(5)[label]) * given["grad:head_output"])


def test_mxnet_operator_without_a_gradient_is_refused_by_name():
    m = Model()
    features = m.conv("stem", m.input("data", 1, 3, 6, 6), 4)
    m.returning(m.op("_contrib_box_nms", "culprit", [features], None)).save()
    refuse(*COMPILE, "--train", saying=["'culprit'", "gradient"])


def test_fake_quantization_passes_the_gradient_within_its_range():
    text = """(float[6] x) => (float[6] y) {
        q = QuantizeLinear(x, scale, zero) y = DequantizeLinear(q, scale, zero)
    }"""
    onnx_harness.save(text, scale=np.float32(0.1), zero=np.uint8(10))
    succeed(*onnx_harness.COMPILE, "--train", "--input-gradient", "x")
    x, given = np.array([-1.06, -1.04, 0.33, 7, 24.54, 24.56], "f"), np.arange(1, 7, dtype="f")
    results = run_step({"x": x, "grad:y": given})
    assert_close(results["y"], np.array([-1, -1, 0.3, 7, 24.5, 24.5]))
    assert_close(results["grad:x"], given * [0, 1, 1, 1, 1, 0])


@pytest.mark.parametrize(
    "nodes",
    [
        "[culprit] y = CumProd(x, axis)",
        *(
            f'[culprit] y = ScatterND <reduction = "{kind}"> (x, rows, x)'
            for kind in ("mul", "max", "min")
        ),
    ],
)
def test_onnx_operator_without_a_gradient_is_refused_by_name(nodes):
    text = f"(float[2, 3] x) => (float[2, 3] y) {{ {nodes} }}"
    onnx_harness.save(text, opset=26, axis=1, rows=[[1], [1]])
    options = ("--train", "--input-gradient", "x")
    refuse(*onnx_harness.COMPILE, *options, saying=["'culprit'", "no gradient"])
