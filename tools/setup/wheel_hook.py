"""Builds the runtime, or the programs too, and puts them in a wheel beside the Python package."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# That of the sysroots in the pinned environments.
GLIBC = "2_28"


class WheelHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.folder = tempfile.TemporaryDirectory()
        machine, arguments = "x86_64", ["install", self.folder.name]
        if self.config.get("only-runtime"):
            machine = os.environ.get("NNCC_MACHINE", machine)
            arguments = ["install-runtime", self.folder.name, machine]
        # pip's isolation would hide the pinned environment's own packages from it.
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        dev = Path(self.root, self.config["path"]).parents[1] / "dev"
        subprocess.run(["bash", dev, *arguments], env=variables, check=True)
        # A wheel cannot hold a link, and only C programs need these.
        for name in ("libnncc_runtime.so", "libnncc_runtime.a"):
            Path(self.folder.name, "lib", name).unlink(missing_ok=True)
        for folder in Path(self.folder.name).iterdir():
            build_data["force_include"][str(folder)] = f"nncc/{folder.name}"
        build_data |= {"pure_python": False, "tag": f"py3-none-manylinux_{GLIBC}_{machine}"}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.folder.cleanup()
