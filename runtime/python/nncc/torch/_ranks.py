"""Keeps the processes of data-parallel training alike, as `DistributedDataParallel` does."""

from collections.abc import Iterable
from typing import Any

import torch
import torch.distributed as dist


class Ranks:
    """Those of a process group. Without `torch.distributed` there is one, and nothing to do."""

    def __init__(self, group: Any) -> None:
        is_started = dist.is_available() and dist.is_initialized()
        self._group = group
        self.count: int = dist.get_world_size(group) if is_started else 1
        self.own: int = dist.get_rank(group) if is_started else 0

    def copy_from_first(self, tensors: Iterable[torch.Tensor]) -> None:
        self._in_place(dist.broadcast, tensors, group_src=0)

    def add_up(self, tensors: Iterable[torch.Tensor]) -> None:
        self._in_place(dist.all_reduce, tensors)

    def holds_for_all(self, holds: bool) -> bool:
        failures = torch.tensor(int(not holds))
        self.add_up([failures])
        return not failures

    def _in_place(self, collective: Any, tensors: Iterable[torch.Tensor], **options: Any) -> None:
        if self.count > 1:
            started = [collective(t, group=self._group, async_op=True, **options) for t in tensors]
            for work in started:
                work.wait()
