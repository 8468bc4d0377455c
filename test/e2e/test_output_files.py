"""What the programs write arrives whole, where it was sent, and no more widely readable."""

import stat
import subprocess
from pathlib import Path

import pytest
from harness import COMPILE, residual_network, succeed


@pytest.fixture(autouse=True)
def _compiled():
    residual_network().save()
    succeed(*COMPILE)


@pytest.mark.parametrize(
    "command",
    [
        ("nncc-inspect", "model.plan", "--json"),
        ("nncc-inspect", "model.plan"),
        ("nncc-run", "model.plan", "--bench", "--seconds=0", "--json"),
        ("nncc", "model.json", "--emit=nn"),
        ("nncc", "--list-operators"),
        ("nncc", "--help"),
    ],
)
def test_full_standard_output_is_an_error(command):
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, check=False)
    assert result.returncode == 1
    assert b"No space left" in result.stderr


@pytest.mark.parametrize("receiver", ["pipe", "file"])
def test_plan_on_standard_output_is_the_plan_alone(receiver):
    with Path("redirected").open("wb") as file:
        result = subprocess.run(
            ["nncc", "model.json", "-o", "/dev/stdout"],
            stdout=subprocess.PIPE if receiver == "pipe" else file,
            stderr=subprocess.PIPE,
            check=True,
        )
    assert (result.stdout or Path("redirected").read_bytes()) == Path("model.plan").read_bytes()
    assert b"arena" in result.stderr


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_replacing_a_file_keeps_its_mode(mode):
    Path("model.plan").chmod(mode)
    succeed(*COMPILE)
    assert stat.S_IMODE(Path("model.plan").stat().st_mode) == mode
