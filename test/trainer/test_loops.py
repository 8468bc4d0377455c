"""What training loops do around the module."""

import copy
import subprocess
import sys
from pathlib import Path

import nncc
import pytest
import torch
from torch import nn, optim
from twins import assert_trains_alike, noise, regression, sgd, train_in_pytorch


def network(*more):
    return regression(nn.Linear(4, 8), nn.LayerNorm(8), nn.GELU(), *more, nn.Linear(8, 2))


def in_groups(module, **for_vectors):
    return [
        {"params": [each for each in module.parameters() if each.ndim > 1]},
        {"params": [each for each in module.parameters() if each.ndim == 1], **for_vectors},
    ]


def adamw(module):
    return optim.AdamW(in_groups(module, weight_decay=0, lr=0.02), lr=0.01, weight_decay=0.2)


def adam(module):
    return optim.Adam(in_groups(module, betas=(0.5, 0.9), eps=1e-3), lr=0.01, weight_decay=0.1)


def nesterov(module):
    return optim.SGD(in_groups(module, momentum=0.5), 0.05, 0.9, weight_decay=0.1, nesterov=True)


def one_cycle(optimizer):
    return optim.lr_scheduler.OneCycleLR(optimizer, [0.05, 0.02], total_steps=21)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("make_optimizer", "make_scheduler", "options"),
    [
        (adamw, one_cycle, {}),
        (adam, None, {"clip_norm": 0.3}),
        (nesterov, one_cycle, {"accumulate": 3, "clip_norm": 0.5}),
    ],
)
def test_optimizers_with_groups_and_schedules(make_optimizer, make_scheduler, options):
    assert_trains_alike(network(), noise(20, 5, 4), make_optimizer, make_scheduler, **options)


def test_batches_of_several_shapes_share_the_state():
    batches = [{"x": torch.randn(size, 4)} for size in (5, 3, 5, 5, 3)]
    assert_trains_alike(network(nn.BatchNorm1d(8)), batches, nesterov, accumulate=2)


def test_goes_on_from_pytorch_and_follows_a_change_of_roles():
    module, batches = network(), noise(6, 5, 4)
    twin = copy.deepcopy(module)
    ours, theirs = adamw(module), adamw(twin)
    train_in_pytorch(twin, theirs, batches[:4], int)
    twin.net[0].requires_grad_(False)
    train_in_pytorch(twin, theirs, batches[4:], int)

    train_in_pytorch(module, ours, batches[:2], int)
    trainer = nncc.torch.Trainer(module, ours, batches[0])
    for number, batch in enumerate(batches[2:]):
        module.net[0].requires_grad_(number < 2)
        trainer.step(**batch)
    trainer.write_back()
    torch.testing.assert_close(module.state_dict(), twin.state_dict())


def test_a_saved_state_repeats_the_steps_and_a_bad_loss_changes_nothing():
    module, batches = network(nn.BatchNorm1d(8), nn.Dropout()), noise(5, 5, 4)
    trainer = nncc.torch.Trainer(module, adamw(module), batches[0], accumulate=2)
    trainer.step(**batches[0])
    trainer.save_state("state.safetensors")
    losses = [trainer.step(**batch) for batch in batches]
    trainer.load_state("state.safetensors")
    assert [trainer.step(**batch) for batch in batches] == losses

    trainer.write_back()
    before = copy.deepcopy(module.state_dict())
    trainer.step(**batches[0])
    trainer.load_state("state.safetensors")
    for batch in batches:
        trainer.step(**batch)
    with pytest.raises(nncc.DataError, match="the loss is nan"):
        trainer.step(x=torch.full((5, 4), torch.nan))
    trainer.write_back()
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)

    other = nncc.torch.Trainer(module, sgd(module), batches[0])
    with pytest.raises(nncc.DataError, match="adam_mean"):
        other.load_state("state.safetensors")
    Path("short").write_bytes(Path("state.safetensors").read_bytes()[:-9])
    with pytest.raises(nncc.DataError, match="damaged"):
        trainer.load_state("short")


@pytest.mark.parametrize(
    ("make_optimizer", "named"),
    [
        (lambda m: optim.RMSprop(m.parameters()), "RMSprop"),
        (lambda m: optim.Adam(m.parameters(), amsgrad=True), "amsgrad"),
        (lambda m: optim.SGD(network().parameters()), "not the module's"),
    ],
)
def test_other_optimizers_are_refused(make_optimizer, named):
    module = network()
    with pytest.raises(nncc.CompileError, match=named):
        nncc.torch.Trainer(module, make_optimizer(module), noise(1, 5, 4)[0])


def test_two_ranks_give_what_distributed_data_parallel_gives():
    script = Path(__file__).with_name("two_ranks.py")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    result = subprocess.run(
        [*launcher, *rendezvous, script], capture_output=True, text=True, timeout=300, check=False
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("alike") == 2
