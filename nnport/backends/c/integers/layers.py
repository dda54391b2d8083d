"""Convolutions and dense layers on integers. The usual int8 ones have tuned kernels, each with its own layout."""

import math
from typing import NamedTuple

import numpy as np

from nnport.backends.c import syntax
from nnport.backends.c.integers.numbers import LIMIT, Fixed, Result, multiplier_for
from nnport.backends.c.kernel import Kernel, Reach, Site, Turns, add_kernel, rows_given
from nnport.backends.c.layers import Convolution, Layer, narrowest
from nnport.backends.c.windows import Sliding, add_sliding
from nnport.errors import Unsupported
from nnport.ir import Array, Builder, OperationInfo, TensorInfo, dtypes

_LARGEST_SUM = 2**46  # A multiplier of 16 bits still fits beside it.


class Products(NamedTuple):
    """A layer in steps of its products' scales."""

    layer: Layer
    x: Fixed
    weights: Array  # [taps and input channels, output channels], without a zero point.
    bias: Array
    scales: Array
    bias_error: float

    @staticmethod
    def of(layer: Layer, x: Fixed, bias: Array) -> "Products":
        if not x.is_stored or (quantized := layer.quantized_weights()) is None:
            raise Unsupported("its operands are not quantized")
        weights, weight_scales = quantized
        scales, single = x.scale * weight_scales.astype(float), (np.float32(x.scale) * weight_scales).astype(float)
        if single.min() < 1e-37 or not (np.abs(bias) < _LARGEST_SUM * single).all():
            raise Unsupported("its bias is too large for its scales")
        steps = np.rint(bias / single)  # A file's bias has the scales' product in float32,
        if layer.name == "Dense" and len(set(weight_scales)) == 1:  # and so has TFLite Micro's multiplier here.
            scales = single
        return Products(layer, x, weights, steps.astype(np.int64), scales, float(np.abs(steps * single - bias).max()))

    @property
    def swings(self) -> Array:
        """How far each channel's sum can be from its bias."""
        swings: Array = np.abs(self.weights).sum(axis=0, dtype=np.int64) * self.x.bound
        return swings

    @property
    def bounds(self) -> Array:
        return np.asarray(self.swings + np.abs(self.bias))

    def without_dead_channels(self, result: Result) -> "Products":
        """A channel whose weights all but vanished has a huge bias. If its result never changes, that is its bias."""
        ratios, limits = self.scales / result.scale, (result.low - result.zero, result.high - result.zero)
        low, high = (np.rint(ratios * (self.bias + side * self.swings) + side / 100).clip(*limits) for side in (-1, 1))
        is_dead = (low == high) & (self.bounds >= LIMIT)
        bias, scales = np.where(is_dead, 4 * low, self.bias), np.where(is_dead, result.scale / 4, self.scales)
        return self._replace(weights=self.weights * ~is_dead, bias=bias.astype(np.int64), scales=scales)


def integer_layer(b: Builder, products: Products, result: Result, sizes: tuple[int, ...]) -> TensorInfo:
    layer, x, weights, *_ = products = products.without_dead_channels(result)
    if products.bias_error > result.scale / 4 or products.bounds.max() >= _LARGEST_SUM:
        raise Unsupported("its sums do not fit integers")
    if x.integers.dtype == result.dtype == np.int8 and _fits_the_tuned_kernels(products):
        if layer.window.is_depthwise:
            return add_sliding(b, layer.name, _Depthwise(products, result), [x.integers], result.dtype, sizes)
        if np.ptp(weights) < 2**8 and layer.name == "Dense" and layer.window.height == 1:
            return add_kernel(b, layer.name, _Dense(products, result), [x.integers], result.dtype, sizes)
        if np.ptp(weights) < 2**8:
            return add_sliding(b, layer.name, _Conv(products, result), [x.integers], result.dtype, sizes)
    return _of_any_types(b, products, result, sizes)


