"""Finds the MXNet models in a folder, and has MXNet prepare and run them."""

import csv
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from frameworks.environments import MXNET, PROJECT_ROOT, SetupError
from frameworks.example import Example
from frameworks.jobs import Product, Worker
from frameworks.workers.protocol import EXPECTED_FILE, INPUTS_FILE, load_arrays

DEFAULT_FOLDER = PROJECT_ROOT / "docs" / "examples"
# MXNet's plain kernels are the oracle: its oneDNN SoftmaxOutput normalizes the wrong axes.
PLAIN_KERNELS = (("MXNET_MKLDNN_ENABLED", "0"),)
QUANTIZED = "quantized: see int8-mxnet"
_PREPARER = Worker("mxnet.model", MXNET, PLAIN_KERNELS)
_RUNNER = Worker("mxnet.forward", MXNET, PLAIN_KERNELS)


@dataclass(frozen=True)
class View:
    """A model up to some of its tensors: outputs, logits, before-nms or detections."""

    name: str
    edges: list[list[int]]
    flops: int

    @property
    def is_whole(self) -> bool:
        return self.name in ("outputs", "detections")


@dataclass(frozen=True)
class Model:
    name: str
    symbol: Path
    trained_params: Path | None
    shapes: dict[str, list[int]]
    # Why the model cannot be compared, if it cannot.
    obstacle: str | None


@dataclass(frozen=True)
class PreparedModel:
    model: Model
    product: Product

    @property
    def params(self) -> Path:
        return self.model.trained_params or self.product.folder / "model.params"

    def views(self) -> list[View]:
        return [View(**view) for view in self.product.read_json("views.json")]

    def examples(self, views: list[View]) -> list[Example]:
        """What MXNet computes for each view on the seeded inputs."""
        inputs = self.product.folder / INPUTS_FILE
        jobs = {f"{self.model.name}-{view.name}": self._job(inputs, view.edges) for view in views}
        examples = []
        for view, product in zip(views, _RUNNER.produce(jobs).values(), strict=True):
            expected = product.folder / EXPECTED_FILE
            cut_at = () if view.is_whole else tuple(load_arrays(expected))
            examples.append(Example(self.model.symbol, inputs, expected, self.params, cut_at))
        return examples

    def example_on(self, title: str, inputs: Path) -> Example:
        """What MXNet computes for the whole model on other inputs."""
        product = _RUNNER.produce_one(f"{self.model.name}-{title}", self._job(inputs, None))
        return Example(self.model.symbol, inputs, product.folder / EXPECTED_FILE, self.params)

    def example_of_shape(self, shapes: dict[str, tuple[int, ...]]) -> Example:
        """The same, on seeded inputs of other shapes."""
        title = "x".join(str(size) for shape in shapes.values() for size in shape)
        job = {"symbol": self.model.symbol, "params": self.params, "shapes": shapes}
        seeded = _PREPARER.produce_one(f"{self.model.name}-{title}", job)
        return self.example_on(title, seeded.folder / INPUTS_FILE)

    def _job(self, inputs: Path, edges: list[list[int]] | None) -> dict[str, Any]:
        files = {"symbol": self.model.symbol, "params": self.params, "inputs": inputs}
        return {**files, "edges": edges}


def find_models(folder: Path) -> list[Model]:
    """One model a subfolder. Input shapes come from `models.tsv`, else from the graph's hints."""
    listed_shapes = _read_table(folder / "models.tsv")
    models = []
    for subfolder in sorted(path for path in folder.resolve().glob("*") if path.is_dir()):
        symbols = sorted(subfolder.glob("*-symbol.json")) or sorted(subfolder.glob("model.json"))
        if symbols:
            models.append(_describe(symbols[0], listed_shapes.get(subfolder.name)))
    if not models:
        raise SetupError(f"{folder} has no subfolder that holds a *-symbol.json or a model.json")
    return models


def prepare(models: list[Model]) -> list[PreparedModel]:
    products = _PREPARER.produce(
        {
            m.name: {"symbol": m.symbol, "params": m.trained_params, "shapes": m.shapes}
            for m in models
        }
    )
    return [PreparedModel(model, products[model.name]) for model in models]


def workload(network: str, shape: tuple[int, ...], **sizes: Any) -> tuple[Path, Path]:
    """The symbol and seeded weights of a network that workers/mxnet/networks.py builds."""
    job = {"network": network, "shape": (1, *shape[1:]), "sizes": sizes}
    name = f"{network}-{'x'.join(map(str, shape[1:]))}"
    folder = Worker("mxnet.workloads", MXNET).produce_one(name, job).folder
    return folder / "model.json", folder / "model.params"


def workload_example(network: str, inputs: Path) -> Example:
    """The same, with what MXNet computes from the `data` in that file."""
    symbol, params = workload(network, load_arrays(inputs)["data"].shape)
    job = {"symbol": symbol, "params": params, "inputs": inputs, "edges": None}
    product = _RUNNER.produce_one(f"{network}-{inputs.stem}", job)
    return Example(symbol, inputs, product.folder / EXPECTED_FILE, params)


def mnist_digits() -> Path:
    """A folder with 5,000 digits as inputs, and their labels."""
    return Worker("data.mnist_digits", MXNET).produce_one("mnist", {"input": "data"}).folder


def _describe(symbol: Path, shapes: dict[str, list[int]] | None) -> Model:
    try:
        nodes = json.loads(symbol.read_text())["nodes"]
    except (ValueError, KeyError) as error:
        raise SetupError(f"{symbol} is not an MXNet symbol: {error}") from error
    shapes = shapes or _hinted_shapes(nodes)
    obstacle = None
    if any("quantize" in node["op"] for node in nodes):
        obstacle = QUANTIZED
    elif not shapes:
        obstacle = "no input shapes: list them in models.tsv"
    stem = symbol.stem.removesuffix("-symbol")
    params = max(symbol.parent.glob(f"{stem}*.params"), default=None)
    return Model(symbol.parent.name, symbol, params, shapes, obstacle)


def _hinted_shapes(nodes: list[dict[str, Any]]) -> dict[str, list[int]]:
    hints = {
        node["name"]: _numbers(node.get("attrs", {}).get("__shape__", ""))
        for node in nodes
        if node["op"] == "null" and re.fullmatch(r"data\d*", node["name"])
    }
    return hints if all(min(shape, default=0) > 0 for shape in hints.values()) else {}


def _read_table(path: Path) -> dict[str, dict[str, list[int]]]:
    """Reads the columns `name` and `shapes`, the second like `ids=1x384 length=1`."""
    if not path.exists():
        return {}
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    return {
        row.get("name", ""): {
            name: _numbers(shape)
            for name, shape in re.findall(r"(\S+)=(\S+)", row.get("shapes") or "")
        }
        for row in rows
    }


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"-?\d+", text)]
