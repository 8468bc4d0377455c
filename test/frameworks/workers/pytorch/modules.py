"""Builds the modules that frameworks.pytorch_layers describes, and those that torch lacks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torchvision
from torch import Tensor, nn

from frameworks.workers.pytorch.networks import Decoder


def build(description: Any) -> Any:
    """Also builds the modules among a module's arguments, and turns JSON's lists into tuples."""
    if isinstance(description, list):
        return tuple(map(build, description))
    if not isinstance(description, dict):
        return description
    name, arguments = description["name"], build(description["arguments"])
    options = {key: build(value) for key, value in description["options"].items()}
    if maker := _MODULES.get(name) or getattr(nn, name, None):
        return maker(*arguments, **options)
    if name in torchvision.models.list_models():
        return torchvision.models.get_model(name, **options)
    return Function(getattr(nn.functional, name, None) or getattr(torch, name), arguments, options)


class Function(nn.Module):
    """Calls a function of torch, with the input as its first argument."""

    def __init__(
        self, function: Callable[..., Tensor], arguments: Sequence[Any], options: dict[str, Any]
    ) -> None:
        super().__init__()
        self.function, self.arguments = partial(function, **options), arguments

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x, *self.arguments)


class First(nn.Module):
    """The first result of a module that has several."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, x: Tensor) -> Tensor:
        return self.inner(x)[0]


class Twice(nn.Module):
    """Applies a module to its own result, so that its weights are shared."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, x: Tensor) -> Tensor:
        return self.inner(self.inner(x))


class Combine(nn.Module):
    """Calls a function of torch on the results of two branches."""

    def __init__(self, function: str, left: nn.Module, right: nn.Module) -> None:
        super().__init__()
        self.function, self.left, self.right = getattr(torch, function), left, right

    def forward(self, x: Tensor) -> Tensor:
        return self.function(self.left(x), self.right(x))


class Appended(nn.Sequential):
    """Concatenates the result of its layers after their input."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, super().forward(x)], dim=1)


def _densenet3d(
    stem: Sequence[int] = (64, 64, 128), blocks: Sequence[int] = (6, 8, 8), growth: int = 32
) -> nn.Module:
    """The same network as that of mxnet_networks."""

    def activate(channels: int) -> list[nn.Module]:
        return [nn.BatchNorm3d(channels), nn.ReLU(inplace=True)]

    def unit(channels: int, filters: int, side: int) -> nn.Module:
        return nn.Sequential(*activate(channels), nn.Conv3d(channels, filters, side, 1, side // 2))

    parts: list[nn.Module] = []
    channels = 3
    for filters in stem:
        conv = nn.Conv3d(channels, filters, 3, stride=1 if parts else 2, padding=1)
        parts.append(nn.Sequential(conv, *activate(filters)))
        channels = filters
    parts.append(nn.MaxPool3d(2, padding=1))
    for block, layers in enumerate(blocks, 1):
        for _ in range(layers):
            parts.append(Appended(unit(channels, growth, 1), unit(growth, growth, 3)))
            channels += growth
        parts.append(unit(channels, channels, 1))
        if block < len(blocks):
            parts.append(nn.MaxPool3d(2))
    head = [*activate(channels), nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(channels, 101)]
    return nn.Sequential(*parts, *head)


class UNet(nn.Module):
    """The same network as that of mxnet_networks."""

    def __init__(self, filters: Sequence[int] = (64, 128, 256, 512, 512, 512, 512, 512)) -> None:
        super().__init__()
        window = {"kernel_size": 4, "stride": 2, "padding": 1}
        self.down = nn.ModuleList([nn.Conv2d(3, filters[0], **window)])
        for level, count in enumerate(filters[1:], 2):
            norm = [nn.InstanceNorm2d(count, affine=True)] if level < len(filters) else []
            conv = nn.Conv2d(filters[level - 2], count, **window)
            self.down.append(nn.Sequential(nn.LeakyReLU(0.2), conv, *norm))
        self.up = nn.ModuleList()
        channels = filters[-1]
        for level, count in enumerate(reversed(filters[:-1])):
            conv = nn.ConvTranspose2d(channels, count, **window)
            norm = [nn.InstanceNorm2d(count, affine=True), *([nn.Dropout()] if level < 3 else [])]
            self.up.append(nn.Sequential(nn.ReLU(), conv, *norm))
            channels = 2 * count
        self.head = nn.Sequential(nn.ReLU(), nn.ConvTranspose2d(channels, 3, **window), nn.Tanh())

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for layer in self.down:
            x = layer(x)
            skips.append(x)
        for layer, skip in zip(self.up, reversed(skips[:-1]), strict=True):
            x = torch.cat([layer(x), skip], dim=1)
        return self.head(x)


_MODULES: dict[str, Callable[..., nn.Module]] = {
    "DenseNet3d": _densenet3d,
    **{module.__name__: module for module in (First, Twice, Combine, Appended, UNet, Decoder)},
}
