"""A compilation that takes a while says so."""

import os
import pty
import re
import subprocess
import time

import onnx
from harness import read_terminal
from onnx_harness import classifier


def compile_slowly(stderr, *options):
    """Nothing reads the plan from its pipe at first."""
    onnx.save(classifier(), "model.onnx")
    os.mkfifo("model.plan")
    command = ["nncc", "model.onnx", "-o", "model.plan", *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=stderr) as compiler:
        time.sleep(2.5)
        with open("model.plan", "rb") as plan:
            assert plan.read()[8:12] == b"NNCC"
        return compiler.communicate()[1]


def test_one_line_on_a_terminal():
    screen, terminal = pty.openpty()
    compile_slowly(terminal)
    shown = read_terminal(screen, terminal)
    assert re.search(rb"\r\w.* \(\d+ s\)", shown)
    assert b"\n" not in shown
    assert shown.endswith(b"\r\x1b[K")


def test_lines_on_request():
    assert re.fullmatch(
        rb"(progress: \w.* \(\d+ s\)\n)+", compile_slowly(subprocess.PIPE, "--progress")
    )


def test_nothing_in_a_log():
    assert compile_slowly(subprocess.PIPE) == b""
