"""Uses the Python package of release 1."""

from pathlib import Path

import nncc
import numpy as np

HERE = Path(__file__).parent
data = np.load(HERE / "float-inputs.npz")["data"]
expected = np.load(HERE / "float-expected.npz")["logits_output"]

plan = nncc.load(HERE / "float.plan")
plan.verify()
(entry,) = plan.entries
assert (plan.target, plan.is_training, entry.name, entry.batch) == ("cpu", False, "forward", 3)
assert (entry.inputs[0].name, entry.inputs[0].dtype, entry.outputs[0].shape) == (
    "data",
    "f",
    (3, 5),
)
assert plan.arena_bytes > 0 and plan.weight_bytes > 0
result = np.empty_like(expected)
plan.instance(threads=1).run({"data": data}, out={"logits_output": result})
assert np.allclose(result, expected, atol=1e-4)

model = HERE / "model.json"
int8 = nncc.compile(
    model,
    "int8.plan",
    params=HERE / "model.params",
    shapes={"data": data.shape},
    outputs=["logits"],
    target="cpu",
    threads=1,
    memory_budget="1MB",
    prefer="memory",
    calibrate=[data],
    options=["--force-int8"],
)
assert "arena" in int8.summary
assert np.allclose(int8.run(data)["logits_output"], expected, atol=0.05)

plan = nncc.compile(model, train=True, loss="mse", optimizer="sgd")
assert {"weight", "statistic", "gradient"} <= {variable.role for variable in plan.variables}
trainer, batch = plan.instance(), {"data": data, "label": np.ones((3, 5), "f")}
first = trainer.forward(batch)["loss"]
trainer.backward()
assert trainer.variables["grad:logits_bias"].any()
trainer.zero_grad()
trainer.update(learning_rate=0.1, gradient_scale=0.5)
trainer.variables["logits_bias"] = np.ones(5)
assert trainer.step(batch, learning_rate=0.1)["loss"] < first

for error, action in [
    (nncc.CompileError, lambda: nncc.compile("absent.onnx")),
    (nncc.PlanError, lambda: nncc.load(model)),
    (nncc.DataError, lambda: int8.run(data[0])),
]:
    try:
        action()
    except nncc.Error as raised:
        assert isinstance(raised, error)
    else:
        raise AssertionError(error)
print("passed")
