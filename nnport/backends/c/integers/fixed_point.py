"""Float operators between quantized tensors, in 32-bit fixed point.

Each tensor's scale follows from the bound of its values, so nothing overflows. Each also has a bound on its error, by
which whoever quantizes it can tell whether it is exact enough.
"""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nnport.backends.c.integers.layers import Products, integer_layer
from nnport.backends.c.integers.numbers import LIMIT, Fixed, Result, rescaled
from nnport.backends.c.integers.tables import looked_up, tabulated
from nnport.backends.c.kernel import add_kernel
from nnport.backends.c.layers import LAYERS, Layer, clamp_of, real_values
from nnport.backends.c.mappings.reductions import reduce
from nnport.backends.c.nests import elementwise
from nnport.backends.c.resizing import WEIGHT_BITS, Bilinear
from nnport.errors import Unsupported
from nnport.ir import Array, Builder, OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.quantization import QuantParams, is_per_tensor, qparams_of
from nnport.ir.analysis.statistics import reduced_axes
from nnport.ir.ops import families
from nnport.ir.patterns import uniform_value

MOVES = families.SELECTIONS | {"GatherElements", "GatherND", "Identity", "ReduceMax", "ReduceMin"}
MOVES |= {"NhwcGlobalMaxPool", "NhwcMaxPool"}
_LONGEST_WAY = 48
_SIGMOID_ERROR = 1e-6

_Rule = Callable[..., Fixed]
_RULES: dict[str, _Rule] = {}


class FixedPoint:
    """Gives float tensors in fixed point, each once. The caller prunes what nothing uses."""

    def __init__(self) -> None:
        self._known: dict[TensorInfo, Fixed | None] = {}
        self._depth = 0

    def __call__(self, x: TensorInfo) -> Fixed:
        if x not in self._known and self._depth < _LONGEST_WAY:
            self._known[x], self._depth = None, self._depth + 1
            try:
                self._known[x] = self._build(x)
            finally:
                self._depth -= 1
        if (found := self._known.get(x)) is None:
            raise Unsupported("it is computed from floats")
        return found

    def _build(self, x: TensorInfo) -> Fixed:
        if (dequantize := x.made_by("DequantizeLinear")) and (stored := as_stored(dequantize)):
            return stored
        if (values := real_values(x)) is not None:
            return _constant(values)
        if (op := x.producer) is None or not dtypes.is_float(x.dtype):
            raise Unsupported("it is computed from floats")
        b = Builder(op.graph, op.origin)
        if op.kind in MOVES:
            data = self(op.input(0))
            return data._replace(integers=b.repeat(op, [data.integers, *op.inputs[1:]])[op.outputs.index(x)])
        if op.kind in _RULES and (op.kind not in ("Sigmoid", "Tanh") or not tabulated(x)):
            with contextlib.suppress(Unsupported):
                return _RULES[op.kind](b, self, op)
        if (found := tabulated(x)) is None:
            raise Unsupported("it has no form in fixed point")
        table = _constant(found[1].astype(float))
        return table._replace(integers=looked_up(b, found[0], table.integers.value, x.sizes))


def usual_qparams(conversion: OperationInfo) -> QuantParams | None:
    """Those of a QuantizeLinear or a DequantizeLinear between float32 and 8 or 16 bits, with one moderate scale."""
    qparams = qparams_of(conversion) if is_per_tensor(conversion) else None
    if qparams is None or qparams.dtype != dtypes.FLOAT32 or not 1e-30 < qparams.scale.array() < 1e30:
        return None
    return qparams if qparams.zero_point.dtype.name in ("int8", "uint8", "int16", "uint16") else None


def as_stored(dequantize: OperationInfo) -> Fixed | None:
    qparams = usual_qparams(dequantize)
    return qparams and Fixed.stored(dequantize.input(0), *qparams.scalars)


def _rule(*kinds: str) -> Callable[[_Rule], _Rule]:
    return lambda function: _RULES.update(dict.fromkeys(kinds, function)) or function


def _constant(values: Array) -> Fixed:
    if not np.abs(values).max(initial=0) < 1e30:
        raise Unsupported("it has a constant that is not finite")
    scale = max(float(np.abs(values).max(initial=0)), 1e-30) / LIMIT
    return Fixed(Builder().constant(np.rint(values / scale), np.int32), scale, 0, LIMIT, scale / 2)


def _in_scale(b: Builder, x: Fixed, scale: float) -> Fixed:
    """In int32, with no zero point."""
    if (values := x.integers.constant) is None:
        integers = elementwise(b, rescaled(x.centred(), x.scale / scale), dtypes.INT32, x.integers)
    else:
        integers = b.constant(np.rint((values.array().astype(float) - x.zero) * (x.scale / scale)), np.int32)
    return Fixed(integers, scale, 0, math.ceil(x.reach / scale) + 1, x.error + scale * (x.scale != scale))


def _in_one_scale(b: Builder, operands: list[Fixed]) -> list[Fixed]:
    scale = max(each.reach for each in operands) / (LIMIT - 2)
    return [_in_scale(b, each, scale) for each in operands]


