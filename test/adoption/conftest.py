"""These tests meet nncc as its users do: installed, and outside the checkout."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "e2e"))
pytest.register_assert_rewrite("harness")

from adoption_harness import ROOT, succeed  # noqa: E402


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def install_and_move(folder, *options):
    succeed("cmake", "--install", ROOT / "build", "--prefix", folder / "installed", *options)
    return (folder / "installed").rename(folder / "moved")


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    return install_and_move(tmp_path_factory.mktemp("archive"))


@pytest.fixture(scope="session")
def runtime_archive(tmp_path_factory):
    return install_and_move(tmp_path_factory.mktemp("runtime"), "--component", "runtime")
