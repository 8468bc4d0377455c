"""Operators that reshape, slice, join, index or make tensors."""

from compare.mxnet_cases.graph import Group, Tensor, data, given, op, whole

matrix, cube, image = data(4, 6), data(2, 3, 4), data(2, 4, 5, 6)


def _title(codes: tuple[int, ...]) -> str:
    return ",".join(map(str, codes))


_CODES = [
    (4, 0, 2), (6, 1, -1), (-1,), (-1, 0), (-2,), (2, -2), (-2, 1, 1), (-3, 4), (0, -3), (-3, -2),
    (-4, 1, 2, -2), (2, -4, -1, 3, -2), (0, 0, -4, 2, -1), (-1, -4, 3, 1, 0),
]  # fmt: skip
RESHAPE: Group = {
    **{f"codes({_title(codes)})": op.Reshape(cube, shape=codes) for codes in _CODES},
    **{
        f"reversed({_title(codes)})": op.Reshape(cube, shape=codes, reverse=True)
        for codes in [(-1, 0), (0, -3), (-2, 2, 2, -4), (-1, 2, 0)]
    },
    "target_shape": op.Reshape(cube, target_shape=(3, 0)),
    "keep_highest": op.Reshape(cube, target_shape=(7, 2, 0), keep_highest=True),
    "like": op.reshape_like(cube, matrix),
    "like-ranges": op.reshape_like(matrix, cube, lhs_begin=1, rhs_begin=0, rhs_end=2),
    "flatten": op.Flatten(image),
    "flatten-vector": op.Flatten(data(5)),
    "expand_dims": op.expand_dims(cube, axis=1),
    "expand_dims-last": op.expand_dims(cube, axis=-1),
    "squeeze": op.squeeze(data(1, 3, 1, 2)),
    "squeeze-axis": op.squeeze(data(1, 3, 1), axis=-1),
    "squeeze-everything": op.squeeze(data(1, 1)),
    "transpose": op.transpose(image),
    "transpose-axes": op.transpose(image, axes=(0, 2, 3, 1)),
    "transpose-6d": op.transpose(data(2, 3, 2, 3, 2, 2), axes=(5, 0, 3, 1, 4, 2)),
    "swap": op.SwapAxis(cube, dim1=0, dim2=2),
    "depth_to_space": op.depth_to_space(data(1, 8, 2, 3), block_size=2),
    "space_to_depth": op.space_to_depth(data(1, 2, 4, 6), block_size=2),
}

SLICE: Group = {
    "leading-axes": op.slice(image, begin=(1, 1), end=(2, 3)),
    "none": op.slice(image, begin=(None, 2, None, None), end=(None, None, 3, None)),
    "negative": op.slice(matrix, begin=(-3, 1), end=(-1, -2)),
    "clamped": op.slice(matrix, begin=(1, 2), end=(99, 99)),
    "step": op.slice(matrix, begin=(None, 1), end=(None, 6), step=(None, 2)),
    "backwards": op.slice(matrix, begin=(None, 4), end=(None, 0), step=(-1, -3)),
    "axis": op.slice_axis(image, axis=1, begin=1, end=3),
    "axis-open-end": op.slice_axis(image, axis=-1, begin=-2, end=None),
    "like": op.slice_like(image, data(1, 2, 3, 4)),
    "like-axes": op.slice_like(image, data(7, 7, 3, 4), axes=(2, -1)),
    "channel": op.SliceChannel(image, num_outputs=2).outputs(2),
    "channel-squeezed": op.SliceChannel(cube, num_outputs=4, axis=-1, squeeze_axis=True).outputs(4),
    "channel-one-used": op.exp(op.SliceChannel(image, num_outputs=4).outputs(4)[2]),
    "split_v2": op._split_v2(matrix, indices=(0, 1, 4), axis=1).outputs(3),
    "crop-size": op.Crop(image, num_args=1, h_w=(3, 2), offset=(1, 3)),
    "crop-centre": op.Crop(image, num_args=1, h_w=(2, 3), center_crop=True),
    "crop-like": op.Crop(image, data(1, 1, 3, 4), num_args=2),
    "reverse": op.reverse(image, axis=(1, 3)),
}

