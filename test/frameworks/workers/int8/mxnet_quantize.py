"""Quantizes a float symbol with MXNet's own tools."""

import tempfile
from typing import Any

import mxnet as mx
from mxnet.contrib import quantization

from frameworks.workers.mxnet import params as mxnet_params
from frameworks.workers.mxnet.graph import Graph, to_mxnet
from frameworks.workers.protocol import Arrays

# Entropy calibration refuses to start without SciPy, but no longer uses it.
quantization.stats = object()


def quantize_block(block: Any, samples: Any, **options: Any) -> Any:
    """Gluon's `quantize_net`, which fuses operators before and after."""
    return quantization.quantize_net_v2(block, calib_data=_one_batch(samples), **options)


def fused(graph: Graph, weights: Arrays, samples: Any, **options: Any) -> tuple[Graph, Arrays]:
    block = mx.gluon.SymbolBlock(graph.symbol, mx.sym.var("data"))
    block.collect_params().load_dict({name: to_mxnet(value) for name, value in weights.items()})
    block = quantize_block(block, samples, **options)
    block.hybridize()
    block(to_mxnet(samples))  # Until it has run, a block exports no weights.
    with tempfile.TemporaryDirectory() as folder:
        block.export(f"{folder}/model")
        symbol = mx.sym.load(f"{folder}/model-symbol.json")
        return Graph(symbol), mxnet_params.load(f"{folder}/model-0000.params")


def unfused(graph: Graph, weights: Arrays, samples: Any, **options: Any) -> tuple[Graph, Arrays]:
    """The older `quantize_model`, which converts one operator at a time."""
    arguments, states = (
        {name: to_mxnet(weights[name]) for name in names if name in weights}
        for names in (graph.symbol.list_arguments(), graph.symbol.list_auxiliary_states())
    )
    symbol, arguments, states = quantization.quantize_model(
        graph.symbol,
        arguments,
        states,
        label_names=None,
        calib_data=_one_batch(samples),
        quantize_mode="full",
        **options,
    )
    return Graph(symbol), {name: value.asnumpy() for name, value in (arguments | states).items()}


def _one_batch(samples: Any) -> Any:
    return mx.io.NDArrayIter(samples, batch_size=len(samples))
