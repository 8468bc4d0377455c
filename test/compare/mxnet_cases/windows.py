"""Operators that slide a window over an image or resample it."""

from typing import Any

from compare.mxnet_cases.graph import (
    Group,
    Model,
    Tensor,
    between,
    conv,
    data,
    deconv,
    op,
    variable,
)

line, image, volume = data(2, 4, 11), data(2, 4, 9, 11), data(1, 4, 5, 6, 7)

CONVOLUTION: Group = {
    "1d": conv(line, 5, (3,)),
    "1d-odd": conv(line, 6, (4,), stride=(2,), pad=(3,), dilate=(2,), num_group=2),
    "2d": conv(image, 5, (3, 3)),
    "2d-no-bias": conv(image, 5, (3, 3), pad=(1, 1), no_bias=True),
    "2d-pointwise-strided": conv(image, 17, (1, 1), stride=(2, 2)),
    "2d-pointwise-padded": conv(image, 5, (1, 1), pad=(1, 2)),
    "2d-uneven": conv(image, 5, (2, 5), stride=(3, 2), pad=(0, 2)),
    "2d-dilated": conv(image, 5, (3, 3), dilate=(2, 3), pad=(2, 1)),
    "2d-grouped": conv(image, 6, (3, 3), num_group=2),
    "2d-depthwise": conv(data(1, 19, 8, 8), 19, (3, 3), num_group=19, pad=(1, 1), stride=(2, 2)),
    "2d-depthwise-multiplier": conv(image, 12, (3, 3), num_group=4),
    "2d-whole-image": conv(image, 5, (9, 11)),
    "2d-one-channel": conv(data(1, 1, 12, 12), 1, (5, 5)),
    "2d-stem": conv(data(1, 3, 20, 20), 16, (7, 7), stride=(2, 2), pad=(3, 3)),
    "2d-weight-is-input": op.Convolution(
        image, data(3, 4, 2, 2), data(3), kernel=(2, 2), num_filter=3
    ),
    "3d": conv(volume, 5, (3, 3, 3), pad=(1, 1, 1)),
    "3d-odd": conv(
        volume, 6, (2, 3, 1), stride=(2, 1, 3), pad=(1, 2, 0), dilate=(1, 2, 1), num_group=2
    ),
}

DECONVOLUTION: Group = {
    "1d": deconv(line, 3, (3,)),
    "1d-odd": deconv(line, 6, (4,), stride=(3,), pad=(2,), adj=(2,), num_group=2, no_bias=False),
    "2d": deconv(image, 3, (3, 3)),
    "2d-doubling": deconv(image, 16, (4, 4), stride=(2, 2), pad=(1, 1), no_bias=False),
    "2d-adj": deconv(image, 3, (3, 3), stride=(2, 3), pad=(1, 0), adj=(1, 2)),
    "2d-gaps": deconv(image, 3, (1, 2), stride=(2, 3), no_bias=False),
    # MXNet's own kernel departs from the definition when strides and dilations meet.
    "2d-dilated": Model(
        deconv(image, 3, (3, 2), stride=(2, 1), dilate=(2, 3), pad=(1, 1)), needs_onednn=True
    ),
    "2d-grouped": deconv(image, 6, (3, 3), stride=(2, 2), num_group=2),
    "2d-depthwise": deconv(image, 4, (4, 4), stride=(2, 2), pad=(1, 1), num_group=4),
    "2d-target-shape": deconv(image, 3, (3, 3), stride=(2, 2), pad=(5, 5), target_shape=(18, 21)),
    "2d-target-shape-zero": deconv(image, 3, (3, 3), pad=(1, 1), target_shape=(0, 0)),
    "3d": Model(deconv(volume, 3, (3, 3, 3)), needs_onednn=True),
    "3d-odd": Model(
        deconv(volume, 6, (2, 3, 4), stride=(2, 1, 2), pad=(0, 1, 1), num_group=2, no_bias=False),
        needs_onednn=True,
    ),
}


def _pool(x: Tensor, kind: str, **attributes: Any) -> Tensor:
    if kind == "avg-unpadded":
        return op.Pooling(x, pool_type="avg", count_include_pad=False, **attributes)
    if kind.startswith("lp"):
        return op.Pooling(x, pool_type="lp", p_value=kind[2:], **attributes)
    return op.Pooling(x, pool_type=kind, **attributes)


