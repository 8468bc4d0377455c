"""torchvision and Hugging Face networks, exported to ONNX, against their own framework."""

from collections.abc import Iterator
from functools import partial

from compare.cases import NEEDS_SLOW, Case, Options, Outcome, Status, attempt_all
from compare.model_checks import check_model
from frameworks import pytorch_zoo
from frameworks.jobs import Product
from frameworks.pytorch_zoo import Network


def run(options: Options) -> Iterator[Outcome]:
    networks = []
    for network in pytorch_zoo.NETWORKS:
        if options.selects(network.name):
            if network.quick or options.slow:
                networks.append(network)
            else:
                yield Outcome(network.name, Status.SKIPPED, NEEDS_SLOW)
    cases = [
        Case(f"{network.name} {target}", partial(_check, network, product, target, options))
        for network, product in pytorch_zoo.export(networks).items()
        for target in (("cpu", "reference") if network.is_small else ("cpu",))
    ]
    yield from attempt_all(cases, options)


def _check(network: Network, product: Product, target: str, options: Options) -> str:
    return check_model(network.example(product), target, options, portability=target == "cpu")
