"""Static int8: 8-bit activations with calibrated ranges, int8 weights and int32 biases."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnport import progress
from nnport.backends.target import QuantizationScheme
from nnport.errors import NnportError
from nnport.ir import Array, Builder, Constant, OperationInfo, TensorInfo, UGraph
from nnport.ir.analysis.operands import sole_consumer
from nnport.ir.analysis.quantization import QuantParams
from nnport.ir.analysis.traversal import source_of
from nnport.transforms.quantize import rounding
from nnport.transforms.quantize.bench import Bench
from nnport.transforms.quantize.copies import Copy
from nnport.transforms.quantize.equalization import equalized
from nnport.transforms.quantize.layers import Layer
from nnport.transforms.quantize.placement import Placement, clamped, last_layers
from nnport.transforms.quantize.statistics import STEPS, Histogram, Moments
from nnport.transforms.quantize.weights import WeightsOnly, dequantized

_PATCHES_PER_SAMPLE = 256
_LARGEST_BIAS = 2**30  # Half of int32; the products are added to it.
_HEADROOM = 1.25  # For inputs that reach further than the calibration samples.
_FLOAT_ENDS = 0.1  # The share of the multiplications up to which the last convolutions keep a float result.
_WITH_CONSTANTS = ("Add", "Mul", "PRelu", "Sub")
# Beyond these bounds, an activation function's result hardly changes.
_SATURATION = {"HardSwish": (-3, math.inf), "Relu": (0, math.inf), "Sigmoid": (-12, 12), "Tanh": (-6, 6)}


class _Fitted(NamedTuple):
    weights: rounding.Rounded
    bias: Array | None


class Static(WeightsOnly):
    """Layers for which there is no integer kernel, or which are inside a loop or a branch, get int8 weights only."""

    def __init__(
        self, graph: UGraph, layers: Sequence[Layer], scheme: QuantizationScheme, bench: Bench, with_ports: bool
    ) -> None:
        integer = [layer for layer in layers if layer.is_product and layer.operation.graph is graph]
        copy = equalized(
            graph, integer, Placement(graph, scheme, {each.operation for each in integer}, with_ports).tensors, bench
        )
        copied = [replace(layer, operation=copy.operations[layer.operation]) for layer in layers]
        super().__init__(copy.graph, copied, scheme)
        self.names = [layer.name for layer in layers]
        integer = [new for old, new in zip(layers, self.layers) if old in integer]
        self._placement = Placement(self.graph, scheme, {layer.operation for layer in integer}, with_ports)
        self.with_ports = with_ports
        histograms, moments = self._calibrate(integer, bench)
        self._qparams = {x: _calibrated(x, histogram, scheme) for x, histogram in histograms.items()}
        self.work = {layer: _multiplications(layer, histograms) for layer in integer}
        self._float_results = [] if with_ports or scheme.is_integer_only else self._cheap_ends()
        self._fitted: dict[Layer, _Fitted] = {}
        with progress.step("Rounding the weights", len(integer)) as advance:
            for layer in integer:
                self._fitted[layer] = self._fit(layer, moments.pop(layer))
                advance()

    def multiplies_integers(self, layer: Layer) -> bool:
        return layer.is_product and layer.operation.graph is self.graph

    def _calibrate(self, layers: list[Layer], bench: Bench) -> tuple[dict[TensorInfo, Histogram], dict[Layer, Moments]]:
        histograms = {tensor: Histogram() for tensor in self._placement.tensors}
        moments = {each: Moments(each.groups, each.weights.size // each.weights.shape[each.axis]) for each in layers}
        random = np.random.default_rng(0)
        for values in bench.watch(self.graph, list(histograms), "Calibrating"):
            for tensor, histogram in histograms.items():
                histogram.add(values[tensor])
                if not histogram.is_finite:
                    raise NnportError(f"on the calibration data, {tensor.label} has NaN or infinite values")
            for layer in layers:
                if values[layer.x].size:
                    moments[layer].add(layer.patches(values[layer.x], _PATCHES_PER_SAMPLE, random))
        return histograms, moments

    def _cheap_ends(self) -> list[OperationInfo]:
        """The last layers, unless they do much of the work. Rounding their results would go straight to the outputs."""
        work = {layer.operation: count for layer, count in self.work.items()}
        last = [each for each in last_layers(self.graph, work) if each.kind == "Conv"]
        return last if sum(map(work.__getitem__, last)) <= _FLOAT_ENDS * sum(work.values()) else []

    def _fit(self, layer: Layer, moments: Moments) -> _Fitted:
        bias, limits_pairs = layer.bias, self.scheme.limits_weight_pairs
        sources = layer.x, self._placement.moved_from.get(layer.x, layer.x)
        x_scale = min(self._qparams[each].scalars[0] for each in sources)
        least = 0.0 if bias is None else np.abs(bias) / x_scale / _LARGEST_BIAS
        if not layer.is_shared:
            weights = rounding.with_feedback(layer, moments, limits_pairs, least, is_centred=bias is not None)
        elif ((weights := self.nearest(layer)).scales < least).any():
            weights = rounding.to_nearest(layer, limits_pairs, least)
        if bias is None:
            return _Fitted(weights, bias)
        real = layer.as_matrices(weights.integers.array()) * weights.scales.reshape(layer.groups, -1, 1)
        lost = (layer.as_matrices(layer.weights.array()) - real) @ moments.means[..., np.newaxis].astype(np.float32)
        return _Fitted(weights, bias + lost.reshape(-1))

    def build(self, chosen: Collection[int]) -> UGraph:
        copy, layers = Copy(self.graph), [self.layers[part] for part in sorted(chosen)]
        integer = {layer.operation for layer in layers if layer in self._fitted}
        placement = Placement(self.graph, self.scheme, integer, self.with_ports, self._float_results)
        by_tensor = {tensor: self._qparams[placement.moved_from.get(tensor, tensor)] for tensor in placement.tensors}
        readers = {copy.operations[each] for each in placement.readers}
        for tensor, qparams in by_tensor.items():
            kernel = placement.kernels.get(tensor)
            _quantize_tensor(copy.graph, copy.tensors[tensor], qparams, kernel and copy.operations[kernel], readers)
        for operation in copy.graph.find(*_WITH_CONSTANTS) if self.scheme.is_integer_only else ():
            if operation in readers:
                _quantize_constants(operation, self.scheme.activations)
        for layer in layers:
            if layer in self._fitted:
                _quantize_layer(copy.operations[layer.operation], layer.axis, self._fitted[layer], by_tensor[layer.x])
            else:
                self.quantize(layer, copy.operations[layer.operation])
        copy.graph.prune()
        return copy.graph


def _calibrated(tensor: TensorInfo, histogram: Histogram, scheme: QuantizationScheme) -> QuantParams:
    if (kernel := tensor.made_by(*scheme.fixed_ranges)) is not None:
        start = scheme.fixed_ranges[kernel.kind]
        return _covering(start, start + (1 - start) * STEPS / (STEPS + 1), scheme.activations)
    reader = sole_consumer(tensor)
    low, high = _SATURATION.get(reader.kind if reader else "", (-math.inf, math.inf))
    clamp = tensor.made_by("Clip", "Min")
    if clamp and (ceiling := clamp.optional_input(2 if clamp.kind == "Clip" else 1)) and ceiling.constant:
        high = min(high, max(0.0, float(ceiling.value.min())))
    headroom = _HEADROOM if source_of(tensor, ["Transpose"]).producer else 1  # An input's range is usually fixed.
    return _covering(*histogram.best_range(low, high, headroom), scheme.activations)


def _covering(low: float, high: float, dtype: str) -> QuantParams:
    scale = max((high - low) / STEPS, 1e-12)
    return QuantParams(Constant.of(scale, np.float32), Constant.of(round(-low / scale) + np.iinfo(dtype).min, dtype))


def _multiplications(layer: Layer, histograms: dict[TensorInfo, Histogram]) -> float:
    """Over all the calibration samples."""
    is_conv = layer.operation.kind == "Conv"
    tensor, axis = (clamped(layer.operation.output).result, 0) if is_conv else (layer.x, 1 - layer.axis)
    return histograms[tensor].total * layer.weights.size / layer.weights.shape[axis]


def _quantize_tensor(
    graph: UGraph, tensor: TensorInfo, qparams: QuantParams, kernel: OperationInfo | None, readers: set[OperationInfo]
) -> None:
    """What an integer kernel writes exists only as integers. Of any other tensor, float operations read the floats."""
    source, spared = tensor, [] if kernel else [each for each in tensor.consumers if each not in readers]
    scale, zero = qparams.scalars
    highest = scale * (np.iinfo(qparams.zero_point.dtype).max - zero)
    if kernel and tensor not in kernel.outputs and highest <= clamped(kernel.output).ceiling * (1 + 1e-6):
        source = kernel.output
    b = Builder(graph, tensor.producer.origin if tensor.producer else ())
    result = b.DequantizeLinear(b.QuantizeLinear(source, *qparams[:2]), *qparams[:2])
    for user, index in list(tensor.uses):
        if user not in (*spared, *b.created):
            user.set_input(index, result)
    if kernel:
        result.inherit(tensor)
        tensor.name = ""


def _quantize_constants(operation: OperationInfo, dtype: str) -> None:
    b = Builder(operation.graph, operation.origin)
    for index, x in enumerate(operation.reads()):
        if x.constant is not None:
            parameters = _covering(float(x.value.min(initial=0)), float(x.value.max(initial=0)), dtype)[:2]
            operation.set_input(index, b.DequantizeLinear(b.QuantizeLinear(x, *parameters), *parameters))


def _quantize_layer(operation: OperationInfo, axis: int, fitted: _Fitted, qparams: QuantParams) -> None:
    b = Builder(operation.graph, operation.origin)
    operation.set_input(1, dequantized(b, fitted.weights, axis))
    if fitted.bias is not None:
        scales = fitted.weights.scales * qparams.scale.array()
        bias = b.DequantizeLinear(np.rint(fitted.bias / scales).astype(np.int32), scales, axis=0)
        operation.set_inputs([*operation.inputs[:2], bias])
