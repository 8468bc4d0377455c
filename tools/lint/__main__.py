"""Runs every linter on every source file, and fails on any finding."""

import argparse
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCE_FOLDERS = ["compiler", "dialects", "docs", "passes", "runtime", "test", "tools"]
# Clang cannot read GCC's precompiled headers, and does not know all of its warnings.
GCC_ONLY_FLAGS = re.compile(r" -Winvalid-pch| -include \S*cmake_pch\S*| -Wno-dangling-reference")


def sources(*suffixes: str) -> list[str]:
    files = (path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*"))
    return sorted(str(path) for path in files if path.suffix in suffixes)


def passes(*command: str) -> bool:
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
    return result.returncode == 0


def clang_tidy_passes(pattern: str) -> bool:
    commands = json.loads((ROOT / "build/compile_commands.json").read_text())
    for entry in commands:
        entry["command"] = GCC_ONLY_FLAGS.sub("", entry["command"])
    database = ROOT / "build/lint"
    database.mkdir(exist_ok=True)
    (database / "compile_commands.json").write_text(json.dumps(commands))

    def check(file: str) -> bool:
        return passes("clang-tidy", "--quiet", "-p", str(database), file)

    # What needs the CUDA toolkit is built only where that is.
    built = {entry["file"] for entry in commands}
    files = [file for file in sources(".c", ".cpp") if file in built and re.search(pattern, file)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return all(list(pool.map(check, files)))


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev lint", description=__doc__)
    parser.add_argument("--fix", action="store_true", help="reformat instead of complaining")
    parser.add_argument("--tidy", default="", metavar="PATTERN", help="limit clang-tidy to these")
    options = parser.parse_args()
    format_flags = ["-i"] if options.fix else ["--dry-run", "-Werror"]
    results = {
        "clang-format": passes("clang-format", *format_flags, *sources(".c", ".cpp", ".cu", ".h")),
        "ruff format": passes("ruff", "format", *([] if options.fix else ["--diff"])),
        "ruff check": passes("ruff", "check", *(["--fix"] if options.fix else [])),
        "mypy": passes("mypy"),
        "clang-tidy": clang_tidy_passes(options.tidy),
    }
    for linter, is_clean in results.items():
        print(f"{linter}: {'clean' if is_clean else 'FAILED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
