"""Builds PyTorch modules that take one tensor and return a tuple of tensors."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def build(source: str, identifier: str, shape: list[int]) -> nn.Module:
    torch.manual_seed(0)
    # The libraries are imported where needed, since each takes seconds.
    if source == "timm":
        import timm

        return Outputs(timm.create_model(f"hf-hub:{identifier}", pretrained=True))
    if source == "transformers":
        from transformers import AutoModelForImageClassification

        model = AutoModelForImageClassification.from_pretrained(identifier)
        return Outputs(model, lambda result: (result.logits,))
    if source == "whisper":
        from transformers import WhisperModel

        encoder = WhisperModel.from_pretrained(identifier).encoder
        return Outputs(encoder, lambda result: (result.last_hidden_state,))
    if source == "torchvision":
        from torchvision.models import get_model

        if identifier.startswith("deeplab"):
            model = get_model(identifier, weights_backbone=None)
            return Outputs(_seeded(model, shape), lambda result: (result["out"],))
        return Outputs(_seeded(get_model(identifier), shape))
    return _SMALL[identifier](shape)


class Outputs(nn.Module):
    """Picks the tensors out of whatever a model returns."""

    def __init__(
        self, model: nn.Module, pick: Callable[[Any], tuple[Tensor, ...]] = lambda y: (y,)
    ) -> None:
        super().__init__()
        self.model = model
        self.pick = pick

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        return self.pick(self.model(x))


class Decoder(nn.Module):
    """The layers of image-to-image networks that classifiers lack."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.Sequential(
            nn.ReflectionPad2d((2, 1, 0, 3)),
            nn.Conv2d(3, 16, 4, stride=2),
            nn.InstanceNorm2d(16, affine=True),
            nn.PReLU(16),
            nn.ReplicationPad2d(1),
            nn.Conv2d(16, 16, 3),
            nn.GroupNorm(4, 16),
            nn.SiLU(),
        )
        self.branches = nn.ModuleList(
            [
                nn.PixelShuffle(2),
                nn.ConvTranspose2d(16, 4, 3, stride=2, padding=1, output_padding=1),
                nn.Upsample(scale_factor=2, mode="nearest"),
                nn.Upsample(scale_factor=2, mode="bilinear"),
                nn.Upsample(scale_factor=2, mode="bicubic"),
            ]
        )
        self.head = nn.Sequential(nn.ConstantPad2d((0, 2, 1, 1), 0.5), nn.Conv2d(56, 3, 3))

    def forward(self, x: Tensor) -> Tensor:
        features = self.down(x)
        y = self.head(torch.cat([branch(features) for branch in self.branches], dim=1))
        return functional.interpolate(y, (11, 27), mode="bilinear", align_corners=True)


class CausalAttention(nn.Module):
    def __init__(self, width: int, heads: int = 8) -> None:
        super().__init__()
        self.heads = heads
        self.project, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.project(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        return self.merge(mixed.transpose(1, 2).flatten(2))


def _seeded(model: nn.Module, shape: list[int]) -> nn.Module:
    """Gives a model weights under which its input still shows in its output, without chaos.

    Under the default initialization the signal dies out in mobile networks, and batch norm is
    the identity, so a wrong kernel could go unseen.
    """
    for name, parameter in model.named_parameters():
        if name.endswith(("layer_scale", "bn3.weight")):  # These end residual branches.
            nn.init.uniform_(parameter, 0.1, 0.3)
        elif parameter.dim() > 1:
            nn.init.kaiming_normal_(parameter, nonlinearity="linear")
        elif name.endswith("weight"):
            nn.init.uniform_(parameter, 0.5, 1)
        else:
            nn.init.normal_(parameter, 0.3, 0.2)
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    model.eval()
    for norm in norms:
        norm.train().momentum = 1
    with torch.no_grad():
        model(torch.randn(2, *shape[1:]))
    for norm in norms:
        norm.running_var.add_(0.02)  # A nearly constant channel would magnify rounding errors.
    return model


def _encoder(shape: list[int]) -> nn.Module:
    layer = nn.TransformerEncoderLayer(shape[-1], 4, 64, activation="gelu", batch_first=True)
    return Outputs(_seeded(nn.TransformerEncoder(layer, 2, enable_nested_tensor=False), shape))


_SMALL: dict[str, Callable[[list[int]], nn.Module]] = {
    "attention": lambda shape: Outputs(CausalAttention(shape[-1])),
    "decoder": lambda shape: Outputs(_seeded(Decoder(), shape)),
    "encoder": _encoder,
    "lstm": lambda shape: Outputs(
        nn.LSTM(shape[-1], 8, num_layers=2, bidirectional=True), lambda y: (y[0], *y[1])
    ),
    "gru": lambda shape: Outputs(nn.GRU(shape[-1], 8, num_layers=2, batch_first=True), tuple),
}
