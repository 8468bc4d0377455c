"""Loads saved weights as MXNet's users do, which needs `arg:` and `aux:` right, and predicts."""

from pathlib import Path

import mxnet as mx

from frameworks.workers.protocol import EXPECTED_FILE, Job, load_arrays, save_arrays, serve


def predict(job: Job, folder: Path) -> None:
    symbol, inputs = mx.sym.load(job["symbol"]), load_arrays(job["inputs"])
    labels = [name for name in symbol.list_arguments() if name.endswith("_label")]
    module = mx.mod.Module(symbol, list(inputs), labels)
    module.bind([(name, value.shape) for name, value in inputs.items()], for_training=False)
    module.load_params(job["params"])
    module.forward(mx.io.DataBatch([mx.nd.array(value) for value in inputs.values()]))
    outputs = [output.asnumpy() for output in module.get_outputs()]
    save_arrays(folder / EXPECTED_FILE, dict(zip(module.output_names, outputs, strict=True)))


if __name__ == "__main__":
    serve(predict)
