"""What a quantized operator computes: its float form, between DequantizeLinear and QuantizeLinear."""

import numpy as np

from nnport.errors import Unsupported
from nnport.ir import Builder, Constant, OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.quantization import QuantParams
from nnport.ir.ops.steps import round_half_away

# The kernels of these work on the stored integers, whatever they stand for.
_ON_INTEGERS = frozenset({
    "ASSIGN_VARIABLE", "BITCAST", "BROADCAST_TO", "CAST", "DENSIFY", "DEPTH_TO_SPACE", "DILATE", "DYNAMIC_UPDATE_SLICE",
    "EMBEDDING_LOOKUP", "EXPAND_DIMS", "FILL", "FLOOR_DIV", "FLOOR_MOD", "GATHER", "GATHER_ND", "HASHTABLE_LOOKUP",
    "IF", "MATRIX_DIAG", "MATRIX_SET_DIAG", "MIRROR_PAD", "NEG", "ONE_HOT", "PACK", "PAD", "PADV2", "RANK",
    "READ_VARIABLE", "REDUCE_WINDOW", "RESHAPE", "REVERSE_SEQUENCE", "REVERSE_V2", "SCATTER_ND", "SELECT", "SELECT_V2",
    "SHAPE", "SLICE", "SPACE_TO_DEPTH", "SPARSE_TO_DENSE", "SPLIT", "SPLIT_V", "SQUEEZE", "STABLEHLO_ADD",
    "STABLEHLO_COMPOSITE", "STABLEHLO_MAXIMUM", "STABLEHLO_MINIMUM", "STABLEHLO_MULTIPLY", "STRIDED_SLICE", "TILE",
    "TRANSPOSE", "UNIQUE", "UNPACK", "WHILE", "ZEROS_LIKE",
})  # fmt: skip
# The kernels of these never rescale, so the first input's parameters hold for all their tensors.
_NOT_RESCALED = frozenset({
    "AVERAGE_POOL_2D", "BATCH_TO_SPACE_ND", "MAXIMUM", "MAX_POOL_2D", "MINIMUM", "RESIZE_BILINEAR",
    "RESIZE_NEAREST_NEIGHBOR", "SPACE_TO_BATCH_ND", "TOPK_V2",
})  # fmt: skip
# The kernels of these take any 8-bit or 16-bit data for quantized, and a missing scale for a scale of zero.
_ONLY_QUANTIZED = frozenset({
    "AVERAGE_POOL_2D", "BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "DIV", "FULLY_CONNECTED", "GELU", "LEAKY_RELU",
    "MEAN", "MUL", "PRELU", "RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "RESIZE_BILINEAR", "SUM", "TRANSPOSE_CONV",
})  # fmt: skip
RECURRENT = frozenset({
    "BIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_RNN", "LSTM", "RNN", "SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM",
    "UNIDIRECTIONAL_SEQUENCE_RNN",
})  # fmt: skip
# The positions of the data, the weights and the bias.
_BIASED = {
    "CONV_2D": (0, 1, 2),
    "DEPTHWISE_CONV_2D": (0, 1, 2),
    "FULLY_CONNECTED": (0, 1, 2),
    "TRANSPOSE_CONV": (2, 1, 3),
}
_WIDENING = [np.dtype(np.int8), np.dtype(np.int8), dtypes.INT32]


def dequantize(b: Builder, x: TensorInfo, qparams: QuantParams) -> TensorInfo:
    """The core operators stop at 16 bits, but for dequantizing an int32 bias."""
    if _is_narrow(qparams):
        return b.DequantizeLinear(x, qparams.scale, qparams.zero_point, **_attrs(qparams))
    if x.dtype == dtypes.INT32 and not qparams.zero_point.array().any():
        return b.DequantizeLinear(x, qparams.scale, axis=qparams.axis)
    return b.Mul(b.cast(b.Sub(x, qparams.zero_point), dtypes.FLOAT32), qparams.scale)


def quantize(b: Builder, x: TensorInfo, qparams: QuantParams) -> TensorInfo:
    if not _is_narrow(qparams):
        return b.Add(b.cast(b.Round(b.Div(x, qparams.scale)), qparams.zero_point.dtype), qparams.zero_point)
    if dtypes.bits(qparams.zero_point.dtype) < 8 and not qparams.scale.shape:
        # QuantizeLinear rounds a tie to even. With steps this large, that shows, and no integer kernel is lost.
        x = b.Mul(round_half_away(b, b.Div(x, qparams.scale)), qparams.scale)
    return b.QuantizeLinear(x, qparams.scale, qparams.zero_point, **_attrs(qparams))


def fake_quantize(b: Builder, x: TensorInfo, qparams: QuantParams) -> TensorInfo:
    return dequantize(b, quantize(b, x, qparams), qparams)


