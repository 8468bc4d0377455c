"""Installs environment.yml with py-rattler, for machines that have no conda program."""

import asyncio
import os
import sys
from pathlib import Path

import rattler
import yaml


async def create(specification: Path, prefix: Path) -> None:
    environment = yaml.safe_load(specification.read_text())
    platform = rattler.Platform(os.environ.get("CONDA_SUBDIR", "linux-64"))
    records = await rattler.solve(
        environment["channels"],
        [rattler.MatchSpec(spec, strict=False) for spec in environment["dependencies"]],
        platforms=[platform, "noarch"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, platform=platform, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2])))
