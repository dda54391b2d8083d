"""Replacing each QuantizeLinear by the integer kernels that give its result.

Those of an ONNX source round as ONNX defines it, and any other's as TFLite Micro does. Where no integers compute
a result to within a step, it stays in float.
"""

import contextlib
import math
from collections.abc import Callable

import numpy as np

from nnport.backends.c import syntax
from nnport.backends.c.integers.fixed_point import MOVES, FixedPoint, as_stored, averaged_axes, total, usual_qparams
from nnport.backends.c.integers.layers import Products, integer_layer
from nnport.backends.c.integers.numbers import Fixed, Result, multiplier_for, rescaled
from nnport.backends.c.integers.tables import looked_up, tabulated
from nnport.backends.c.kernel import Call, add_kernel
from nnport.backends.c.layers import LAYERS, clamp_of, layer_ending_in, real_values
from nnport.backends.c.mappings.reductions import along_rows
from nnport.backends.c.nests import elementwise
from nnport.backends.c.pools import AveragePool
from nnport.backends.c.resizing import Bilinear
from nnport.backends.c.windows import add_sliding
from nnport.errors import Unsupported
from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.costs import elements
from nnport.ir.analysis.traversal import source_of, upstream
from nnport.ir.ops import families
from nnport.ir.rewriting import joined_origins

_LONGEST_WAY = 48
_LARGEST_ERROR = 1 / 4  # In steps of a result. Rounding twice adds at most three more quarters.
# The inputs from which these operators pick their elements. Quantizing is monotonic, so it can come first.
_PICKING: dict[str, slice] = {
    **dict.fromkeys(MOVES, slice(1)),
    **dict.fromkeys(["Concat", "Max", "Min"], slice(None)),
    "Pad": slice(0, 3, 2),
    "Where": slice(1, 3),
}


def use_integers(graph: UGraph) -> None:
    quantizer = _Quantizer()
    for op in [each for each in graph.walk(in_order=True) if each.kind == "QuantizeLinear"]:
        with contextlib.suppress(Unsupported):
            if qparams := usual_qparams(op):
                result = Result.of(qparams, ties_to_even=graph.is_from_onnx)
                op.graph.substitute(op.output, quantizer.quantized(op.input(0), result, op))
    for op in list(graph.walk(in_order=True)):
        with contextlib.suppress(Unsupported):
            _decide_on_integers(op, quantizer)
    graph.prune()


def _decide_on_integers(op: OperationInfo, q: "_Quantizer") -> None:
    """For the operators that give plain integers or booleans."""
    if op.kind in families.COMPARISONS and (table := tabulated(op.output)):
        op.graph.substitute(op.output, looked_up(Builder(op.graph, op.origin), *table, op.output.sizes))
    elif op.kind == "Cast" and dtypes.is_integer(op.output.dtype) and op.input(0).made_by("Round"):
        op.set_input(0, q.whole(op.input(0)))
    elif op.kind in ("ArgMax", "ArgMin") and source_of(op.input(0), MOVES).made_by("DequantizeLinear"):
        op.set_input(0, q.stored(op.input(0)).integers)


