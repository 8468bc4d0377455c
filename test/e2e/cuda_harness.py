"""Runs cuda plans through the stand-in of test/cuda, where that has been built."""

import json
import shutil
from pathlib import Path

import pytest
from harness import succeed

CUDA = ("--target", "cuda")
LIBRARIES = Path(shutil.which("nncc")).parents[1] / "lib"
STAND_IN = LIBRARIES / "libnncc_cuda_stand_in.so"
needs_toolkit = pytest.mark.skipif(not STAND_IN.exists(), reason="there is no CUDA toolkit here")


def profile(*options, **environment):
    command = ("nncc-run", "model.plan", "--profile", "--seconds", 0, "--json", *options)
    report = json.loads(succeed(*command, **environment).stdout)
    assert report["extra_bytes"] == 0
    return report["steps"]


def implementations():
    return {step["implementation"] for step in profile()}
