"""Symbol and .params files as each generation of MXNet wrote them."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
from harness import (
    COMPILE,
    Model,
    encode_array,
    encode_params,
    refuse,
    residual_network,
    succeed,
    windows,
)


def write_params(arrays, form="v2", **more):
    records = more | {name: encode_array(array, form) for name, array in arrays.items()}
    Path("model.params").write_bytes(encode_params(records))


def before_0_9(model):
    """No version, `param` beside the user's `attr`, short edges, and no batch norm state."""
    numbers, nodes = {}, []
    for number, node in enumerate(model.nodes):
        if "_moving_" not in node["name"]:
            numbers[number] = len(nodes)
            edges = [[numbers[source], 0] for source, *_ in node["inputs"] if source in numbers]
            nodes.append(
                {"op": node["op"], "name": node["name"], "inputs": edges, "backward_source_id": -1}
                | {"param": node.get("attrs", {}), "attr": {"ctx_group": "a", "mood": "calm"}}
            )
    return {"nodes": nodes, "heads": [[numbers[head.node], 0] for head in model.heads]}


def before_1_0(model):
    symbol = json.loads(json.dumps(model.symbol()["nodes"]).replace('"attrs"', '"attr"'))
    return model.symbol() | {"nodes": symbol, "attrs": {"mxnet_version": ["int", 1100]}}


def with_aliases(model):
    text = json.dumps(model.symbol())
    return json.loads(text.replace("elemwise_add", "_Plus").replace("SoftmaxOutput", "Softmax"))


@pytest.mark.parametrize("era", [before_0_9, before_1_0, with_aliases])
def test_symbol_eras(era):
    model = residual_network()
    model.save(era(model)).check()


@pytest.mark.parametrize(
    ("kernel", "no_bias"), [("(3,3)", "false"), ("[3, 3]", "0"), ("(3L, 3L)", "False")]
)
def test_attribute_spellings(kernel, no_bias):
    model = residual_network()
    hints = {"workspace": "512", "cudnn_tune": "off", "__lr_mult__": "2"}
    defaults = {"stride": "()", "dilate": "[]", "layout": "None"}
    model.node("stem")["attrs"] |= {"kernel": kernel, "no_bias": no_bias} | hints | defaults
    model.save().check()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_symbol_saved_on_windows(encoding):
    model = residual_network().save()
    Path("model.json").write_text(json.dumps(model.symbol(), indent=2), encoding, newline="\r\n")
    model.check()


def test_nodes_may_share_a_name():
    model = residual_network()
    for name in ("stem", "inner", "pool"):
        model.node(name)["name"] = "stem_weight"
    model.save().check()


def pooling_model(rounds_up):
    """Pools 8x8 to 4x4 or to 3x3, which only the dense layer's weight tells."""
    m = Model()
    x = m.input("data", 1, 2, 8, 8)
    edge = (0, int(rounds_up))
    padded = np.pad(x.value, [(0, 0), (0, 0), edge, edge], constant_values=-np.inf)
    y = windows(padded, 3, 2, 0).max((4, 5))
    pooled = m.op("Pooling", "pool", [x], y, kernel=(3, 3), stride=(2, 2), pool_type="max")
    return m.returning(m.dense("fc", pooled, 5))


@pytest.mark.parametrize("rounds_up", [False, True])
def test_legacy_pooling_rounds_as_the_weights_need(rounds_up):
    model = pooling_model(rounds_up)
    result = model.save(before_0_9(model)).check()
    assert ("pooling rounds sizes up" in result.stderr) == rounds_up


def test_pooling_is_not_retried_where_the_file_is_clear():
    model = pooling_model(rounds_up=True).save()
    refuse(*COMPILE, saying=["'fc_weight' has shape 5x32", "needs 5x18"])
    model.node("pool")["attrs"]["pooling_convention"] = "valid"
    model.save(before_0_9(model))
    refuse(*COMPILE, saying=["'fc_weight' has shape 5x32", "needs 5x18"])


@pytest.mark.parametrize(
    ("form", "empty_slot"),
    [
        pytest.param("legacy", struct.pack("<I", 0), id="legacy"),
        pytest.param("v1", struct.pack("<II", 0xF993FAC8, 0), id="v1"),
        pytest.param("v2", struct.pack("<Iii", 0xF993FAC9, 0, 0), id="v2"),
        pytest.param("v3", struct.pack("<Iii", 0xF993FACA, 0, -1), id="v3"),
    ],
)
def test_params_forms(form, empty_slot):
    model = residual_network().save()
    write_params(model.weights, form, unset=empty_slot)
    model.check()


def test_v3_scalar_has_data():
    m = Model()
    x = m.input("data", 2, 3)
    gain = m.op("null", "gain", [], None)
    m.returning(m.op("_npi_multiply", "scaled", [x, gain], 2.5 * x.value)).save()
    write_params({"gain": np.array(2.5, "f")}, "v3")
    m.check()


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_other_float_types_are_converted_with_a_note(dtype):
    model = residual_network().save()
    write_params({name: array.astype(dtype) for name, array in model.weights.items()})
    assert dtype in model.check().stderr


def test_names_without_a_prefix():
    model = residual_network().save()
    write_params({name[4:]: array for name, array in model.weights.items()})
    model.check()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_zipped_params(save):
    model = residual_network().save()
    with Path("model.params").open("wb") as file:
        save(file, **model.weights)
    model.check()


def test_latest_checkpoint_is_the_default():
    residual_network().save()
    succeed(*COMPILE)
    Path("model.json").rename("net-symbol.json")
    Path("model.params").rename("net-0010.params")
    for other in ("net-0009.params", "net.params", "net-wide-0011.params"):
        Path(other).write_text("not these")
    assert (
        "net-0010.params', the latest of 3"
        in succeed("nncc", "net-symbol.json", "-o", "net.plan").stderr
    )
    assert Path("net.plan").read_bytes() == Path("model.plan").read_bytes()