_PAD_4D, _PAD_5D = (0, 0, 0, 0, 1, 2, 3, 0), (0, 0, 0, 0, 1, 0, 2, 1, 0, 3)
JOIN: Group = {
    "concat": op.Concat(image, data(2, 1, 5, 6), image, num_args=3),
    "concat-first": op.Concat(matrix, data(1, 6), num_args=2, dim=0),
    "concat-last": op.Concat(cube, data(2, 3, 1), num_args=2, dim=-1),
    "concat-one": op.Concat(cube, num_args=1),
    "stack": op.stack(matrix, data(4, 6), num_args=2),
    "stack-last": op.stack(matrix, data(4, 6), matrix, num_args=3, axis=-1),
    "tile": op.tile(matrix, reps=(2, 3)),
    "tile-fewer": op.tile(cube, reps=2),
    "tile-more": op.tile(matrix, reps=(2, 1, 2)),
    "repeat": op.repeat(cube, repeats=2, axis=-2),
    "repeat-flat": op.repeat(matrix, repeats=3),
    "pad-value": op.Pad(image, mode="constant", constant_value=1.5, pad_width=_PAD_4D),
    **{
        f"pad-{mode}-{rank}": op.Pad(x, mode=mode, pad_width=widths)
        for mode in ("constant", "edge", "reflect")
        for rank, x, widths in (("4d", image, _PAD_4D), ("5d", data(1, 2, 3, 4, 5), _PAD_5D))
    },
}

stray = whole(-7, 9, 2, 5)
steps, lengths = data(5, 3, 2), given([2, 5, 1])
INDEX: Group = {
    "take": op.take(matrix, whole(0, 3, 2, 3)),
    "take-clips": op.take(matrix, stray, axis=1),
    "take-wraps": op.take(matrix, stray, axis=-1, mode="wrap"),
    "take-int32": op.take(cube, whole(0, 2, 5, dtype="int32"), axis=1),
    "pick": op.pick(cube, whole(0, 3, 2, 3)),
    "pick-clips": op.pick(cube, whole(-2, 5, 2, 4), axis=1, keepdims=True),
    "pick-wraps": op.pick(cube, whole(-2, 5, 3, 4), axis=0, mode="wrap"),
    "gather_nd": op.gather_nd(image, whole(0, 1, 2, 3, 2)),
    "gather_nd-elements": op.gather_nd(matrix, whole(0, 3, 2, 5)),
    "one_hot": op.one_hot(whole(-1, 5, 2, 6), depth=5),
    "one_hot-values": op.one_hot(whole(0, 3, 5), depth=4, on_value=2, off_value=-1),
    "sequence-mask": op.SequenceMask(steps, lengths, use_sequence_length=True, value=-2),
    "sequence-mask-axis1": op.SequenceMask(
        data(3, 5, 2), lengths, use_sequence_length=True, axis=1
    ),
    "sequence-mask-no-lengths": op.SequenceMask(steps),
    "sequence-last": op.SequenceLast(steps),
    "sequence-last-lengths": op.SequenceLast(steps, lengths, use_sequence_length=True),
    "sequence-reverse": op.SequenceReverse(steps),
    "sequence-reverse-lengths": op.SequenceReverse(steps, lengths, use_sequence_length=True),
}


def _added_to_input(constant: Tensor) -> Tensor:
    return op.broadcast_add(constant, data(1))


CREATE: Group = {
    "arange": _added_to_input(op._arange(start=1, stop=4, step=0.7)),
    "arange-only-start": _added_to_input(op._arange(start=5, stop=None)),
    "arange-down-repeated": _added_to_input(op._arange(start=3, stop=0, step=-1, repeat=2)),
    "arange_like": op._contrib_arange_like(cube, start=1, step=2),
    "arange_like-axis": op._contrib_arange_like(cube, axis=1),
    "zeros": _added_to_input(op._zeros(shape=(2, 3))),
    "ones": _added_to_input(op._ones(shape=(2, 3), dtype="float32")),
    "full": _added_to_input(op._full(shape=(2, 3), value=2.5)),
    "shape_array": op.shape_array(cube),
    "size_array": op.size_array(cube),
}

GROUPS = {"reshape": RESHAPE, "slice": SLICE, "join": JOIN, "index": INDEX, "create": CREATE}
