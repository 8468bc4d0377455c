"""Runs every linter on every source file, and fails on any finding."""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCE_FOLDERS = ["compiler", "dialects", "docs", "passes", "runtime", "test", "tools"]
INCLUDE_FOLDERS = [
    ROOT / name for name in ("", "runtime/include", "build/generated", "build/runtime/generated")
]
# Clang cannot read GCC's precompiled headers, and does not know all of its options. Its own header
# must agree with each file on -pthread, which only some have.
GCC_ONLY_FLAGS = re.compile(
    r" -Winvalid-pch| -include \S*cmake_pch\S*| -Wno-dangling-reference| -fira\S*| -pthread"
)


def sources(*suffixes: str) -> list[str]:
    files = (path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*"))
    # What a release has frozen must not change, even for a newer linter.
    return sorted(
        str(path)
        for path in files
        if path.suffix in suffixes and "/compatibility/format-" not in str(path)
    )


def passes(*command: str) -> bool:
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
    return result.returncode == 0


def included(file: Path, seen: set[Path]) -> set[Path]:
    """`file` and the project's headers that it may read, written or generated."""
    if file not in seen:
        seen.add(file)
        for name in re.findall(r'#\s*include "(.+?)"', file.read_text()):
            for folder in (file.parent, *INCLUDE_FOLDERS):
                if (folder / name).is_file():
                    included(folder / name, seen)
    return seen


def clean_mark(file: str, command: str) -> Path:
    """A file that exists if clang-tidy has passed exactly this. The command names the libraries."""
    inputs = [ROOT / ".clang-tidy", Path(__file__).with_name("environment.yml")]
    contents = [path.read_text() for path in inputs + sorted(included(Path(file), set()))]
    key = "\0".join([command, *contents]).replace(str(ROOT), "")
    return Path(os.environ["NNCC_CACHE"], "clang-tidy", hashlib.sha256(key.encode()).hexdigest())


def precompile(like: str, folder: Path) -> list[str]:
    """Compiles Precompiled.h with a GCC command's flags. Returns clang-tidy's options to use it."""
    gcc, *flags = shlex.split(like.partition(" -o ")[0])
    target = Path(gcc).name.removesuffix("-g++")
    header, compiled = Path(__file__).with_name("Precompiled.h"), folder / "Precompiled.pch"
    command = ["clang", "--driver-mode=g++", "--no-default-config", f"--target={target}"]
    command += ["-ccc-install-dir", str(Path(gcc).parent), *flags, "-fpch-instantiate-templates"]
    subprocess.run([*command, "-x", "c++-header", header, "-o", compiled], check=True)
    return ["--extra-arg=-include-pch", f"--extra-arg={compiled}"]


def clang_tidy_passes(pattern: str) -> bool:
    entries = json.loads((ROOT / "build/compile_commands.json").read_text())
    commands = {entry["file"]: GCC_ONLY_FLAGS.sub("", entry["command"]) for entry in entries}
    # Some programs have builds of their own, and need no more flags than these two.
    for folder, like in (
        ("test/fuzz", "compiler/io/NumPy.cpp"),
        ("docs/examples/server", "runtime/loader/CApi.cpp"),
    ):
        for file in (ROOT / folder).glob("*.cpp"):
            commands[str(file)] = commands[str(ROOT / like)].replace(str(ROOT / like), str(file))
    database = ROOT / "build/lint"
    database.mkdir(exist_ok=True)
    listed = [
        {"directory": str(ROOT / "build"), "file": f, "command": c} for f, c in commands.items()
    ]
    (database / "compile_commands.json").write_text(json.dumps(listed))

    # What needs the CUDA toolkit is built only where that is. A batch is checked as one.
    batches = sorted(file for file in commands if "/Unity/" in file)
    marks = {
        file: clean_mark(file, commands[file])
        for file in batches + sources(".c", ".cpp")
        if file in commands
        and re.search(pattern, Path(file).read_text() if file in batches else file)
    }
    pending = [file for file, mark in marks.items() if not mark.exists()]
    # One file parses the shared headers itself, so that they are checked too.
    plain = next(file for file in batches if "nncc_passes" in file)
    on_mlir = {
        entry["file"]
        for entry in entries
        if re.search("/(compiler|passes)/CMakeFiles/.*cmake_pch", entry["command"])
    }.intersection(pending) - {plain}
    precompiled = precompile(commands[plain], database) if on_mlir else []

    def check(file: str) -> bool:
        options = precompiled if file in on_mlir else []
        if passes("clang-tidy", "--quiet", "-p", str(database), *options, file):
            marks[file].parent.mkdir(exist_ok=True)
            marks[file].touch()
        return marks[file].exists()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return all(list(pool.map(check, pending)))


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