def _attrs(qparams: QuantParams) -> dict[str, int]:
    return {"axis": qparams.axis, "block_size": qparams.block_size} if qparams.scale.shape else {}


def implies_clamp(qparams: QuantParams, low: float, high: float) -> bool:
    """Whether quantizing already does what an activation from zero up to `high` would."""
    if low or qparams.scale.shape or not dtypes.is_native(qparams.zero_point.dtype):
        return False
    limits, (scale, zero) = np.iinfo(qparams.zero_point.dtype), qparams.scalars
    return zero == limits.min and high / scale + 0.5 >= limits.max - zero


def recorded(op: OperationInfo, role: str, index: int) -> QuantParams | None:
    """What the file says of an operation's "input", "output" or "intermediate" tensor."""
    parameters = op.attrs.get(f"{role}_quantization", ())
    return QuantParams(*parameters[index]) if index < len(parameters) and parameters[index] else None


def qparams_of_operands(op: OperationInfo) -> tuple[list[QuantParams | None], list[QuantParams | None]]:
    """How the inputs become the floats that the lowering takes, and how its results become the outputs."""
    inputs = [recorded(op, "input", index) for index in range(len(op.inputs))]
    outputs = [recorded(op, "output", index) for index in range(len(op.outputs))]
    shares_qparams = op.op_type == "CONCATENATION" and len({*inputs, *outputs}) == 1
    if op.op_type in _ON_INTEGERS or shares_qparams or is_integer_product(op):
        return [None] * len(inputs), [None] * len(outputs)
    if op.op_type not in ("DEQUANTIZE", "QUANTIZE"):
        # Wider integers are indices and sizes, which some exporters give parameters all the same, or else biases.
        is_bias = op.op_type in RECURRENT or op.op_type in _BIASED
        inputs = [each if _is_narrow(each) or (is_bias and index) else None for index, each in enumerate(inputs)]
        outputs = [qparams if _is_narrow(qparams) or is_bias else None for qparams in outputs]
    if op.op_type in _NOT_RESCALED:
        inputs, outputs = [qparams and inputs[0] for qparams in inputs], [qparams and inputs[0] for qparams in outputs]
    if op.op_type in _ONLY_QUANTIZED or (
        op.op_type == "MAX_POOL_2D" and op.attrs["fused_activation_function"] != "NONE"
    ):
        _require_qparams(op, inputs, outputs[0])
    if op.op_type in _BIASED:
        data, weights, bias = _BIASED[op.op_type]
        if (stored := op.optional_input(bias)) is not None and dtypes.is_integer(stored.dtype):
            inputs[bias] = _of_products(inputs[data], inputs[weights], stored) or inputs[bias]
    return inputs, outputs


def is_integer_product(op: OperationInfo) -> bool:
    """Whether it sums products of the stored int8 values in int32, whatever their scales and zero points."""
    return op.op_type == "BATCH_MATMUL" and [each.dtype for each in (*op.reads(), op.output)] == _WIDENING


def _require_qparams(op: OperationInfo, inputs: list[QuantParams | None], output: QuantParams | None) -> None:
    position = _BIASED[op.op_type][0] if op.op_type in _BIASED else 0
    data, result = op.input(position).dtype, op.output.dtype
    if not dtypes.is_integer(data) or data.itemsize > 2:
        return
    if op.op_type == "MUL" and data == result == np.int16 and inputs[0] is output is None:
        return  # This one kernel has a form for plain integers.
    if (op.op_type in _BIASED or op.op_type == "BATCH_MATMUL") and data != result and op.input(1).dtype != dtypes.UINT8:
        raise Unsupported(f"LiteRT has no kernel that gives {result} from {data}")
    if inputs[position] is None or output is None:
        raise Unsupported(f"LiteRT's {data} kernel needs quantization parameters, and its tensors lack them")


def _is_narrow(qparams: QuantParams | None) -> bool:
    return qparams is not None and qparams.zero_point.dtype.itemsize <= 2


def _of_products(data: QuantParams | None, weights: QuantParams | None, bias: TensorInfo) -> QuantParams | None:
    """A bias is added to the sum of integer products as it is, so it has their scale and not the recorded one."""
    if data is None or weights is None:
        return None
    return QuantParams(Constant.of(data.scale.array() * weights.scale.array()), Constant.of(0, bias.dtype))


def real_input(b: Builder, x: TensorInfo, qparams: QuantParams) -> TensorInfo:
    """The floats that a quantized input stands for. A hybrid kernel takes the bits of uint8 weights for int8."""
    if x.dtype == dtypes.UINT8 and qparams.zero_point.dtype == np.int8:
        x = b.cast(x, np.int8)
    if x.dtype != qparams.zero_point.dtype:
        raise Unsupported(f"{x.label} is quantized as {qparams.zero_point.dtype}, but holds {x.dtype}")
    return dequantize(b, x, qparams)
