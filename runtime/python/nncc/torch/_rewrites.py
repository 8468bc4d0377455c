"""Replaces the operators of a traced graph whose training the ONNX exporter would get wrong."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx

from nncc.torch._refusals import refuse

aten = torch.ops.aten


def _own_operator(name: str, *inputs: Tensor, **attributes: Any) -> Tensor:
    first = inputs[0]
    return torch.onnx.ops.symbolic(
        f"nncc::{name}", inputs, attributes, dtype=first.dtype, shape=first.shape, version=1
    )


def _stop_gradient(value: Any) -> Any:
    has_gradient = isinstance(value, Tensor) and value.is_floating_point()
    return _own_operator("StopGradient", value) if has_gradient else value


def _embedding(
    weight: Tensor,
    indices: Tensor,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    rows = aten.embedding(weight, indices)
    if padding_idx < 0:
        return rows
    return torch.where((indices == padding_idx)[..., None], _stop_gradient(rows), rows)


def _batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    training: bool,
    momentum: float,
    epsilon: float,
    _cudnn_enabled: bool,
) -> Tensor:
    ones, zeros = x.new_ones(x.shape[1]), x.new_zeros(x.shape[1])
    given = zip((weight, bias, mean, variance), (ones, zeros, zeros, ones), strict=True)
    return _own_operator(
        "BatchNormalization",
        x,
        *(default if value is None else value for value, default in given),
        epsilon=float(epsilon),
        momentum=1.0 - momentum,
        training_mode=int(training),
    )


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    if enable_gqa:
        repeats = query.shape[-3] // key.shape[-3]
        key, value = (each.repeat_interleave(repeats, -3) for each in (key, value))
    scores = query @ key.transpose(-2, -1) * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        attn_mask = scores.new_ones(scores.shape[-2:], dtype=torch.bool).tril()
    if attn_mask is None:
        shares = scores.softmax(-1)
    else:
        if attn_mask.dtype == torch.bool:
            attn_mask = torch.where(attn_mask, 0.0, -torch.inf)
        # A query that sees no key gives zeros.
        shares = (scores + attn_mask).softmax(-1)
        shares = torch.where(shares.isnan(), 0.0, shares)
    return aten.dropout(shares, dropout_p, True) @ value


def _fake_quantize(x: Tensor, scale: Any, zero: Any, least: int, most: int) -> Tensor:
    steps = (x * (1 / scale)).round() + zero
    clipped = steps.clamp(least, most)
    surrogate = torch.where(steps == clipped, x, 0.0)
    return _own_operator("StraightThrough", (clipped - zero) * scale, surrogate)


def _fake_quantize_channels(
    x: Tensor, scale: Tensor, zero: Tensor, axis: int, least: int, most: int
) -> Tensor:
    column = [-1 if each == axis % x.ndim else 1 for each in range(x.ndim)]
    return _fake_quantize(x, scale.reshape(column), zero.reshape(column).float(), least, most)


def _roi_align(
    x: Tensor, boxes: Tensor, scale: float, height: int, width: int, samples: int, aligned: bool
) -> Tensor:
    attributes = {
        "coordinate_transformation_mode": "half_pixel" if aligned else "output_half_pixel",
        "output_height": height,
        "output_width": width,
        "sampling_ratio": max(samples, 0),
        "spatial_scale": float(scale),
    }
    inputs = x, boxes[:, 1:], boxes[:, 0].long()
    shape = boxes.shape[0], x.shape[1], height, width
    return torch.onnx.ops.symbolic("RoiAlign", inputs, attributes, dtype=x.dtype, shape=shape)


def _cross_entropy(
    logits: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: int = 1,
    ignore_index: int = -100,
    label_smoothing: float = 0,
) -> Tensor:
    """ONNX's own has neither smoothing nor soft targets."""
    axis = min(logits.ndim - 1, 1)
    logs = logits.log_softmax(axis)
    if weight is not None:
        logs = logs * weight.reshape(-1, *[1] * (logits.ndim - axis - 1))
    if target.is_floating_point():
        losses = -(logs * target).sum(axis)
        counts = torch.ones_like(losses, dtype=torch.bool)
    else:
        counts = target != ignore_index
        target = torch.where(counts, target, 0)
        losses = -logs.gather(axis, target.unsqueeze(axis)).squeeze(axis)
    if label_smoothing:
        losses = (1 - label_smoothing) * losses - label_smoothing * logs.mean(axis)
    losses = torch.where(counts, losses, 0.0)
    shares = counts.to(losses.dtype)
    if weight is not None and not target.is_floating_point():
        shares = shares * weight[target]
    return (losses, losses.sum() / shares.sum(), losses.sum())[reduction]


