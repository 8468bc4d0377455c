"""Seeded damage to plans and models. Each is run or refused, and none crashes a program."""

import copy
import ctypes
import random
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from decoder_harness import compile_decoder, some_tokens
from harness import COMPILE, NETWORKS, Model, execute, inspect, refuse, residual_network, succeed
from onnx_harness import noise
from sizes_harness import compile_everything_that_varies

ROUNDS = 40
NUMBERS = [0, 1, 2, 3, -1, 7, 64, 2**31 - 1, 2**31, 2**32, 2**48, 2**63 - 1, -(2**63)]
RUN = ("nncc-run", "model.plan", "--bench", "--seconds", 0)

each_network = pytest.mark.parametrize("network", NETWORKS)


def survives(command, damage):
    """Whether the command succeeded. If not, it must have failed in good order."""
    result = execute(*command)
    assert result.returncode in (0, 1), f"{damage}: {result.stderr}"
    assert result.returncode == 0 or result.stderr.count("error: ") == 1, damage
    return result.returncode == 0


def with_checksum(plan):
    xxh3 = ctypes.CDLL(Path(sys.prefix) / "lib/libxxhash.so").XXH3_64bits
    xxh3.argtypes, xxh3.restype = (ctypes.c_char_p, ctypes.c_size_t), ctypes.c_uint64
    graph = plan[: (struct.unpack_from("<I", plan)[0] + 4 + 63) // 64 * 64]
    return plan[:-16] + struct.pack("<Q", xxh3(graph, len(graph))) + plan[-8:]


def plan_of(network):
    network().save()
    succeed(*COMPILE, "--threads", 2)
    return Path("model.plan").read_bytes()


def test_any_flipped_bit_is_noticed():
    plan, chance = plan_of(residual_network), random.Random(0)
    (header,) = struct.unpack_from("<I", plan)
    places = chance.sample(range(header), ROUNDS) + chance.sample(range(len(plan)), ROUNDS // 4)
    for place in [*range(12), *places, len(plan) - 1]:
        damaged = bytearray(plan)
        damaged[place] ^= 1 << chance.randrange(8)
        Path("model.plan").write_bytes(damaged)
        assert not survives(RUN if place < header else (*RUN, "--verify"), f"byte {place}")
        assert not survives(("nncc-inspect", "model.plan"), f"byte {place}")


def test_an_unknown_attribute_is_refused_by_name():
    plan = plan_of(residual_network).replace(b"\7\0\0\0strides", b"\7\0\0\0stripes")
    Path("model.plan").write_bytes(with_checksum(plan))
    refuse(*RUN, saying=["'conv' has no attribute 'stripes'"])


def test_a_plan_has_the_lowest_format_that_can_hold_it():
    def version(model):
        model.save()
        succeed(*COMPILE, "--threads", 2)
        return inspect()["format_version"]

    assert [version(network()) for network in NETWORKS] == [1, 1, 1]
    m = Model()
    assert version(m.returning(m.op("Cast", "y", [m.input("x", 3)], None, dtype="float16"))) == 2


def test_a_newer_format_is_refused_by_version():
    plan = bytearray(plan_of(residual_network))
    root = 4 + struct.unpack_from("<I", plan, 4)[0]
    fields = root - struct.unpack_from("<i", plan, root)[0]
    struct.pack_into("<I", plan, root + struct.unpack_from("<H", plan, fields + 4)[0], 999)
    Path("model.plan").write_bytes(plan)
    refuse(*RUN, saying=["format version 999", "upgrade the runtime"])


@each_network
def test_plans_with_a_repaired_checksum(network):
    damage_repeatedly(plan_of(network), RUN)


def test_plans_with_state_and_a_repaired_checksum():
    compile_decoder()
    np.save("tokens.npy", some_tokens(8))
    damage_repeatedly(Path("model.plan").read_bytes(), (*RUN, "--input=tokens.npy"))


def test_plans_whose_sizes_vary_with_a_repaired_checksum():
    compile_everything_that_varies()
    np.savez("smaller.npz", x=noise(1, 3, 120, 9))
    damage_repeatedly(Path("model.plan").read_bytes(), (*RUN, "--input=smaller.npz"))


def damage_repeatedly(plan, command):
    chance = random.Random(1)
    assert with_checksum(plan) == plan
    # Small 64-bit numbers are mostly sizes, strides and offsets, which only the step checks guard.
    (header,) = struct.unpack_from("<I", plan)
    words = struct.unpack_from(f"<{header // 8}q", plan)
    numbers = [index for index, word in enumerate(words) if 0 <= word < 2**24]
    outcomes = set()
    for _ in range(2 * ROUNDS):
        damaged = bytearray(plan)
        if chance.random() < 0.75:
            index = chance.choice(numbers)
            value = chance.choice([*NUMBERS, words[index] + 1, words[index] - 1, 2 * words[index]])
            struct.pack_into("<q", damaged, place := 8 * index, value)
        else:
            damaged[place := chance.randrange(header)] = value = chance.randrange(256)
        Path("model.plan").write_bytes(with_checksum(bytes(damaged)))
        outcomes.add(survives(command, f"{value} at byte {place}"))
    assert outcomes == {False, True}


def mutate_node(nodes, chance):
    node = chance.choice([node for node in nodes if node["op"] != "null"])
    attributes, inputs = node.setdefault("attrs", {}), node["inputs"]
    number = chance.choice(NUMBERS)
    match chance.randrange(6):
        case 0:
            node["op"] = chance.choice(nodes)["op"]
        case 1:
            chance.choice(inputs)[0] = chance.randrange(nodes.index(node))
        case 2:
            inputs.pop(chance.randrange(len(inputs)))
        case 3:
            node[chance.choice(list(node))] = chance.choice([None, number, "", [], {}, [[]]])
        case _:
            name = chance.choice([*attributes, "axis", "dilate"])
            attributes[name] = str(chance.choice([number, (number, number), (1, number), ()]))
    return node


@each_network
def test_damaged_symbols(network):
    model, chance = network(), random.Random(2)
    outcomes = set()
    for _ in range(ROUNDS):
        symbol = copy.deepcopy(model.symbol())
        damage = mutate_node(symbol["nodes"], chance)
        model.save(symbol)
        Path("model.plan").unlink(missing_ok=True)
        compiled = survives(COMPILE, damage)
        assert Path("model.plan").exists() == compiled, damage
        assert not compiled or survives(("nncc-inspect", "model.plan"), damage), damage
        outcomes.add(compiled)
    assert outcomes == {False, True}


def test_damaged_params():
    residual_network().save()
    params, chance = Path("model.params").read_bytes(), random.Random(3)
    magic = struct.pack("<I", 0xF993FAC9)
    records = [place for place in range(len(params)) if params.startswith(magic, place)]
    outcomes = set()
    for _ in range(ROUNDS):
        damaged = bytearray(params)
        place = chance.choice([0, *records, params.index(b"arg:") - 16]) + chance.randrange(48)
        damaged[place] = value = chance.choice([0, 1, 2, 0x7F, 0x80, 0xFF])
        Path("model.params").write_bytes(damaged)
        outcomes.add(survives(COMPILE, f"{value} at byte {place}"))
    assert outcomes == {False, True}