def _one_of(integers: TensorInfo, parts: list[Fixed]) -> Fixed:
    """Each element is one of these parts', which have the same scale and zero point."""
    return parts[0]._replace(integers=integers, bound=max(x.bound for x in parts), error=max(x.error for x in parts))


def _sum(b: Builder, left: Fixed, right: Fixed, sign: str = "+") -> Fixed:
    scale = (left.reach + right.reach) / (LIMIT - 4)
    left, right = _in_scale(b, left, scale), _in_scale(b, right, scale)
    integers = elementwise(b, f"{{0}} {sign} {{1}}", dtypes.INT32, left.integers, right.integers)
    return Fixed(integers, scale, 0, left.bound + right.bound, left.error + right.error)


def _product(b: Builder, left: Fixed, right: Fixed) -> Fixed:
    bound, text = left.bound * right.bound, f"{left.centred(0)} * {right.centred(1)}"
    if shift := max(bound.bit_length() - LIMIT.bit_length() + 1, 0):
        text = f"(int32_t)((int64_t){text} >> {shift})"
    scale = left.scale * right.scale * 2**shift
    error = left.error * right.reach + right.error * left.reach + left.error * right.error + scale * bool(shift)
    integers = elementwise(b, text, dtypes.INT32, left.integers, right.integers)
    return Fixed(integers, scale, 0, (bound >> shift) + bool(shift), error)


def _times(x: Fixed, factor: float) -> Fixed:
    return x._replace(scale=x.scale * factor, error=x.error * factor)


def _clamped(b: Builder, x: Fixed, low: float, high: float) -> Fixed:
    if not (low <= x.reach and -x.reach <= high):
        raise Unsupported("its bounds lie beyond its values")
    if {low, high} - {0, -math.inf, math.inf}:
        (x,) = _in_one_scale(b, [x])
    first, last = (round(float(np.clip(each / x.scale, -x.bound, x.bound))) for each in (low, high))
    integers = elementwise(b, f"clip_int32({x.centred()}, {first}, {last})", dtypes.INT32, x.integers)
    return Fixed(integers, x.scale, 0, max(-first, last, 1), x.error)


@_rule("Add", "Sub")
def _add(b: Builder, fixed: FixedPoint, op: OperationInfo) -> Fixed:
    return _sum(b, fixed(op.input(0)), fixed(op.input(1)), "+" if op.kind == "Add" else "-")


@_rule("Mul")
def _multiply(b: Builder, fixed: FixedPoint, op: OperationInfo) -> Fixed:
    for x, other in (op.reads(), op.reads()[::-1]):
        if 1e-9 < (factor := uniform_value(other) or 0) < 1e9 and x.sizes == op.output.sizes:
            return _times(fixed(x), factor)
    return _product(b, *map(fixed, op.reads()))


@_rule("Div")
def _divide(b: Builder, fixed: FixedPoint, op: OperationInfo) -> Fixed:
    if (divisors := real_values(op.input(1))) is None or not divisors.all():
        raise Unsupported("its divisor is no constant")
    if 1e-9 < (divisor := uniform_value(op.input(1)) or 0) < 1e9 and op.input(0).sizes == op.output.sizes:
        return _times(fixed(op.input(0)), 1 / divisor)
    return _product(b, fixed(op.input(0)), _constant(1 / divisors))


@_rule("Pow")
def _square(b: Builder, fixed: FixedPoint, op: OperationInfo) -> Fixed:
    if uniform_value(op.input(1)) != 2 or op.input(0).sizes != op.output.sizes:
        raise Unsupported("it is no square")
    return _product(b, fixed(op.input(0)), fixed(op.input(0)))


@_rule("Abs", "Neg")
def _sign(b: Builder, fixed: FixedPoint, op: OperationInfo) -> Fixed:
    x = fixed(op.input(0))
    text = f"magnitude_int32({x.centred()})" if op.kind == "Abs" else f"-{x.centred()}"
    return x._replace(integers=elementwise(b, text, dtypes.INT32, x.integers), zero=0)


@_rule("Clip", "Relu")
def _clip(b: Builder, fixed: FixedPoint, op: OperationInfo) -> Fixed:
    if (bounds := clamp_of(op)) is None:
        raise Unsupported("its bounds are no constants")
    return _clamped(b, fixed(op.input(0)), *bounds)


@_rule("LeakyRelu", "PRelu")
def _leak(b: Builder, fixed: FixedPoint, op: OperationInfo) -> Fixed:
    x, slope = fixed(op.input(0)), fixed(op.optional_input(1) or b.constant(float(op.attrs["alpha"])))
    return _sum(b, _clamped(b, x, 0, math.inf), _product(b, _clamped(b, x, -math.inf, 0), slope))


@_rule("Concat", "Max", "Min")
def _choose(b: Builder, fixed: FixedPoint, op: OperationInfo) -> Fixed:
    parts = list(map(fixed, op.reads()))
    if len({(x.scale, x.zero, x.integers.dtype) for x in parts}) > 1:
        parts = _in_one_scale(b, parts)
    return _one_of(b.repeat(op, [x.integers for x in parts])[0], parts)


