"""The int8 modes that need no data."""

from collections.abc import Collection, Sequence

import numpy as np

from nnport.backends.target import QuantizationScheme
from nnport.ir import Builder, Constant, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.precision import DYNAMIC_RANGE
from nnport.ir.rewriting import replace
from nnport.transforms.quantize.copies import Copy
from nnport.transforms.quantize.layers import Layer, owners_among
from nnport.transforms.quantize.rounding import Rounded, to_nearest


class WeightsOnly:
    """Weights are stored as int8, and everything is computed in float."""

    def __init__(self, graph: UGraph, layers: Sequence[Layer], scheme: QuantizationScheme) -> None:
        self.graph, self.layers, self.scheme = graph, layers, scheme
        self.names = [layer.name for layer in layers]
        self._owners = owners_among(layers)
        self._rounded: dict[Constant, Rounded] = {}

    def build(self, chosen: Collection[int]) -> UGraph:
        copy = Copy(self.graph)
        for part in sorted(chosen):
            self.quantize(self.layers[part], copy.operations[self.layers[part].operation])
        return copy.graph

    def nearest(self, layer: Layer) -> Rounded:
        """Layers that share their weights go on doing so."""
        if layer.weights not in self._rounded:
            owner = self._owners[layer.weights]
            limits_pairs = self.multiplies_integers(owner) and self.scheme.limits_weight_pairs
            self._rounded[layer.weights] = to_nearest(owner, limits_pairs)
        return self._rounded[layer.weights]

    def multiplies_integers(self, layer: Layer) -> bool:
        return False

    def quantize(self, layer: Layer, operation: OperationInfo) -> None:
        b, rounded = Builder(operation.graph, operation.origin), self.nearest(layer)
        if operation.kind == "Gather" and operation.input(1).constant is None and not layer.is_turned:
            rows, scales = (b.Gather(each, operation.input(1)) for each in (rounded.integers, rounded.scales[:, None]))
            replace(operation, b.Mul(b.cast(rows, dtypes.FLOAT32), scales))  # Only the rows read become floats.
        else:
            operation.set_input(layer.index, dequantized(b, rounded, self._owners[layer.weights].axis))


class Dynamic(WeightsOnly):
    """Matrix products also quantize their input, to its range in each run, and multiply integers."""

    def multiplies_integers(self, layer: Layer) -> bool:
        return layer.is_product and layer.operation.kind != "Conv"

    def quantize(self, layer: Layer, operation: OperationInfo) -> None:
        if not self.multiplies_integers(layer):
            super().quantize(layer, operation)
            return
        b, rounded = Builder(operation.graph, operation.origin), self.nearest(layer)
        x = operation.input(0)
        earlier = (each for each in x.consumers if each.kind == "DynamicQuantizeLinear" and each.graph is b.graph)
        shared = next((each.outputs for each in earlier), ())
        integers, scale, zero = shared or b.apply("DynamicQuantizeLinear", [x], outputs=3)
        weights, offset = b.constant(rounded.integers), None
        if not self.scheme.limits_weight_pairs:  # They are measured on kernels that would overflow on them as int8.
            weights, offset = b.constant(weights.value.view(np.uint8) ^ 128), np.uint8(128)
        if not layer.axis and layer.is_shared:  # The runtime transposes them when it loads the model.
            (weights,) = b.opaque(
                "Transpose", "", [weights], {"perm": (1, 0)}, [weights.type._replace(shape=weights.dims[::-1])]
            )
        elif not layer.axis:
            weights = b.Transpose(weights)
        product = b.cast(b.MatMulInteger(integers, weights, zero, offset), dtypes.FLOAT32)
        result, bias = b.Mul(product, b.Mul(scale, rounded.scales)), operation.optional_input(2)
        replace(operation, result if bias is None else b.Add(result, bias))

    def as_hybrid(self, chosen: Collection[int]) -> UGraph:
        """For a target whose kernels do all that themselves, wherever they meet float data and int8 weights."""
        graph = WeightsOnly(self.graph, self.layers, self.scheme).build(chosen)
        graph.metadata[DYNAMIC_RANGE] = "MatMul"
        return graph


def dequantized(b: Builder, rounded: Rounded, axis: int) -> TensorInfo:
    return b.DequantizeLinear(rounded.integers, rounded.scales, np.zeros(len(rounded.scales), np.int8), axis=axis)
