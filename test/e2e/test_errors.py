"""A bad model, file or command line gives one clear error, and changes no file."""

import struct
from pathlib import Path

import numpy as np
import pytest
from harness import COMPILE, encode_params, refuse, residual_network, succeed


@pytest.fixture
def model():
    return residual_network().save()


def refuse_to_compile(*phrases, options=()):
    """Both with no plan yet, and over an older one."""
    message = refuse(*COMPILE, *options, saying=phrases)
    Path("model.plan").write_text("older")
    refuse(*COMPILE, *options, saying=phrases)
    return message


@pytest.mark.parametrize("hint", [{}, {"__shape__": "(0, 3, 16, 16)"}])
def test_missing_shape(model, hint):
    model.node("data")["attrs"] = hint
    model.save()
    refuse_to_compile("the input 'data' has no shape", "--shape data=")


def test_missing_weight(model):
    del model.weights["aux:outer_norm_moving_var"]
    model.save()
    refuse_to_compile("node 'outer_norm'", "'outer_norm_moving_var'", "model.params", "--params")


@pytest.mark.usefixtures("model")
def test_missing_params_file():
    Path("model.params").unlink()
    refuse_to_compile("'stem_weight'", "'model.json'", "--params", "--random-weights")


def test_misshaped_weight(model):
    model.weights["arg:inner_weight"] = np.zeros((32, 16, 1, 1), "f")
    model.save()
    refuse_to_compile("node 'inner'", "'inner_weight' has shape 32x16x1x1", "needs 16x32x1x1")


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize(
    ("options", "phrases"),
    [
        (["--shape", "data=1x3x32x32"], ["node 'logits'", "check --shape"]),
        (["--shape", "data=3x16x16"], ["node 'stem'", "rank 4", "check --shape"]),
        (["--shape", "data=1x3x4294967296x4294967296"], ["too many elements"]),
        (["--shape", "date=1x3x16x16"], ["no input 'date'", "did you mean 'data'"]),
        (["--output", "logit"], ["no node 'logit'", "did you mean 'logits'"]),
        (["--output", "stem_output1"], ["'stem' has no output 1"]),
        (["--constant", "data=absent.npy"], ["'absent.npy'"]),
        (["--params", "absent.params"], ["'absent.params'"]),
        (["--params", "model.json"], ["'model.json'", "not an MXNet .params"]),
    ],
)
def test_options_that_do_not_suit_the_model(options, phrases):
    refuse_to_compile(*phrases, options=options)


def test_unknown_operators_are_listed_together(model):
    for name, op in [("stem_relu", "Sparkle"), ("inner_relu", "Sparkle"), ("average", "Wobble")]:
        model.node(name)["op"] = op
    model.op("Unneeded", "dead_end", [], None)
    model.save()
    phrases = ("Sparkle: node 'stem_relu' and 1 more", "Wobble: node 'average'", "--output")
    assert "Unneeded" not in refuse_to_compile(*phrases)


@pytest.mark.parametrize(
    ("node", "attribute", "value", "phrases"),
    [
        ("stem", "sparkle", "1", ["'sparkle'", "export the model without it"]),
        ("block", "act_type", "wobble", ["'act_type' is 'wobble'", "relu, sigmoid"]),
        ("pool", "pooling_convention", "most", ["'most'", "valid, full"]),
        ("stem", "no_bias", "maybe", ["'no_bias' is 'maybe'", "True or False"]),
        ("stem", "stride", "(1, 1, 1)", ["'stride'", "a tuple of 2"]),
        ("stem", "stride", "(0, 0)", ["stride", "got 0"]),
        ("stem", "num_filter", "None", ["'num_filter' is missing"]),
        ("stem", "num_group", "2", ["group count", "got 2"]),
        ("stem_norm", "eps", "small", ["'eps' is 'small'", "a number"]),
    ],
)
def test_bad_attribute(model, node, attribute, value, phrases):
    model.node(node)["attrs"][attribute] = value
    model.save()
    refuse_to_compile(f"node '{node}'", *phrases)


def test_edge_to_a_later_node(model):
    model.node("pool")["inputs"] = [[999, 0, 0]]
    model.save()
    refuse_to_compile("'model.json'", "'pool' reads node 999")


@pytest.mark.parametrize("number", [1.5, -1, 1e24])
def test_edge_that_is_no_count(model, number):
    model.node("pool")["inputs"] = [[number, 0, 0]]
    model.save()
    refuse_to_compile("'model.json'", "where a count belongs")


