"""Reads .params files with MXNet, and writes each dense form that MXNet has had."""

import struct
import zipfile
from pathlib import Path

import mxnet as mx
import numpy as np

from frameworks.workers.mxnet.graph import Graph, to_mxnet
from frameworks.workers.protocol import Arrays, load_arrays, save_arrays

_LIST_MAGIC = 0x112
_V1_MAGIC = 0xF993FAC8
_CPU_FLOAT32 = struct.pack("<3i", 1, 0, 0)  # Device type, device id, element type.


def load(path: Path | str) -> Arrays:
    if zipfile.is_zipfile(path):
        stored = load_arrays(path)
    else:
        stored = {name: array.asnumpy() for name, array in mx.nd.load(str(path)).items()}
    return {name.removeprefix("arg:").removeprefix("aux:"): stored[name] for name in stored}


def save(path: Path, graph: Graph, weights: Arrays, form: str = "v2") -> None:
    """`form` is legacy, v1, v2, v3, npz, or bare: v2 without the prefixes on names."""
    states = set(graph.symbol.list_auxiliary_states())
    named = {("aux:" if name in states else "arg:") + name: weights[name] for name in weights}
    if form == "npz":
        save_arrays(path, named)
    elif form in ("legacy", "v1"):
        path.write_bytes(_encode_old_form(named, form))
        # No current MXNet writes these, so its reader vouches for the bytes.
        np.testing.assert_equal(load(path), weights)
    else:
        with mx.np_shape(form == "v3"):
            stored = weights if form == "bare" else named
            mx.nd.save(str(path), {name: to_mxnet(value) for name, value in stored.items()})


def _encode_old_form(named: Arrays, form: str) -> bytes:
    parts = [struct.pack("<3Q", _LIST_MAGIC, 0, len(named))]
    for array in named.values():
        if form == "v1":
            parts.append(struct.pack(f"<2I{array.ndim}q", _V1_MAGIC, array.ndim, *array.shape))
        else:
            parts.append(struct.pack(f"<I{array.ndim}I", array.ndim, *array.shape))
        parts += [_CPU_FLOAT32, array.astype("<f4").tobytes()]
    parts.append(struct.pack("<Q", len(named)))
    for name in named:
        parts += [struct.pack("<Q", len(name.encode())), name.encode()]
    return b"".join(parts)
