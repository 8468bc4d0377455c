"""Chooses the sizes to compile for, from those that have come so far."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

# By input.
Shapes = Mapping[str, Sequence[int]]
# By input and axis: the model's name for an open size, or None.
Symbols = Mapping[str, Sequence[str | None]]
Axis = tuple[str, int]

FIRST_DATA_BOUND = 2048


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def data_bound_for(reached: int) -> int:
    return _power_of_two(2 * reached)


@dataclass
class Bounds:
    """What one plan takes. It consists of JSON's types."""

    # By input and axis: the least and the most.
    ranges: dict[str, list[list[int]]]
    # The most for sizes that depend on data.
    data: int
    # Symbols that are the sum of two others.
    sums: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def exactly(cls, shapes: Shapes, data: int) -> "Bounds":
        return cls({name: [[size, size] for size in shapes[name]] for name in shapes}, data)

    @property
    def is_exact(self) -> bool:
        return all(least == most for axes in self.ranges.values() for least, most in axes)

    def covers(self, shapes: Shapes) -> bool:
        return shapes.keys() == self.ranges.keys() and all(
            len(shapes[name]) == len(axes)
            and all(
                low <= size <= high for size, (low, high) in zip(shapes[name], axes, strict=True)
            )
            for name, axes in self.ranges.items()
        )

    def includes(self, other: "Bounds") -> bool:
        return all(
            self.covers({name: [axis[end] for axis in axes] for name, axes in other.ranges.items()})
            for end in (0, 1)
        )

    def compiler_keywords(self, symbols: Symbols) -> dict[str, Any]:
        shapes: dict[str, list[range]] = {}
        dims: dict[str, Any] = {}
        for name, axes in self.ranges.items():
            ranges = [range(least, most + 1) for least, most in axes]
            if self.sums.keys().isdisjoint(symbols[name]):
                shapes[name] = ranges
            else:
                dims |= {s: sizes for s, sizes in zip(symbols[name], ranges, strict=True) if s}
        dims |= {symbol: "+".join(terms) for symbol, terms in self.sums.items()}
        return {"shapes": shapes, "dims": dims, "bound": self.data}


def propose(seen: Sequence[Shapes], symbols: Symbols, data: int) -> Iterator[Bounds]:
    """Bounds for the last of `seen`, from the widest to just that one.

    Room costs little, since a run touches only the memory that its true sizes need. But a model
    may have limits of its own, such as a table of positions, which only compiling it reveals.
    """
    latest = seen[-1]
    ranks = {name: len(shape) for name, shape in latest.items()}
    alike = [each for each in seen if {name: len(shape) for name, shape in each.items()} == ranks]
    sizes = {
        (name, axis): [each[name][axis] for each in alike]
        for name in latest
        for axis in range(ranks[name])
    }
    names = {
        (name, axis): symbols[name][axis] if symbols[name] else f"{name}[{axis}]"
        for name, axis in sizes
    }
    varied = {axis for axis in sizes if len(set(sizes[axis])) > 1}
    batches = {names[axis] for axis in sizes if axis[1] == 0} - {None}
    sums = _find_sums({name: sizes[axis] for axis, name in names.items() if name}, batches)

    def widened(axes: set[Axis], grow: Callable[[Axis, int], int]) -> Bounds:
        spans = {
            axis: [min(*each, 1), grow(axis, max(each))] if axis in axes else [each[-1]] * 2
            for axis, each in sizes.items()
        }
        by_name = {names[axis]: span for axis, span in spans.items()}
        for axis in spans:
            if terms := sums.get(names[axis] or ""):
                spans[axis] = [sum(by_name[term][end] for term in terms) for end in (0, 1)]
        ranges = {name: [spans[name, axis] for axis in range(ranks[name])] for name in latest}
        return Bounds(ranges, data, sums)

    def generously(axis: Axis, size: int) -> int:
        if names[axis] in batches:
            return _power_of_two(max(4 * size, 16))
        lengths = {names[each] for each in varied} - batches - sums.keys()
        return _power_of_two(max((4 if len(lengths) == 1 else 2) * size, 128))

    proposals = []
    if varied:
        # Once there has been a batch of several, there will be a last and shorter one.
        likely = {axis for axis in sizes if names[axis] in batches and sizes[axis][-1] > 1}
        proposals = [
            widened(varied | likely, generously),
            widened(varied, generously),
            widened(varied, lambda _, size: _power_of_two(size)),
            widened(varied, lambda _, size: size + size // 8),
            widened(varied, lambda _, size: size),
        ]
    proposals.append(Bounds.exactly(latest, data))
    return (each for index, each in enumerate(proposals) if each not in proposals[:index])


def _find_sums(sizes: Mapping[str, list[int]], batches: set[str | None]) -> dict[str, list[str]]:
    """A decoder's mask covers its past and its new tokens, whatever the exporter calls its size."""
    terms = [name for name in sizes if name.isidentifier() and name not in batches]
    return {
        total: [past, new]
        for total in sizes
        if "+" in total or total.startswith("total")
        for past in terms
        for new in terms
        if "past" in past
        and len({total, past, new}) == 3
        and sizes[total] == [a + b for a, b in zip(sizes[past], sizes[new], strict=True)]
    }
