"""Modules to fine-tune, with their optimizers and batches."""

from collections.abc import Sequence
from typing import Any

import peft
import torch
import transformers
from torch import Tensor, nn

from frameworks.workers.protocol import Job
from frameworks.workers.pytorch import modules

Batch = dict[str, Any]


class Imitation(nn.Module):
    """A loss that suits any network."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return (self.network(images) - 0.25).square().mean()


def _transformer(job: Job) -> nn.Module:
    if not job["adapted"]:
        return transformers.AutoModelForSequenceClassification.from_pretrained(job["model"])
    model = transformers.AutoModelForCausalLM.from_pretrained(
        job["model"], dtype=torch.float32, use_cache=False
    )
    config = peft.LoraConfig(r=8, target_modules=job["adapted"], task_type="CAUSAL_LM")
    return peft.get_peft_model(model, config)


def build(job: Job, drops_out: bool = True) -> nn.Module:
    torch.manual_seed(0)
    is_text = isinstance(job["model"], str)
    module = (_transformer(job) if is_text else Imitation(modules.build(job["model"]))).train()
    for layer in module.modules():
        if job["frozen_norms"] and isinstance(layer, nn.BatchNorm2d):
            layer.eval()
        if not drops_out and isinstance(layer, nn.Dropout):
            layer.p = 0
        if not drops_out and isinstance(getattr(layer, "dropout_prob", None), float):
            layer.dropout_prob = 0.0
    return module


def optimizer_for(job: Job, module: nn.Module) -> torch.optim.Optimizer:
    trained = [each for each in module.parameters() if each.requires_grad]
    if isinstance(job["model"], str):
        return torch.optim.AdamW(trained, 2e-4 if job["adapted"] else 2e-5, fused=True)
    return torch.optim.SGD(trained, 1e-3)


def random_batch(job: Job, shape: Sequence[int]) -> Batch:
    if not isinstance(job["model"], str):
        return {"images": torch.randn(*shape)}
    tokens = torch.randint(1000, 30000, shape)
    return {"input_ids": tokens, "labels": tokens if job["adapted"] else tokens[:, 0] % 2}


def step_in_pytorch(module: nn.Module, optimizer: torch.optim.Optimizer, batch: Batch) -> float:
    results = module(**batch)
    loss = getattr(results, "loss", results)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.item()
