"""Files as people really have them give the same plan, or a message that names the cause."""

import json
from pathlib import Path

import numpy as np
import onnx_harness
import pytest
from harness import COMPILE, Model, assert_close, refuse, residual_network, succeed

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"


@pytest.fixture
def model():
    model = residual_network().save()
    succeed("nncc", "model.json", "-o", "original.plan")
    return model


def assert_same_plan(*options):
    succeed(*COMPILE, *options)
    assert Path("model.plan").read_bytes() == Path("original.plan").read_bytes()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be"])
def test_other_key_order_and_encoding(model, encoding):
    def backwards(pairs):
        return dict(reversed(pairs))

    text = json.dumps(
        json.loads(json.dumps(model.symbol()), object_pairs_hook=backwards), indent="\t"
    )
    Path("model.json").write_text("\ufeff" * ("16" in encoding) + text, encoding, newline="\r\n")
    assert_same_plan()


def test_plain_values_where_mxnet_writes_strings(model):
    model.node("stem")["attrs"] |= {
        "kernel": [3, 3],
        "num_filter": 32,
        "no_bias": False,
        "layout": None,
    }
    model.node("stem_norm")["attrs"] |= {"eps": 2e-5, "fix_gamma": 0}
    model.save()
    assert_same_plan()


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize("shape", ["1,3,16,16", "(1, 3, 16, 16)", "[1,3,16,16,]", "1X3X16X16"])
def test_shape_as_people_type_it(shape):
    assert_same_plan("--shape", f"data={shape}")


def test_names_and_paths_beyond_ascii(monkeypatch):
    (folder := Path("mod\u00e8les \u6a21\u578b")).mkdir()
    monkeypatch.chdir(folder)
    m, name = Model(), "\u5165\u529b"
    m.returning(m.conv("\u00e9tape", m.input(name, 1, 3, 5, 5), 4)).save()
    monkeypatch.chdir("..")
    np.save(folder / "donn\u00e9es.npy", m.inputs[name])
    plan, results = folder / "r\u00e9seau.plan", folder / "\u7ed3\u679c.npz"
    for locale in ("C", "C.UTF-8"):
        succeed("nncc", folder / "model.json", f"--shape={name}=1x3x5x5", "-o", plan, LC_ALL=locale)
        succeed(
            "nncc-run",
            plan,
            f"--input={name}={folder}/donn\u00e9es.npy",
            "-o",
            results,
            LC_ALL=locale,
        )
        assert_close(dict(np.load(results)), m.outputs())


@pytest.mark.parametrize(
    "form", [lambda x: x.astype(float), lambda x: x.astype(">f4"), np.asfortranarray]
)
def test_weights_in_a_compressed_archive(model, form):
    np.savez_compressed(
        "weights.npz", **{name: form(value) for name, value in model.weights.items()}
    )
    assert_same_plan("--params", "weights.npz")


def test_names_from_save_parameters(model):
    model.weights = {
        f"features.{i}.weight": value for i, value in enumerate(model.weights.values())
    }
    model.save()
    refuse(*COMPILE, saying=["save_parameters", "export()"])


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("model.params", COMPILE),
        ("model.onnx", onnx_harness.COMPILE),
        ("data.npz", (*COMPILE, "--int8", "--calibrate", "data.npz")),
        ("data.npy", ("nncc-run", "original.plan", "--input", "data.npy")),
        ("original.plan", ("nncc-inspect", "original.plan")),
    ],
)
def test_git_lfs_pointer(file, command):
    Path(file).write_text(LFS_POINTER)
    refuse(*command, saying=[f"{file}' is only a Git LFS pointer", "git lfs pull"])


def test_model_and_weights_swapped(model):
    np.savez("weights.npz", **model.weights)
    for weights in ("model.params", "weights.npz"):
        refuse(
            "nncc",
            weights,
            "--params",
            "model.json",
            "-o",
            "model.plan",
            saying=["holds weights", "--params"],
        )
    refuse(*COMPILE, "--params", "model.json", saying=["takes the weights, not the model"])
