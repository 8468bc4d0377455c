"""What only training shows: loss heads, running statistics, blocked gradients and optimizers."""

from dataclasses import replace
from typing import Any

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
    op,
    relu,
    variable,
    whole,
)
from frameworks.recipe import Recipe

matrix, image = data(6, 7), data(3, 4, 6, 5)
scores, maps = dense(matrix, 5), conv(image, 5, (3, 3))


def _head(operator: str, x: Tensor, name: str = "head", **attributes: Any) -> Tensor:
    return call(operator, x, variable(f"{name}_label"), name=name, **attributes)


_SOFTMAX_FORMS: dict[str, tuple[Tensor, dict[str, Any]]] = {
    "rows": (scores, {}),
    "maps": (maps, {"multi_output": True}),
    "last-axis": (maps, {"preserve_shape": True}),
}
_NORMALIZATIONS = ("null", "batch", "valid")
LOSS: Group = {
    **{
        f"softmax-{form}-{normalization}{'-ignoring' * ignores}": _head(
            "SoftmaxOutput", x, normalization=normalization, use_ignore=ignores, **attributes
        )
        for form, (x, attributes) in _SOFTMAX_FORMS.items()
        for normalization in _NORMALIZATIONS
        for ignores in (False, True)
    },
    "softmax-scaled": _head("SoftmaxOutput", scores, grad_scale=0.3),
    "softmax-ignores-a-class": _head("SoftmaxOutput", scores, use_ignore=True, ignore_label=2),
    "softmax-valid-without-ignoring": _head(
        "SoftmaxOutput", scores, normalization="valid", ignore_label=2
    ),
    "softmax-smoothed": _head("SoftmaxOutput", scores, smooth_alpha=0.2),
    "softmax-distribution": op.SoftmaxOutput(
        scores, between(0, 0.4, 6, 5), grad_scale=2, normalization="batch"
    ),
    **{
        f"{kind.lower()}-{form}": _head(f"{kind}RegressionOutput", x, grad_scale=scale)
        for kind in ("Linear", "Logistic", "MAE")
        for form, x, scale in (("rows", scores, 1), ("maps", maps, 3), ("one", dense(matrix, 1), 2))
    },
    "svm": _head("SVMOutput", scores),
    "svm-attributes": _head("SVMOutput", scores, margin=0.5, regularization_coefficient=0.3),
    "svm-linear": _head(
        "SVMOutput", scores, use_linear=True, margin=0.5, regularization_coefficient=0.3
    ),
    **{
        f"make-loss-{normalization}": op.MakeLoss(
            op.square(scores), grad_scale=3, normalization=normalization, valid_thresh=0.4
        )
        for normalization in _NORMALIZATIONS
    },
    "make_loss": op.make_loss(op.square(scores)),
    "two-heads": [
        _head("SoftmaxOutput", scores),
        _head("LinearRegressionOutput", dense(scores, 2), name="box", grad_scale=0.5),
    ],
    "head-and-given-gradient": [_head("SoftmaxOutput", scores), op.tanh(scores)],
    "head-and-blocked-output": [_head("SoftmaxOutput", scores), op.BlockGrad(op.tanh(scores))],
    "head-is-read": op.square(_head("SoftmaxOutput", scores)),
}

_shared = [variable() for _ in range(4)]
STATISTICS: Group = {
    **{f"momentum-{m}": batch_norm(maps, fix_gamma=False, momentum=m) for m in (0, 0.6, 1)},
    "large-mean": batch_norm(between(30, 32, 8, 3, 9, 9), fix_gamma=False),
    "global-with-fixed-gamma": batch_norm(maps, use_global_stats=True),
    "shared-scale-and-bias": op.BatchNorm(
        op.tanh(op.BatchNorm(image, *_shared, fix_gamma=False)),
        *_shared[:2],
        variable(),
        variable(),
        fix_gamma=False,
        eps=0.1,
    ),
    "shared-statistics": [
        op.BatchNorm(x, *_shared, fix_gamma=False, momentum=1) for x in (image, op.exp(image))
    ],
}

_table = variable()
FLOW: Group = {
    "blocked-branch": op.elemwise_mul(scores, op.BlockGrad(op.tanh(scores))),
    "blocked-layer": dense(op.BlockGrad(scores), 3),
    "tied-embedding": op.FullyConnected(
        op.Embedding(whole(0, 4, 9), _table, input_dim=5, output_dim=3),
        _table,
        num_hidden=5,
        no_bias=True,
    ),
    "pooling-ties": op.Pooling(relu(maps), kernel=(2, 2), pool_type="max"),
    "dropout-of-nothing": op.Dropout(scores, p=0),
}


def _classifier(batch: int, **multipliers: float) -> Tensor:
    x = op.Convolution(
        Tensor(replace(data(batch, 3, 8, 8).node, name="data")),
        variable("stem_weight", **multipliers),
        kernel=(3, 3),
        num_filter=6,
        no_bias=True,
    )
    norm = [variable(f"stem_{name}") for name in ("gamma", "beta", "mean", "variance")]
    x = op.tanh(op.BatchNorm(x, *norm, fix_gamma=False))
    return _head("SoftmaxOutput", dense(x, 5), normalization="batch")


FREEZE: Group = {
    name: Model(_classifier(4), recipe=Recipe(freeze=patterns))
    for name, patterns in {"stem": ("stem_*",), "two-names": ("stem_weight", "*beta")}.items()
}

_SGD = Recipe(optimizer="sgd", batches=4)
_MOMENTUM = replace(_SGD, momentum=0.9, weight_decay=0.1)
OPTIMIZER: Group = {
    "sgd": Model(_classifier(16), recipe=_SGD),
    "momentum-and-decay": Model(_classifier(16), recipe=_MOMENTUM),
    "multipliers": Model(_classifier(16, __lr_mult__=0.3, __wd_mult__=4), recipe=_MOMENTUM),
    "frozen-stem": Model(_classifier(16), recipe=replace(_MOMENTUM, freeze=("stem_weight",))),
}

GROUPS = {
    "loss": LOSS,
    "statistics": STATISTICS,
    "flow": FLOW,
    "freeze": FREEZE,
    "optimizer": OPTIMIZER,
}