class _Quantizer:
    def __init__(self) -> None:
        self.fixed = FixedPoint()
        self._known: dict[tuple[TensorInfo, Result], TensorInfo] = {}

    def stored(self, x: TensorInfo) -> Fixed:
        if not (found := self.fixed(x)).is_stored:
            raise Unsupported("its input is not quantized")
        return found

    def whole(self, x: TensorInfo) -> TensorInfo:
        """Floats that are whole numbers, as int32."""
        if (found := self.fixed(x))[1:3] != (1, 0) or found.error:
            raise Unsupported("its input is not exact")
        return found.integers

    def quantized(self, x: TensorInfo, result: Result, reader: OperationInfo, depth: int = 0) -> TensorInfo:
        if (x, result) not in self._known:
            self._known[x, result] = self._build(x, result, x.producer or reader, depth + 1)
        return self._known[x, result]

    def _build(self, x: TensorInfo, result: Result, op: OperationInfo, depth: int) -> TensorInfo:
        b = Builder(op.graph, op.origin)
        if (values := real_values(x)) is not None:
            return b.constant(result.rounded(values))
        if x.producer is None or depth > _LONGEST_WAY:
            raise Unsupported("it is computed from floats")
        if bounds := clamp_of(op):
            return self.quantized(op.input(0), result.within(*bounds), op, depth)
        table = tabulated(x) if op.kind in families.ELEMENTWISE else None
        if op.kind in _PICKING and not table and not _is_stored_as(x, result):
            inputs = list(op.inputs)
            if op.kind == "Pad":
                inputs[2:3] = [op.optional_input(2) or b.constant(0.0)]
            picked = inputs[_PICKING[op.kind]]
            inputs[_PICKING[op.kind]] = [each and self.quantized(each, result, op, depth) for each in picked]
            return b.repeat(op, inputs)[op.outputs.index(x)]
        with contextlib.suppress(Unsupported):
            if op.kind in _KERNELS and (y := _KERNELS[op.kind](b, self, op, result)):
                return y
        if table:
            return looked_up(b, table[0], result.rounded(table[1]), x.sizes)
        if (fixed := self.fixed(x)).error > _LARGEST_ERROR * result.scale:
            raise Unsupported("fixed point is not exact enough")
        return _requantized(b, fixed, result)


def _is_stored_as(x: TensorInfo, result: Result) -> bool:
    """Whether a tensor is only moved from integers that are quantized so, which other readers may then share."""
    sources = (each.producer for each in upstream([x], ["DequantizeLinear"]) if each.dtype == x.dtype)
    return all(op and (op.kind in MOVES | {"Concat"} or _gives(op, result)) for op in sources)


def _gives(op: OperationInfo, result: Result) -> bool:
    stored = as_stored(op) if op.kind == "DequantizeLinear" else None
    return stored is not None and (stored.scale, stored.zero, stored.integers.dtype) == result[:3]


def _requantized(b: Builder, x: Fixed, result: Result) -> TensorInfo:
    if (x.scale, x.zero, x.integers.dtype) == result[:3] and not result.is_clamped:
        return x.integers
    return elementwise(b, result.rescaled(x.centred(), x.scale / result.scale), result.dtype, x.integers)


def _layer(b: Builder, q: _Quantizer, op: OperationInfo, result: Result) -> TensorInfo | None:
    source, layer = layer_ending_in(op) or (op, None)
    if layer is None or (bias := layer.constant_bias()) is None:
        return None
    b.origin = joined_origins([source, op])
    return integer_layer(b, Products.of(layer, q.stored(layer.x), bias), result, op.output.sizes)


def _add(b: Builder, q: _Quantizer, op: OperationInfo, result: Result) -> TensorInfo | None:
    if layer_ending_in(op):
        return _layer(b, q, op, result)
    operands = list(map(q.stored, op.reads()))
    bits = 20 if all(x.integers.dtype == np.int8 for x in operands) else 15 - any(x.zero for x in operands)
    unit = 2 * max(x.scale for x in operands)
    if unit / 2**bits > _LARGEST_ERROR * result.scale:
        return None
    left, right = (
        elementwise(b, rescaled(f"{x.centred()} * {2**bits}", x.scale / unit), dtypes.INT32, x.integers)
        if x.scale != unit / 2
        else elementwise(b, f"{x.centred()} * {2 ** (bits - 1)}", dtypes.INT32, x.integers)
        for x in operands
    )
    text = result.rescaled("{0} + {1}" if op.kind == "Add" else "{0} - {1}", unit / (2**bits * result.scale))
    return elementwise(b, text, result.dtype, left, right)


def _multiply(b: Builder, q: _Quantizer, op: OperationInfo, result: Result) -> TensorInfo | None:
    left, right = map(q.stored, op.reads())
    if left.bound * right.bound >= 2**30:
        return None
    ratio = np.float32(left.scale) * np.float32(right.scale) / np.float32(result.scale)
    text = result.rescaled(f"{left.centred(0)} * {right.centred(1)}", float(ratio))
    return elementwise(b, text, result.dtype, left.integers, right.integers)


