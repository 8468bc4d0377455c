"""Compiles specialized kernels with NVRTC, through the stand-in, and reads the cubins."""

import ctypes
import os
import struct
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ARCHITECTURES = (75, 80, 90, 120)

_NO_OPERATION = 0x7918
# Records of the section .nv.info: one that has a length, and a function's stack in bytes.
_SIZED, _FRAME_SIZE = 4, 0x11


class Cubin:
    def __init__(self, image: bytes) -> None:
        (table,) = struct.unpack_from("<Q", image, 0x28)
        size, count, names_number = struct.unpack_from("<3H", image, 0x3A)
        headers = [struct.unpack_from("<I20x2Q", image, table + i * size) for i in range(count)]
        names = image[headers[names_number][1] :]
        self._sections = {
            names[name : names.index(0, name)].decode(): image[start : start + length]
            for name, start, length in headers
        }

    @property
    def instructions(self) -> int:
        """Up to the padding at the end. A thread takes no more, if the kernel has no loop."""
        code = [word for word, _ in struct.iter_unpack("<2Q", self._sections[".text.nnccKernel"])]
        while code[-1] == _NO_OPERATION:
            code.pop()
        return len(code)

    @property
    def local_bytes(self) -> int:
        records, frames = self._sections[".nv.info"], []
        while records:
            form, attribute, length = struct.unpack_from("<2BH", records)
            if attribute == _FRAME_SIZE:
                frames.append(struct.unpack_from("<I", records, 8)[0])
            records = records[4 + length * (form == _SIZED) :]
        return max(frames)


def build_kernels(stand_in: Path, sources: Iterable[Path]) -> dict[tuple[Path, int], Cubin]:
    """Each source, for each architecture."""
    compile_kernel = ctypes.CDLL(str(stand_in)).nncc_stand_in_compile
    compile_kernel.restype = ctypes.c_bool

    def build(job: tuple[Path, int]) -> Cubin:
        source, architecture = job
        with tempfile.NamedTemporaryFile() as file:
            if not compile_kernel(source.read_bytes(), architecture, os.fsencode(file.name)):
                raise RuntimeError(f"{source} for sm_{architecture}: {file.read().decode()}")
            return Cubin(file.read())

    jobs = [(source, architecture) for source in sources for architecture in ARCHITECTURES]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return dict(zip(jobs, pool.map(build, jobs), strict=True))
