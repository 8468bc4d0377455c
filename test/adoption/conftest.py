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


def install_and_move(folder, *components):
    for options in [("--component", name) for name in components] or [()]:
        prefix = ("--prefix", folder / "installed")
        succeed("cmake", "--install", ROOT / "build", "--strip", *prefix, *options)
    return (folder / "installed").rename(folder / "moved")


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    return install_and_move(tmp_path_factory.mktemp("archive"))


@pytest.fixture(scope="session")
def runtime_archive(tmp_path_factory):
    components = ("runtime", "static", "programs", "onednn", "cuda")
    return install_and_move(tmp_path_factory.mktemp("runtime"), *components)


@pytest.fixture(scope="session")
def small_archive(tmp_path_factory):
    return install_and_move(tmp_path_factory.mktemp("small"), "runtime")
