"""Builds MXNet symbols: those of Gluon's model zoo, and a few that it lacks."""

from collections.abc import Callable, Sequence
from typing import Any

import mxnet as mx

Symbol = Any


def build(network: str, **sizes: Any) -> Symbol:
    data = mx.sym.var("data")
    with mx.name.NameManager():  # Numbers the layers from 0, whatever was built before.
        if network in _BUILDERS:
            return _BUILDERS[network](data, **sizes)
        return mx.gluon.model_zoo.vision.get_model(network, prefix="", **sizes)(data)


def _convolution(x: Symbol) -> Symbol:
    return mx.sym.Convolution(x, kernel=(3, 3), num_filter=4, no_bias=True, name="conv")


def _densenet3d(
    x: Symbol,
    stem: Sequence[int] = (64, 64, 128),
    blocks: Sequence[int] = (6, 8, 8),
    growth: int = 32,
    flat_norms: bool = False,
) -> Symbol:
    """The video classifier of apache/mxnet#10382, with its marks for memonger.

    `flat_norms` gives the batch norms the same values as 2-D images.
    """

    def conv(x: Symbol, filters: int, side: int, stride: int = 1) -> Symbol:
        window = {"kernel": (side,) * 3, "stride": (stride,) * 3, "pad": (side // 2,) * 3}
        return mx.sym.Convolution(x, num_filter=filters, **window)

    def activate(x: Symbol) -> Symbol:
        y = mx.sym.BatchNorm(x.reshape((0, 0, -3, 0)) if flat_norms else x, fix_gamma=False)
        y = mx.sym.Activation(y, act_type="relu")
        return y.reshape_like(x) if flat_norms else y

    def pool(x: Symbol, pad: int = 0) -> Symbol:
        return mx.sym.Pooling(x, kernel=(2,) * 3, stride=(2,) * 3, pad=(pad,) * 3, pool_type="max")

    for index, filters in enumerate(stem):
        x = activate(conv(x, filters, 3, stride=1 if index else 2))
    x, channels = pool(x, pad=1), stem[-1]
    for block, layers in enumerate(blocks, 1):
        for layer in range(layers):
            x = mx.sym.Concat(x, conv(activate(conv(activate(x), growth, 1)), growth, 3))
            if layer % 2:
                x._set_attr(mirror_stage="True")
        channels += layers * growth
        x = conv(activate(x), channels, 1)
        if block < len(blocks):
            x = pool(x)
    x = mx.sym.Pooling(activate(x), kernel=(1, 1, 1), global_pool=True, pool_type="avg")
    return mx.sym.FullyConnected(x, num_hidden=101, name="logits")


def _unet(x: Symbol, filters: Sequence[int] = (64, 128, 256, 512, 512, 512, 512, 512)) -> Symbol:
    """The pix2pix generator, with instance norms."""
    window = {"kernel": (4, 4), "stride": (2, 2), "pad": (1, 1), "no_bias": False}
    skips = []
    x = mx.sym.Convolution(x, num_filter=filters[0], **window)
    for level, count in enumerate(filters[1:], 2):
        skips.append(x)
        x = mx.sym.Convolution(mx.sym.LeakyReLU(x, slope=0.2), num_filter=count, **window)
        if level < len(filters):
            x = mx.sym.InstanceNorm(x)
    for level, count in enumerate(reversed(filters[:-1])):
        x = mx.sym.InstanceNorm(mx.sym.Deconvolution(mx.sym.relu(x), num_filter=count, **window))
        x = mx.sym.Concat(mx.sym.Dropout(x, p=0.5) if level < 3 else x, skips.pop())
    return mx.sym.tanh(mx.sym.Deconvolution(mx.sym.relu(x), num_filter=3, **window), name="image")


def _transformer(x: Symbol, width: int, heads: int) -> Symbol:
    """One encoder block on steps x batch x width, as GluonNLP writes it."""

    def dense(x: Symbol, units: int) -> Symbol:
        return mx.sym.FullyConnected(x, num_hidden=units, flatten=False)

    projections = dense(mx.sym.LayerNorm(x), 3 * width)
    scores = mx.sym.contrib.interleaved_matmul_selfatt_qk(projections, heads=heads)
    weights = mx.sym.softmax(scores)
    context = mx.sym.contrib.interleaved_matmul_selfatt_valatt(projections, weights, heads=heads)
    x = x + dense(context, width)
    hidden = mx.sym.LeakyReLU(dense(mx.sym.LayerNorm(x), 4 * width), act_type="gelu")
    return x + dense(hidden, width)


def _digit_classifier(x: Symbol) -> Symbol:
    for filters in (16, 32):
        x = mx.sym.Convolution(x, num_filter=filters, kernel=(5, 5), no_bias=True)
        x = mx.sym.relu(mx.sym.BatchNorm(x, fix_gamma=False))
        x = mx.sym.Pooling(x, kernel=(2, 2), stride=(2, 2), pool_type="max")
    logits = mx.sym.FullyConnected(mx.sym.Dropout(x, p=0.2), num_hidden=10)
    return mx.sym.SoftmaxOutput(logits, normalization="batch", name="softmax")


_BUILDERS: dict[str, Callable[..., Symbol]] = {
    "convolution": _convolution,
    "densenet3d": _densenet3d,
    "unet": _unet,
    "transformer": _transformer,
    "digit-classifier": _digit_classifier,
}
