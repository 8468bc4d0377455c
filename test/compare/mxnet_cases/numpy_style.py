"""The `_npi_*`, `_np_*` and `_npx_*` spellings of MXNet 2.0, as far as 1.9.1 has them."""

from typing import Any

from compare.mxnet_cases.graph import (
    Group,
    Model,
    Tensor,
    between,
    call,
    data,
    layer,
    op,
    whole,
)

cube, positive, image = data(2, 3, 4), between(0.5, 2, 2, 3, 4), data(1, 3, 6, 6)
row, small_whole = between(0.5, 2, 4), whole(-1, 1, 2, 3, 4)

_UNARY = {
    cube: "absolute negative square exp tanh sin cos sign floor ceil",
    positive: "sqrt log reciprocal",
}
_BINARY = ["add", "subtract", "multiply", "true_divide", "mod", "power", "maximum", "minimum"]
_REVERSED = ["rsubtract", "rtrue_divide", "rpower"]
_COMPARISONS = ["equal", "not_equal", "greater", "greater_equal", "less", "less_equal"]
_RESHAPES = [(-1, 4), (-2, -1), (-4,), (-5, -2), (-2, -2, -6, 2, -1), (-6, 1, 2, -4)]
_SCALAR: dict[str, Any] = {"scalar": 1.5, "is_int": False}

_NPI: dict[str, Tensor | list[Tensor]] = {
    **{name: call(f"_npi_{name}", x) for x, names in _UNARY.items() for name in names.split()},
    **{name: call(f"_npi_{name}", positive, row) for name in _BINARY},
    **{
        f"{name}_scalar": call(f"_npi_{name}_scalar", positive, **_SCALAR)
        for name in _BINARY + _REVERSED
    },
    **{name: call(f"_npi_{name}", small_whole, whole(-1, 1, 4)) for name in _COMPARISONS},
    "where": op._npi_where(op._npi_greater_scalar(cube, scalar=0, is_int=True), cube, row),
    "clip": op._npi_clip(cube, a_min=-0.5, a_max=1),
    "mean": op._npi_mean(cube, axis=(0, 2), keepdims=True, dtype=None),
    "mean-to-scalar": op._npi_mean(cube, axis=None),
    "sum": op._np_sum(cube, axis=-1),
    "max": op._np_max(cube, axis=1),
    "argmax": op._npi_argmax(cube, axis=1),
    "concatenate": op._npi_concatenate(cube, positive, num_args=2, axis=1),
    "stack": op._npi_stack(cube, positive, num_args=2, axis=-1),
    "split": op._npi_split(cube, indices=(), sections=2, axis=2, squeeze_axis=False).outputs(2),
    "reshape": op._np_reshape(cube, newshape=(4, -1), order="C"),
    "transpose": op._np_transpose(cube, axes=(1, 0, 2)),
    "transpose-default": op._np_transpose(cube, axes=None),
    "swapaxes": op._npi_swapaxes(cube, dim1=0, dim2=2),
    "squeeze": op._np_squeeze(image, axis=0),
    "expand_dims": op._npi_expand_dims(cube, axis=-1),
    "broadcast_to": op._npi_broadcast_to(row, shape=(2, 4)),
    "tile": op._npi_tile(cube, reps=(2, 1)),
    "slice": op._npi_slice(cube, begin=(0, 1), end=(1, None), step=(1, 1)),
    "copy": op._np_copy(cube),
    "dot": op._np_dot(cube, data(4, 5)),
    "matmul": op._npi_matmul(cube, data(1, 4, 5)),
}

_NPX: dict[str, Tensor | list[Tensor]] = {
    **{
        f"reshape({','.join(map(str, codes))})": op._npx_reshape(cube, newshape=codes)
        for codes in _RESHAPES
    },
    "reshape-drops-an-axis": op._npx_reshape(image, newshape=(-3, -4)),
    "reshape-reversed": op._npx_reshape(cube, newshape=(-1, -2), reverse=True),
    **{name: call(f"_npx_{name}", cube) for name in ("relu", "sigmoid", "softmax", "log_softmax")},
    "batch_flatten": op._npx_batch_flatten(cube),
    "activation": op._npx_activation(cube, act_type="tanh"),
    "leaky_relu": op._npx_leaky_relu(cube, act_type="gelu"),
    "dropout": op._npx_dropout(cube, p=0.1),
    "convolution": layer("_npx_convolution", image, 2, kernel=(3, 3), num_filter=4),
    "batch_norm": layer("_npx_batch_norm", image, 4, fix_gamma=False),
    "layer_norm": layer("_npx_layer_norm", cube, 2),
    "pooling": op._npx_pooling(image, kernel=(2, 2), stride=(2, 2)),
    "fully_connected": layer("_npx_fully_connected", cube, 2, num_hidden=5, flatten=False),
    "embedding": layer("_npx_embedding", whole(0, 4, 2, 3), 1, input_dim=5, output_dim=4),
    "batch_dot": op._npx_batch_dot(cube, positive, transpose_b=True),
}


def _in_numpy_mode(cases: dict[str, Tensor | list[Tensor]]) -> Group:
    return {
        name: Model(outputs, verbatim=True, numpy_shapes=True, params_form="v3")
        for name, outputs in cases.items()
    }


GROUPS = {"npi": _in_numpy_mode(_NPI), "npx": _in_numpy_mode(_NPX)}
