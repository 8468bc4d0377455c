"""The modules that train-pytorch exports and trains."""

from dataclasses import dataclass, field, replace
from functools import partial

from frameworks.pytorch_layers import Layer, nn
from frameworks.recipe import Recipe

LINE, IMAGE, VOLUME, SEQUENCE = (3, 4, 11), (3, 4, 9, 10), (2, 4, 5, 6, 7), (3, 5, 8)


@dataclass(frozen=True)
class Module:
    module: Layer
    shape: tuple[int, ...] = IMAGE
    recipe: Recipe = field(default_factory=Recipe)
    # If not 0, the input holds whole numbers below this.
    tokens: int = 0
    # Judged against float64, with the noise of rounding allowed for.
    is_deep: bool = False
    slow: bool = False


CONVOLUTION = {
    "1d": Module(nn.Conv1d(4, 6, 4, stride=2, padding=3, dilation=2, groups=2), LINE),
    "2d": Module(nn.Conv2d(4, 17, 3, padding=1)),
    "2d-odd": Module(nn.Conv2d(4, 6, (2, 3), (3, 2), (0, 2), (2, 1), groups=2, bias=False)),
    "2d-depthwise": Module(nn.Conv2d(19, 19, 3, 2, 1, groups=19), (2, 19, 8, 8)),
    "2d-same-even": Module(nn.Conv2d(4, 5, 4, padding="same")),
    "2d-reflected": Module(nn.Conv2d(4, 5, 3, padding=2, padding_mode="reflect")),
    "3d": Module(nn.Conv3d(4, 5, 3, padding=1), VOLUME),
    "3d-odd": Module(nn.Conv3d(4, 6, (2, 3, 1), (2, 1, 3), (1, 2, 0), (1, 2, 1), 2), VOLUME),
    "shared": Module(nn.Twice(nn.Conv2d(4, 4, 3))),
    "transposed-1d": Module(nn.ConvTranspose1d(4, 6, 4, 3, 2, output_padding=2, groups=2), LINE),
    "transposed-2d": Module(nn.ConvTranspose2d(4, 16, 4, 2, 1)),
    "transposed-2d-dilated": Module(nn.ConvTranspose2d(4, 3, (3, 2), 2, 1, 1, dilation=(2, 3))),
    "transposed-2d-depthwise": Module(nn.ConvTranspose2d(4, 4, 4, 2, 1, groups=4, bias=False)),
    "transposed-3d": Module(nn.ConvTranspose3d(4, 6, (2, 3, 4), (2, 1, 2), 1, groups=2), VOLUME),
}

NORMALIZATION = {
    "batch-rows": Module(nn.BatchNorm1d(7), (6, 7)),
    "batch-1d": Module(nn.BatchNorm1d(4, momentum=0.7), LINE),
    "batch-2d": Module(nn.BatchNorm2d(4, eps=0.3)),
    "batch-3d": Module(nn.BatchNorm3d(4), VOLUME),
    "batch-not-affine": Module(nn.BatchNorm2d(4, affine=False)),
    "batch-without-statistics": Module(nn.BatchNorm2d(4, track_running_stats=False)),
    "batch-shared": Module(nn.Twice(nn.Sequential(nn.BatchNorm2d(4), nn.Tanh()))),
    "instance": Module(nn.InstanceNorm2d(4, affine=True)),
    "instance-not-affine": Module(nn.InstanceNorm1d(4), LINE),
    "layer": Module(nn.LayerNorm((9, 10))),
    "group": Module(nn.GroupNorm(2, 4)),
    "local-response": Module(nn.LocalResponseNorm(3, alpha=0.5)),
    "l2": Module(nn.normalize()),
}

POOLING = {
    "max-1d": Module(nn.MaxPool1d(3, 2, 1), LINE),
    "max-2d": Module(nn.MaxPool2d(3, 2, ceil_mode=True)),
    "max-dilated": Module(nn.MaxPool2d(2, 1, dilation=2)),
    "max-3d": Module(nn.MaxPool3d(2, padding=1), VOLUME),
    "max-large-window": Module(nn.MaxPool2d(17, 2), (2, 3, 21, 20)),
    "avg-1d": Module(nn.AvgPool1d(3, 2, 1), LINE),
    "avg-2d": Module(nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False)),
    "avg-3d": Module(nn.AvgPool3d(2, 1), VOLUME),
    "global-avg": Module(nn.AdaptiveAvgPool2d(1)),
    "global-max": Module(nn.AdaptiveMaxPool2d(1)),
}

_ACTIVATIONS = (
    "ReLU ReLU6 LeakyReLU PReLU ELU SELU CELU GELU SiLU Mish Sigmoid Tanh Softplus Softsign "
    "Hardswish Hardsigmoid Hardtanh LogSigmoid"
)
_widen = nn.mul(4)
ACTIVATION = {
    **{
        name.lower(): Module(nn.Sequential(_widen, getattr(nn, name)()))
        for name in _ACTIVATIONS.split()
    },
    "gelu-tanh": Module(nn.GELU("tanh")),
    "prelu-channels": Module(nn.PReLU(4)),
    "glu": Module(nn.GLU()),
    "softmax": Module(nn.Softmax(1)),
    "log-softmax": Module(nn.LogSoftmax(-1)),
}