@_rule("Pad")
def _pad(b: Builder, fixed: FixedPoint, op: OperationInfo) -> Fixed:
    x, value = fixed(op.input(0)), op.optional_input(2)
    if value is not None and uniform_value(value) != 0:
        raise Unsupported("it pads with another value than 0")
    return x._replace(integers=b.repeat(op, [x.integers, op.input(1), x.zero, *op.inputs[3:]])[0])


@_rule("Round")
def _round(b: Builder, fixed: FixedPoint, op: OperationInfo) -> Fixed:
    """As in float32, a value that is all but a tie may go either way."""
    if (x := fixed(op.input(0))).error > 2**-20 or x.reach >= LIMIT - 2:
        raise Unsupported("its input is not exact enough")
    integers = elementwise(b, rescaled(x.centred(), x.scale, "rescale_to_even"), dtypes.INT32, x.integers)
    return Fixed(integers, 1, 0, math.ceil(x.reach))


@_rule("Sigmoid", "Tanh")
def _sigmoid(b: Builder, fixed: FixedPoint, op: OperationInfo) -> Fixed:
    """tanh x is 2 sigmoid(2x) - 1."""
    factor = 2 if op.kind == "Tanh" else 1
    x = _times(fixed(op.input(0)), factor)
    integers = elementwise(b, f"fixed_sigmoid({rescaled(x.centred(), x.scale * 2**26)})", dtypes.INT32, x.integers)
    error = factor * (x.error / 4 + _SIGMOID_ERROR)
    return Fixed(integers, factor / LIMIT, LIMIT // 2 * (factor - 1), LIMIT // factor, error)


def total(b: Builder, x: Fixed, axes: list[int], sizes: tuple[int, ...]) -> Fixed:
    count = math.prod(map(x.integers.size, axes))
    if not 0 < count < 2**24:
        raise Unsupported("its sum is empty or too long")
    if count * (x.bound + abs(x.zero)) > LIMIT:
        x = _in_scale(b, x, x.reach / (LIMIT // count - 2))
    integers = reduce(b, "add", x.integers, axes, dtypes.INT32, sizes)
    return Fixed(integers, x.scale, count * x.zero, count * x.bound, count * x.error)


def averaged_axes(op: OperationInfo) -> list[int]:
    return list(range(1, op.input(0).rank - 1)) if op.kind == "NhwcGlobalAveragePool" else reduced_axes(op)


@_rule("NhwcGlobalAveragePool", "ReduceMean", "ReduceSum")
def _reduce(b: Builder, fixed: FixedPoint, op: OperationInfo) -> Fixed:
    axes = averaged_axes(op)
    sums = total(b, fixed(op.input(0)), axes, op.output.sizes)
    return sums if op.kind == "ReduceSum" else _times(sums, 1 / math.prod(map(op.input(0).size, axes)))


@_rule("Resize")
def _resize(b: Builder, fixed: FixedPoint, op: OperationInfo) -> Fixed:
    if not (x := fixed(op.input(0))).is_stored:
        raise Unsupported("its input is not quantized")
    bits = LIMIT.bit_length() - 2 - dtypes.bits(x.integers.dtype)
    integers = add_kernel(
        b, "Resize", Bilinear(op, 2 * WEIGHT_BITS - bits), [x.integers], dtypes.INT32, op.output.sizes
    )
    return Fixed(integers, x.scale / 2**bits, x.zero << bits, x.bound << bits, x.reach * 2 ** (2 - WEIGHT_BITS))


@_rule(*LAYERS)
def _layer(b: Builder, fixed: FixedPoint, op: OperationInfo) -> Fixed:
    x, layer = fixed(op.input(0)), Layer.of(op)
    if layer is None or not layer.quantized_weights():
        return _matmul(b, x, fixed(op.input(1)), op)
    bias = layer.constant_bias()
    products = Products.of(layer, x, np.zeros(op.output.size(-1)) if bias is None else bias)
    scale = max(float((products.bounds * products.scales).max()), products.scales.max()) / (LIMIT - 2)
    exact = products._replace(bias_error=0.0)
    integers = integer_layer(b, exact, Result(scale, 0, dtypes.INT32, -LIMIT, LIMIT), op.output.sizes)
    precision = 2.0 ** max(int(products.bounds.max()).bit_length() - 61, -23)
    y = Fixed(integers, scale, 0, LIMIT, scale + products.bias_error + LIMIT * scale * precision)
    return _sum(b, y, fixed(layer.bias)) if bias is None and layer.bias else y


def _matmul(b: Builder, left: Fixed, right: Fixed, op: OperationInfo) -> Fixed:
    bound = left.bound * right.bound * op.input(0).size(-1)
    if op.kind != "MatMul" or left.error or right.error or not 0 < bound <= LIMIT:
        raise Unsupported("its products do not fit integers")
    operands: Any = (_in_scale(b, x, x.scale).integers for x in (left, right))
    return Fixed(b.MatMul(*operands), left.scale * right.scale, 0, bound)
