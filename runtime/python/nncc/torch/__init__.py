"""Trains PyTorch modules in a fixed arena."""

from nncc.torch._trainer import Trainer

__all__ = ["Trainer"]
