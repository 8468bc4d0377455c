"""Exports a PyTorch module for training, trains it in PyTorch, and records the results."""

import copy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from frameworks.recipe import Recipe
from frameworks.workers.protocol import Arrays, Job, serve
from frameworks.workers.pytorch import modules as pytorch_modules
from frameworks.workers.training import oracle as training_oracle
from frameworks.workers.training.pytorch_export import export

_LOSSES = {"cross-entropy": nn.functional.cross_entropy, "mse": nn.functional.mse_loss}
_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


def record(job: Job, folder: Path) -> None:
    torch.manual_seed(0)
    recipe, model = Recipe(**job["recipe"]), pytorch_modules.build(job["module"]).train()
    _prepare(model)
    shape = (job["shape"][0] * recipe.batches, *job["shape"][1:])
    x = torch.randint(job["tokens"], shape) if job["tokens"] else torch.randn(shape)
    export(model, x[: job["shape"][0]], folder, "training")

    y = copy.deepcopy(model)(x)
    if recipe.loss == "cross-entropy":
        target = {"label": torch.randint(y.shape[1], y[:, 0].shape)}
    else:
        target = {"label" if recipe.loss else "grad:output": torch.randn(y.shape)}
    inputs = _arrays({"data": x, **target})
    train = partial(_train, model, recipe)
    training_oracle.record(folder, train, inputs, np.float64 if job["is_deep"] else None)


def _prepare(model: nn.Module) -> None:
    """Takes weights off the ones and zeros that hide faults, and turns dropout's masks off."""
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point() and tensor.min() == tensor.max():
            is_scale = name.endswith("running_var") or tensor.max() > 0
            tensor.uniform_(*((0.5, 1.2) if is_scale else (-0.3, 0.3)))
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0


def _train(original: nn.Module, recipe: Recipe, inputs: Arrays, dtype: type) -> Arrays:
    model = copy.deepcopy(original).to(getattr(torch, dtype.__name__))
    for module in model.modules():
        if isinstance(module, _BATCH_NORMS) and module.track_running_stats:
            module.register_forward_hook(_bias_running_variance)
    weights = {n: w.requires_grad_(not recipe.freezes(n)) for n, w in model.named_parameters()}
    batches = training_oracle.split(training_oracle.converted(inputs, dtype), recipe.batches)
    if recipe.optimizer:
        _optimize(model, recipe, batches)
        results = {f"change:{n}": weights[n] - w for n, w in original.named_parameters()}
    else:
        results = _step(model, recipe, batches[0])
        results |= {f"grad:{n}": w.grad for n, w in weights.items() if w.requires_grad}
    statistics = {f"statistic:{n}": b for n, b in model.named_buffers() if b.is_floating_point()}
    return _arrays(results | statistics)


def _bias_running_variance(norm: Any, arguments: tuple[Tensor], _: Tensor) -> None:
    """ONNX averages the biased variance where PyTorch has just added in the unbiased one."""
    samples = arguments[0].detach().transpose(0, 1).flatten(1)
    norm.running_var.data -= norm.momentum * samples.var(1) / samples.shape[1]


def _step(model: nn.Module, recipe: Recipe, batch: Arrays) -> dict[str, Tensor]:
    x = torch.tensor(batch["data"], requires_grad=training_oracle.is_continuous(batch["data"]))
    results = {"output": model(x)}
    if recipe.loss:
        results["loss"] = _LOSSES[recipe.loss](results["output"], torch.tensor(batch["label"]))
        (results["loss"] / recipe.accumulate).backward()
    else:
        results["output"].backward(torch.tensor(batch["grad:output"]))
    return results | ({"grad:data": x.grad} if x.requires_grad else {})


def _optimize(model: nn.Module, recipe: Recipe, batches: list[Arrays]) -> None:
    if recipe.optimizer == "sgd":
        make = partial(torch.optim.SGD, momentum=recipe.momentum)
    else:
        make = partial(torch.optim.Adam, betas=recipe.betas, eps=recipe.epsilon)
    optimizer = make(model.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay)
    for number, batch in enumerate(batches, 1):
        _step(model, recipe, batch)
        if number % recipe.accumulate == 0:
            optimizer.step()
            optimizer.zero_grad()


def _arrays(tensors: dict[str, Tensor]) -> Arrays:
    return {name: tensor.detach().numpy() for name, tensor in tensors.items()}


if __name__ == "__main__":
    serve(record)
