"""Random quantized TFLite networks of the layers that microcontrollers run."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.frontends.tflite.building import Model, Tensor, const, options, result

NONE, RELU, RELU6 = (getattr(schema.ActivationFunctionType, name) for name in ("NONE", "RELU", "RELU6"))


class Network:
    """Each layer's result spreads over its whole range, so that a wrong rounding shows in the output."""

    def __init__(self, seed, dtype=np.int8, shape=None, depth=None, head=None):
        self.random, self.model, self.dtype = np.random.default_rng(seed), Model(), dtype
        self.shape = shape or (
            self.pick(1, 1, 1, 2),
            self.between(4, 20),
            self.between(1, 12),
            self.pick(1, 2, 3, 4, 8, 13),
        )
        x = self.model.main.input(self.values(self.shape), scale=self.scale(), zero=self.zero())
        for _ in range(self.between(2, 6) if depth is None else depth):
            x = self.pick(self.conv, self.conv, self.depthwise, self.depthwise, self.pool, self.residual)(x)
        head = head or self.pick(None, None, "dense", "classifier")
        self.model.main.finish(getattr(self, head)(x) if head else x)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def between(self, low, high):
        return int(self.random.integers(low, high, endpoint=True))

    def values(self, shape):
        limits = np.iinfo(self.dtype)
        return self.random.integers(limits.min, limits.max, shape, self.dtype, endpoint=True)

    def feeds(self, count):
        return [[self.values(self.shape)] for _ in range(count)]

    def scale(self):
        return np.float32(self.random.uniform(0.02, 0.06) / (256 if self.dtype == np.int16 else 1))

    def zero(self):
        return 0 if self.dtype == np.int16 else self.between(-60, 60)

    def add(self, name, inputs, settings, shape, like=None):
        grid = {"scale": like.scale, "zero": like.zero} if like else {"scale": self.scale(), "zero": self.zero()}
        return self.model.main.op(name, inputs, settings, result(self.dtype, shape, **grid))

    def parameters(self, x, shape, axis, is_per_channel=True):
        """Small weights have large multipliers."""
        channels, top = shape[axis], self.pick(127, 127, 127, 127, 2)
        norm = top * np.sqrt(np.prod(shape) / channels)
        scales = self.random.uniform(1, 2, channels if is_per_channel else 1) / norm
        if is_per_channel and self.dtype == np.int8 and self.pick(False, False, True):
            scales[0] = 1 / (x.scale * 2**30)  # Weights that all but vanished in training make for a huge bias.
        values = self.random.integers(-top, top, shape, np.int8, endpoint=True)
        bias = np.rint(self.random.uniform(-1, 1, channels) / (x.scale * scales))
        wide = np.int64 if self.dtype == np.int16 else np.int32
        return Tensor(values, "weights", scales, axis=axis), Tensor(bias.astype(wide), "bias", x.scale * scales)

    def window(self, x, is_same=False, dilates=True):
        """The kernel, the options, and the result's height and width."""
        sizes, is_valid = x.value.shape[1:3], not is_same and self.pick(False, False, True)
        strides = (1, 1) if is_same else (self.pick(1, 1, 2, 3), self.pick(1, 1, 2))
        dilations = [self.pick(1, 1, 1, 2) if dilates else 1 for _ in sizes]
        kernel = [self.between(1, min(5, (size - 1) // d + 1) if is_valid else 5) for size, d in zip(sizes, dilations)]
        counts = [-(-(n - is_valid * (k - 1) * d) // s) for n, k, d, s in zip(sizes, kernel, dilations, strides)]
        settings = {"padding": int(is_valid), "strideH": strides[0], "strideW": strides[1]}
        settings |= {"dilationHFactor": dilations[0], "dilationWFactor": dilations[1]} if dilates else {}
        return kernel, settings | {"fusedActivationFunction": self.pick(NONE, NONE, RELU, RELU6)}, counts

    def conv(self, x, is_same=False):
        (batch, *_, depth), (kernel, settings, sizes) = x.value.shape, self.window(x, is_same)
        channels = depth if is_same else self.pick(1, 3, 4, 6, 8, 16)
        parameters = self.parameters(x, (channels, *kernel, depth), 0)
        return self.add("CONV_2D", [x, *parameters], options("Conv2D", **settings), (batch, *sizes, channels))

    def depthwise(self, x, is_same=False):
        (batch, *_, depth), (kernel, settings, sizes) = x.value.shape, self.window(x, is_same)
        multiplier = 1 if is_same else self.pick(1, 1, 1, 2)
        parameters = self.parameters(x, (1, *kernel, depth * multiplier), 3)
        settings = options("DepthwiseConv2D", depthMultiplier=multiplier, **settings)
        return self.add("DEPTHWISE_CONV_2D", [x, *parameters], settings, (batch, *sizes, depth * multiplier))

    def pool(self, x):
        (batch, *_, depth), (kernel, settings, sizes) = x.value.shape, self.window(x, dilates=False)
        settings = options("Pool2D", filterHeight=kernel[0], filterWidth=kernel[1], **settings)
        return self.add(self.pick("AVERAGE_POOL_2D", "MAX_POOL_2D"), [x], settings, (batch, *sizes, depth), like=x)

    def residual(self, x):
        branch = self.pick(self.conv, self.depthwise)(self.conv(x, is_same=True), is_same=True)
        name, activation = self.pick("Add", "Add", "Sub"), self.pick(NONE, RELU)
        settings = options(name, fusedActivationFunction=activation, potScaleInt16=False)
        return self.add(name.upper(), [x, branch], settings, x.value.shape)

    def dense(self, x):
        batch, size, units = len(x.value), x.value[0].size, self.pick(2, 7, 12)
        flat = self.add("RESHAPE", [x, const([batch, size])], None, (batch, size), like=x)
        parameters = self.parameters(x, (units, size), 0, is_per_channel=self.pick(False, True))
        return self.add("FULLY_CONNECTED", [flat, *parameters], options("FullyConnected"), (batch, units))

    def classifier(self, x):
        mean = self.add("MEAN", [x, const([1, 2])], options("Reducer"), x.value.shape[::3])
        logits = self.dense(mean)
        if self.dtype == np.int16:
            return logits
        like = result(self.dtype, scale=1 / 256, zero=-128)
        return self.add("SOFTMAX", [logits], options("Softmax", beta=1.0), logits.value.shape, like)
