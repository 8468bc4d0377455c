"""What is past a limit is refused quickly and in little memory, and no failure loses a file."""

import json
import resource
import signal
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx_harness
import pytest
from harness import COMPILE, Model, refuse, residual_network, succeed

TRAIN = ("nncc-run", "model.plan", "--data", "data.npz", "--learning-rate", "0.1")


def run_within(limits, *command, survives_full_disk=True):
    def restrict():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN if survives_full_disk else signal.SIG_DFL)
        for kind, value in (limits | {resource.RLIMIT_CORE: 0}).items():
            resource.setrlimit(kind, (value, value))

    return subprocess.run(
        command,
        preexec_fn=restrict,
        restore_signals=False,
        capture_output=True,
        text=True,
        check=False,
    )


def refuse_quickly(*command, saying):
    result = run_within({resource.RLIMIT_DATA: 1_500_000_000, resource.RLIMIT_CPU: 20}, *command)
    assert (result.returncode, saying in result.stderr) == (1, True), result.stderr
    assert not Path("model.plan").exists()


def save_chain(length):
    nodes = [{"op": "null", "name": "data", "inputs": [], "attrs": {"__shape__": "(1, 4)"}}]
    nodes += [{"op": "sin", "name": f"n{i}", "inputs": [[i, 0, 0]]} for i in range(length)]
    Path("model.json").write_text(json.dumps({"nodes": nodes, "heads": [[length, 0, 0]]}))


def test_too_many_nodes():
    save_chain(100_000)
    refuse_quickly(*COMPILE, saying="more than 100000 nodes")


def test_too_large_a_symbol():
    Path("model.json").write_text('{"nodes": [' + "[]," * 22_000_000)
    refuse_quickly(*COMPILE, saying="at most 64 MB")


def test_too_many_axes_or_elements():
    save_chain(1)
    refuse_quickly(*COMPILE, "--shape=data=1" + "x1" * 16, saying="the limit is 16")
    refuse_quickly(*COMPILE, "--shape=data=99999999x99999999", saying="too many elements")


def test_functions_that_multiply():
    functions = "".join(
        f"""<domain: "local", opset_import: ["": 18, "local": 1]> f{level} (a) => (c) {{
            b = {inner}(a)
            c = {inner}(b)
        }}"""
        for level in range(60)
        for inner in [f"local.f{level - 1}" if level else "Identity"]
    )
    onnx_harness.save("(float[2] x) => (float[2] y) { y = local.f59(x) }" + functions)
    refuse_quickly(*onnx_harness.COMPILE, saying="more than 100000 nodes")


def test_a_recurrence_too_long_to_unroll():
    one = np.ones((1, 1, 1), "f")
    onnx_harness.save(
        "(float[100000000, 1, 1] x) => (float[] y) { y = RNN <hidden_size = 1> (x, w, w) }", w=one
    )
    refuse_quickly(*onnx_harness.COMPILE, "--train", saying="more than 300000 operations")


def test_a_constant_too_large_to_compute():
    text = """(float[1] x) => (float[] y) {
        ones = Expand(one, size)
        count = ReduceMax(ones)
        y = Reshape(x, count)
    }"""
    onnx_harness.save(text, one=[1], size=[1 << 40])
    refuse_quickly(*onnx_harness.COMPILE, saying="over the limit")


def test_a_weight_too_large_to_make_up():
    m = Model()
    m.returning(m.dense("y", m.input("data", 1, 4), 4)).save()
    Path("model.params").unlink()
    refuse_quickly(
        *COMPILE, "--random-weights", "--shape=data=1x1000000000", saying="over the limit"
    )


def test_an_archive_that_claims_too_much():
    model = residual_network().save()
    np.savez_compressed("weights.npz", **model.weights)
    archive = bytearray(Path("weights.npz").read_bytes())
    struct.pack_into("<I", archive, archive.index(b"PK\1\2") + 24, 4_000_000_000)
    Path("weights.npz").write_bytes(archive)
    refuse_quickly(*COMPILE, "--params", "weights.npz", saying="damaged")


def test_external_data_through_a_link_out_of_the_folder():
    Path("inner").mkdir()
    model = onnx_harness.classifier()
    onnx.save(
        model, "inner/model.onnx", save_as_external_data=True, location="data", size_threshold=0
    )
    Path("inner/data").rename("secret")
    Path("inner/data").symlink_to("../secret")
    refuse("nncc", "inner/model.onnx", "-o", "model.plan", saying=["outside"])
    # A download cache links both files.
    Path("inner/model.onnx").rename("blob")
    Path("inner/model.onnx").symlink_to("../blob")
    succeed("nncc", "inner/model.onnx", "-o", "model.plan")


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_full_disk_or_a_kill_leaves_earlier_files_whole(is_killed):
    model = residual_network(2).save()
    np.savez("data.npz", label=[1, 2], **model.inputs)
    compile_ = (*COMPILE, "--train", "--loss", "cross-entropy", "--optimizer", "adam")
    succeed(*compile_)
    succeed(*TRAIN, "--save-state", "state.npz")
    resume = (*TRAIN, "--resume", "state.npz", "--save-state", "state.npz")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for command in (compile_, resume):
        result = run_within(
            {resource.RLIMIT_FSIZE: 20_000}, *command, survives_full_disk=not is_killed
        )
        assert result.returncode == (-signal.SIGXFSZ if is_killed else 1)
        assert is_killed or "cannot write" in result.stderr
        assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_failed_allocation_leaves_the_earlier_plan_whole():
    m = Model()
    m.returning(m.dense("y", m.input("data", 1, 4), 4)).save()
    succeed(*COMPILE)
    earlier = Path("model.plan").read_bytes()
    Path("model.params").unlink()
    result = run_within(
        {resource.RLIMIT_DATA: 300_000_000},
        *COMPILE,
        "--random-weights",
        "--shape=data=1x100000000",
    )
    assert (result.returncode, "memory" in result.stderr) == (1, True)
    assert Path("model.plan").read_bytes() == earlier


def test_entry_points_share_their_weights_in_the_compiler():
    def peak_kibibytes(entries):
        shapes = [f"--shape=x={rows}x2048" for rows in range(1, entries + 1)]
        report = "import resource as r; print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
        launcher = f"import subprocess, sys; subprocess.run(sys.argv[1:], check=True); {report}"
        command = ("nncc", "model.onnx", "-o", "model.plan", *shapes)
        return int(succeed(sys.executable, "-c", launcher, *command).stdout.split()[-1])

    text = "(float[n, 2048] x) => (float[] y) { s = Mul(w, two) y = MatMul(x, s) }"
    onnx_harness.save(text, w=onnx_harness.noise(2048, 2048), two=np.float32(2))
    assert peak_kibibytes(20) <= 1.3 * peak_kibibytes(1)
