"""Small float networks that between them reach each of MXNet's quantized operators."""

from collections.abc import Callable
from typing import Any

from mxnet import sym

Symbol = Any


def _conv(x: Symbol, filters: int, size: int = 3, **attributes: Any) -> Symbol:
    attributes.setdefault("pad", (size // 2, size // 2))
    return sym.Convolution(x, num_filter=filters, kernel=(size, size), **attributes)


def _norm(x: Symbol) -> Symbol:
    return sym.BatchNorm(x, fix_gamma=False, eps=1e-5)


def _relu(x: Symbol) -> Symbol:
    return sym.Activation(x, act_type="relu")


def _head(x: Symbol) -> Symbol:
    hidden = _relu(sym.FullyConnected(sym.Flatten(x), num_hidden=48))
    return sym.FullyConnected(sym.FullyConnected(hidden, num_hidden=40), num_hidden=32)


def _plain(x: Symbol) -> Symbol:
    """Every layer reads a ReLU, as `quantized_dtype="uint8"` requires."""
    x = sym.Pooling(_relu(_conv(x, 16)), kernel=(2, 2), stride=(2, 2), pool_type="max")
    x = _relu(_conv(x, 24, dilate=(2, 2), pad=(2, 2)))
    x = sym.Pooling(x, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type="avg")
    x = _relu(sym.FullyConnected(sym.Flatten(x), num_hidden=48))
    return sym.FullyConnected(x, num_hidden=32)


def _residual(x: Symbol) -> Symbol:
    x = _relu(_norm(_conv(x, 16, no_bias=True)))
    x = sym.Pooling(x, kernel=(3, 3), stride=(2, 2), pool_type="max", pooling_convention="full")
    x = _relu(_norm(_conv(_relu(_norm(_conv(x, 16))), 16)) + x)
    branch = _norm(_conv(_relu(_norm(_conv(x, 32, stride=(2, 2)))), 32))
    x = _relu(branch + _norm(_conv(x, 32, 1, stride=(2, 2))))
    return _head(sym.Pooling(x, kernel=(1, 1), global_pool=True, pool_type="avg"))


def _mobile(x: Symbol) -> Symbol:
    x = _norm(_conv(x, 16, stride=(2, 2)))
    wide = sym.clip(_norm(_conv(x, 48, 1, no_bias=True)), 0, 6)
    wide = sym.clip(_norm(_conv(wide, 48, num_group=48, no_bias=True)), 0, 6)
    return _conv(_norm(_conv(wide, 16, 1, no_bias=True)) + x, 8, 1)


def _branches(x: Symbol) -> Symbol:
    """Joins signed and unsigned tensors, and gives one tensor both an int8 and a float reader."""
    left, right, signed = _relu(_conv(x, 8, 1)), _relu(_conv(x, 8)), _conv(x, 8, 5)
    unsigned = sym.concat(left, right)
    mixed = sym.concat(left + right, signed)
    x = _relu(_norm(unsigned)) + mixed
    return sym.Group([_head(_conv(x, 8, stride=(2, 2))), sym.tanh(signed)])


NETWORKS: dict[str, Callable[[Symbol], Symbol]] = {
    "conv": lambda x: _conv(x, 16),
    "grouped": lambda x: _conv(_relu(_conv(x, 32, 1)), 32, num_group=4),
    "dense": _head,
    "unflattened": lambda x: sym.FullyConnected(_relu(_conv(x, 8)), num_hidden=32),
    "plain": _plain,
    "residual": _residual,
    "mobile": _mobile,
    "branches": _branches,
}
