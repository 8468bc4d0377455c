"""Tells the tensors among a module's arguments from the rest."""

import inspect
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree


def named_leaves(tree: Any) -> dict[str, Any]:
    """By names such as `targets.0.boxes`."""

    def spell(key: Any) -> str:
        return str(next(iter(vars(key).values())))

    leaves, _ = pytree.tree_flatten_with_path(tree)
    return {".".join(map(spell, path)): leaf for path, leaf in leaves}


class Arguments:
    """The tensors become a plan's inputs, and all else is compiled in."""

    def __init__(self, keywords: Mapping[str, Any]) -> None:
        ordered = dict(sorted(keywords.items()))
        self._leaves, self._tree = named_leaves(ordered), pytree.tree_structure(ordered)
        self.tensors = {
            name: leaf.detach() for name, leaf in self._leaves.items() if torch.is_tensor(leaf)
        }

    @classmethod
    def of(cls, module: torch.nn.Module, example: Any) -> "Arguments":
        """From keywords, a tuple of arguments in order, or an only one."""
        if isinstance(example, Mapping):
            return cls(example)
        given = example if isinstance(example, tuple) else (example,)
        return cls(inspect.signature(module.forward).bind(*given).arguments)

    def with_tensors(self, tensors: Sequence[torch.Tensor]) -> dict[str, Any]:
        leaves = self._leaves | dict(zip(self.tensors, tensors, strict=True))
        return pytree.tree_unflatten(list(leaves.values()), self._tree)

    @property
    def form(self) -> Hashable:
        """Equal for the arguments that one plan serves."""
        return tuple(
            (name, leaf.shape, leaf.dtype) if torch.is_tensor(leaf) else (name, repr(leaf))
            for name, leaf in self._leaves.items()
        )
