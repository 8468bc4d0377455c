import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from adoption_harness import CC, CXX, DIGITS, EXAMPLES, ROOT, glibc_needed, global_symbols, succeed


def test_tools_need_nothing_outside_the_archive(archive):
    succeed(archive / "bin/nncc", DIGITS / "model.json", "-o", "model.plan", bare=True)
    succeed(
        archive / "bin/nncc-run",
        "model.plan",
        "--input",
        DIGITS / "digit.npy",
        "-o",
        "out.npz",
        bare=True,
    )
    assert np.load("out.npz")["softmax_output"].argmax() == 1
    for file in [*(archive / "bin").iterdir(), archive / "lib/libnncc_runtime.so"]:
        listing = succeed("ldd", file, bare=True)
        assert "not found" not in listing
        for library in re.findall(r"=> (/\S+)", listing):
            assert library.startswith((str(archive), "/lib", "/usr/lib"))


def assert_licences_cover(root):
    folder = root / "share/licenses/nncc"
    index = "".join(page.read_text() for page in folder.glob("README*"))
    texts = set(re.findall(r"`(\S+\.txt)`", index))
    if not list(root.glob("lib/libnncc_cuda*")):
        texts.remove("CUDA.txt")
    assert {file.name for file in folder.glob("*.txt") if file.stat().st_size > 400} == texts
    covered = tuple(re.findall(r"`(lib[\w+]+)`", index))
    bundled = [library.name for library in root.glob("lib/nncc/*.so*")]
    assert bundled or not (root / "bin").exists()
    assert [name for name in bundled if not name.startswith(covered)] == []


def test_archives_hold_the_licences_of_what_they_bundle(archive, runtime_archive, small_archive):
    for each in (archive, runtime_archive, small_archive):
        assert_licences_cover(each)


def test_small_archive_is_small(small_archive):
    files = [file for file in small_archive.rglob("*") if not file.is_symlink()]
    assert not [file for file in files if re.search("dnnl|libnncc_onednn|libnncc_cuda", file.name)]
    assert sum(file.stat().st_size for file in files) <= 6e6
    assert Path(shutil.make_archive("small", "gztar", small_archive)).stat().st_size <= 3e6


def running_frozen(name):
    """A script that checks a plan of release 1.0.0, whose layers were packed for oneDNN."""
    path = ROOT / "test/compatibility/format-1" / name
    return f"""if True:
        import numpy, nncc
        outputs = nncc.load("{path}.plan").run(dict(numpy.load("{path}-inputs.npz")))
        for name, expected in numpy.load("{path}-expected.npz").items():
            numpy.testing.assert_allclose(outputs[name], expected, rtol=1e-4, atol=1e-4)"""


@pytest.mark.parametrize("name", ["float", "int8", "operators"])
def test_small_archive_runs_old_plans(small_archive, name):
    succeed(sys.executable, "-c", running_frozen(name), NNCC_HOME=small_archive)


def test_small_archive_refuses_a_cuda_plan_by_name(small_archive):
    succeed("nncc", DIGITS / "model.json", "--target", "cuda", "-o", "model.plan")
    script = f"""if True:
        import numpy, nncc
        try:
            nncc.load("model.plan").run(numpy.load("{DIGITS}/digit.npy"))
        except nncc.Error as error:
            print(error)"""
    message = succeed(sys.executable, "-c", script, NNCC_HOME=small_archive)
    assert "the plan is for cuda" in message
    assert "libnncc_cuda.so" in message


def test_runtime_archive_has_no_compiler(runtime_archive):
    assert sorted(path.name for path in (runtime_archive / "bin").iterdir()) == [
        "nncc-inspect",
        "nncc-run",
    ]
    assert not [
        path for path in runtime_archive.rglob("*") if re.search("LLVM|onnx|proto", path.name)
    ]
    succeed("nncc", DIGITS / "model.json", "-o", "model.plan")
    assert "median" in succeed(
        runtime_archive / "bin/nncc-run", "model.plan", "--bench", "--seconds=0", bare=True
    )


@pytest.mark.parametrize("library", ["libnncc_runtime.so.1", "libnncc_runtime.a"])
def test_exports_the_header_and_nothing_else(archive, library):
    declared = re.findall(
        r"NNCC_API [^;(]*?(nncc_\w+)\(", (archive / "include/nncc/runtime.h").read_text()
    )
    assert global_symbols(archive / "lib" / library) == set(declared)


@pytest.mark.parametrize("runtime", ["nncc::runtime", "nncc::runtime_static"])
def test_c_program_with_the_plan_linked_in(archive, runtime):
    for name in ("embedded", "digits"):
        shutil.copytree(EXAMPLES / name, name)
    settings = [
        f"-DCMAKE_PREFIX_PATH={archive}",
        f"-DCMAKE_C_COMPILER={CC}",
        f"-DRUNTIME={runtime}",
    ]
    succeed("cmake", "-S", "embedded", "-B", "out", "-G", "Ninja", *settings)
    assert "digits.plan" in succeed("cmake", "--build", "out")
    assert succeed("out/classify", bare=True).startswith("It is a 0,")
    assert "digits.plan" not in succeed("cmake", "--build", "out")
    Path("digits/model.params").touch()
    assert "digits.plan" in succeed("cmake", "--build", "out")


