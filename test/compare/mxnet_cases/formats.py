"""Symbol files of every era, attribute spellings, aliases, and the forms of .params."""

from compare.mxnet_cases.graph import (
    Group,
    Model,
    Tensor,
    batch_norm,
    between,
    call,
    conv,
    data,
    dense,
    layer,
    op,
    relu,
    variable,
    weight,
    whole,
)

image, matrix, positive = data(1, 3, 8, 8), data(3, 4), between(0.5, 2, 3, 4)
network = dense(relu(batch_norm(conv(image, 4, (3, 3), name="conv"), name="bn")), 5, name="fc")


def _spelled(outputs: Tensor | list[Tensor]) -> Model:
    return Model(outputs, verbatim=True)


def _before_0_9(outputs: Tensor) -> Model:
    return Model(outputs, verbatim=True, version=None, attribute_key="param")


SYMBOL: Group = {
    "param-key": _before_0_9(dense(conv(image, 4, (3, 3), stride=(2, 2)), 5)),
    "attr-key": Model(network, verbatim=True, version=905, attribute_key="attr"),
    "attrs-key": Model(network, verbatim=True, version=10000),
    "version-2.0": Model(network, verbatim=True, version=20000),
    "three-input-batch-norm": _before_0_9(layer("BatchNorm", image, 2, eps=1e-5, fix_gamma=False)),
    "old-pooling-rounds-down": _before_0_9(op.Pooling(image, kernel=(3, 3), stride=(2, 2))),
    "old-user-attributes": Model(
        dense(matrix, 2, ctx_group="a", lr_mult=0.1, weight_wd_mult=0.5, mirror_stage=True),
        verbatim=True,
        version=903,
        attribute_key="attr",
    ),
    "old-argmax-of-all-axes": Model(
        op.argmax(matrix, axis=-1), verbatim=True, version=904, attribute_key="attr"
    ),
    "shared-node-names": _spelled(
        op.tanh(op.elemwise_add(op.exp(matrix, name="a"), op.sin(matrix, name="a")))
    ),
    "variable-named-as-operator": _spelled(
        op.tanh(op.FullyConnected(matrix, variable("fc"), num_hidden=2, no_bias=True, name="fc"))
    ),
    "mathematica-names": _spelled(
        op.FullyConnected(
            matrix, variable("1.Weights"), variable(".Nodes.2.Biases"), num_hidden=2, name="2$0"
        )
    ),
    "operator-attributes-on-variable": op.FullyConnected(
        matrix, variable(num_hidden=2, __shape__=(2, 0), __lr_mult__=2), num_hidden=2, no_bias=True
    ),
    "input-is-also-output": [matrix, op.exp(matrix)],
    "integer-input": op.Cast(whole(-9, 9, 3, 4, dtype="int32"), dtype="float32"),
    "byte-image": conv(
        op.Cast(whole(0, 255, 1, 3, 6, 6, dtype="uint8"), dtype="float32"), 4, (3, 3)
    ),
    "cut-by-node-name": Model(network, cut_at={"bn": "bn_output"}),
    "cut-by-output-name": Model(network, cut_at={n: n for n in ("fc_output", "conv_output")}),
}

ATTRIBUTES: Group = {
    "tuple-no-spaces": _spelled(conv(image, 4, "(3,2)", stride="(2,1)")),
    "tuple-brackets": _spelled(conv(image, 4, "[3,2]", pad="[1, 0]")),
    "tuple-longs": _spelled(conv(image, 4, "(3L, 2L)", dilate="(2L, 1L)")),
    "tuple-bare": _spelled(conv(data(1, 3, 9), 4, "3", stride="2")),
    "tuple-empty": _spelled(conv(image, 4, (3, 3), stride="()", pad="[]", dilate="()")),
    "none": _spelled(conv(image, 4, (3, 3), layout=None, cudnn_tune=None)),
    "no-effect": _spelled(
        conv(
            image,
            4,
            (3, 3),
            workspace=512,
            cudnn_tune="off",
            cudnn_off=True,
            __profiler_scope__="a",
        )
    ),
    **{
        f"boolean-{text}": _spelled(batch_norm(image, fix_gamma=text))
        for text in ("True", "False", "true", "false", "1", "0")
    },
    **{
        f"float-{text}": _spelled(op._mul_scalar(matrix, scalar=text))
        for text in ("2e-05", "0.2e0", "-0.000000", "3")
    },
}

_BINARY_ALIASES = "_Plus _plus _add _Minus _minus _sub _Mul _mul _Div _div _Power _Maximum _Minimum"
_SCALAR_ALIASES = "Plus Minus RMinus Mul Div RDiv Power RPower Maximum Minimum"
ALIASES: Group = {
    **{
        name: _spelled(call(name, positive, between(0.5, 2, 3, 4)))
        for name in _BINARY_ALIASES.split()
    },
    **{
        f"_{name}Scalar": _spelled(call(f"_{name}Scalar", positive, scalar=1.5))
        for name in _SCALAR_ALIASES.split()
    },
    **{
        name: _spelled(call(name, matrix, data(3, 1)))
        for name in ("broadcast_plus", "broadcast_minus")
    },
    **{name: _spelled(call(name, image)) for name in ("identity", "stop_gradient", "flatten")},
    "ElementWiseSum": _spelled(op.ElementWiseSum(matrix, positive, matrix, num_args=3)),
    "split": _spelled(op.split(matrix, num_outputs=2).outputs(2)),
    "flip": _spelled(op.flip(matrix, axis=1)),
    "concat": _spelled(op.concat(matrix, positive, num_args=2)),
    "reshape": _spelled(op.reshape(matrix, shape=(2, -1))),
    "pad": _spelled(op.pad(image, mode="edge", pad_width=(0, 0, 0, 0, 1, 2, 0, 1))),
    "cast": _spelled(op.cast(matrix, dtype="int32")),
    "swapaxes": _spelled(op.swapaxes(image, dim1=1, dim2=3)),
    "sum_axis": _spelled(op.sum_axis(image, axis=1)),
    "Softmax": _spelled(op.Softmax(image, variable())),
    "crop": _spelled(op.crop(matrix, begin=(1, 1), end=(3, 3))),
}

PARAMS: Group = {
    **{
        form: Model(network, params_form=form)
        for form in ("legacy", "v1", "v2", "v3", "npz", "bare")
    },
    **{
        dtype: op.elemwise_add(matrix, op.Cast(weight(3, 4, dtype=dtype), dtype="float32"))
        for dtype in ("float64", "float16")
    },
    **{
        dtype: op.elemwise_add(
            matrix, op.Cast(whole(0, 99, 3, 4, dtype=dtype, is_input=False), dtype="float32")
        )
        for dtype in ("uint8", "int8", "int32", "int64")
    },
    "v3-scalar": Model(op._npi_multiply(matrix, weight()), params_form="v3", numpy_shapes=True),
}

GROUPS = {"symbol": SYMBOL, "attribute": ATTRIBUTES, "alias": ALIASES, "params": PARAMS}
