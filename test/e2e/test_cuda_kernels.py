"""The kernels that NVRTC compiles: their code, their cache, and doing without them."""

import math
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx_harness
import pytest
from cuda_harness import CUDA, STAND_IN, implementations, profile
from harness import COMPILE, assert_close, residual_network, run_plan, succeed
from onnx_harness import noise
from training_harness import random_network

sys.path.append(str(Path(__file__).parents[1]))
from gpu_check.kernel_code import build_kernels

LOAD = ("nncc-run", "model.plan", "--bench", "--seconds=0")


def kernel_sources():
    succeed(*LOAD, NNCC_STAND_IN="idle", NNCC_STAND_IN_SOURCES="sources")
    return sorted(Path("sources").iterdir())


def instructions_each(kind, elements, since=75):
    """Of the plan's one such kernel, on whichever architecture takes the most."""
    (source,) = (path for path in kernel_sources() if kind in path.read_text())
    tiles = re.search(r"Tiles = Grid<Numbers<([^>]*)>", source.read_text())[1]
    threads = math.prod(map(int, tiles.split(",")))
    cubins = [
        cubin for (_, gpu), cubin in build_kernels(STAND_IN, [source]).items() if gpu >= since
    ]
    assert not any(cubin.local_bytes for cubin in cubins)
    return max(cubin.instructions for cubin in cubins) * threads / elements


