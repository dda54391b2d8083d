"""Which activations are quantized, so that the target runs the layers in its integer kernels."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from nnport.backends.target import QuantizationScheme
from nnport.ir import OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.operands import same_shape, sole_consumer
from nnport.ir.ops import families

_Ops = Collection[OperationInfo]


class Clamp(NamedTuple):
    """A tensor after the Relu, or the Clip from 0, that is its only reader. Quantizing from 0 up does the same."""

    result: TensorInfo
    ceiling: float = math.inf


class Placement:
    """The tensors to quantize for some layers, first to last."""

    def __init__(
        self, graph: UGraph, scheme: QuantizationScheme, layers: _Ops, with_ports: bool, float_results: _Ops = ()
    ) -> None:
        self.scheme = scheme
        self.tensors: dict[TensorInfo, None] = {}
        self.moved_from: dict[TensorInfo, TensorInfo] = {}  # These keep the parameters of their source.
        self.kernels: dict[TensorInfo, OperationInfo] = {}  # These come out of an operation as integers.
        self.readers = set(layers)  # The operations that take integers.
        order = graph.topological_order()
        ports = [
            x
            for x in (*graph.plain_inputs, *graph.plain_outputs)
            if with_ports and layers and x.dtype == dtypes.FLOAT32 and x.uses
        ]
        inputs = {*ports, *[layer.input(0) for layer in layers]}  # These are quantized wherever they come from.
        wanted = self._leading_to(inputs, layers, order)
        self.tensors.update({tensor: None for tensor in graph.inputs if tensor in inputs})
        for operation in order:
            if operation in layers:
                kernel = _with_bias(operation) if scheme.is_integer_only else operation
                result = clamped(kernel.output).result
                is_conv = operation.kind == "Conv" and operation not in float_results
                # An integer convolution needs a quantized result.
                if is_conv or scheme.is_integer_only or result in wanted:
                    self.kernels[result] = kernel
            elif (operands := self._operands(operation)) and all(each in self.tensors for each in operands):
                self._pass_on(operation, wanted)
            self.tensors.update({t: None for t in operation.outputs if t in inputs or t in self.kernels})

    def _pass_on(self, operation: OperationInfo, wanted: set[TensorInfo]) -> None:
        is_move = operation.kind not in self.scheme.rescaling
        for result in operation.outputs if is_move else [clamped(operation.output).result]:
            if result in wanted:
                self.readers.add(operation)
                self.kernels[result] = operation
                if is_move:
                    self.moved_from[result] = self.moved_from.get(operation.input(0), operation.input(0))

    def _operands(self, operation: OperationInfo) -> list[TensorInfo]:
        """What an operation between layers takes as integers, if it can."""
        kind, attrs = operation.kind, operation.attrs
        if kind in self.scheme.rescaling:
            if not self.scheme.is_integer_only:
                return operation.reads()
            return [x for x in operation.reads() if x.constant is None or not np.isfinite(x.value).all()]
        modes = ("nearest", "linear") if self.scheme.is_integer_only else ("nearest",)
        if kind == "Resize" and (attrs["mode"] not in modes or "crop" in attrs["coordinate_transformation_mode"]):
            return []
        return [operation.input(0)] if kind in self.scheme.sharing or kind in families.RESHAPES else []

    def _leading_to(self, ends: set[TensorInfo], layers: _Ops, order: list[OperationInfo]) -> set[TensorInfo]:
        """The tensors from which integers could reach these."""
        wanted = set(ends)
        for operation in (each for each in reversed(order) if each not in layers):
            if any(tensor in wanted or clamped(tensor).result in wanted for tensor in operation.outputs):
                wanted.update(each for each in self._operands(operation) if each.dtype == dtypes.FLOAT32)
        return wanted


def _with_bias(layer: OperationInfo) -> OperationInfo:
    """The Add that gives a MatMul its bias, if there is one, is part of its kernel."""
    add = sole_consumer(layer.output, "Add") if layer.kind == "MatMul" else None
    biases = (
        [x for x in add.reads() if x.constant and x.sizes[-1:] == (x.constant.size,) == layer.output.dims[-1:]]
        if add
        else []
    )
    return add if add and biases and same_shape(add.output, layer.output) else layer


def clamped(tensor: TensorInfo) -> Clamp:
    reader = sole_consumer(tensor, "Clip", "Relu")
    if reader is None:
        return Clamp(tensor)
    if reader.kind == "Clip":
        low, high = reader.optional_input(1), reader.optional_input(2)
        if low is None or low.constant is None or low.value != 0 or (high and (not high.constant or high.value <= 0)):
            return Clamp(tensor)
        return Clamp(reader.output, float(high.value.item()) if high else math.inf)
    cap = sole_consumer(reader.output, "Min")  # Equalizing makes a Relu and a Min of a Clip.
    if cap and len(cap.inputs) == 2 and cap.input(1).constant and cap.input(1).value.min() > 0:
        return Clamp(cap.output, float(cap.input(1).value.min())) if cap.output.shape == tensor.shape else Clamp(tensor)
    return Clamp(reader.output)


def last_layers(graph: UGraph, layers: _Ops) -> list[OperationInfo]:
    """Those whose results no other layer reads."""
    feeding: set[TensorInfo] = set()
    for operation in reversed(graph.topological_order()):
        if operation in layers or (operation.kind != "Shape" and not feeding.isdisjoint(operation.outputs)):
            feeding.update(operation.reads())
    return [layer for layer in layers if layer.output not in feeding]
