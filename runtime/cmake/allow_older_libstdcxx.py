"""Lets a copy of oneDNN load beside the C++ library of GCC 11 to 13.

A process has one libstdc++, often the system's, and a second one corrupts its locales. All that
oneDNN needs of a newer one is `__cxa_call_terminate`, for which `std::terminate` serves as well.
"""

import struct
import sys
from pathlib import Path


def version_hash(name: bytes) -> bytes:
    """ELF's, which stands beside each version that a file needs."""
    value = 0
    for letter in name:
        value = (value << 4) + letter
        value = (value ^ value >> 24 & 0xF0) & 0x0FFFFFFF
    return struct.pack("<I", value)


def substitute(library: bytes, old: bytes, new: bytes) -> bytes:
    """At the first place, which is in the dynamic tables at the file's start."""
    return library.replace(old, new.ljust(len(old), b"\0"), 1)


def main(source: Path, path: Path) -> None:
    library, newer, older = source.read_bytes(), b"CXXABI_1.3.15", b"GLIBCXX_3.4"
    if newer in library:
        library = substitute(library, b"__cxa_call_terminate\0", b"_ZSt9terminatev")
        library = substitute(library, newer, older)
        # No flags follow it.
        library = substitute(library, version_hash(newer) + bytes(2), version_hash(older))
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(library)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
