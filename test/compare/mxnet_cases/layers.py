"""Dense layers, normalizations, activations, loss heads, and patterns that passes rewrite."""

from compare.mxnet_cases.graph import (
    Group,
    Model,
    Tensor,
    batch_norm,
    between,
    call,
    conv,
    data,
    deconv,
    dense,
    given,
    layer,
    op,
    relu,
    variable,
    weight,
    whole,
)

matrix, sequence, image = data(3, 7), data(2, 5, 6), data(2, 6, 5, 4)
# So small that a wrong epsilon shows.
faint = between(-0.01, 0.01, 2, 6, 5, 4)

DENSE: Group = {
    "plain": dense(matrix, 5),
    "no-bias": dense(matrix, 5, no_bias=True),
    "flattens": dense(image, 5),
    "last-axis": dense(image, 5, flatten=False),
    "one-row-one-unit": dense(data(1, 9), 1),
    "after-convolution": dense(conv(image, 8, (2, 2)), 5),
    "embedding": layer("Embedding", whole(0, 9, 2, 5), 1, input_dim=10, output_dim=4),
    "embedding-clips": layer("Embedding", given([-1, 2.7, 12]), 1, input_dim=10, output_dim=4),
}

NORMALIZATION: Group = {
    "batch-defaults": batch_norm(image),
    "batch-fixed-gamma": batch_norm(image, fix_gamma=True, eps=2e-5),
    "batch-gluon": batch_norm(image, fix_gamma=False, eps=1e-5, momentum=0.9, axis=1),
    "batch-large-eps": batch_norm(image, fix_gamma=False, eps=0.5),
    "batch-global-stats": batch_norm(image, fix_gamma=False, use_global_stats=True),
    "batch-matrix": batch_norm(matrix, fix_gamma=False),
    "batch-3d": batch_norm(data(1, 3, 2, 4, 5), fix_gamma=False),
    **{f"batch-axis{axis}": batch_norm(image, fix_gamma=False, axis=axis) for axis in (-1, 0, 2)},
    "instance": layer("InstanceNorm", faint, 2),
    "instance-1d": layer("InstanceNorm", sequence, 2, eps=0.1),
    "layer": layer("LayerNorm", faint, 2),
    "layer-axis1": layer("LayerNorm", image, 2, axis=1, eps=0.1),
    "layer-large-mean": layer("LayerNorm", between(30, 32, 3, 64), 2),
    "group": layer("GroupNorm", image, 2, num_groups=3),
    "lrn": op.LRN(between(-30, 30, 2, 6, 5, 4), nsize=5),
    "lrn-attributes": op.LRN(image, nsize=3, alpha=0.5, beta=0.6, knorm=1),
    "l2": op.L2Normalization(between(-1e-5, 1e-5, 2, 3, 4)),
    **{
        f"l2-{mode}": op.L2Normalization(image, mode=mode, eps=0.1)
        for mode in ("instance", "channel", "spatial")
    },
}

wide = between(-8, 8, 2, 3, 11)
ACTIVATION: Group = {
    **{
        kind: op.Activation(wide, act_type=kind)
        for kind in ("relu", "sigmoid", "tanh", "softrelu", "softsign")
    },
    **{
        f"{kind}-extreme": op.Activation(given([-200, -30, 0, 30, 200]), act_type=kind)
        for kind in ("sigmoid", "tanh", "softrelu")
    },
    **{kind: op.LeakyReLU(wide, act_type=kind) for kind in ("elu", "selu", "gelu")},
    "leaky-default": op.LeakyReLU(wide),
    "leaky-steep": op.LeakyReLU(wide, act_type="leaky", slope=1.5),
    "elu-alpha": op.LeakyReLU(wide, act_type="elu", slope=1.2),
    "prelu": layer("LeakyReLU", image, 1, act_type="prelu", slope=0.9),
    "prelu-matrix": layer("LeakyReLU", matrix, 1, act_type="prelu"),
    "prelu-shared": op.LeakyReLU(image, weight(1), act_type="prelu"),
    "rrelu": op.LeakyReLU(wide, act_type="rrelu"),
    "rrelu-bounds": op.LeakyReLU(wide, act_type="rrelu", lower_bound=0.3, upper_bound=0.9),
    "hard-sigmoid": op.hard_sigmoid(wide),
    "hard-sigmoid-attributes": op.hard_sigmoid(wide, alpha=0.1, beta=0.3),
    "dropout": op.Dropout(image, p=0.3, axes=(1,)),
    "dropout-always": Model(op.Dropout(image, mode="always", name="noise"), refusal="noise"),
}

