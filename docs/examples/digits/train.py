"""Trains the example network, and writes model.json, model.params and digit.npy beside itself."""

from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np
from sklearn.datasets import load_digits

FOLDER = Path(__file__).parent
HELD_OUT = 297
BATCH_SIZE = 50


def block(x: Any, name: str, filters: int) -> Any:
    x = mx.sym.Convolution(
        x, name=f"{name}_conv", kernel=(3, 3), pad=(1, 1), num_filter=filters, no_bias=True
    )
    x = mx.sym.BatchNorm(x, name=f"{name}_norm", fix_gamma=False)
    return mx.sym.Activation(x, name=f"{name}_relu", act_type="relu")


def network(data: Any) -> Any:
    stem = block(data, "stem", 16)
    x = mx.sym.elemwise_add(stem, block(stem, "residual", 16), name="sum")
    x = mx.sym.Pooling(x, name="pool", kernel=(2, 2), stride=(2, 2), pool_type="max")
    x = mx.sym.Pooling(block(x, "top", 32), name="average", pool_type="avg", global_pool=True)
    return mx.sym.SoftmaxOutput(
        mx.sym.FullyConnected(x, name="logits", num_hidden=10), name="softmax"
    )


def main() -> None:
    mx.random.seed(0)
    np.random.seed(0)
    digits = load_digits()
    images = (digits.images[:, None] / 16).astype(np.float32)
    training = mx.io.NDArrayIter(
        images[:-HELD_OUT], digits.target[:-HELD_OUT], BATCH_SIZE, shuffle=True
    )
    module = mx.mod.Module(network(mx.sym.var("data")))
    module.fit(
        training,
        num_epoch=30,
        initializer=mx.init.Xavier(),
        optimizer="adam",
        optimizer_params={"learning_rate": 0.003},
    )

    held_out = mx.io.NDArrayIter(images[-HELD_OUT:], batch_size=BATCH_SIZE)
    predictions = module.predict(held_out).asnumpy().argmax(axis=1)
    print(f"Held-out accuracy: {np.mean(predictions == digits.target[-HELD_OUT:]):.1%}")

    # The shape hint lets nncc compile the model without --shape.
    network(mx.sym.var("data", shape=(1, 1, 8, 8))).save(str(FOLDER / "model.json"))
    module.save_params(str(FOLDER / "model.params"))
    np.save(FOLDER / "digit.npy", images[-HELD_OUT][None])
    print(f"digit.npy shows a {digits.target[-HELD_OUT]}")


if __name__ == "__main__":
    main()
