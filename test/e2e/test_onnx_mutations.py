"""Seeded damage to ONNX models. Each is compiled or refused, and none crashes a program."""

import random
from pathlib import Path

import numpy as np
import pytest
from onnx import AttributeProto, helper, numpy_helper
from onnx_harness import COMPILE, classifier, noise, parse
from test_mutations import NUMBERS, survives

ROUNDS = 20


def encoder():
    text = """(int64[2, 3] tokens) => (float[2, 2, 4] y, int64[2, 1, 4] best) {
        e = Gather <axis = 0> (table, tokens)
        n = LayerNormalization <axis = -1> (e, scale)
        q, k = Split <axis = 2, num_outputs = 2> (n)
        t = Transpose <perm = [0, 2, 1]> (k)
        s = MatMul(q, t)
        p = Softmax <axis = 2> (s)
        a = Einsum <equation = "bij,bjc->bic"> (p, n)
        r = Reshape(a, sizes)
        states, h = GRU <hidden_size = 4, direction = "reverse"> (r, w, w)
        c = Concat <axis = 0> (h, r)
        u = Slice(c, starts, ends, axes, steps)
        y = Transpose <perm = [1, 0, 2]> (u)
        values, best = TopK <axis = 1> (y, starts)
    }"""
    integers = {"sizes": [3, -1, 4], "starts": [1], "ends": [4], "axes": [0], "steps": [2]}
    return parse(text, table=noise(5, 4), scale=noise(4), w=noise(1, 12, 4), **integers)


def upsampler():
    text = """(float[1, 4, 4, 4] x) => (float[1, 1, 12, 24] y) {
        p = Pad <mode = "reflect"> (x, pads)
        a = AveragePool <kernel_shape = [2, 2], strides = [2, 2], pads = [0, 0, 0, 0]> (p)
        u = ConvTranspose <strides = [2, 2], output_shape = [6, 6], group = 1> (a, w)
        r = Resize <mode = "cubic", axes = [2, 3]> (u, "", "", sizes)
        d = DepthToSpace <blocksize = 2> (r)
        y = Tile(d, repeats)
    }"""
    integers = {"pads": [0, 0, 1, 1, 0, 0, 1, 1], "sizes": [6, 4], "repeats": [1, 1, 1, 3]}
    return parse(text, w=noise(4, 4, 3, 3), **integers)


def mutate(model, chance):
    """Damages one part of the model, and describes it."""
    graph, number = model.graph, chance.choice(NUMBERS)
    node, weight = chance.choice(graph.node), chance.choice(graph.initializer)
    match chance.randrange(8):
        case 0:
            node.op_type = chance.choice(graph.node).op_type
        case 1:
            names = ["", weight.name, chance.choice(graph.node).output[0]]
            node.input[chance.randrange(len(node.input))] = chance.choice(names)
        case 2:
            chance.choice([node.input, node.output]).pop()
        case 3:
            model.opset_import[0].version = chance.randrange(25)
            return model.opset_import[0]
        case 4 if weight.data_type == weight.INT64:
            values = np.array(numpy_helper.to_array(weight))
            values[chance.randrange(len(values))] = number
            weight.raw_data = values.tobytes()
            return weight.name, values
        case 4:
            weight.dims[chance.randrange(len(weight.dims))] = number
            return weight.name, weight.dims
        case _:
            node = chance.choice([node for node in graph.node if node.attribute])
            attribute = chance.choice(node.attribute)
            if attribute.type == AttributeProto.INTS and chance.random() < 0.75:
                attribute.ints[chance.randrange(len(attribute.ints))] = number
            else:
                value = chance.choice([number, number, [number] * 3, 0.5, ""])
                attribute.CopyFrom(helper.make_attribute(attribute.name, value))
    return node


def compiles(contents, damage):
    Path("model.onnx").write_bytes(contents)
    Path("model.plan").unlink(missing_ok=True)
    compiled = survives(COMPILE, damage)
    assert Path("model.plan").exists() == compiled, damage
    return compiled


@pytest.mark.parametrize("network", [classifier, encoder, upsampler])
def test_damaged_graphs(network):
    assert compiles(network().SerializeToString(), "none")
    chance, outcomes = random.Random(0), set()
    for _ in range(ROUNDS):
        model = network()
        damage = mutate(model, chance)
        outcomes.add(compiles(model.SerializeToString(), damage))
    assert outcomes == {False, True}


def test_damaged_bytes():
    whole, chance, outcomes = encoder().SerializeToString(), random.Random(1), set()
    for _ in range(ROUNDS):
        damaged = bytearray(whole)
        damaged[place := chance.randrange(len(whole))] = value = chance.randrange(256)
        outcomes.add(compiles(damaged, f"{value} at byte {place}"))
    assert outcomes == {False, True}
