"""ONNX Runtime's own operators, and 4-bit types, against ONNX Runtime."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial

from compare.cases import Case, Options, Outcome, attempt_all
from compare.contributed_cases import GRAPHS, Graph
from compare.model_checks import TARGET_OPTIONS
from frameworks.accuracy import check_outputs
from frameworks.environments import ONNX_RUNTIME_QUANTIZER
from frameworks.jobs import Product, Worker
from frameworks.nncc import temporary_plan
from frameworks.workers.protocol import EXPECTED_FILE, INPUTS_FILE, load_arrays


def run(options: Options) -> Iterator[Outcome]:
    jobs = {
        name: asdict(graph) | {"nodes": graph.nodes.replace("ms.", "com.microsoft.")}
        for name, graph in GRAPHS.items()
        if options.selects(name)
    }
    products = Worker("onnx.contributed", ONNX_RUNTIME_QUANTIZER).produce(jobs)
    cases = (
        Case(f"{name} {target}", partial(_check, GRAPHS[name], product, target, options))
        for name, product in products.items()
        for target in TARGET_OPTIONS
    )
    yield from attempt_all(cases, options)


def _check(graph: Graph, product: Product, target: str, options: Options) -> str:
    inputs, expected = (load_arrays(product.folder / name) for name in (INPUTS_FILE, EXPECTED_FILE))
    with temporary_plan(keep_in=options.keep) as plan:
        plan.compile(product.folder / "model.onnx", TARGET_OPTIONS[target])
        return f"error {check_outputs(plan.run(inputs), expected, graph.tolerance):.1e}"