_REPLACEMENTS: dict[str, Callable[..., Tensor]] = {
    "batch_norm": _batch_norm,
    "cross_entropy_loss": _cross_entropy,
    "embedding": _embedding,
    "fake_quantize_per_channel_affine": _fake_quantize_channels,
    "fake_quantize_per_tensor_affine": _fake_quantize,
    "roi_align": _roi_align,
}

# With all of these arguments set, the export would drop what they ask for.
_REFUSED = {
    "embedding": ("scale_grad_by_freq",),
    "embedding_bag": ("scale_grad_by_freq",),
    "instance_norm": ("running_mean", "use_input_stats"),
    "rrelu": ("training",),
    **dict.fromkeys(("gru", "lstm", "rnn_relu", "rnn_tanh"), ("dropout", "train")),
}


def _arguments_of(node: fx.Node) -> dict[str, Any]:
    names = [argument.name for argument in node.target._schema.arguments]
    return dict(zip(names, node.args, strict=False)) | node.kwargs


def _describe(node: fx.Node) -> str:
    layers = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    layer = layers[-1].partition(".")[2] if layers else ""
    return node.target.overloadpacket.__name__ + (layer and f" in '{layer}'")


def _is_operator(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload)


def _writers_of(tensor: fx.Node) -> list[fx.Node]:
    """The operators that change it, or a view of it, in place."""
    writers = []
    for user in filter(_is_operator, tensor.users):
        if user.args and user.args[0] is tensor:
            if user.target._schema.is_mutable:
                writers.append(user)
            elif user.target.is_view:
                writers += _writers_of(user)
    return writers


def _stop_arguments(node: fx.Node, first: int) -> None:
    with node.graph.inserting_before(node):
        stopped = fx.map_arg(
            node.args[first:], lambda value: node.graph.call_function(_stop_gradient, (value,))
        )
    node.args = (*node.args[:first], *stopped)


def _rewrite_detach(node: fx.Node) -> None:
    """Stopping a gradient makes a copy, where `detach` makes a view."""
    source, writers = node.args[0], _writers_of(node)
    is_private = _is_operator(source) and not source.target.is_view and len(source.users) == 1
    if is_private or not writers:
        node.target = _stop_gradient
        return
    # As in `buffer.data.copy_(x)`. A buffer that is carried from step to step is a clone.
    origin = source.args[0] if source.target is aten.clone.default else source
    if origin.op != "placeholder":
        refuse(f"a change in place to the result of {_describe(node)}", "clone it first")
    for writer in writers:
        _stop_arguments(writer, first=1)


def _rewrite_operator(node: fx.Node) -> None:
    name, arguments = node.target.overloadpacket.__name__, _arguments_of(node)
    if name in _REFUSED and all(map(arguments.get, _REFUSED[name])):
        refuse(f"{_describe(node)} with {' and '.join(_REFUSED[name])}")
    if name == "detach":
        _rewrite_detach(node)
    elif name == "detach_":
        node.target = _stop_gradient
        node.args[0].replace_all_uses_with(node, lambda user: user > node)
    elif name == "scaled_dot_product_attention" and arguments.get("dropout_p"):
        node.target = _attention
    else:
        node.target = _REPLACEMENTS.get(name, node.target)


def _stop_all_gradients(block: fx.GraphModule) -> None:
    """Values leave a block under `no_grad` as its results, or by being written into a buffer."""
    for node in list(block.graph.nodes):
        if node.op == "output":
            _stop_arguments(node, first=0)
        elif _is_operator(node) and node.target._schema.is_mutable:
            _stop_arguments(node, first=1)


def rewrite_for_training(traced: fx.GraphModule) -> None:
    blocks = [block for block in traced.modules() if isinstance(block, fx.GraphModule)]
    for block in blocks:
        for node in list(block.graph.nodes):
            if _is_operator(node):
                _rewrite_operator(node)
            elif node.target is torch.ops.higher_order.wrap_with_set_grad_enabled:
                is_enabled, inner, *_ = node.args
                if not is_enabled:
                    _stop_all_gradients(block.get_submodule(inner.target))
    for block in blocks:
        block.recompile()
