"""Budgets that recomputing alone cannot meet, and frozen weights."""

import copy

import nncc
import peft
import pytest
import torch
import transformers
from torch import nn
from twins import WithLoss, assert_trains_alike, noise, regression, sgd

VOCABULARY = 8000


def language_model():
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(VOCABULARY, tie_word_embeddings=True, **sizes, **heads)
    return transformers.LlamaForCausalLM(config)


def with_adapters():
    config = peft.LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    return peft.get_peft_model(language_model(), config)


def texts(count):
    tokens = torch.randint(VOCABULARY, (count, 3, 50))
    return [{"input_ids": each, "labels": each.masked_fill(each < 999, -100)} for each in tokens]


@pytest.mark.parametrize(("make", "budget"), [(with_adapters, 3e6), (language_model, 7e6)])
def test_the_loss_runs_in_slices(make, budget):
    trainer = assert_trains_alike(make(), texts(3), memory_budget=int(budget))
    assert "parts" in trainer.plan.summary
    assert trainer.plan.arena_bytes <= budget


def test_frozen_weights_are_stored_once_and_may_be_narrow():
    module, batch = with_adapters(), texts(1)[0]
    weight_bytes = 4 * sum(each.numel() for each in module.parameters())
    exact = nncc.torch.Trainer(module, sgd(module), batch)
    narrow = nncc.torch.Trainer(module, sgd(module), batch, weights="int8")
    assert exact.plan.weight_bytes < 1.15 * weight_bytes
    assert narrow.plan.weight_bytes < 0.4 * weight_bytes
    for _ in range(3):
        assert narrow.step(**batch) == pytest.approx(exact.step(**batch), rel=1e-3)


class Residual(nn.Sequential):
    def forward(self, x):
        return (x + super().forward(x)).tanh()


@pytest.mark.parametrize(("samples", "trains_stem"), [(1, True), (1, False), (8, True)])
def test_images_run_in_bands_or_a_few_at_a_time(samples, trains_stem):
    stem = nn.Conv2d(3, 32, 5, padding=2).requires_grad_(trains_stem)
    block = Residual(
        nn.Conv2d(32, 32, 3, padding=2, dilation=2, groups=8), nn.BatchNorm2d(32).eval()
    )
    block.requires_grad_(trains_stem)
    shrink = nn.AvgPool2d(3, 2, 1, count_include_pad=False), nn.Conv2d(32, 4, 3, 2, 1)
    module = regression(stem, block, *shrink)
    batches = noise(2, samples, 3, 499 // samples, 128)
    trainer = assert_trains_alike(module, batches, memory_budget="7MB", tolerance=1e-4)
    assert "parts" in trainer.plan.summary


def test_parts_of_a_dropout_have_masks_of_their_own():
    def loss(m, x):
        kept = nn.functional.dropout(m.layer(x), 0.5).mean(1)
        return (kept[:32] - kept[32:]).square().mean()

    module = WithLoss(loss, layer=nn.Linear(1, 1 << 15))
    nn.init.ones_(module.layer.bias)
    batch = {"x": torch.zeros(64, 1)}
    optimizer = torch.optim.SGD(module.parameters(), lr=0)
    trainer = nncc.torch.Trainer(module, optimizer, batch, memory_budget="6MB")
    assert "parts" in trainer.plan.summary
    mean = sum(trainer.step(**batch) for _ in range(30)) / 30
    assert mean == pytest.approx(2 / (1 << 15), rel=0.2)


def test_activations_in_bfloat16_take_less_and_give_nearly_the_gradients():
    def unit(channels):
        return [nn.Conv2d(channels, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU()]

    module = regression(*unit(3), *unit(32), nn.MaxPool2d(2), *unit(32), nn.AvgPool2d(2))
    batch = {"x": torch.randn(24, 3, 96, 96) + torch.randn(24, 1, 1, 1)}
    start, changes, arenas = copy.deepcopy(module.state_dict()), [], []
    for precision in ("f32", "bf16"):
        module.load_state_dict(start)
        trainer = nncc.torch.Trainer(module, sgd(module), batch, precision=precision)
        trainer.step(**batch)
        trainer.write_back()
        changes.append({name: value - start[name] for name, value in module.state_dict().items()})
        arenas.append(trainer.plan.arena_bytes)
    assert arenas[1] < 0.7 * arenas[0]
    for name in filter(lambda name: name.endswith(("weight", "mean", "var")), start):
        assert (changes[1][name] - changes[0][name]).norm() < 0.1 * changes[0][name].norm(), name
