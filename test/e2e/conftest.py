"""Every test starts in an empty folder of its own."""

import pytest

pytest.register_assert_rewrite("harness")


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
