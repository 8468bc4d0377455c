"""Every test starts in an empty folder of its own."""

import pytest

pytest.register_assert_rewrite("harness")


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    """Has cuda plans run on the host. Calling it sets the stand-in's behaviour."""
    from cuda_harness import STAND_IN

    if not STAND_IN.exists():
        pytest.skip("there is no CUDA toolkit here")
    monkeypatch.setenv("NNCC_CUDA_LIBRARY", str(STAND_IN))
    monkeypatch.setenv("NNCC_KERNEL_CACHE", str(tmp_path / "cache"))
    return lambda behaviour: monkeypatch.setenv("NNCC_STAND_IN", behaviour)
