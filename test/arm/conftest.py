"""These tests run the runtime for 64-bit Arm in QEMU, beside this machine's."""

import sys
from pathlib import Path

import pytest

sys.path += [str(Path(__file__).parents[1] / name) for name in ("e2e", "adoption")]
pytest.register_assert_rewrite("harness")


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