_FULL = {"pooling_convention": "full"}
_WINDOWS: dict[str, tuple[Tensor, dict[str, Any]]] = {
    "1d": (line, {"kernel": (3,), "stride": (2,), "pad": (1,)}),
    "1d-full": (line, {"kernel": (4,), "stride": (3,), **_FULL}),
    "2d": (data(1, 3, 12, 12), {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1)}),
    "2d-uneven": (image, {"kernel": (2, 4), "stride": (3, 1), "pad": (1, 2)}),
    "2d-full": (data(1, 3, 8, 10), {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), **_FULL}),
    "2d-global": (image, {"kernel": (7, 7), "stride": (2, 2), "pad": (1, 1), "global_pool": True}),
    "3d": (volume, {"kernel": (2, 3, 2), "stride": (2, 2, 1), "pad": (1, 1, 0)}),
    "3d-full": (volume, {"kernel": (2, 3, 2), "stride": (2, 2, 2), **_FULL}),
}
_LAST_WINDOW_IN_PADDING = {"kernel": (2, 2), "stride": (2, 2), "pad": (1, 1), **_FULL}
POOLING: Group = {
    **{
        f"{kind}-{name}": _pool(x, kind, **window)
        for kind in ("max", "avg", "avg-unpadded", "sum", "lp2")
        for name, (x, window) in _WINDOWS.items()
    },
    **{
        f"{kind}-last-window-in-padding": _pool(image, kind, **_LAST_WINDOW_IN_PADDING)
        for kind in ("avg", "sum")
    },
    "max-last-window-in-padding": op.relu(_pool(image, "max", **_LAST_WINDOW_IN_PADDING)),
    **{f"lp{p}": _pool(between(0, 2, 1, 2, 6, 6), f"lp{p}", kernel=(2, 2)) for p in (1, 3)},
    "defaults": op.Pooling(image, kernel=(2, 2)),
    "max-ignores-padding": op.Pooling(between(-3, -1, 1, 2, 5, 5), kernel=(3, 3), pad=(1, 1)),
    # MXNet 1.9.1 reads three pad values under this convention, although it is 1-D only.
    "max-same": op.Pooling(
        line, kernel=(4,), stride=(2,), pad=(0, 0, 0), pooling_convention="same"
    ),
    "global-1d-no-kernel": _pool(line, "avg", global_pool=True),
    "global-3d": _pool(volume, "max", kernel=(1, 1, 1), global_pool=True),
    "channels-last": _pool(image, "avg", kernel=(2, 3), stride=(2, 2), layout="NHWC"),
    "adaptive-default": op._contrib_AdaptiveAvgPooling2D(image),
    "adaptive-1": op._contrib_AdaptiveAvgPooling2D(image, output_size=1),
    "adaptive-even": op._contrib_AdaptiveAvgPooling2D(data(1, 2, 8, 6), output_size=(4, 2)),
    "adaptive-overlapping": op._contrib_AdaptiveAvgPooling2D(image, output_size=(4, 3)),
}

small, _resize = data(1, 2, 4, 5), op._contrib_BilinearResize2D
RESIZE: Group = {
    "nearest": op.UpSampling(small, scale=3, sample_type="nearest", num_args=1),
    "nearest-concat": op.UpSampling(
        data(1, 3, 8, 10), small, scale=2, sample_type="nearest", num_args=2
    ),
    "nearest-sum": op.UpSampling(
        small, data(1, 2, 8, 10), scale=2, sample_type="nearest", num_args=2, multi_input_mode="sum"
    ),
    **{
        f"bilinear-weight-x{scale}": op.UpSampling(
            small, variable(), scale=scale, sample_type="bilinear", num_filter=2, num_args=2
        )
        for scale in (2, 3)
    },
    "size": _resize(small, height=7, width=12),
    "shrink": _resize(image, height=4, width=1),
    "half-pixel": _resize(small, height=7, width=12, align_corners=False),
    "half-pixel-shrink": _resize(image, height=4, width=5, align_corners=False),
    "scale": _resize(small, height=3, width=3, scale_height=1.7, scale_width=2.5),
    "like": _resize(small, data(1, 1, 9, 6), mode="like"),
    "odd_scale": _resize(small, scale_height=2, scale_width=3, mode="odd_scale"),
    **{
        mode: _resize(small, mode=mode)
        for mode in ("to_even_up", "to_even_down", "to_odd_up", "to_odd_down")
    },
}

GROUPS = {
    "convolution": CONVOLUTION,
    "deconvolution": DECONVOLUTION,
    "pooling": POOLING,
    "resize": RESIZE,
}
