import os
import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "docs/examples"
DIGITS = EXAMPLES / "digits"
# The system's own compilers, if it has any.
CC = shutil.which("cc", path=os.defpath) or shutil.which("x86_64-conda-linux-gnu-gcc")
CXX = shutil.which("c++", path=os.defpath) or shutil.which("x86_64-conda-linux-gnu-g++")


def succeed(*command, stdin="", bare=False, **variables):
    """Gives the standard output. `bare` leaves out all that `tools/dev` has set up."""
    inherited = {"PATH": os.defpath} if bare else dict(os.environ)
    result = subprocess.run(
        [str(word) for word in command],
        env=inherited | {name: str(value) for name, value in variables.items()},
        input=stdin,
        capture_output=True,
        text=True,
        timeout=900,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def glibc_needed(file, bundled):
    """The version that a program or a library needs. Its other libraries must be `bundled`."""
    listing = succeed("llvm-readelf", "--dynamic", "--version-info", file)
    of_glibc = r"lib(c|m|dl|rt|pthread)\.so|ld-linux"
    needed = re.findall(r"NEEDED.*\[(.*)]", listing)
    assert [name for name in needed if name not in bundled and not re.match(of_glibc, name)] == []
    versions = re.findall(r"Name: GLIBC_(\d+)\.(\d+)", listing)
    return max(((int(major), int(minor)) for major, minor in versions), default=(2, 0))


def global_symbols(library):
    options = ["--extern-only"] if library.suffix == ".a" else ["--dynamic"]
    listing = succeed("llvm-nm", "--defined-only", "--just-symbol-name", *options, library)
    return {name for name in listing.split() if not name.endswith(":")}