SOFTMAX: Group = {
    "default": op.softmax(image),
    "axis1": op.softmax(image, axis=1),
    "axis0": op.softmax(matrix, axis=0),
    "temperature": op.softmax(matrix, temperature=2.5),
    "large": op.softmax(between(900, 910, 3, 7)),
    "log": op.log_softmax(image, axis=-2),
    "min": op.softmin(matrix),
    "activation": op.SoftmaxActivation(matrix),
    "activation-instance": op.SoftmaxActivation(image, mode="instance"),
    "activation-channel": op.SoftmaxActivation(image, mode="channel"),
    "output": op.SoftmaxOutput(matrix, variable(), grad_scale=2, normalization="batch"),
    "output-merges-axes": op.SoftmaxOutput(image, variable()),
    "output-multi": op.SoftmaxOutput(image, variable(), multi_output=True, use_ignore=True),
    "output-preserve-shape": op.SoftmaxOutput(image, variable(), preserve_shape=True),
}

HEADS: Group = {
    **{
        kind: call(f"{kind}RegressionOutput", matrix, variable())
        for kind in ("Linear", "Logistic", "MAE")
    },
    **{name: call(name, op.exp(matrix)) for name in ("MakeLoss", "make_loss", "BlockGrad")},
}


def _same(x: Tensor, filters: int = 16) -> Tensor:
    return conv(x, filters, (3, 3), pad=(1, 1))


def _normalized(x: Tensor) -> Tensor:
    return batch_norm(x, fix_gamma=False, eps=0.1)


x = data(2, 16, 7, 6)
first, shared = _same(x), variable()
second = _same(first)
joined = op.Concat(first, _same(x, 5), num_args=2)
PATTERNS: Group = {
    "conv-norm-relu": relu(_normalized(first)),
    "conv-norm-fixed-gamma": batch_norm(conv(x, 8, (1, 1), no_bias=True)),
    "conv-norm-on-another-axis": batch_norm(_same(x, 6), fix_gamma=False, axis=3),
    "grouped-deconv-norm": _normalized(deconv(x, 6, (2, 2), stride=(2, 2), num_group=2)),
    "dense-norm": relu(_normalized(dense(x, 5))),
    "norm-before-padded-conv": _same(_normalized(x)),
    "norm-before-unpadded-conv": conv(_normalized(x), 8, (3, 3), num_group=2),
    "conv-read-twice": [_normalized(first), relu(first), first],
    "shared-weight": [
        _normalized(op.Convolution(t, shared, kernel=(1, 1), num_filter=4, no_bias=True))
        for t in (x, first)
    ],
    "residual-of-input": relu(op.elemwise_add(_normalized(first), x)),
    "residual-of-own-input": relu(op.elemwise_add(second, first)),
    "residual-read-later": op.elemwise_mul(op.elemwise_add(_same(second), first), first),
    "residual-after-relu": op.elemwise_add(relu(_same(second)), first),
    "residual-to-itself": op.elemwise_add(first, first),
    "residual-broadcast": op.broadcast_add(first, data(1, 16, 1, 1)),
    "concat-then-residual": op.elemwise_add(_same(joined, 21), joined),
    "concat-then-norm": _same(relu(_normalized(joined))),
    "output-is-a-view": [op.Flatten(first), _same(_same(second))],
    "reshape-between-convs": _same(op.Reshape(first, shape=(0, 8, -1, 0))),
    "channel-shuffle": _same(
        op.Reshape(
            op.SwapAxis(op.Reshape(first, shape=(0, -4, 4, -1, -2)), dim1=1, dim2=2),
            shape=(0, -3, -2),
        )
    ),
    "squeeze-excite": op.broadcast_mul(
        first, op.sigmoid(conv(op.mean(first, axis=(2, 3), keepdims=True), 16, (1, 1)))
    ),
    "relu6": op._minimum_scalar(
        op._maximum_scalar(op._mul_scalar(first, scalar=4), scalar=0), scalar=6
    ),
    "swish": op.elemwise_mul(first, op.sigmoid(first)),
    "gelu-in-pieces": op.elemwise_mul(
        op._mul_scalar(first, scalar=0.5),
        op._plus_scalar(op.erf(op._div_scalar(first, scalar=2**0.5)), scalar=1),
    ),
    "constant-output": [op.exp(weight(2, 3)), first],
}

GROUPS = {
    "dense": DENSE,
    "normalization": NORMALIZATION,
    "activation": ACTIVATION,
    "softmax": SOFTMAX,
    "head": HEADS,
    "pattern": PATTERNS,
}
