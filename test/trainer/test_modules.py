"""What a module says about its training, and an ONNX export would lose."""

import random

import nncc
import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision
from torch import nn
from twins import WithLoss, assert_trains_alike, noise, regression, sgd


def test_buffers_frozen_tied_equal_unused_and_scalar_parameters():
    def loss(m, x):
        x = m.tied(m.equal(m.first(x).tanh() * m.buffer).tanh())
        return (m.frozen(x) * m.temperature.exp()).square().mean()

    layers = {name: nn.Linear(4, 4) for name in ("first", "equal", "tied", "frozen", "unused")}
    module = WithLoss(loss, temperature=nn.Parameter(torch.tensor(0.1)), **layers)
    module.register_buffer("buffer", torch.rand(4))
    module.equal.load_state_dict(module.first.state_dict())
    module.tied.weight = module.first.weight
    module.frozen.requires_grad_(False)
    adamw = lambda m: torch.optim.AdamW(m.parameters(), lr=0.01, weight_decay=0.1)  # noqa: E731
    assert_trains_alike(module, noise(4, 3, 4), adamw)


def test_gradients_stop_where_pytorch_stops_them():
    def loss(m, x):
        y = m.layer(x)
        with torch.no_grad():
            target = m.layer(x.flip(0)).sin()
        copy = y.cos()
        copy.detach_()
        return (y * y.detach() + y * target + y * copy + y * y.tanh().data).mean()

    assert_trains_alike(WithLoss(loss, layer=nn.Linear(4, 4)), noise(3, 3, 4))


def test_padding_index_ignored_labels_and_smoothing():
    def loss(m, tokens, labels):
        logits = m.head(m.table(tokens)).flatten(0, 1)
        plain = F.cross_entropy(logits, labels.flatten(), ignore_index=1)
        options = {"weight": torch.arange(1.0, 6), "label_smoothing": 0.1}
        smooth = F.cross_entropy(logits, labels.flatten(), ignore_index=3, **options)
        return plain + smooth + F.cross_entropy(logits, logits.flip(0).softmax(1), **options)

    module = WithLoss(loss, table=nn.Embedding(5, 4, padding_idx=2), head=nn.Linear(4, 5))
    tokens = torch.randint(5, (3, 2, 8))
    assert_trains_alike(module, [{"tokens": each, "labels": each} for each in tokens])


def test_batch_norms_that_train_are_frozen_or_keep_no_statistics():
    norms = [
        nn.BatchNorm2d(3, momentum=0.3),
        nn.BatchNorm2d(3).eval(),
        nn.BatchNorm2d(3, affine=False, track_running_stats=False),
    ]
    layers = [each for norm in norms for each in (nn.Conv2d(3, 3, 2), norm, nn.Tanh())]
    module = regression(*layers, norms[0])
    assert_trains_alike(module, noise(4, 2, 3, 6, 6))
    assert norms[0].num_batches_tracked == 8


def test_buffers_that_forward_changes():
    def loss(m, x):
        y = m.layer(x)
        with torch.no_grad():
            m.centre.lerp_(y.mean(0), 0.5)
        m.last.data.copy_(y[0])
        return (y - m.centre * m.last).square().mean()

    module = WithLoss(loss, layer=nn.utils.parametrizations.spectral_norm(nn.Linear(4, 4)))
    for name in ("centre", "last"):
        module.register_buffer(name, torch.zeros(4))
    assert_trains_alike(module, noise(4, 3, 4))


def test_fake_quantization_and_roi_align():
    def loss(m, x, boxes):
        scales, zeros = torch.full((3,), 0.003), torch.zeros(3, dtype=torch.int32)
        weight = torch.fake_quantize_per_channel_affine(m.conv.weight, scales, zeros, 0, -64, 63)
        features = torch.fake_quantize_per_tensor_affine(F.conv2d(x, weight), 0.01, 100, 0, 200)
        return torchvision.ops.roi_align(features, boxes, 2, 0.5, 2, True).square().mean()

    boxes = torch.tensor([[0, 1.0, 2, 9, 8], [1, -3, 0, 5, 14]])
    batches = [batch | {"boxes": boxes} for batch in noise(2, 2, 2, 8, 8)]
    assert_trains_alike(WithLoss(loss, conv=nn.Conv2d(2, 3, 3, bias=False)), batches)


def test_recurrent_layers_and_a_layer_drop_of_zero():
    def loss(m, x):
        if not torch.rand([]) < 0.0:
            x = m.lstm(x)[0]
        return m.gru(x)[0].square().mean()

    module = WithLoss(loss, lstm=nn.LSTM(4, 3, bidirectional=True), gru=nn.GRU(6, 5))
    assert_trains_alike(module, noise(2, 5, 2, 4))


def attend(m, x):
    zeros = torch.zeros(x.shape)
    shares = F.scaled_dot_product_attention(zeros, zeros, torch.eye(64)[None, None], dropout_p=0.25)
    return (shares * 64 * m.weight).square().mean()


@pytest.mark.parametrize(
    "loss",
    [
        attend,
        lambda m, x: (F.dropout(torch.ones(4096), 0.25) * m.weight).square().mean(),
        lambda m, x: (
            torchvision.ops.stochastic_depth(m.weight.expand(4096, 2), 0.25, "row").square().mean()
        ),
    ],
)
def test_random_masks_have_their_statistics_and_change(loss):
    module = WithLoss(loss, weight=nn.Parameter(torch.ones(1)))
    batch = {"x": torch.zeros(1, 1, 64, 8)}
    trainer = nncc.torch.Trainer(module, torch.optim.SGD(module.parameters(), lr=0), batch)
    losses = [trainer.step(**batch) for _ in range(200)]
    assert np.mean(losses) == pytest.approx(1 / 0.75, rel=0.003)
    assert np.std(losses) == pytest.approx((0.25 * 0.75 / 4096) ** 0.5 / 0.75**2, rel=0.25)


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def backward(_, gradient):
        return -gradient


def hooked(m, x):
    y = m.layer(x)
    y.register_hook(lambda gradient: -gradient)
    return y.sum()


def clamped(m, x):
    with torch.no_grad():
        m.layer.weight.clamp_(-0.1, 0.1)
    return m.layer(x).sum()


@pytest.mark.parametrize(
    ("loss", "named"),
    [
        (lambda m, x: Reversal.apply(m.layer(x)).sum(), "Reversal"),
        (lambda m, x: m.layer(x).sum() * random.random(), "Python's random"),
        (lambda m, x: m.layer(x).sum() * np.random.rand(), "numpy.random"),
        (lambda m, x: F.rrelu(m.layer(x), training=True).sum(), "rrelu"),
        (lambda m, x: m.layer(x).sum() if x.sum() > 0 else x.sum(), "data-dependent"),
        (lambda m, x: m.layer(x), "one number"),
        (hooked, "hook"),
        (clamped, "layer.weight"),
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(loss, named):
    module = WithLoss(loss, layer=nn.Linear(4, 4))
    with pytest.raises(nncc.CompileError, match=named):
        nncc.torch.Trainer(module, sgd(module), noise(1, 3, 4)[0])


def test_inference_with_an_open_size():
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU()).eval()
    example = torch.randn(1, 3, 8, 8)
    plan = nncc.compile(module, example=example, shapes={"input": (1, 3, 8, "4..32")})
    image = torch.randn(1, 3, 8, 21)
    np.testing.assert_allclose(plan.run(image)["output"], module(image).detach(), atol=1e-5)