MOVEMENT = {
    "concat": Module(nn.Appended(nn.Conv2d(4, 3, 1))),
    "slice": Module(nn.narrow(2, 1, 5)),
    "flip": Module(nn.flip((1, 3))),
    "roll": Module(nn.roll(2, 3)),
    "tile": Module(nn.tile((1, 2, 1, 3))),
    "pixel-shuffle": Module(nn.PixelShuffle(2)),
    "unfold": Module(nn.Unfold(3, stride=2)),
    "pad-constant": Module(nn.ConstantPad2d((0, 2, 1, -1), 0.5)),
    "pad-reflect": Module(nn.ReflectionPad2d((2, 1, 0, 3))),
    "pad-edge": Module(nn.ReplicationPad2d(2)),
    **{
        f"resize-{mode}": Module(nn.Upsample((14, 7), mode=mode))
        for mode in ("nearest", "bilinear", "bicubic")
    },
    "resize-trilinear": Module(nn.Upsample(None, 2, "trilinear", align_corners=True), VOLUME),
    "embedding": Module(nn.Embedding(7, 4), (3, 9), tokens=7),
}

REDUCTION = {
    **{name: Module(getattr(nn, name)((1, 3))) for name in ("sum", "mean", "amax", "amin", "var")},
    "prod": Module(nn.prod(1)),
    "logsumexp": Module(nn.logsumexp(2)),
    "cumsum": Module(nn.cumsum(2)),
    "topk": Module(nn.First(nn.topk(3))),
}

_recurrent = {"hidden_size": 6, "num_layers": 2, "batch_first": True}
LINEAR = {
    "dense": Module(nn.Linear(7, 5), (3, 7)),
    "dense-last-axis": Module(nn.Linear(10, 5, bias=False)),
    "matmul": Module(nn.Combine("matmul", nn.Linear(10, 10), nn.transpose(2, 3))),
    "matmul-broadcast": Module(nn.Combine("matmul", nn.transpose(2, 3), nn.mean(0))),
    "rnn": Module(nn.First(nn.RNN(8, **_recurrent)), SEQUENCE),
    "lstm": Module(nn.First(nn.LSTM(8, bidirectional=True, **_recurrent)), SEQUENCE),
    "gru": Module(nn.First(nn.GRU(8, **_recurrent)), SEQUENCE),
}

_stem = (nn.Conv2d(4, 6, 3, bias=False), nn.BatchNorm2d(6), nn.Tanh())
CLASSIFIER = nn.Sequential(*_stem, nn.AvgPool2d(2), nn.Flatten(), nn.Linear(72, 5))
_classify = Recipe(loss="cross-entropy")
_sgd = replace(_classify, optimizer="sgd", batches=6)
_adam = replace(_sgd, optimizer="adam", learning_rate=0.01)
RECIPE = {
    **{
        name: Module(CLASSIFIER, recipe=recipe)
        for name, recipe in {
            "cross-entropy": _classify,
            "mse": Recipe(loss="mse"),
            "frozen-stem": replace(_classify, freeze=("0.*", "1.*")),
            "frozen-biases": replace(_classify, freeze=("*.bias",)),
            "sgd": _sgd,
            "sgd-momentum": replace(_sgd, momentum=0.9, weight_decay=0.1),
            "sgd-accumulated": replace(_sgd, momentum=0.9, weight_decay=0.1, accumulate=3),
            "adam": _adam,
            "adam-settings": replace(_adam, betas=(0.7, 0.9), epsilon=0.01, weight_decay=0.1),
            "adam-frozen-stem": replace(_adam, weight_decay=0.1, freeze=("0.*",)),
        }.items()
    },
    "cross-entropy-maps": Module(nn.Sequential(*_stem), recipe=_classify),
    "cross-entropy-large-logits": Module(nn.mul(200), (6, 7), _classify),
}

_deep = partial(Module, is_deep=True)
_encoder = nn.TransformerEncoderLayer(32, 4, 64, 0.0, "gelu", batch_first=True)
# At full depth, random weights amplify rounding until only a gross fault would show.
_stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 2, 2)]
_mobilenet = nn.mobilenet_v2(num_classes=10, inverted_residual_setting=_stages)
NETWORK = {
    "resnet18": _deep(nn.resnet18(num_classes=10), (4, 3, 64, 64), _classify),
    "mobilenet-v2": _deep(_mobilenet, (4, 3, 32, 32)),
    "densenet3d": _deep(nn.DenseNet3d((8, 16), (4, 2), 8), (4, 3, 8, 24, 24), _classify),
    "unet": _deep(nn.UNet((8, 16, 32, 32, 32)), (2, 3, 64, 64), Recipe(loss="mse")),
    "decoder": _deep(nn.Decoder(), (2, 3, 16, 20)),
    "transformer": _deep(nn.Sequential(_encoder), (4, 24, 32)),
    **{
        name: _deep(getattr(nn, name)(num_classes=10), (4, 3, 96, 96), _classify, slow=True)
        for name in ("resnet50", "densenet121", "mobilenet_v2", "mobilenet_v3_small")
    },
}

GROUPS = {
    "convolution": CONVOLUTION,
    "normalization": NORMALIZATION,
    "pooling": POOLING,
    "activation": ACTIVATION,
    "movement": MOVEMENT,
    "reduction": REDUCTION,
    "linear": LINEAR,
    "recipe": RECIPE,
    "network": NETWORK,
}
