import os
import re
import sys

import numpy as np
from adoption_harness import EXAMPLES, succeed
from harness import Model


def figure(output, label):
    return float(re.search(rf"{label}:? ([\d.]+)", output)[1])


def test_pytorch_to_int8(archive):
    output = succeed(
        os.environ["NNCC_TEST_PYTORCH"], EXAMPLES / "int8/quantize.py", NNCC_HOME=archive
    )
    assert 0 < figure(output, "against PyTorch") < 0.03


def test_training_under_a_budget():
    output = succeed(sys.executable, EXAMPLES / "budget/train.py")
    assert figure(output, "Arena") <= 0.9 * figure(output, "against")
    assert figure(output, "held-out digits") > 0.9


def test_two_ranks_give_the_weights_of_one():
    weights = []
    for ranks in (1, 2):
        output = succeed("mpiexec", "-n", ranks, sys.executable, EXAMPLES / "mpi/train.py")
        assert figure(output, "loss") < 0.15
        weights.append(dict(np.load("weights.npz")))
    assert len(weights[0]) == 4
    for name, alone in weights[0].items():
        np.testing.assert_allclose(weights[1][name], alone, atol=1e-4)


def test_ranks_share_their_statistics_and_not_their_masks():
    m = Model()
    data = m.input("data", 32, 2)
    images = m.op("Reshape", "images", [data], data.value[..., None, None], shape=(0, 0, 1, 1))
    hidden = m.batch_norm("norm", images)
    m.returning(m.dense("scores", m.op("Dropout", "drop", [hidden], hidden.value), 4)).save()
    program = f"""if True:
        import runpy, numpy
        names = runpy.run_path({str(EXAMPLES / "mpi/train.py")!r})
        numpy.savez(f"rank{{names['world'].rank}}.npz", **names["views"]("statistic", "seed"))
    """
    succeed("mpiexec", "-n", 2, sys.executable, "-c", program, "model.json")
    first, second = (dict(np.load(f"rank{rank}.npz")) for rank in (0, 1))
    assert abs(first.pop("dropout_seed") - second.pop("dropout_seed")) > 1e6
    assert len(first) == 2
    np.testing.assert_equal(first, second)
