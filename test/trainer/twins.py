"""Trains two copies of a module, one with nncc and one with PyTorch, and compares them."""

import copy

import nncc
import torch
from torch import nn


class WithLoss(nn.Module):
    """`loss(self, **batch)` is the forward, over the layers and parameters that are given."""

    def __init__(self, loss, **members):
        super().__init__()
        self.loss = loss
        for name, member in members.items():
            setattr(self, name, member)

    def forward(self, **batch):
        return self.loss(self, **batch)


def regression(*layers):
    return WithLoss(lambda m, x: (m.net(x) - 0.5).square().mean(), net=nn.Sequential(*layers))


def noise(count, *shape):
    return [{"x": torch.randn(shape)} for _ in range(count)]


def sgd(module):
    return torch.optim.SGD(module.parameters(), lr=0.1)


def train_in_pytorch(module, optimizer, batches, after_update, accumulate=1, clip_norm=None):
    losses = []
    for start in range(0, len(batches), accumulate):
        some = batches[start : start + accumulate]
        optimizer.zero_grad()
        for batch in some:
            results = module(**batch)
            loss = getattr(results, "loss", results)
            (loss / len(some)).backward()
            losses.append(loss.item())
        if clip_norm:
            nn.utils.clip_grad_norm_(module.parameters(), clip_norm)
        optimizer.step()
        after_update()
    return losses


def assert_trains_alike(
    module, batches, make_optimizer=sgd, make_scheduler=None, tolerance=2e-5, **options
):
    """Returns the trainer."""
    twin, before = copy.deepcopy(module), copy.deepcopy(module.state_dict())
    theirs, ours = make_optimizer(twin), make_optimizer(module)
    schedule = [make_scheduler(each).step if make_scheduler else int for each in (theirs, ours)]
    loop = {key: options[key] for key in options.keys() & {"accumulate", "clip_norm"}}
    expected = train_in_pytorch(twin, theirs, batches, schedule[0], **loop)

    trainer = nncc.torch.Trainer(module, ours, batches[0], **options)
    losses = []
    for batch in batches:
        losses.append(trainer.step(**batch))
        if not trainer.pending_steps:
            schedule[1]()
    trainer.update()
    trainer.write_back()

    close = {"rtol": tolerance, "atol": tolerance}
    torch.testing.assert_close(losses, expected, **close)
    torch.testing.assert_close(module.state_dict(), twin.state_dict(), **close)
    torch.testing.assert_close(ours.state_dict()["state"], theirs.state_dict()["state"], **close)
    for name, value in twin.state_dict().items():
        if torch.equal(value, before[name]):
            assert torch.equal(module.state_dict()[name], value), f"{name} has changed"
    return trainer