def test_server_linked_through_pkg_config(runtime_archive):
    flags = succeed(
        "pkg-config",
        "--cflags",
        "--libs",
        "nncc",
        PKG_CONFIG_PATH=runtime_archive / "lib/pkgconfig",
    ).split()
    succeed(CC, ROOT / "test/e2e/embedder.c", *flags, "-lm", "-o", "embedder", bare=True)
    succeed(
        CXX,
        "-std=c++17",
        "-pthread",
        EXAMPLES / "server/server.cpp",
        *flags,
        "-o",
        "server",
        bare=True,
    )
    succeed("nncc", DIGITS / "model.json", "-o", "model.plan")
    pixels = " ".join(map(str, np.load(DIGITS / "digit.npy").ravel()))
    requests = "short 1 2 3\n" + "".join(f"r{number} {pixels}\n" for number in range(200))
    answers = succeed("./server", "model.plan", 4, stdin=requests, bare=True).splitlines()
    assert set(answers) == {f"r{number} 1" for number in range(200)} | {
        "short error: the input 'data' takes 256 bytes, got 12"
    }


def test_reference_runtime_builds_alone_and_is_small():
    shutil.copytree(ROOT / "runtime", "runtime")
    packages = Path(shutil.which("flatc")).parents[1]
    settings = [
        f"-DCMAKE_PREFIX_PATH={packages}",
        f"-DCMAKE_CXX_COMPILER={CXX}",
        "-DCMAKE_BUILD_TYPE=MinSizeRel",
    ]
    succeed(
        "cmake",
        "-S",
        "runtime",
        "-B",
        "out",
        "-G",
        "Ninja",
        "-DNNCC_ONLY_REFERENCE=ON",
        *settings,
        "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache",
        CCACHE_BASEDIR=Path.cwd(),
    )
    succeed("cmake", "--build", "out", "--parallel", os.cpu_count())
    succeed("cmake", "--install", "out", "--strip", "--prefix", "small")
    library = Path("small/lib/libnncc_runtime.so.1")
    assert library.stat().st_size < 1e6
    assert not re.search("dnnl|omp|hwy", succeed("ldd", library))
    succeed("nncc", DIGITS / "model.json", "--target", "reference", "-o", "model.plan")
    script = f"""if True:
        import numpy, nncc
        digit = numpy.load("{DIGITS}/digit.npy")
        print(nncc.load("model.plan").run(digit)["softmax_output"].argmax())"""
    assert succeed(sys.executable, "-c", script, NNCC_HOME="small") == "1\n"


def install_wheel_of(project):
    succeed(sys.executable, "-m", "pip", "wheel", "--no-deps", project)
    (wheel,) = Path().glob("nncc*-py3-none-manylinux_2_28_x86_64.whl")
    succeed(sys.executable, "-m", "venv", "new")
    succeed("new/bin/pip", "install", wheel, PYTHONPATH="")
    package = next(Path("new").rglob("site-packages/nncc"))
    binaries = [*package.glob("bin/*"), *package.rglob("*.so*")]
    # The machine that has a GPU has these too.
    available = {file.name for file in binaries} | {
        "libcudnn.so.9",
        "libcublasLt.so.12",
        "libcublasLt.so.13",
    }
    assert max(glibc_needed(file, available) for file in binaries) <= (2, 28)
    return wheel


def test_runtime_wheel_in_a_new_environment():
    assert install_wheel_of(ROOT / "runtime").stat().st_size < 2.5e6
    succeed("nncc", DIGITS / "model.json", "-o", "model.plan")
    script = f"""if True:
        import numpy, nncc
        session = nncc.InferenceSession("model.plan")
        print(session.run(None, {{"data": numpy.load("{DIGITS}/digit.npy")}})[0].argmax())
        try:
            nncc.compile("{DIGITS}/model.json")
        except nncc.Error as error:
            print(error)"""
    digit, refusal = succeed("new/bin/python", "-c", script, bare=True).splitlines()
    assert digit == "1"
    assert "nncc-runtime only runs plans" in refusal


def test_programs_run_on_the_oldest_glibc(archive):
    folder = Path(shutil.which("flatc")).parents[1] / "x86_64-conda-linux-gnu/sysroot/lib64"
    loader = (folder / "ld-linux-x86-64.so.2", "--inhibit-cache", "--library-path", folder)
    succeed(*loader, archive / "bin/nncc", DIGITS / "model.json", "-o", "model.plan", bare=True)
    run = (archive / "bin/nncc-run", "model.plan", "--input", DIGITS / "digit.npy", "-o", "out.npz")
    succeed(*loader, *run, bare=True)
    assert np.load("out.npz")["softmax_output"].argmax() == 1


def test_wheel_in_a_new_environment():
    install_wheel_of(ROOT)
    succeed("new/bin/nncc", DIGITS / "model.json", "-o", "model.plan", bare=True)
    script = f"""if True:
        import numpy, nncc
        for plan in nncc.load("model.plan"), nncc.compile("{DIGITS}/model.json"):
            print(plan.run(numpy.load("{DIGITS}/digit.npy"))["softmax_output"].argmax())"""
    assert succeed("new/bin/python", "-c", script, bare=True).split() == ["1", "1"]
    # The first C++ library that a process loads serves all of it.
    for system in Path("/usr/lib").glob("*/libstdc++.so.6"):
        loading = f"import ctypes; ctypes.CDLL('{system}', ctypes.RTLD_GLOBAL)\n"
        assert succeed("new/bin/python", "-c", loading + script, bare=True).split() == ["1", "1"]
        succeed("new/bin/python", "-c", loading + running_frozen("int8"), bare=True)
    assert list(Path("new").rglob("nncc/py.typed"))
    assert_licences_cover(next(Path("new").rglob("share/licenses/nncc")).parents[2])