def test_malformed_node_is_named(model):
    del model.node("pool")["inputs"]
    model.save()
    refuse_to_compile("'model.json'", "'pool'", "'inputs'")


def test_deeply_nested_json():
    nested = "[" * 200_000 + "]" * 200_000
    node = f'{{"op": "null", "name": "x", "inputs": [], "attrs": {{"a": {nested}}}}}'
    Path("model.json").write_text(f'{{"nodes": [{node}], "heads": [[0, 0]]}}')
    refuse_to_compile("'model.json'")


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize("file", ["model.json", "model.params"])
@pytest.mark.parametrize("kept", [30, 2000, -1])
def test_truncated_model(file, kept):
    Path(file).write_bytes(Path(file).read_bytes()[:kept])
    refuse_to_compile(f"{file}'", "truncated", "export it again")


def test_truncated_zip(model):
    np.savez("weights.npz", **model.weights)
    Path("model.params").write_bytes(Path("weights.npz").read_bytes()[:-100])
    refuse_to_compile("model.params'", "truncated", "again")


@pytest.mark.usefixtures("model")
def test_sparse_params():
    sparse = struct.pack("<Ii", 0xF993FAC9, 1)
    Path("model.params").write_bytes(encode_params({"arg:stem_weight": sparse}))
    refuse_to_compile("model.params'", "sparse", "tostype")


@pytest.mark.parametrize(
    ("contents", "phrase"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "is not an MXNet symbol"),
        (b'{"layers": []}', "-symbol.json"),
        (encode_params({}), "--params"),
        (b"func.func @f() {\n  nn.wobble\n}", "model.json:2:3"),
    ],
)
def test_file_that_is_not_a_model(contents, phrase):
    Path("model.json").write_bytes(contents)
    refuse_to_compile("model.json", phrase)


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize("kept", [12, 2000, -100, -1])
def test_truncated_plan(kept):
    succeed(*COMPILE)
    Path("model.plan").write_bytes(Path("model.plan").read_bytes()[:kept])
    phrases = ["'model.plan'", "truncated", "compile it again"]
    refuse("nncc-run", "model.plan", "--bench", "-o", "outputs.npz", saying=phrases)
    refuse("nncc-inspect", "model.plan", saying=phrases)


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize("program", ["nncc-run", "nncc-inspect"])
def test_model_in_place_of_a_plan(program):
    refuse(program, "model.json", saying=["'model.json'", "not an nncc plan", "nncc MODEL -o PLAN"])


@pytest.mark.usefixtures("model")
def test_output_that_cannot_be_written():
    refuse("nncc", "model.json", "-o", "absent/model.plan", saying=["'absent/model.plan'"])


@pytest.mark.parametrize("source", ["model.json", "model.params", "data.npy"])
def test_output_never_replaces_a_source(model, source):
    np.save("data", model.inputs["data"])
    command = ("nncc", "model.json", "--constant", "data=data.npy", "-o", source)
    refuse(*command, status=2, saying=["would overwrite", source])


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize(
    ("command", "phrase"),
    [
        ("nncc", "MODEL"),
        ("nncc model.json", "-o PLAN"),
        ("nncc model.json -o p --wobble", "--wobble"),
        ("nncc model.json -o p --shape 1x3x16x16", "NAME="),
        ("nncc model.json -o p --shape data=1x-3x16x16", "expected sizes"),
        ("nncc model.json -o p --target abacus", "reference"),
        ("nncc model.json -o p --isa z80", "avx2"),
        ("nncc model.json -o p --threads 0", "--threads"),
        ("nncc model.json -o p --memory-budget plenty", "--memory-budget"),
        ("nncc model.json -o p --memory-budget 10000000000000000000", "--memory-budget"),
        ("nncc-run", "PLAN"),
        ("nncc-run p --threads -1", "--threads"),
        ("nncc-inspect", "PLAN"),
    ],
)
def test_bad_command_line(command, phrase):
    refuse(*command.split(), status=2, saying=[phrase])


@pytest.mark.parametrize("program", ["nncc", "nncc-run", "nncc-inspect", "nncc-pack"])
def test_help_and_version(program):
    assert f"Examples:\n  {program} " in succeed(program, "--help").stdout
    assert succeed(program, "--version").stdout[0].isdigit()