def _average_pool(b: Builder, q: _Quantizer, op: OperationInfo, result: Result) -> TensorInfo | None:
    if (x := q.stored(op.input(0))).integers.dtype != result.dtype:
        return None
    fields = {"input_zero": x.zero, **result.fields()}
    if result.ties_to_even or (x.scale, x.zero) != result[:2]:
        if not 2**-16 < x.scale / result.scale < 2**10:
            return None
        fields["multiplier"], fields["exponent"] = multiplier_for(x.scale / result.scale / 4096)
    kernel = AveragePool(op, result.dtype, **fields)
    return add_sliding(b, "AveragePool", kernel, [x.integers], result.dtype, op.output.sizes)


def _mean(b: Builder, q: _Quantizer, op: OperationInfo, result: Result) -> TensorInfo | None:
    x, count = q.stored(op.input(0)), elements(op.input(0)) // max(elements(op.output), 1)
    if result.ties_to_even or (sums := total(b, x, averaged_axes(op), op.output.sizes)).error:
        return None
    if op.kind == "NhwcGlobalAveragePool" and (x.scale, x.zero) == result[:2]:
        text = result._replace(zero=0).saturated(f"round_divide({{0}}, {count})")
        return elementwise(b, text, result.dtype, sums.integers)
    multiplier, exponent = multiplier_for(x.scale / result.scale)
    shift = min(count.bit_length() - 1, 31 + exponent)
    text = f"rescale({sums.centred()}, {(multiplier << shift) // count}, {exponent - shift})"
    return elementwise(b, result.saturated(text), result.dtype, sums.integers)


def _softmax(b: Builder, q: _Quantizer, op: OperationInfo, result: Result) -> TensorInfo | None:
    x, length = q.stored(op.input(0)), op.output.size(op.attrs["axis"])
    sum_bits = max(length.bit_length(), 12)
    # Each term of the sum is rounded, and all may be so the same way.
    if not (2**-20 < result.scale <= 1 and 0 < length * 2.0 ** (sum_bits - 32) < result.scale):
        return None
    fields = dict(zip(("multiplier", "exponent"), multiplier_for(x.scale * 2**26)))
    fields["least_difference"] = -min(math.floor(31 * 2.0 ** (26 - fields["exponent"])), 2**16)
    fields["output_multiplier"], fields["output_exponent"] = multiplier_for(1 / result.scale)
    setup = syntax.structure("softmax_quantization", "rounding", **fields, sum_bits=sum_bits, **result.fields())
    function = f"softmax_{syntax.suffix(x.integers.dtype)}_{syntax.suffix(result.dtype)}"

    def build(data: TensorInfo, rows: int, length: int) -> TensorInfo:
        call = Call(function, "&rounding", "{0}", "{1}", rows, length, setup=setup, in_place=data.dtype == result.dtype)
        return add_kernel(b, "Softmax", call, [data], result.dtype, data.sizes)

    return along_rows(b, x.integers, op.attrs["axis"], build)


def _resize(b: Builder, q: _Quantizer, op: OperationInfo, result: Result) -> TensorInfo | None:
    if ((x := q.stored(op.input(0))).scale, x.zero, x.integers.dtype) != result[:3] or result.ties_to_even:
        return None
    y = add_kernel(b, "Resize", Bilinear(op), [x.integers], result.dtype, op.output.sizes)
    return _requantized(b, x._replace(integers=y), result)


_KERNELS: dict[str, Callable[[Builder, _Quantizer, OperationInfo, Result], TensorInfo | None]] = {
    **dict.fromkeys(LAYERS, _layer),
    **dict.fromkeys(["Add", "Sub"], _add),
    **dict.fromkeys(["NhwcGlobalAveragePool", "ReduceMean"], _mean),
    "Mul": _multiply,
    "NhwcAveragePool": _average_pool,
    "Resize": _resize,
    "Softmax": _softmax,
}
