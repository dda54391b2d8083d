"""Reading a gate's input as an affine function, however its weights were split, joined or biased."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from nnport.errors import NotKnown
from nnport.ir import Array, Builder, Constant, OperationInfo, TensorInfo
from nnport.ir.analysis.pieces import piece

_MOST_STEPS = 32


class NoCell(NotKnown):
    """The operations compute something other than a standard cell."""


def require(condition: object) -> None:
    if not condition:
        raise NoCell("this is no standard recurrent cell")


def _constant(tensor: TensorInfo) -> Constant:
    if tensor.constant is None:
        raise NoCell(f"{tensor.label} is no constant")
    return tensor.constant


class Weights(NamedTuple):
    """A matrix [outputs, inputs]. One that is quantized has a scale and a zero point for each output."""

    values: Constant
    quantization: tuple[Constant, ...] = ()

    @staticmethod
    def stacked(b: Builder, gates: Sequence["Weights"]) -> "Weights":
        """The outputs of all these matrices."""
        require(len({each.values.dtype for each in gates}) == 1)
        parts = zip(*[(each.values, *each.quantization) for each in gates])
        values, *quantization = (_constant(b.Concat(*each, axis=0)) for each in parts)
        return Weights(values, tuple(quantization))

    @staticmethod
    def side_by_side(b: Builder, parts: Sequence["Weights"]) -> "Weights":
        """The matrix for the concatenation of these matrices' inputs."""
        if len(parts) == 1:
            return parts[0]
        require(len({(each.values.dtype, each.quantization) for each in parts}) == 1)
        return parts[0]._replace(values=_constant(b.Concat(*[each.values for each in parts], axis=1)))

    def operand(self, b: Builder) -> TensorInfo:
        """As LSTM and GRU take it, with an axis for the direction."""
        values = b.Unsqueeze(self.values, [0])
        if not self.quantization:
            return values
        if all(np.all(each.array() == each.array()[0]) for each in self.quantization):
            return b.DequantizeLinear(values, *[each.array()[0] for each in self.quantization])
        return b.DequantizeLinear(values, *self.quantization, axis=1)


class GateInput:
    """Some columns of a matrix, as: bias + sum(source @ weights.T) + sum(source * coefficients).

    The reading does not look into the tensors that are `opaque`, and raises NoCell where it cannot go on.
    """

    def __init__(self, b: Builder, width: int, opaque: Collection[TensorInfo] = ()) -> None:
        self.b, self.width, self.opaque = b, width, opaque
        self.bias: Array = np.zeros(width)
        self.products: dict[TensorInfo, Weights] = {}
        self.elementwise: dict[TensorInfo, Array] = {}
        self._steps = 0

    def add(self, tensor: TensorInfo, start: int, factor: Array) -> None:
        """Add a tensor's columns from `start` on, each times its factor."""
        if tensor.constant is not None:
            self.bias += factor * self._row(tensor, start)
            return
        self._steps += 1
        require(self._steps < _MOST_STEPS and tensor.rank == 2 and tensor.size(1) >= start + self.width)
        operation = tensor.producer
        if operation is None or tensor in self.opaque or not self._add_result(operation, tensor, start, factor):
            require(tensor.size(1) == self.width)
            self.elementwise[tensor] = self.elementwise.get(tensor, 0) + factor

    def _add_result(self, operation: OperationInfo, tensor: TensorInfo, start: int, factor: Array) -> bool:
        match operation.kind:
            case "Add" | "Sub" | "Sum":
                for index in range(len(operation.inputs)):
                    self.add(operation.input(index), start, -factor if index and operation.kind == "Sub" else factor)
            case "Mul" if any(operation.input(index).constant for index in (0, 1)):
                x, scale = sorted((operation.input(0), operation.input(1)), key=lambda each: each.constant is not None)
                self.add(x, start, factor * self._row(scale, start))
            case "Slice" | "Split" if (part := piece(tensor)) and part.axis == 1:
                self.add(part.source, start + part.start, factor)
            case "Gemm" | "MatMul":
                self._add_product(operation, start, factor)
            case _:
                return False
        return True

    def _row(self, constant: TensorInfo, start: int) -> Array:
        rows = np.atleast_2d(constant.value)
        require(np.all(rows == rows[0]))
        return rows[0] if rows.shape[1] == 1 else rows[0, start : start + self.width]

    def _add_product(self, product: OperationInfo, start: int, factor: Array) -> None:
        attrs, x = product.attrs, product.input(0)
        require(not attrs.get("transA") and x.rank == 2 and product.input(1).rank == 2)
        if addend := product.optional_input(2):
            self.add(addend, start, factor * attrs["beta"])
        joined = x.made_by("Concat")
        sources = [each for each in joined.inputs if each] if joined and joined.attrs["axis"] == 1 else [x]
        first = 0
        for source in sources:
            require(source not in self.products)
            last = first + source.size(1) if len(sources) > 1 else np.iinfo(np.int32).max
            self.products[source] = self._weights(product, (start, first), (start + self.width, last), factor)
            first = last

    def _weights(self, product: OperationInfo, starts: Sequence[int], ends: Sequence[int], factor: Array) -> Weights:
        b, matrix, output_axis = self.b, product.input(1), 0 if product.attrs.get("transB") else 1
        dequantize = matrix.made_by("DequantizeLinear")
        stored = _constant(dequantize.input(0) if dequantize else matrix)
        values = b.Slice(b.Transpose(stored, perm=(output_axis, 1 - output_axis)), starts, ends, [0, 1])
        factor = factor * product.attrs.get("alpha", 1)
        if dequantize is None:
            scaled = values if np.all(factor == 1) else b.Mul(values, factor[:, None].astype(values.dtype))
            return Weights(_constant(scaled))
        scale, zero_point = dequantize.input(1), dequantize.optional_input(2)
        is_per_output = scale.value.size == 1 or dequantize.attrs["axis"] == output_axis
        require(is_per_output and not dequantize.attrs["block_size"] and scale.dtype == matrix.dtype)
        zeros = np.broadcast_to(self._row(zero_point, starts[0]) if zero_point else 0, self.width)
        scales = Constant.of(self._row(scale, starts[0]) * factor, scale.dtype)
        return Weights(_constant(values), (scales, Constant.of(zeros.astype(stored.dtype))))
