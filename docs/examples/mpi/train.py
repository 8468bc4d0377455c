"""Trains one network on several MPI ranks, each of which takes a share of every batch."""

import sys
from pathlib import Path

import nncc
import numpy as np
from mpi4py import MPI

BATCH = 64
world = MPI.COMM_WORLD
if BATCH % world.size:
    raise SystemExit(f"the number of ranks must divide {BATCH}")

# Made-up weights are seeded, so all ranks start with the same.
plan = nncc.compile(
    sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("model.json"),
    shapes={"data": (BATCH // world.size, 2)},
    threads=1,
    train=True,
    loss="cross-entropy",
    optimizer="sgd",
    options=["--random-weights", "--momentum=0.9"],
)
trainer = plan.instance()


def views(*roles: str) -> dict[str, np.ndarray]:
    """Of the arena."""
    chosen = (each for each in plan.variables if each.role in roles and each.is_mutable)
    return {each.name: trainer.variables[each.name] for each in chosen}


gradients, statistics = views("gradient"), views("statistic")
# Each step adds 1, so the ranks never draw the same dropout mask.
for seed in views("seed").values():
    seed[...] = world.rank << 32

random = np.random.default_rng(0)
for _ in range(200):
    points = random.standard_normal((BATCH, 2), np.float32)[world.rank :: world.size]
    quadrants = (points > 0) @ np.array([1, 2])
    loss = trainer.forward({"data": points, "label": quadrants})["loss"]
    trainer.backward()
    for value in (gradients | statistics).values():
        world.Allreduce(MPI.IN_PLACE, value)
    for statistic in statistics.values():
        statistic /= world.size
    # Each rank's loss is a mean over its share, so the sum needs averaging.
    trainer.update(learning_rate=0.1, gradient_scale=1 / world.size)

if world.rank == 0:
    np.savez("weights.npz", allow_pickle=False, **views("weight", "statistic"))
    print(f"Last loss: {loss.item():.3f}")
