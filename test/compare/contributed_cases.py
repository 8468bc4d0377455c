"""Small graphs of the operators that ONNX Runtime's optimizer, quantizer and builders write."""

from dataclasses import dataclass, field
from typing import Any

from frameworks.accuracy import FRAMEWORK_TOLERANCE

Tensor = dict[str, Any]


@dataclass(frozen=True)
class Graph:
    """The last node gives the outputs. In `nodes`, `ms.` stands for `com.microsoft.`."""

    nodes: str
    inputs: dict[str, Tensor]
    weights: dict[str, Tensor] = field(default_factory=dict)
    tolerance: float = FRAMEWORK_TOLERANCE


def noise(*shape: int, scale: float = 1) -> Tensor:
    return {"type": "FLOAT", "shape": shape, "scale": scale}


def integers(kind: str, low: int, end: int, *shape: int) -> Tensor:
    return {"type": kind, "shape": shape, "range": (low, end)}


def given(values: Any, kind: str = "INT32") -> Tensor:
    return {"type": kind, "values": values}


def _attention(attributes: str = "", mask: Tensor | None = None) -> Graph:
    return Graph(
        f"y = ms.Attention <num_heads = 2 {attributes}> (x, w, b {', mask' if mask else ''})",
        {"x": noise(2, 5, 8)} | ({"mask": mask} if mask else {}),
        {"w": noise(8, 24, scale=0.4), "b": noise(24)},
    )


def _grouped(attributes: str, fresh: int, past: int, lengths: list[int]) -> Graph:
    tokens = {"q": noise(2, fresh, 64), "k": noise(2, fresh, 32), "v": noise(2, fresh, 32)}
    return Graph(
        f"""y, keys, values = ms.GroupQueryAttention <num_heads = 4, kv_num_heads = 2 {attributes}>
            (q, k, v, old_keys, old_values, last, total, cosines, sines)"""
        # Beyond each sample's length, a cache holds whatever it likes.
        + (" z = Identity(y)" if min(lengths) < past + fresh else ""),
        {
            **tokens,
            "old_keys": noise(2, 2, past, 16),
            "old_values": noise(2, 2, past, 16),
            "last": given([length - 1 for length in lengths]),
        },
        {"total": given(max(lengths)), "cosines": noise(400, 8), "sines": noise(400, 8)},
    )