def _fits_the_tuned_kernels(products: Products) -> bool:
    """On the way they hold other sums than the final ones, and larger ones if the weights need an offset."""
    weights = products.weights
    surplus = 0 if weights.min() >= -128 and weights.max() < 128 else len(weights) * 2**18
    return bool(
        np.abs(weights).max() < 2**8 and (products.bounds + products.swings // 64).max() + surplus < 2**31 - 2**10
    )


def _of_any_types(b: Builder, products: Products, result: Result, sizes: tuple[int, ...]) -> TensorInfo:
    """It rounds once. From int16 to int16, the multiplier is TFLite Micro's, which has 15 bits."""
    layer, x, weights, bias, scales, _ = products
    largest = int(products.bounds.max())
    sums = dtypes.INT32 if largest < 2**31 else dtypes.INT64
    is_like_tflite = x.integers.dtype == result.dtype == np.int16 and not result.ties_to_even
    bits = 15 if is_like_tflite else min(31, 62 - largest.bit_length())
    multipliers = []
    for multiplier, exponent in map(multiplier_for, scales / result.scale):
        if exponent >= bits:
            raise Unsupported("its scales are too far apart")
        multipliers.append([min((2 * multiplier + 2 ** (31 - bits)) >> (32 - bits), 2**bits - 1), bits - exponent])
    stored = b.constant(narrowest(weights))
    fields = {"bias": bias.astype(sums), "multipliers": np.array(multipliers, np.int32)}
    types = x.integers.dtype, stored.dtype, sums, result.dtype
    kernel = Convolution(
        layer.window, types, **fields, input_zero=x.zero, **result.fields(), ties_to_even=int(result.ties_to_even)
    )
    return add_sliding(b, layer.name, kernel, [x.integers, stored], result.dtype, sizes)


class _Requantization:
    """What the tuned kernels share: the weights in int8, and how each channel's sum becomes a result."""

    def __init__(self, products: Products, result: Result, fits_any_weights: bool = False) -> None:
        low, high = int(products.weights.min()), int(products.weights.max())
        self.offset = 0 if fits_any_weights else high - 127 if high > 127 else min(low + 128, 0)
        self.weights = products.weights - self.offset
        multipliers, exponents = np.array([multiplier_for(each) for each in products.scales / result.scale]).T
        bias = products.bias - products.x.zero * products.weights.sum(axis=0, dtype=np.int64)
        self.channels = np.stack([bias, 2 * multipliers - 2**32, -1 - exponents], axis=1).astype(np.int32)
        fields = {"input_zero": products.x.zero, "weight_offset": self.offset, **result.fields()}
        fields |= {"has_large_multipliers": int(exponents.max() >= 0), "ties_to_even": int(result.ties_to_even)}
        self.definition = syntax.structure("quantization", "rounding", **fields)


def _filled_up(values: Array, axis: int) -> Array:
    """With zeros, to a multiple of four."""
    return np.pad(values, [(0, -size % 4 * (at == axis)) for at, size in enumerate(values.shape)])


class _Conv(Sliding):
    function, pixels_at_once = "conv_int8", 2

    def __init__(self, products: Products, result: Result) -> None:
        super().__init__(w := products.layer.window)
        self._requantization = own = _Requantization(products, result)
        run = w.channels // w.groups * (w.kernel_width if w.groups == w.dilation_x == 1 else 1)
        runs = own.weights.reshape(-1, run, w.groups, w.output_channels // w.groups)
        padded = _filled_up(_filled_up(runs, 1), 3)
        quads = padded.reshape(-1, 2, 2, w.groups, padded.shape[3] // 4, 2, 2)
        self._weights = quads.transpose(3, 4, 0, 2, 5, 1, 6).astype(np.int8)
        self._channels = _filled_up(own.channels.reshape(w.groups, -1, 3), 1).reshape(-1, 3)
        self._channels[:, 0] -= own.offset * products.x.zero * (-run % 4) * len(runs)  # What fills up the runs.
        self.scratch_bytes = 16 * len(quads)

    def arguments(self, site: Site, x: str) -> tuple[list[str], list[str]]:
        tables = site.table("weights", self._weights, in_words=True), site.table("channels", self._channels, "channel")
        return self._requantization.definition, ["&rounding", x, *tables, site.scratch("word")]


class _Depthwise(Sliding):
    function = "depthwise_int8"

    def __init__(self, products: Products, result: Result) -> None:
        super().__init__(products.layer.window)
        self._requantization = _Requantization(products, result, fits_any_weights=True)
        taps, channels = products.weights.shape
        self._weights = _filled_up(products.weights, 1).reshape(taps, -1, 2, 2).transpose(1, 0, 3, 2).astype(np.int16)
        self.scratch_bytes = 4 * taps + channels

    def arguments(self, site: Site, x: str) -> tuple[list[str], list[str]]:
        tables = (
            site.table("weights", self._weights, in_words=True),
            site.table("channels", self._requantization.channels, "channel"),
        )
        return self._requantization.definition, ["&rounding", x, *tables, site.scratch("word")]


class _Dense(Kernel):
    def __init__(self, products: Products, result: Result) -> None:
        self._requantization = _Requantization(products, result)
        self._length, self._outputs = products.weights.shape
        rows, blocked = _filled_up(self._requantization.weights, 0).T, self._outputs // 4 * 4
        blocks = rows[:blocked].reshape(-1, 4, math.ceil(self._length / 4), 4).transpose(0, 2, 1, 3)
        self._weights = np.concatenate([blocks.reshape(-1), rows[blocked:].reshape(-1)]).astype(np.int8)
        self._dsp_bias = (self._requantization.channels[:, 0] - (rows[:, ::2] * rows[:, 1::2]).sum(1)).astype(np.int32)

    def turns(self, op: OperationInfo) -> Turns | None:
        count = rows_given(op.input(0))
        is_divisible = count and not self._length % (4 * count)
        return Turns(count, [Reach(count)], False, 4 * self._outputs) if count and is_divisible else None

    def code(self, site: Site) -> list[str]:
        x, parts = site.op.input(0), site.turns.number if site.turns else 1
        tables = {
            "weights": site.table("weights", self._weights, in_words=True),
            "channels": site.table("channels", self._requantization.channels, "channel"),
            "dsp_bias": site.table("dsp_bias", self._dsp_bias),
        }
        sizes = {"length": self._length // parts, "parts": parts, "outputs": self._outputs}
        data = [site.pointer(x), "0", "NULL"]
        if site.turns:
            data = [site.at_row(x, sizes["length"]), "row", site.scratch("int32_t")]
        call = syntax.call("dense_int8", "&layer", "&rounding", *data, site.pointer(site.op.output))
        return [*syntax.structure("dense_layer", "layer", **sizes, **tables), *self._requantization.definition, *call]
