"""Fusing DEQUANTIZE, an operator and QUANTIZE into that operator's integer kernel, with the model's own parameters.

Where no kernel computes the same within a step of the result, the operator stays in float between the two.
"""

import numpy as np

from nnport.backends.signedness import INT8, OTHER, make_activations_signed
from nnport.backends.tflite.builtins import DOMAIN, activation_of, add_builtin, builtin, qparams_at
from nnport.backends.tflite.integer_layers import (
    LAYERS,
    Stored,
    bias_of,
    dequantized_from,
    flipped_qparams,
    is_symmetric,
    weights_of,
)
from nnport.backends.tflite.integer_limits import is_never_the_largest, is_within_limits
from nnport.backends.tflite.kernels import data_of, data_positions, kernel_of
from nnport.ir import Builder, Constant, DType, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.operands import sole_consumer
from nnport.ir.analysis.quantization import QuantParams, qparams_of
from nnport.ir.patterns import uniform_value
from nnport.ir.rewriting import apply_rules, rule

_LONGEST_WAY = 12
_BYTES, _ALL = "int8 uint8", "int8 uint8 int16"
# The types for which an operator has a kernel that takes any parameters for its result,
_RESCALING = {
    **dict.fromkeys(["ADD", "LEAKY_RELU", "MEAN", "MUL", "RELU", "RELU6", "SUB"], _ALL),
    **dict.fromkeys(["GELU", "HARD_SWISH", "PRELU", "RELU_N1_TO_1"], _BYTES),
    **dict.fromkeys(["ABS", "BATCH_MATMUL", "ELU", "EXP", "SUM"], "int8"),
}
# one whose result has its data's,
_SHARING = dict.fromkeys(["AVERAGE_POOL_2D", "MAX_POOL_2D", "RESIZE_BILINEAR"], _ALL)
# and one whose result covers a range that is fixed: from this number up to 1.
_FIXED = {"LOGISTIC": 0, "SOFTMAX": 0, "TANH": -1}
_TYPES = _RESCALING | _SHARING | dict.fromkeys(_FIXED, _ALL)
_COARSEST = 2  # A result that is rounded to so many of its own steps first is still within one of its value.


def choose_signedness(graph: UGraph) -> None:
    """Make a core graph's uint8 activations int8, if its weights are those of the int8 kernels."""
    layers = graph.find("Gemm", "MatMul", "NhwcConv", "NhwcConvTranspose")
    weights = [qparams_of(each) for layer in layers if (each := layer.input(1).made_by("DequantizeLinear"))]
    if any(q and is_symmetric(q) and (q.scale.shape or q.zero_point.dtype == INT8) for q in weights):
        make_activations_signed(graph)


def use(graph: UGraph) -> None:
    for dequantize in graph.find("DEQUANTIZE"):  # With their parameters, the integers will be that tensor.
        integers, floats = dequantize.input(0), dequantize.output
        if integers.producer and not integers.name and not floats.is_output:
            integers.name, floats.name = floats.name, ""
    apply_rules(graph, [("integer_kernels", _before_quantizing), ("integer_kernels", _indifferent)])
    graph.prune()


