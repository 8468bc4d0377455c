"""These tests have ONNX Runtime and Pillow beside nncc, to say what is right."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "e2e"))
pytest.register_assert_rewrite("harness")


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NNCC_PLAN_CACHE", str(tmp_path / "cache/plans"))