@pytest.mark.parametrize("shape", [(8, 64, 56, 56), (4, 512, 7, 7)])
def test_scale_add_and_relu_take_few_instructions(stand_in, shape):
    sizes = ", ".join(map(str, shape))
    onnx_harness.save(
        f"(float[{sizes}] x, float[{sizes}] z) => (float[{sizes}] y) "
        "{ scaled = Mul(x, scale) sum = Add(scaled, z) y = Relu(sum) }",
        scale=noise(shape[1], 1, 1),
    )
    succeed(*onnx_harness.COMPILE, *CUDA, "--disable-pass=plan-split-batch")
    assert instructions_each("Relu", math.prod(shape)) <= 15


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("precision", ["f32", "tf32", "bf16"])
def test_depthwise_takes_few_instructions(stand_in, precision, stride):
    onnx_harness.save(
        "(float[1, 96, 56, 56] x) => (float[1, 96, H, W] y) { a = Conv(x, mixing) "
        f"b = Conv <group = 96, pads = [1, 1, 1, 1], strides = [{stride}, {stride}]> "
        "(a, taps, bias) c = Clip(b, low, high) y = Conv(c, mixing) }",
        mixing=noise(96, 96, 1, 1),
        taps=noise(96, 1, 3, 3),
        bias=noise(96),
        low=np.float32(0),
        high=np.float32(6),
    )
    succeed(*onnx_harness.COMPILE, *CUDA, "--precision", precision)
    since = 80 if precision == "bf16" else 75
    assert instructions_each("depthwise", 96 * (56 // stride) ** 2, since) <= 30


def test_moments_of_many_narrow_channels_stay_in_registers(stand_in):
    onnx_harness.save(
        "(float[10, 512, 16, 16] x) => (float[] y) "
        "{ a = Conv(x, w) b = InstanceNormalization(a, scale, scale) y = Conv(b, w) }",
        w=noise(512, 512, 1, 1),
        scale=noise(512),
    )
    succeed(*onnx_harness.COMPILE, "--train", *CUDA, "--precision=bf16")
    sources = [path for path in kernel_sources() if "lanes = 8" in path.read_text()]
    assert sources
    assert not any(cubin.local_bytes for cubin in build_kernels(STAND_IN, sources).values())


def test_training_kernels_build_with_no_local_memory(stand_in):
    random_network(0, layers=8).save()
    succeed(*COMPILE, "--train", *CUDA, "--precision=bf16")
    by_kind = {
        re.search(r"(\w+)<Problem>.*?(merge\w+|$)", s.read_text(), re.DOTALL).groups(): s
        for s in kernel_sources()
    }
    assert len(by_kind) >= 3
    assert not any(
        cubin.local_bytes for cubin in build_kernels(STAND_IN, by_kind.values()).values()
    )


def test_sources_hold_none_of_a_plans_names(stand_in):
    onnx_harness.save("(float[8] secret) => (float[8] y) { [secret_node] y = Exp(secret) }")
    succeed(*onnx_harness.COMPILE, *CUDA)
    texts = [source.read_text() for source in kernel_sources()]
    assert any("Exp" in text for text in texts)
    assert not any("secret" in text for text in texts)


def test_generic_kernels_run_where_nvrtc_is_missing(stand_in, monkeypatch):
    stand_in("nvrtc")
    monkeypatch.setenv("NNCC_NVRTC_LIBRARY", "absent.so")
    residual_network().save().check(*CUDA)
    assert {"cudnn", "cuda:fallback"} <= implementations()
    printed = succeed("nncc-run", "model.plan", "--profile", "--seconds=0").stdout
    assert re.search(r"\d+ steps? on slower kernels: NVRTC cannot be loaded \(absent.so", printed)


class TestCache:
    @pytest.fixture(autouse=True)
    def _two_kernels(self, stand_in):
        stand_in("nvrtc")
        onnx_harness.save(
            "(float[8] x) => (float[8] y, float[1] z) { y = Exp(x) z = ReduceMax(x) }"
        )
        succeed(*onnx_harness.COMPILE, *CUDA)

    @staticmethod
    def entries():
        return {path: (path.stat().st_ino, path.read_bytes()) for path in Path("cache").iterdir()}

    def test_a_second_load_compiles_nothing(self):
        assert {step["implementation"] for step in profile()} == {"nvrtc"}
        first = self.entries()
        assert len(first) == 2
        succeed(*LOAD)
        assert self.entries() == first
        succeed(*LOAD, NNCC_STAND_IN_GPU="80")
        assert len(self.entries()) == 4

    def test_a_damaged_entry_is_compiled_again(self):
        succeed(*LOAD)
        good = {path: contents for path, (_, contents) in self.entries().items()}
        (cut, whole), (flipped, other) = good.items()
        cut.write_bytes(whole[:-100])
        flipped.write_bytes(other[:-100] + bytes([other[-100] ^ 1]) + other[-99:])
        succeed(*LOAD)
        assert {path: path.read_bytes() for path in good} == good

    def test_it_keeps_to_its_limit_and_to_its_own_files(self):
        succeed(*LOAD)
        old = self.entries()
        Path("cache/notes.txt").write_bytes(bytes(10**6))
        limit = sum(len(contents) for _, contents in old.values()) * 1.2
        succeed(*LOAD, NNCC_STAND_IN_GPU="80", NNCC_KERNEL_CACHE_MB=str(limit / 1e6))
        kept = self.entries()
        assert kept.pop(Path("cache/notes.txt"))
        assert sum(len(contents) for _, contents in kept.values()) <= limit
        assert len(kept.keys() - old.keys()) == 2

    def test_processes_share_it(self):
        processes = [subprocess.Popen(LOAD, stdout=subprocess.DEVNULL) for _ in range(4)]
        assert [process.wait() for process in processes] == [0] * 4
        shared = self.entries()
        assert len(shared) == 2
        succeed(*LOAD)
        assert self.entries() == shared

    @pytest.mark.parametrize("folder", ["", "model.plan/cache"])
    def test_plans_run_without_it(self, folder, monkeypatch):
        monkeypatch.setenv("NNCC_KERNEL_CACHE", folder)
        x = noise(8)
        assert_close(run_plan({"x": x}), {"y": np.exp(x), "z": x.max(keepdims=True)})
        assert implementations() == {"nvrtc"}
        assert not Path("cache").exists()
