"""Trains one network on several MPI ranks, each of which takes a share of every batch."""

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
    Path(__file__).with_name("model.json"),
    shapes={"data": (BATCH // world.size, 2)},
    threads=1,
    train=True,
    loss="cross-entropy",
    optimizer="sgd",
    options=["--random-weights", "--momentum=0.9"],
)
trainer = plan.instance()
# These are views of the arena.
gradients = [trainer.variables[each.name] for each in plan.variables if each.role == "gradient"]

random = np.random.default_rng(0)
for _ in range(200):
    points = random.standard_normal((BATCH, 2), np.float32)[world.rank :: world.size]
    quadrants = (points > 0) @ np.array([1, 2])
    loss = trainer.forward({"data": points, "label": quadrants})["loss"]
    trainer.backward()
    for gradient in gradients:
        world.Allreduce(MPI.IN_PLACE, gradient)
    # Each rank's loss is a mean over its share, so the sum needs averaging.
    trainer.update(learning_rate=0.1, gradient_scale=1 / world.size)

if world.rank == 0:
    weights = {
        each.name: trainer.variables[each.name] for each in plan.variables if each.role == "weight"
    }
    np.savez("weights.npz", allow_pickle=False, **weights)
    print(f"Last loss: {loss.item():.3f}")
