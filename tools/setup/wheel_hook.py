"""Builds the programs and the runtime, and puts them in the wheel beside the Python package."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class WheelHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.folder = tempfile.TemporaryDirectory()
        # pip's isolation would hide the pinned environment's own packages from it.
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = ["bash", f"{self.root}/tools/dev", "install", self.folder.name]
        subprocess.run(command, env=variables, check=True)
        # A wheel cannot hold a link, and only C programs need these.
        for name in ("libnncc_runtime.so", "libnncc_runtime.a"):
            Path(self.folder.name, "lib", name).unlink()
        folders = {
            f"{self.folder.name}/{name}": f"nncc/{name}"
            for name in ("bin", "lib", "include", "share")
        }
        build_data["force_include"] |= folders
        build_data |= {"pure_python": False, "tag": "py3-none-linux_x86_64"}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.folder.cleanup()
