"""Reads from the sources and the programs all that a plan or a user's program may depend on."""

import json
import re
import shutil
from pathlib import Path

from harness import succeed

ROOT = Path(__file__).resolve().parents[2]
LIBRARIES = Path(shutil.which("nncc")).parents[1] / "lib"


def numbered():
    """Lists whose positions plans hold."""

    def members(file, name):
        return re.findall(
            r"\w+", re.search(rf"enum class {name}.*?{{(.*?)}}", (ROOT / file).read_text(), re.S)[1]
        )

    return {
        "functions": re.findall(
            r"^FUNCTION\((\w+)", (ROOT / "runtime/core/Functions.def").read_text(), re.M
        ),
        "element types": members("runtime/core/ElementType.h", "ElementType"),
        "backends": members("runtime/backends/Target.h", "Backend"),
    }


def kernels(version):
    """Each kernel of a format version with its attributes, as plans spell them."""
    listed = json.loads(succeed("nncc-inspect", "--list-kernels").stdout)
    return {
        name: sorted(word for word, since in kernel["attributes"].items() if since <= version)
        for name, kernel in listed.items()
        if kernel["since"] <= version
    }


def key_paths(value, path=""):
    if isinstance(value, dict):
        return {found for key, part in value.items() for found in key_paths(part, f"{path}/{key}")}
    return (
        {found for part in value for found in key_paths(part, path)} | {path}
        if isinstance(value, list)
        else {path}
    )


def named(plan):
    """Sets of names. `plan` is a training plan."""
    symbols = succeed(
        "llvm-nm", "--dynamic", "--defined-only", "-j", LIBRARIES / "libnncc_runtime.so.1"
    )
    found = {"symbols": set(symbols.stdout.split())}
    for program in ("nncc", "nncc-run", "nncc-inspect", "nncc-pack"):
        found[f"{program} flags"] = set(
            re.findall(r"(?<!\w)--[a-z][a-z0-9-]*\w", succeed(program, "--help").stdout)
        )
    for command in (["nncc-inspect"], ["nncc-run", "--profile", "--seconds=0"]):
        found[f"{command[0]} keys"] = key_paths(
            json.loads(succeed(*command, plan, "--json").stdout)
        )
    return found