@rule(builtin("QUANTIZE", "x"))
def _before_quantizing(b: Builder, x: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    wanted = qparams_at(root, "output", 0)
    return _quantized(b, x, wanted, _LONGEST_WAY) if wanted and dtypes.is_float(x.dtype) else None


@rule(builtin("ARG_MAX ARG_MIN SHAPE", "x"))
def _indifferent(b: Builder, x: TensorInfo, root: OperationInfo) -> list[TensorInfo] | None:
    """These give the same for integers as for what they stand for."""
    if (stored := _stored(b, x, _LONGEST_WAY)) is None or stored.dtype.itemsize > 1:
        return None
    return add_builtin(b, root.op_type, [stored.integers, *root.inputs[1:]], [root.output.type], root.attrs)


def _again(b: Builder, x: TensorInfo, operands: dict[int, Stored], result: QuantParams) -> Stored:
    """The operation that gives `x`, with integers for some inputs."""
    op = x.producer
    assert op is not None
    inputs = [operands[index].integers if index in operands else each for index, each in enumerate(op.inputs)]
    dtype = result.zero_point.dtype
    options = op.attrs | {
        "input_quantization": tuple(
            [operands[index].qparams if index in operands else None for index in range(len(inputs))]
        ),
        "output_quantization": (result,) * len(op.outputs),
        **({"pot_scale_int16": False} if dtype == np.int16 and op.op_type in ("ADD", "SUB") else {}),
    }
    results = add_builtin(b, op.op_type, inputs, [each.type._replace(dtype=dtype) for each in op.outputs], options)
    return Stored(results[op.outputs.index(x)], result)


def _selects(op: OperationInfo, dtype: DType) -> bool:
    kernel = kernel_of(op.op_type)
    return kernel.selects and activation_of(op) == "NONE" and dtype.name in kernel.types.split()


def _rounded(b: Builder, x: TensorInfo, qparams: QuantParams) -> Stored:
    """A float constant on the grid of these parameters."""
    (scale, zero), dtype = qparams.scalars, qparams.zero_point.dtype
    return Stored(
        b.constant(np.clip(np.rint(x.value / np.float32(scale)) + zero, *dtypes.limits(dtype)), dtype), qparams
    )


def _stored(b: Builder, x: TensorInfo, depth: int) -> Stored | None:
    """`x` as integers with one scale, if it is dequantized from such, however they are moved or scaled afterwards."""
    if stored := dequantized_from(x):
        return None if stored.qparams.scale.shape or stored.dtype.name not in _ALL.split() else stored
    op = x.producer
    if op is None or op.domain != DOMAIN or not depth or op.graph is not b.graph:
        return None
    if (factor := _factor(op)) and (stored := _stored(b, op.input(0), depth - 1)):
        return _scaled(b, op, stored, _times(stored.qparams, factor))
    if not kernel_of(op.op_type).selects:
        return None
    positions = data_positions(op.op_type, op.inputs)
    operands = {}
    for index in (index for index in positions if op.input(index).constant is None):
        if (stored := _stored(b, op.input(index), depth - 1)) is None:
            return None
        operands[index] = stored
    shared, *others = {each.qparams for each in operands.values()} or [None]
    if shared is None or others or not _selects(op, shared.zero_point.dtype):
        return None
    for index in set(positions) - operands.keys():
        operands[index] = _rounded(b, op.input(index), shared)
        kept = shared.real(Constant.of(operands[index].integers.value)).array()
        if not np.array_equal(kept, op.input(index).value) and not is_never_the_largest(x):
            return None
    return _again(b, x, operands, shared)


def _factor(op: OperationInfo) -> float | None:
    """The positive number by which an operation multiplies."""
    factor = uniform_value(op.input(1)) if op.op_type == "MUL" and activation_of(op) == "NONE" else None
    return factor if factor and 1e-9 < factor < 1e9 else None


def _times(qparams: QuantParams, factor: float) -> QuantParams:
    return qparams._replace(scale=Constant.of(qparams.scalars[0] * factor, np.float32))


def _scaled(b: Builder, product: OperationInfo, x: Stored, result: QuantParams) -> Stored:
    """A product with a number that only the scale takes up: the integers stay."""
    factor = _uniform(b, product.input(1), x.dtype)
    assert factor is not None
    return _again(b, product.output, {0: x, 1: factor}, result)


def _uniform(b: Builder, x: TensorInfo, dtype: DType) -> Stored | None:
    """A constant whose elements are zero or have one magnitude is on a grid."""
    magnitudes = set() if x.constant is None else set(np.unique(np.abs(x.value)).tolist()) - {0}
    if x.constant is None or len(magnitudes) > 1 or not 1e-30 < (largest := max(magnitudes, default=1)) < 1e30:
        return None
    zero = Constant.of(128 * (dtype == dtypes.UINT8), dtype)
    return _rounded(b, x, QuantParams(Constant.of(largest / 64, np.float32), zero))


def _requantized(b: Builder, x: Stored, wanted: QuantParams) -> TensorInfo | None:
    if x.qparams == wanted:
        return x.integers
    if {x.dtype.name, wanted.zero_point.dtype.name} == {"int16", "uint8"}:
        return None
    if (values := x.integers.constant) is not None:
        return _rounded(b, b.constant(x.qparams.real(values)), wanted).integers
    options = {"input_quantization": (x.qparams,), "output_quantization": (wanted,)}
    like = x.integers.type._replace(dtype=wanted.zero_point.dtype)
    return add_builtin(b, "QUANTIZE", [x.integers], [like], options)[0]


def _as(b: Builder, x: Stored | None, dtype: DType) -> Stored | None:
    """The same numbers in the type that a kernel takes."""
    if x is None or x.dtype == dtype:
        return x
    if OTHER.get(x.dtype) != dtype:
        return None
    integers = _requantized(b, x, qparams := flipped_qparams(x.qparams))
    return Stored(integers, qparams) if integers else None


def _quantized(b: Builder, x: TensorInfo, wanted: QuantParams, depth: int) -> TensorInfo | None:
    """What QUANTIZE makes of `x`, if that can be computed on integers alone."""
    if x.constant is not None:
        return _rounded(b, x, wanted).integers
    if stored := _stored(b, x, depth):
        return _requantized(b, stored, wanted)
    op = x.producer
    if op is None or op.domain != DOMAIN or not depth or len(op.outputs) > 1 or not sole_consumer(x):
        return None
    if _selects(op, wanted.zero_point.dtype):
        return _selected(b, op, wanted, depth - 1)
    if (factor := _factor(op)) and (
        before := _quantized(b, op.input(0), inner := _times(wanted, 1 / factor), depth - 1)
    ):
        return _scaled(b, op, Stored(before, inner), wanted).integers
    result = _layer(b, op, wanted, depth - 1) if op.op_type in LAYERS else _computed(b, op, wanted, depth - 1)
    return result and _requantized(b, result, wanted)


def _selected(b: Builder, op: OperationInfo, wanted: QuantParams, depth: int) -> TensorInfo | None:
    """Quantizing is monotonic, so it can come before an operator that only picks elements."""
    operands = {}
    for index in data_positions(op.op_type, op.inputs):
        if (integers := _quantized(b, op.input(index), wanted, depth)) is None:
            return None
        operands[index] = Stored(integers, wanted)
    return _again(b, op.output, operands, wanted).integers


def _in_type(qparams: QuantParams, dtype: DType) -> QuantParams | None:
    own = qparams.zero_point.dtype
    return qparams if own == dtype else flipped_qparams(qparams) if OTHER.get(own) == dtype else None


def _layer(b: Builder, op: OperationInfo, wanted: QuantParams, depth: int) -> Stored | None:
    layer = LAYERS[op.op_type]
    if (x := _stored(b, op.input(layer.data), depth)) is None or (weights := weights_of(op, x.dtype)) is None:
        return None
    dtype = x.dtype if x.dtype.itemsize > 1 else dtypes.UINT8 if weights.dtype == dtypes.UINT8 else INT8
    x, result = _as(b, x, dtype), _in_type(wanted, dtype)
    if x is None or result is None or (bias := bias_of(op, x.qparams, weights.qparams, result)) is None:
        return None
    return _again(b, op.output, {layer.data: x, 1: weights, layer.bias: bias}, result)


def _computed(b: Builder, op: OperationInfo, wanted: QuantParams, depth: int) -> Stored | None:
    types, own = _TYPES.get(op.op_type, "").split(), wanted.zero_point.dtype
    dtype = next((each for each in (own, OTHER.get(own, own)) if each.name in types), None)
    if dtype is None or (result := _in_type(wanted, dtype)) is None:
        return None
    found = [_uniform(b, x, dtype) if x.constant else _as(b, _stored(b, x, depth), dtype) for x in data_of(op)]
    operands = [each for each in found if each]
    if len(operands) < len(found) or not is_within_limits(op, operands, result):
        return None
    if op.op_type not in _RESCALING:
        result = _fixed(_FIXED[op.op_type], dtype) if op.op_type in _FIXED else operands[0].qparams
        if result.scalars[0] > _COARSEST * wanted.scalars[0]:
            return None
    return _again(b, op.output, dict(enumerate(operands)), result)


def _fixed(lowest: int, dtype: DType) -> QuantParams:
    if dtype == np.int16:
        return QuantParams(Constant.of(2**-15, np.float32), Constant.of(0, dtype))
    return QuantParams(
        Constant.of((1 - lowest) / 256, np.float32), Constant.of(dtypes.limits(dtype)[0] - 128 * lowest, dtype)
    )
