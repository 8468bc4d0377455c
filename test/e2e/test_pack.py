"""nncc-pack as a user runs it."""

import csv
import itertools
import subprocess
from pathlib import Path

import pytest

PROBLEM = "id,lower,upper,size\na,0,2,8\nb,1,3,16\nc,2,4,8\n"
SOLVED = "id,lower,upper,size,offset\na,0,2,8,16\nb,1,3,16,0\nc,2,4,8,16\n"


def pack(folder: Path, problem: str | bytes, *options: str) -> subprocess.CompletedProcess[str]:
    (folder / "in.csv").write_bytes(problem.encode() if isinstance(problem, str) else problem)
    command = ["nncc-pack", "in.csv", "-o", "out.csv", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def solve(folder: Path, problem: str | bytes, *options: str) -> str:
    result = pack(folder, problem, *options)
    assert result.returncode == 0, result.stderr
    return (folder / "out.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "problem",
    [
        pytest.param(PROBLEM, id="plain"),
        pytest.param(PROBLEM.rstrip(), id="no-final-newline"),
        pytest.param("\ufeff" + PROBLEM.replace("\n", "\r\n"), id="bom-crlf"),
        pytest.param(PROBLEM.replace("\n", "\r"), id="cr"),
        pytest.param(PROBLEM.replace(",", "\t").encode("utf-16"), id="utf-16-tabs"),
        pytest.param("sep=;\n" + PROBLEM.replace(",", ";"), id="semicolons"),
        pytest.param(PROBLEM.replace(",", " , "), id="spaces"),
        pytest.param('"' + PROBLEM.replace(",", '","').replace("\n", '"\n"')[:-1], id="quoted"),
        pytest.param("Buffers, by size\n\n" + PROBLEM.replace("\n", ",\n,,,\n\n"), id="title-gaps"),
        pytest.param(SOLVED.replace(",0\n", ",99\n"), id="old-offsets"),
    ],
)
def test_reads_files_as_people_save_them(tmp_path: Path, problem: str | bytes) -> None:
    assert solve(tmp_path, problem) == SOLVED


def test_keeps_other_columns(tmp_path: Path) -> None:
    problem = 'Size;Note;UPPER;lower\n8.0;"é, ""🙂""\ny";2;0\n'.encode("utf-16")
    assert solve(tmp_path, problem) == 'Size,Note,UPPER,lower,offset\n8.0,"é, ""🙂""\ny",2,0,0\n'


def test_accepts_no_buffers(tmp_path: Path) -> None:
    assert solve(tmp_path, "lower,upper,size\n") == "lower,upper,size,offset\n"


def test_searches_to_meet_a_capacity(tmp_path: Path) -> None:
    rows = (f"{i},{i + 1 + i * i % 10},{1 + i * 37 % 23}\n" for i in range(60))
    problem = "lower,upper,size\n" + "".join(rows)
    assert "--max-steps" in pack(tmp_path, problem, "--capacity=108", "--max-steps=0").stderr

    table = list(csv.reader(solve(tmp_path, problem, "--capacity=108").splitlines()))[1:]
    cells = [
        cell
        for lower, upper, size, offset in (map(int, row) for row in table)
        for cell in itertools.product(range(lower, upper), range(offset, offset + size))
    ]
    assert len(table) == 60
    assert len(set(cells)) == len(cells)
    assert all(0 <= byte < 108 for _, byte in cells)


def test_names_the_least_reached_and_writes_nothing(tmp_path: Path) -> None:
    result = pack(tmp_path, PROBLEM, "--capacity", "23")
    assert result.returncode == 1
    assert "error: in.csv: capacity 23 was not met: the least reached is 24 bytes" in result.stderr
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        ("", "1: expected a header"),
        ("id,lower,upper\n", "1: the header has no column 'size'"),
        ("lower,upper,size,Size\n", "1: two columns are named 'size'"),
        (PROBLEM + "d,0,1\n", "5: size is missing"),
        (PROBLEM + "d,0,1,1,024\n", "5: the row has 5 cells, the header 4"),
        (PROBLEM + "d,0,1,1.000\n", "5: size must be a whole number in plain digits, got '1.000'"),
        (PROBLEM + '"d\ne",0,1,1\nf,0,1,-8\n', "7: size -8 is negative"),
        (PROBLEM + "Total,3,9,32\n", "5: this row holds totals"),
        (PROBLEM + "d,2,1,8\n", "5: upper 1 is before lower 2"),
        (PROBLEM + f"d,0,1,{2**63}\n", f"5: size {2**63} does not fit in 64 bits"),
        (PROBLEM + f"d,0,1,{2**62}\n", " the sizes add up to"),
        (PROBLEM + '"d,0,1,8\n', "5: a quote is never closed"),
    ],
)
def test_names_the_line_and_cause(tmp_path: Path, problem: str, message: str) -> None:
    result = pack(tmp_path, problem)
    assert result.returncode == 1
    assert result.stderr.startswith(f"error: in.csv:{message}")
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize("option", ["--capacity=-1", "--capacity=big", "--capacity", "--unknown"])
def test_rejects_a_bad_command_line(tmp_path: Path, option: str) -> None:
    result = pack(tmp_path, PROBLEM, option)
    assert result.returncode == 2
    assert result.stderr.startswith("error: ")
