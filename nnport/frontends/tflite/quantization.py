"""What a quantized operator computes: its float form, between DequantizeLinear and QuantizeLinear."""

from typing import NamedTuple

import numpy as np

from nnport.errors import Unsupported
from nnport.ir import Builder, Constant, OperationInfo, TensorInfo, dtypes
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


class Grid(NamedTuple):
    """The real values that a tensor's integers stand for: (integer - zero) * scale."""

    scale: Constant
    zero: Constant
    axis: int = 0
    block_size: int = 0

    def dequantize(self, b: Builder, x: TensorInfo) -> TensorInfo:
        if self._is_wide:
            if x.dtype == dtypes.INT32 and not self.zero.array().any():
                return b.DequantizeLinear(x, self.scale, axis=self.axis)
            return b.Mul(b.cast(b.Sub(x, self.zero), dtypes.FLOAT32), self.scale)
        return b.DequantizeLinear(x, self.scale, self.zero, **self._attrs)

    def quantize(self, b: Builder, x: TensorInfo) -> TensorInfo:
        if self._is_wide:
            return b.Add(b.cast(b.Round(b.Div(x, self.scale)), self.zero.dtype), self.zero)
        if dtypes.bits(self.zero.dtype) < 8 and not self.scale.shape:
            # QuantizeLinear rounds a tie to even. With steps this large, that shows, and no integer kernel is lost.
            x = b.Mul(round_half_away(b, b.Div(x, self.scale)), self.scale)
        return b.QuantizeLinear(x, self.scale, self.zero, **self._attrs)

    def snap(self, b: Builder, x: TensorInfo) -> TensorInfo:
        """The nearest values that the integers can stand for."""
        return self.dequantize(b, self.quantize(b, x))

    def clamps_like(self, low: float, high: float) -> bool:
        """Whether quantizing already does what an activation from zero up to `high` would."""
        if low or self.scale.shape or not dtypes.is_native(self.zero.dtype):
            return False
        limits, zero = np.iinfo(self.zero.dtype), int(self.zero.array())
        return zero == limits.min and high / float(self.scale.array()) + 0.5 >= limits.max - zero

    @property
    def _is_wide(self) -> bool:
        """The core operators stop at 16 bits, but for dequantizing an int32 bias."""
        return self.zero.dtype.itemsize > 2

    @property
    def _attrs(self) -> dict[str, int]:
        return {"axis": self.axis, "block_size": self.block_size} if self.scale.shape else {}


def recorded(op: OperationInfo, role: str, index: int) -> Grid | None:
    """What the file says of an operation's "input", "output" or "intermediate" tensor."""
    parameters = op.attrs.get(f"{role}_quantization", ())
    return Grid(*parameters[index]) if index < len(parameters) and parameters[index] else None


def grids(op: OperationInfo) -> tuple[list[Grid | None], list[Grid | None]]:
    """How the inputs become the floats that the lowering takes, and how its results become the outputs."""
    inputs = [recorded(op, "input", index) for index in range(len(op.inputs))]
    outputs = [recorded(op, "output", index) for index in range(len(op.outputs))]
    is_one_grid = op.op_type == "CONCATENATION" and len({*inputs, *outputs}) == 1
    if op.op_type in _ON_INTEGERS or is_one_grid or is_integer_product(op):
        return [None] * len(inputs), [None] * len(outputs)
    if op.op_type not in ("DEQUANTIZE", "QUANTIZE"):
        # Wider integers are indices and sizes, which some exporters give parameters all the same, or else biases.
        is_bias = op.op_type in RECURRENT or op.op_type in _BIASED
        inputs = [grid if _is_narrow(grid) or (is_bias and index) else None for index, grid in enumerate(inputs)]
        outputs = [grid if _is_narrow(grid) or is_bias else None for grid in outputs]
    if op.op_type in _NOT_RESCALED:
        inputs, outputs = [grid and inputs[0] for grid in inputs], [grid and inputs[0] for grid in outputs]
    if op.op_type in _ONLY_QUANTIZED or (
        op.op_type == "MAX_POOL_2D" and op.attrs["fused_activation_function"] != "NONE"
    ):
        _require_grids(op, inputs, outputs[0])
    if op.op_type in _BIASED:
        data, weights, bias = _BIASED[op.op_type]
        if (stored := op.optional_input(bias)) is not None and dtypes.is_integer(stored.dtype):
            inputs[bias] = _of_products(inputs[data], inputs[weights], stored) or inputs[bias]
    return inputs, outputs


def is_integer_product(op: OperationInfo) -> bool:
    """Whether it sums products of the stored int8 values in int32, whatever their scales and zero points."""
    return op.op_type == "BATCH_MATMUL" and [each.dtype for each in (*op.reads(), op.output)] == _WIDENING


def _require_grids(op: OperationInfo, inputs: list[Grid | None], output: Grid | None) -> None:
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


def _is_narrow(grid: Grid | None) -> bool:
    return grid is not None and grid.zero.dtype.itemsize <= 2


def _of_products(data: Grid | None, weights: Grid | None, bias: TensorInfo) -> Grid | None:
    """A bias is added to the sum of integer products as it is, so it has their scale and not the recorded one."""
    if data is None or weights is None:
        return None
    return Grid(Constant.of(data.scale.array() * weights.scale.array()), Constant.of(0, bias.dtype))


def real_input(b: Builder, x: TensorInfo, grid: Grid) -> TensorInfo:
    """The floats that a quantized input stands for. A hybrid kernel takes the bits of uint8 weights for int8."""
    if x.dtype == dtypes.UINT8 and grid.zero.dtype == np.int8:
        x = b.cast(x, np.int8)
    if x.dtype != grid.zero.dtype:
        raise Unsupported(f"{x.label} is quantized as {grid.zero.dtype}, but holds {x.dtype}")
    return grid.dequantize(b, x)
