import ctypes
import gc
import multiprocessing
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import nncc
import numpy as np
import pytest
from harness import Model, assert_close, concat_network, residual_network, succeed


class Foreign:
    """A tensor of another library, which offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def dense_network(batch=4):
    m = Model()
    return m.returning(m.dense("y", m.input("data", batch, 5), 3))


def test_compiles_saves_and_loads():
    model = concat_network().save()
    compiled = nncc.compile("model.json", "saved.plan")
    assert f"{compiled.arena_bytes} bytes" in compiled.summary
    plan = nncc.load(Path("saved.plan"))
    assert [tensor.name for tensor in plan.entries[0].inputs] == ["data", "side"]
    assert_close(plan.run(model.inputs), model.outputs())


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_uses_buffers_where_they_lie(wrap):
    model = dense_network().save()
    instance, result = nncc.compile("model.json").instance(), np.zeros((4, 3), "f")
    instance.run(wrap(model.inputs["data"]), out={"y_output": wrap(result)})
    assert_close(result, model.outputs()["y_output"])
    # The runtime can see this overlap only if neither buffer was copied.
    both = np.zeros(20, "f")
    with pytest.raises(nncc.DataError, match="overlap"):
        instance.run(wrap(both.reshape(4, 5)), out={"y_output": wrap(both[:12].reshape(4, 3))})


def test_converts_other_inputs():
    model = dense_network().save()
    plan, data = nncc.compile("model.json"), model.inputs["data"]
    for form in (data.astype(float), np.asfortranarray(data), data.astype(">f4"), data.tolist()):
        assert_close(plan.run(form), model.outputs())
    assert_close(plan.run(data[:2])["y_output"], model.outputs()["y_output"][:2])


def test_an_input_can_be_made_a_constant():
    m = Model()
    m.returning(m.conv("y", m.input("data", 1, 3, 8, 8), 8)).save()
    plan = nncc.compile("model.json", constants=m.inputs)
    assert not plan.entries[0].inputs
    assert_close(plan.run({}), m.outputs())


def test_shapes_choose_the_entry_point():
    def network(side):
        m = Model()
        return m.returning(m.conv("y", m.input("data", 1, 3, side, side), 8))

    network(8).save()
    plan = nncc.compile("model.json", shapes={"data": [(1, 3, 8, 8), (1, 3, 13, 13)]})
    for model in (network(13), network(8)):
        assert_close(plan.run(model.inputs), model.outputs())
    with pytest.raises(nncc.DataError, match="1x3x9x9, but the plan takes 1x3x8x8, or 1x3x13x13"):
        plan.run(network(9).inputs)


def test_threads_share_a_plan():
    model = residual_network().save()
    plan = nncc.compile("model.json")
    with ThreadPoolExecutor(4) as pool:
        for outputs in pool.map(plan.run, [model.inputs] * 40):
            assert_close(outputs, model.outputs())


def test_python_goes_on_during_a_run():
    m = Model()
    m.returning(
        m.op("_plus_scalar", "y", [m.conv("c", m.input("data", 1, 32, 4, 4), 32)], None, scalar=1)
    ).save()
    plan = nncc.compile("model.json", shapes={"data": (1, 32, 128, 128)}, target="reference")
    result = np.full((1, 32, 128, 128), np.nan, "f")
    instance = plan.instance()
    worker = threading.Thread(
        target=lambda: instance.run(np.zeros_like(result), out={"y_output": result})
    )
    worker.start()
    turns = 0
    while worker.is_alive():
        turns += 1
        time.sleep(0.001)
    # With the lock held, this thread would get only the few turns before and after.
    assert turns > 20
    assert not np.isnan(result).any()


def test_calibrates_from_an_iterator():
    model = residual_network().save()
    batches = (model.inputs["data"] * scale for scale in (1, 0.5, -1))
    plan = nncc.compile("model.json", calibrate=batches, options=["--force-int8"])
    error = np.abs(
        plan.run(model.inputs)["softmax_output"] - model.outputs()["softmax_output"]
    ).max()
    assert 1e-6 < error < 5e-3
    with pytest.raises(nncc.DataError, match="batch 1"):
        nncc.compile("model.json", calibrate=[np.zeros((1, 3, 16, 16)), np.zeros((1, 3))])
    with pytest.raises(nncc.Error, match="no batches"):
        nncc.compile("model.json", calibrate=iter([]))


def test_trains_with_weights_and_gradients_in_reach():
    model = dense_network().save()
    trainer = nncc.compile("model.json", train=True, loss="mse", optimizer="sgd").instance()
    x, label, weight = model.inputs["data"], np.ones((4, 3), "f"), model.weights["arg:y_weight"]
    trainer.forward({"data": x, "label": label})
    trainer.backward()
    gradient = 2 / label.size * (model.outputs()["y_output"] - label).T @ x
    assert_close(trainer.variables["grad:y_weight"], gradient)
    trainer.variables["grad:y_weight"][...] *= 3
    trainer.update(0.1)
    assert_close(trainer.variables["y_weight"], weight - 0.3 * gradient)

    trainer.variables["y_weight"], trainer.variables["y_bias"] = np.zeros((3, 5)), [1, 2, 3]
    assert trainer.run(x)["y_output"].tolist() == [[1, 2, 3]] * 4
    view = trainer.variables["y_bias"]
    del trainer
    gc.collect()
    assert view.tolist() == [1, 2, 3]


def test_errors_carry_the_message():
    model = dense_network().save()
    with pytest.raises(nncc.CompileError, match="did you mean 'data'"):
        nncc.compile("model.json", shapes={"dta": (4, 5)})
    with pytest.raises(nncc.PlanError, match="not an nncc plan"):
        nncc.load("model.json")
    plan = nncc.compile("model.json")
    with pytest.raises(nncc.DataError, match="did you mean 'data'"):
        plan.run({"dat": model.inputs["data"]})
    with pytest.raises(nncc.DataError, match=r"\(4, 6\)"):
        plan.run(np.zeros((4, 6)))
    with pytest.raises(nncc.DataError, match="writable, contiguous and float32"):
        plan.run(model.inputs, out={"y_output": np.zeros((4, 3))})
    with pytest.raises(nncc.Error, match="train=True"):
        plan.instance().update(0.1)


def test_read_only_dlpack_tensor_is_not_written_to():
    model = dense_network().save()
    result = np.zeros((4, 3), "f")
    result.flags.writeable = False
    with pytest.raises(nncc.DataError, match="writable"):
        nncc.compile("model.json").instance().run(model.inputs, out={"y_output": Foreign(result)})
    assert not result.any()


def test_step_with_a_nan_loss_changes_nothing():
    model = residual_network(2).save()
    plan = nncc.compile("model.json", train=True, options=["--optimizer=sgd"])
    instance = plan.instance()
    before = {name: value.copy() for name, value in instance.variables.items()}
    spoilt = {"data": model.inputs["data"] * np.nan, "softmax_label": [1, 2]}
    with pytest.raises(nncc.DataError, match="loss is nan"):
        instance.step(spoilt, 0.1)
    for name, value in before.items():
        np.testing.assert_array_equal(instance.variables[name], value, name)


def test_forked_child_runs_the_parents_instance():
    model = residual_network().save()
    instance = nncc.compile("model.json", options=["--threads=2"]).instance()
    instance.run(model.inputs)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_close(instance.run(model.inputs), model.outputs()), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize("library", sorted(Path("/usr/lib").glob("*/libstdc++.so.6")), ids=str)
def test_imports_after_the_systems_cxx_library(library):
    dense_network().save()
    script = f"""if True:
        import ctypes
        ctypes.CDLL("{library}", ctypes.RTLD_GLOBAL)
        import nncc
        print(nncc.compile("model.json").run([[0] * 5])["y_output"].shape)"""
    assert succeed(sys.executable, "-c", script).stdout == "(1, 3)\n"


@pytest.fixture
def recordings(monkeypatch):
    """Counts the CUDA graphs that the stand-in for a GPU records from now on."""
    stand_in = Path(os.environ["NNCC_HOME"], "lib/libnncc_cuda_stand_in.so")
    if not stand_in.exists():
        pytest.skip("there is no CUDA toolkit here")
    monkeypatch.setenv("NNCC_CUDA_LIBRARY", str(stand_in))
    count = ctypes.CDLL(stand_in).nncc_stand_in_recordings
    before = count()
    return lambda: count() - before


def test_records_a_graph_once(recordings):
    model = dense_network().save()
    instance = nncc.compile("model.json", target="cuda", precision="f32").instance()
    for _ in range(3):
        assert_close(instance.run(model.inputs, record=True), model.outputs())
    assert recordings() == 1


def test_training_steps_replay_as_graphs(recordings):
    model, losses = dense_network().save(), {}
    for target in ("cpu", "cuda"):
        plan = nncc.compile("model.json", target=target, train=True, loss="mse", optimizer="sgd")
        trainer, batch = plan.instance(), model.inputs | {"label": np.ones((4, 3), "f")}
        losses[target] = np.array([trainer.step(batch, 0.1)["loss"] for _ in range(5)])
    assert_close(losses["cuda"], losses["cpu"])
    # Of forward, backward and update.
    assert recordings() == 3


@pytest.mark.parametrize(
    ("stream", "waits"),
    [(0, True), (nncc.DEFAULT_STREAM, False), (SimpleNamespace(cuda_stream=0), False)],
)
def test_names_the_default_stream(recordings, stream, waits):
    model = dense_network().save()
    instance, y = (
        nncc.compile("model.json", target="cuda").instance(stream=stream),
        np.zeros((4, 3), "f"),
    )
    instance.run(model.inputs, out={"y_output": y})
    assert y.any() == waits
    instance.wait()
    assert_close({"y_output": y}, model.outputs())