def _narrow(bits: int, depth: int, zeros: Tensor | None = None) -> Graph:
    blocks = -(-depth // 32)
    return Graph(
        f"""y = ms.MatMulNBits <K = {depth}, N = 70, bits = {bits}, block_size = 32>
            (x, w, s, {"z" if zeros else '""'}, "", b)""",
        {"x": noise(2, 3, depth)},
        {
            "w": integers("UINT8", 0, 256, 70, blocks, 4 * bits),
            "s": noise(70, blocks),
            "b": noise(70),
        }
        | ({"z": zeros} if zeros else {}),
    )


_QKV = {"q": noise(2, 3, 8), "k": noise(2, 3, 8), "v": noise(2, 3, 8)}
_TABLES = {"cosines": noise(10, 4), "sines": noise(10, 4)}
_NORM = {"g": noise(8), "b": noise(8), "c": noise(8)}
_BYTES = {"w": integers("INT8", -60, 60, 8, 24), "s": noise(24, scale=0.01), "b": noise(24)}

GRAPHS = {
    "attention/plain": _attention(),
    "attention/lengths": _attention(", scale = 0.3", given([5, 2])),
    "attention/ends and starts": _attention("", given([5, 4, 2, 0])),
    "attention/flags": _attention(", mask_filter_value = -3.0", integers("INT32", 0, 2, 2, 5)),
    "attention/flags for each query": _attention("", integers("INT32", 0, 2, 2, 5, 5)),
    "attention/causal": _attention(", unidirectional = 1"),
    "attention/wider values": _attention(", qkv_hidden_sizes = [6, 6, 12]"),
    "attention/past": Graph(
        'y, present = ms.Attention <num_heads = 2, unidirectional = 1> (x, w, b, "", past)',
        {"x": noise(2, 3, 8), "past": noise(2, 2, 2, 6, 4)},
        {"w": noise(8, 24, scale=0.4), "b": noise(24)},
    ),
    "attention/quantized": Graph(
        'y = ms.QAttention <num_heads = 2> (x, w, b, xs, s, "", xz)',
        {"x": integers("UINT8", 0, 256, 2, 5, 8)},
        _BYTES | {"xs": given(0.01, "FLOAT"), "xz": given(120, "UINT8")},
    ),
    "multi-head/mask and biases": Graph(
        "y = ms.MultiHeadAttention <num_heads = 2> (q, k, v, b, mask, bias)",
        _QKV | {"mask": given([[1, 1, 0], [0, 1, 1]]), "bias": noise(1, 2, 3, 3)},
        {"b": noise(24)},
    ),
    "multi-head/past": Graph(
        """y, keys, values = ms.MultiHeadAttention <num_heads = 2, unidirectional = 1>
            (q, k, v, "", "", "", old_keys, old_values)""",
        _QKV | {"old_keys": noise(2, 2, 4, 4), "old_values": noise(2, 2, 4, 4)},
    ),
    "multi-head/split keys": Graph(
        "y = ms.MultiHeadAttention <num_heads = 2> (q, k, v, b)",
        {"q": noise(2, 3, 8), "k": noise(2, 2, 7, 4), "v": noise(2, 2, 7, 4)},
        {"b": noise(24)},
    ),
    "grouped/prompt": _grouped(", do_rotary = 1", 200, 0, [200, 200]),
    "grouped/token": _grouped(", do_rotary = 1, rotary_interleaved = 1", 1, 9, [10, 10]),
    "grouped/unequal lengths": _grouped(", do_rotary = 1", 1, 9, [10, 4]),
    "grouped/buffer of fixed size": _grouped(", do_rotary = 1", 1, 300, [7, 140]),
    "grouped/window and cap": _grouped(", local_window_size = 3, softcap = 1.5", 9, 0, [9, 9]),
    "grouped/packed": Graph(
        """y, keys, values = ms.GroupQueryAttention <num_heads = 4, kv_num_heads = 1>
            (x, "", "", old_keys, old_values, last, total)""",
        {
            "x": noise(1, 3, 48),
            "old_keys": noise(1, 1, 5, 8),
            "old_values": noise(1, 1, 5, 8),
            "last": given([7]),
        },
        {"total": given(8)},
    ),
    "rotary/offset": Graph(
        "y = ms.RotaryEmbedding <interleaved = 1> (x, first, cosines, sines)",
        {"x": noise(2, 3, 16), "first": given([4], "INT64")},
        _TABLES,
    ),
    "rotary/part of each head": Graph(
        "y = ms.RotaryEmbedding <num_heads = 2, rotary_embedding_dim = 8> (x, at, cosines, sines)",
        {"x": noise(2, 2, 3, 12), "at": integers("INT64", 0, 10, 2, 3)},
        _TABLES,
    ),
    "norm/skip": Graph(
        'y, "", "", sum = ms.SkipLayerNormalization (x, skip, g, b, c)',
        {"x": noise(2, 3, 8), "skip": noise(3, 8)},
        _NORM,
    ),
    "norm/skip simplified": Graph(
        'y, "", "", sum = ms.SkipSimplifiedLayerNormalization <epsilon = 0.1> (x, skip, g, c)',
        {"x": noise(2, 3, 8), "skip": noise(2, 3, 8)},
        _NORM,
    ),
    "norm/simplified": Graph(
        "y = SimplifiedLayerNormalization <axis = 1> (x, g)",
        {"x": noise(2, 3, 8)},
        {"g": noise(3, 8)},
    ),
    "norm/embedding": Graph(
        'y, lengths, sum = ms.EmbedLayerNormalization (ids, "", words, places, "", g, b, mask, at)',
        {
            "ids": integers("INT32", 0, 9, 2, 3),
            "mask": given([[1, 1, 0], [1, 0, 0]]),
            "at": given([[2, 3, 4]]),
        },
        _NORM | {"words": noise(9, 8), "places": noise(6, 8)},
    ),
    "norm/quantized embedding": Graph(
        """y, lengths = ms.QEmbedLayerNormalization
            (ids, ids, words, places, kinds, g, b, mask, s, t, s, t, s, z, z, u, u, z)""",
        {"ids": integers("INT32", 0, 9, 2, 3), "mask": given([[1, 1, 0], [1, 0, 0]])},
        {name: integers("UINT8", 0, 256, 9, 8) for name in ("words", "places", "kinds")}
        | {name: integers("UINT8", 0, 256, 8) for name in ("g", "b")}
        | {"s": given(0.01, "FLOAT"), "t": given(0.02, "FLOAT")}
        | {"z": given(120, "UINT8"), "u": given(90, "UINT8")},
    ),
    "activations": Graph(
        "p = ms.BiasGelu(x, b) q = ms.FastGelu(p, c) r = ms.Gelu(q) y = ms.QuickGelu(r)",
        {"x": noise(3, 8)},
        _NORM,
    ),
    "layer/convolution": Graph(
        """y = ms.FusedConv <activation = "HardSigmoid", activation_params = [0.3, 0.4]>
            (x, w, b, z)""",
        {"x": noise(1, 2, 5, 5), "z": noise(1, 3, 3, 3)},
        {"w": noise(3, 2, 3, 3, scale=0.2), "b": noise(3)},
    ),
    "layer/gemm": Graph(
        'y = ms.FusedGemm <activation = "LeakyRelu", activation_alpha = 0.2, transB = 1> (x, w, b)',
        {"x": noise(3, 5)},
        {"w": noise(8, 5), "b": noise(8)},
    ),
    "layer/transposed batches": Graph(
        "y = ms.FusedMatMul <alpha = 0.5, transA = 1, transBatchA = 1, transBatchB = 1> (a, b)",
        {"a": noise(5, 2, 3, 4), "b": noise(5, 2, 3, 6)},
    ),
    "layer/quantized at run time": Graph(
        'y = ms.DynamicQuantizeMatMul (x, w, s, "", b)', {"x": noise(2, 3, 8)}, _BYTES
    ),
    "layer/integers to floats": Graph(
        'y = ms.MatMulIntegerToFloat (x, w, xs, s, xz, "", b)',
        {"x": integers("UINT8", 0, 256, 3, 8), "xs": given(0.1, "FLOAT"), "xz": given(9, "UINT8")},
        _BYTES,
    ),
    "layer/quantized lstm": Graph(
        'y = ms.DynamicQuantizeLSTM <hidden_size = 5> (x, w, r, "", "", "", "", "", s, z, s, z)',
        {"x": noise(4, 1, 6)},
        {
            "w": integers("INT8", -60, 60, 1, 6, 20),
            "r": integers("INT8", -60, 60, 1, 5, 20),
            "s": noise(1, 20, scale=0.01),
            "z": integers("INT8", 0, 1, 1, 20),
        },
        # ONNX Runtime also rounds the inputs and the state to bytes.
        tolerance=0.03,
    ),
    "narrow/4 bits": _narrow(4, 96),
    "narrow/4 bits and a part of a block": _narrow(4, 75, integers("UINT8", 0, 256, 70, 2)),
    "narrow/float zero points": _narrow(4, 64, noise(70, 2)),
    "narrow/8 bits": _narrow(8, 64, integers("UINT8", 0, 256, 70, 2)),
    "narrow/2 bits": _narrow(2, 64),
    "narrow/blocks of int4": Graph(
        "m = DequantizeLinear <axis = 0, block_size = 16> (w, s, z) y = MatMul(x, m)",
        {"x": noise(1, 40)},
        {
            "w": integers("INT4", -8, 8, 40, 66),
            "s": noise(3, 66),
            "z": integers("INT4", -8, 8, 3, 66),
        },
        # ONNX Runtime rounds the input to bytes.
        tolerance=0.02,
    ),
    "narrow/rounding to uint4": Graph(
        "q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)",
        {"x": noise(50)},
        {"s": given(0.15, "FLOAT"), "z": given(5, "UINT4")},
    ),
    "narrow/embedding": Graph(
        "y = ms.GatherBlockQuantized <block_size = 16> (w, ids, s, z)",
        {"ids": integers("INT64", -70, 70, 2, 5)},
        {
            "w": integers("UINT4", 0, 16, 70, 32),
            "s": noise(70, 2),
            "z": integers("UINT4", 0, 16, 70, 2),
        },
    ),
    "narrow/embedding in bytes": Graph(
        "y = ms.GatherBlockQuantized <block_size = 16, bits = 4> (w, ids, s)",
        {"ids": integers("INT32", 0, 70, 5)},
        {"w": integers("UINT8", 0, 256, 70, 16), "s": noise(70, 2)},
    ),
}
