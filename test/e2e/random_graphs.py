"""Seeded networks of many operators, on small tensors."""

import numpy as np
from onnx_harness import noise
from tiling_harness import RandomNetwork


class RandomGraph(RandomNetwork):
    """Adds to the windows and branches of its base the layers that get folded, fused or viewed."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.lines, self.weights, self.outputs = [], {}, []
        self.shape = (
            self.pick(1, 1, 2, 3),
            self.pick(1, 3, 4),
            self.pick(5, 12, 27, 40),
            self.pick(6, 9, 26),
        )
        self.channels, self.least_side = self.shape[1], min(self.shape[2:])
        x = self.conv("x", self.pick(4, 16, 18), self.window(self.pick(1, 3)))
        layers = (
            self.windowed,
            self.pooled,
            self.residual,
            self.inverted,
            self.joined,
            self.normalized,
            self.arithmetic,
            self.gated,
            self.shuffled,
            self.sliced,
            self.enlarged,
            self.attended,
            self.padded,
        )
        for _ in range(self.pick(1, 3, 5)):
            x = self.pick(*layers)(x)
            if self.pick(0, 0, 0, 1):
                self.outputs.append(x)
        self.outputs.append(self.pick(self.classified, self.windowed)(x))

    def constant(self, value):
        self.weights[name := f"c{len(self.weights)}"] = np.asarray(value)
        return name

    def vector(self, *shape):
        return self.constant(noise(*shape, seed=len(self.weights)) / 2)

    def normalized(self, x):
        scale, shift = self.vector(self.channels), self.vector(self.channels)
        if self.pick(0, 0, 1):
            return self.node("InstanceNormalization", "epsilon = 0.1", x, scale, shift)
        variance = self.constant(0.5 + noise(self.channels) ** 2)
        return self.activated(
            self.node(
                "BatchNormalization", "", x, scale, shift, self.vector(self.channels), variance
            )
        )

    def arithmetic(self, x):
        y = self.node(
            self.pick("Tanh", "Sigmoid", "Elu", "Softplus", "LeakyRelu", "Neg", "Erf"), "", x
        )
        other = self.pick(x, self.vector(self.channels, 1, 1), self.vector(1))
        return self.node(
            self.pick("Add", "Sub", "Mul", "Max"), "", *self.pick((y, other), (other, y))
        )

    def gated(self, x):
        pooled = self.node("GlobalAveragePool", "", x)
        gate = self.node("Sigmoid", "", self.conv(pooled, self.channels, "kernel_shape = [1, 1]"))
        return self.node("Mul", "", x, gate)

    def shuffled(self, x):
        groups = self.pick(*(count for count in (1, 2, 3, 4) if self.channels % count == 0))
        split = self.node("Reshape", "", x, self.constant([0, groups, self.channels // groups, -1]))
        swapped = self.node("Transpose", "perm = [0, 2, 1, 3]", split)
        return self.node("Reshape", "", swapped, self.node("Shape", "", x))

    def sliced(self, x):
        if self.pick(0, 1):
            return self.node("Transpose", "perm = [0, 1, 3, 2]", x)
        start, step = self.pick(0, 1, self.channels // 2) % self.channels, self.pick(1, 1, 2)
        self.channels = len(range(start, self.channels, step))
        return self.node(
            "Slice", "", x, *(self.constant([value]) for value in (start, 1000, 1, step))
        )

    def enlarged(self, x):
        if self.least_side > 12:
            return self.pooled(x)
        if self.pick(0, 1):
            mode = self.pick("nearest", "linear")
            return self.node(
                "Resize", f'mode = "{mode}"', x, "", self.constant(np.float32([1, 1, 2, 1.5]))
            )
        size, channels, self.channels = self.pick(2, 3, 4), self.channels, self.pick(5, 16)
        weight = self.constant(noise(channels, self.channels, size, size) / channels**0.5)
        return self.node(
            "ConvTranspose",
            f"strides = [2, {self.pick(1, 2)}], pads = [0, 0, {size - 2}, 1]",
            x,
            weight,
        )

    def attended(self, x):
        keys = self.node("Transpose", "perm = [0, 1, 3, 2]", self.node("Tanh", "", x))
        scores = self.node(
            "Mul", "", self.node("MatMul", "", x, keys), self.constant(np.float32(0.1))
        )
        return self.node("MatMul", "", self.node("Softmax", "", scores), x)

    def padded(self, x):
        pads = self.constant([0, 0, self.pick(0, 1), self.pick(0, 2), 0, 0, 1, self.pick(0, 1)])
        return self.windowed(self.node("Pad", f'mode = "{self.pick("constant", "edge")}"', x, pads))

    def classified(self, x):
        rows = self.node(
            "Flatten", "", self.node(self.pick("GlobalAveragePool", "GlobalMaxPool"), "", x)
        )
        return self.node("Gemm", "transB = 1", rows, self.vector(7, self.channels), self.vector(7))
