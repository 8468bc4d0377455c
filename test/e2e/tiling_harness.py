"""Seeded networks that can run in bands."""

import numpy as np
from onnx_harness import noise, save


class RandomNetwork:
    """Windows of every kind on an image of odd sizes, with branches that join again or leave."""

    def __init__(self, seed, height=None):
        self.random = np.random.default_rng(seed)
        self.lines, self.weights = [], {}
        self.shape = (
            1,
            3,
            height or int(self.random.integers(150, 260)),
            2 * self.pick(30, 45) + 1,
        )
        self.channels, self.least_side = 3, min(self.shape[2:])
        x = self.conv("x", self.pick(16, 24, 33), self.window(self.pick(1, 3, 7)))
        self.outputs = []
        for _ in range(self.pick(3, 5, 7)):
            x = self.pick(self.windowed, self.pooled, self.residual, self.inverted, self.joined)(x)
            if self.pick(0, 0, 0, 0, 1):
                self.outputs.append(x)
        self.outputs.append(self.conv(x, 2, "kernel_shape = [1, 1]"))

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def node(self, operator, attributes, *inputs):
        name = f"t{len(self.lines)}"
        settings = f"<{attributes}>" if attributes else ""
        self.lines.append(f"[{name}] {name} = {operator} {settings} ({', '.join(inputs)})")
        return name

    def window(self, size, *, keeps_size=False, dilates=True):
        is_roomy = self.least_side > 24
        dilation = self.pick(1, 1, 2) if dilates and is_roomy else 1
        stride = self.pick(1, 2, 2, 3) if is_roomy and not keeps_size else 1
        reach = (size - 1) * dilation
        before = [int(self.random.integers(min(reach, size - 1) + 1)) for _ in range(2)]
        if keeps_size or not is_roomy:
            before = [max(pad, reach - size + 1) for pad in before]
            after = [reach - pad for pad in before]
        else:
            after = [int(self.random.integers(size)) for _ in before]
            self.least_side = (self.least_side - reach) // stride
        dilations = f", dilations = {[dilation] * 2}" if dilates else ""
        sizes = f"kernel_shape = {[size] * 2}, strides = {[stride] * 2}"
        return f"{sizes}, pads = {before + after}{dilations}"

    def conv(self, x, filters, window, *, depthwise=False):
        size = int(window.partition("[")[2].partition(",")[0])
        depth, number = 1 if depthwise else self.channels, len(self.lines)
        self.weights[f"w{number}"] = (
            noise(filters, depth, size, size, seed=number) / size / depth**0.5
        )
        self.weights[f"b{number}"] = noise(filters, seed=number) / 4
        self.channels = filters
        groups = f", group = {filters}" if depthwise else ""
        return self.node("Conv", window + groups, x, f"w{number}", f"b{number}")

    def activated(self, x):
        return self.node(self.pick("Relu", "Relu", "HardSwish", "Abs"), "", x)

    def windowed(self, x):
        return self.activated(
            self.conv(x, self.pick(8, 20, 48), self.window(self.pick(1, 2, 3, 3)))
        )

    def pooled(self, x):
        window = f"{self.window(self.pick(2, 3), dilates=False)}, ceil_mode = {self.pick(0, 1)}"
        if self.pick(0, 1):
            return self.node("MaxPool", window, x)
        return self.node("AveragePool", f"{window}, count_include_pad = {self.pick(0, 1)}", x)

    def residual(self, x):
        channels = self.channels
        y = self.activated(self.conv(x, 48, self.window(3, keeps_size=True)))
        y = self.conv(y, channels, self.window(3, keeps_size=True))
        return self.activated(self.node("Add", "", x, y))

    def inverted(self, x):
        y = self.activated(self.conv(x, 72, self.window(1, keeps_size=True)))
        y = self.activated(self.conv(y, 72, self.window(self.pick(3, 5)), depthwise=True))
        return self.conv(y, 16, self.window(1, keeps_size=True))

    def joined(self, x):
        channels = self.channels
        y = self.conv(x, 12, self.window(3, keeps_size=True))
        self.channels += channels
        return self.node("Concat", "axis = 1", x, y)

    def save(self, is_open=False):
        outputs = ", ".join(f"float[] {name}" for name in self.outputs)
        body = "\n".join(self.lines)
        shape = f"[n, {self.shape[1]}, h, w]" if is_open else list(self.shape)
        save(f"(float{shape} x) => ({outputs}) {{ {body} }}", 19, **self.weights)
        return {"x": noise(*self.shape)}
