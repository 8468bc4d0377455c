"""Elementwise operators, reductions, orderings and matrix products."""

from typing import Any

from compare.mxnet_cases.graph import Group, between, call, data, given, op, whole

signed, positive = between(-3, 3, 2, 3, 7), between(0.2, 3, 2, 3, 7)
unit, small_whole = between(-0.9, 0.9, 2, 3, 7), whole(-2, 2, 2, 3, 7)
halves = given([-2.5, -1.7, -1.5, -0.5, -0.2, 0, 0.2, 0.5, 1.5, 1.7, 2.5])

_UNARY = {
    signed: "abs negative square exp expm1 sin cos arctan sinh cosh tanh arcsinh erf relu sigmoid "
    "softsign cbrt degrees radians zeros_like ones_like _copy _contrib_div_sqrt_dim",
    positive: "sqrt rsqrt rcbrt log log2 log10 log1p reciprocal",
    unit: "tan arcsin arccos arctanh",
    between(1.1, 4, 9): "arccosh",
    halves: "sign floor ceil round rint trunc fix logical_not",
}
UNARY: Group = {
    **{name: call(name, x) for x, names in _UNARY.items() for name in names.split()},
    "clip": op.clip(signed, a_min=-1, a_max=0.5),
    "smooth_l1": op.smooth_l1(signed, scalar=0.8),
    "cast-truncates": op.Cast(halves, dtype="int32"),
    "cast-int64-and-back": op.Cast(op.Cast(signed, dtype="int64"), dtype="float32"),
    "cast-uint8": op.Cast(between(0, 255, 9), dtype="uint8"),
    "amp_cast": op.amp_cast(signed, dtype="float32"),
}

_COMPARISONS = "equal not_equal greater greater_equal lesser lesser_equal"
_LOGIC = "logical_and logical_or logical_xor"
_PREDICATES = f"{_COMPARISONS} {_LOGIC}".split()

_SCALAR = {
    signed: "plus minus rminus mul div mod maximum minimum hypot rpower",
    positive: "rdiv rmod power",
    small_whole: " ".join(_PREDICATES),
}
SCALAR: Group = {
    **{
        name: call(f"_{name}_scalar", x, scalar=1 if x is small_whole else 1.3)
        for x, names in _SCALAR.items()
        for name in names.split()
    },
    "mod-negative": op._mod_scalar(signed, scalar=-1.3),
    "power-of-negative": op._power_scalar(signed, scalar=3),
    "integer": op._mul_scalar(whole(-9, 9, 5, dtype="int32"), scalar=3),
}

BINARY: Group = {
    **{
        name: call(name, signed, positive)
        for name in (
            *(f"elemwise_{kind}" for kind in ("add", "sub", "mul", "div")),
            *("_maximum", "_minimum", "_mod", "_hypot"),
        )
    },
    "_power": op._power(positive, signed),
    **{f"_{name}": call(f"_{name}", small_whole, whole(-2, 2, 2, 3, 7)) for name in _PREDICATES},
    "add_n": op.add_n(signed, positive, unit, signed, num_args=4),
    "where": op.where(small_whole, signed, positive),
    "where-rows": op.where(given([0, 2]), signed, positive),
}

BROADCAST: Group = {
    **{
        name: call(f"broadcast_{name}", data(2, 1, 7), between(0.5, 2, 1, 3, 1))
        for name in ("add", "sub", "mul", "div", "mod", "maximum", "minimum", "hypot")
    },
    "power": op.broadcast_power(positive, data(1, 3, 1)),
    **{name: call(f"broadcast_{name}", small_whole, whole(-2, 2, 2, 1, 7)) for name in _PREDICATES},
    "lower-rank-first": op.broadcast_sub(data(7), signed),
    "to": op.broadcast_to(data(2, 1, 1), shape=(0, 3, 4)),
    "axis": op.broadcast_axis(data(1, 3, 1), axis=(0, 2), size=(2, 4)),
    "like": op.broadcast_like(data(1, 3, 1), signed),
    "like-axes": op.broadcast_like(data(1, 4), signed, lhs_axes=(0,), rhs_axes=(2,)),
}

_AXES: dict[str, dict[str, Any]] = {
    "all": {},
    "one": {"axis": -2},
    "apart-kept": {"axis": (0, 2), "keepdims": True},
    "excluded": {"axis": 1, "exclude": True},
}
REDUCTION: Group = {
    **{
        f"{name}-{title}": call(name, signed, **axes)
        for name in ("sum", "mean", "prod", "max", "min")
        for title, axes in _AXES.items()
    },
    "sum-all-kept": op.sum(signed, axis=None, keepdims=True),
    "sum-empty-axes": op.sum(signed, axis=()),
    "sum-of-vector": op.sum(data(5), axis=0),
    "norm": op.norm(signed),
    "norm-l1": op.norm(signed, ord=1, axis=1, keepdims=True),
    "norm-l2-axes": op.norm(signed, axis=(1, 2)),
}

ORDER: Group = {
    "argmax": op.argmax(signed, axis=1),
    "argmax-all": op.argmax(signed),
    "argmax-ties": op.argmax(small_whole, axis=-1, keepdims=True),
    "argmin-ties": op.argmin(small_whole, axis=0),
    "argmax_channel": op.argmax_channel(data(3, 5)),
    "sort": op.sort(signed),
    "sort-descending": op.sort(signed, axis=1, is_ascend=False),
    "argsort": op.argsort(signed),
    "argsort-descending": op.argsort(signed, axis=1, is_ascend=False),
    "argsort-int32": op.argsort(signed, dtype="int32"),
    "argsort-flat": op.argsort(signed, axis=None),
    "topk": op.topk(signed),
    "topk-values": op.topk(signed, k=3, ret_typ="value"),
    "topk-smallest": op.topk(signed, k=2, axis=1, is_ascend=True, dtype="int32"),
    "topk-both": op.topk(signed, k=4, ret_typ="both").outputs(2),
    "topk-everything": op.topk(signed, k=0, ret_typ="value"),
}

PRODUCT: Group = {
    "dot": op.dot(data(3, 4), data(4, 5)),
    "dot-vectors": op.dot(data(6), data(6)),
    "dot-tensors": op.dot(data(2, 3, 4), data(4, 5, 2)),
    "dot-transposed": op.dot(data(4, 3), data(5, 4), transpose_a=True, transpose_b=True),
    "dot-tensors-transposed": op.dot(
        data(4, 2, 3), data(5, 2, 4), transpose_a=True, transpose_b=True
    ),
    "batch_dot": op.batch_dot(data(2, 3, 4), data(2, 4, 5)),
    "batch_dot-transpose-a": op.batch_dot(data(2, 4, 3), data(2, 4, 5), transpose_a=True),
    "batch_dot-transpose-b": op.batch_dot(data(2, 3, 4), data(2, 5, 4), transpose_b=True),
    "batch_dot-4d": op.batch_dot(data(2, 3, 4, 5), data(2, 3, 5, 2)),
    "gemm2": op._linalg_gemm2(data(2, 3, 4), data(2, 5, 4), transpose_b=True, alpha=0.5),
}

GROUPS = {
    "unary": UNARY,
    "scalar": SCALAR,
    "binary": BINARY,
    "broadcast": BROADCAST,
    "reduction": REDUCTION,
    "order": ORDER,
    "product": PRODUCT,
}
