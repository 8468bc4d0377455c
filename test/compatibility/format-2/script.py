"""Uses what release 1.1 added to the Python package, apart from what needs other packages."""

from pathlib import Path

import nncc
import numpy as np

HERE = Path(__file__).parent

plan = nncc.load(HERE / "control.plan")
assert plan.metadata["labels"] == "cat\ndog"
assert plan.entries[0].inputs[0].axes[0] == nncc.Axis(1, 9, "n", False)

plan = nncc.load(HERE / "decoder.plan")
decoder, tokens = plan.instance(), np.fromfile(HERE / "decoder-next.int64", np.int64)[None]
decoder.restore_state((HERE / "decoder.state").read_bytes())
logits = decoder.run({"input_ids": tokens}, keep=0)["logits"]
assert np.allclose(logits[0, -1], np.fromfile(HERE / "decoder-next.float32", "f"), atol=1e-4)
assert (decoder.state_length, plan.state_capacity, logits.shape[1]) == (12, 16, 3)
try:
    decoder.run({"input_ids": np.tile(tokens, 2)})
except nncc.ContextFull:
    decoder.rewind_state(4)
saved = decoder.save_state()
decoder.reset_state()
decoder.restore_state(saved)
assert decoder.state_length == 4

inputs, expected = dict(np.load(HERE / "sizes-inputs.npz")), np.load(HERE / "sizes-expected.npz")["y"]
plan = nncc.compile(
    HERE / "sizes.onnx", dims={"n": 2, "h": (4, 50)}, bound=9, weights="f32", precision="f32", progress=False
)
assert np.allclose(plan.run(inputs)["y"], expected, atol=1e-4)
plan = nncc.compile(HERE / "sizes.onnx", inputs=["b"], shapes={"b": (1, 8, range(1, 9), 32)})
assert [tensor.name for tensor in plan.entries[0].inputs] == ["b"]

options = nncc.SessionOptions()
options.intra_op_num_threads = 1
options.graph_optimization_level = nncc.GraphOptimizationLevel.ORT_ENABLE_ALL
options.execution_mode = nncc.ExecutionMode.ORT_SEQUENTIAL
for model, compilations in (("sizes.onnx", 1), ("sizes.onnx", 0), ("sizes.plan", 0)):
    session = nncc.InferenceSession(
        HERE / model, options, nncc.get_available_providers(), cache="plans", cache_limit=10**7, memory_budget="9MB"
    )
    (given,), (taken,) = session.get_outputs(), session.get_inputs()
    assert (taken.name, taken.type, taken.shape[1:]) == ("x", "tensor(float)", [3, "h", 16])
    assert np.allclose(session.run([given.name], inputs)[0], expected, atol=1e-4)
    assert session.get_modelmeta().graph_name == "graph"
    assert session.compilations == compilations and session.plan.arena_bytes > 0
print("passed")
