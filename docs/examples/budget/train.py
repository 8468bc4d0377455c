"""Teaches the digit classifier to read mirrored digits, in less memory than a step would like."""

from pathlib import Path

import nncc
import numpy as np
from sklearn.datasets import load_digits

MODEL = Path(__file__).parents[1] / "digits/model.json"
BATCH = 300

digits = load_digits()
images = digits.images[:, None, :, ::-1].astype(np.float32) / 16
batches = [
    {"data": images[at : at + BATCH], "label": digits.target[at : at + BATCH]}
    for at in range(0, 1500, BATCH)
]


def compile_for_training(budget: int | None) -> nncc.Plan:
    shapes = {"data": batches[0]["data"].shape}
    return nncc.compile(
        MODEL,
        shapes=shapes,
        train=True,
        loss="cross-entropy",
        optimizer="adam",
        memory_budget=budget,
    )


unbudgeted = compile_for_training(None).arena_bytes
plan = compile_for_training(unbudgeted * 9 // 10)
print(f"Arena: {plan.arena_bytes} bytes, against {unbudgeted} with no budget")

trainer = plan.instance()
for epoch in range(20):
    losses = [trainer.step(batch, learning_rate=0.01)["loss"] for batch in batches]
    print(f"Epoch {epoch + 1}: loss {np.mean(losses):.3f}")

kept = (variable.name for variable in plan.variables if variable.role in ("weight", "statistic"))
weights = {name: trainer.variables[name] for name in kept}
deployed = nncc.compile(
    MODEL, "mirrored.plan", params=weights, shapes={"data": images[1500:].shape}
)
classes = deployed.run(images[1500:])["softmax_output"].argmax(axis=1)
print(f"Accuracy on held-out digits: {np.mean(classes == digits.target[1500:]):.3f}")
