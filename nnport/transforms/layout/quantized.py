"""Transposes and reshapes of quantized values, which are done on the integers."""

import numpy as np

from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.quantization import is_per_tensor, stored_weights, undoes, zero_point
from nnport.ir.ops.families import SELECTIONS
from nnport.ir.ops.weights import reshape_weights, transpose_weights
from nnport.ir.patterns import op
from nnport.transforms.layout.reshapes import any_reshape
from nnport.transforms.registry import rules

simplify_quantization = rules(
    "simplify_quantization",
    "Rearrange quantized tensors as integers, and remove round trips and clips that change nothing",
)
_DEQUANTIZED = op.DequantizeLinear("x").named("dequantize")
_layer = op[{"AveragePool", "Conv", "ConvTranspose", "Gemm", "MatMul", "MaxPool"}]


@simplify_quantization(op.Transpose("weights").reading("DequantizeLinear"))
def transpose_of_weights(b: Builder, weights: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    dequantize = stored_weights(weights)
    if dequantize is None or (dequantize.attrs["block_size"] and weights.rank == 2):  # Kernels read blocks by rows.
        return None
    return transpose_weights(b, dequantize, root.attrs["perm"])


@simplify_quantization(any_reshape("weights"))
def reshape_of_weights(b: Builder, weights: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    dequantize = stored_weights(weights)
    return reshape_weights(b, dequantize, root.output.sizes) if dequantize else None


@simplify_quantization(op.QuantizeLinear(_DEQUANTIZED), shared=True)
def round_trip(b: Builder, x: TensorInfo, dequantize: OperationInfo, root: OperationInfo) -> TensorInfo | None:
    return x if undoes(root, dequantize) else None


@simplify_quantization(op.QuantizeLinear(op[SELECTIONS - {"Split"}](_DEQUANTIZED).named("move")), shared=True)
def round_trip_around_move(
    b: Builder, x: TensorInfo, dequantize: OperationInfo, move: OperationInfo, root: OperationInfo
) -> list[TensorInfo] | None:
    """Not for int8, for which onnxruntime on x86 has kernels only where quantizing and dequantizing touch."""
    if len(move.output.uses) > 1 or x.dtype != dtypes.UINT8 or not undoes(root, dequantize):
        return None
    return b.repeat(move, [x, *move.inputs[1:]])


@simplify_quantization(_layer(any_reshape(_DEQUANTIZED).named("reshape")), shared=True)
def reshape_after_dequantizing(
    b: Builder, x: TensorInfo, dequantize: OperationInfo, reshape: OperationInfo, root: OperationInfo
) -> list[TensorInfo] | None:
    """Runtimes compute a layer on integers only if DequantizeLinear and QuantizeLinear touch it."""
    if not is_per_tensor(dequantize) or dtypes.bits(x.dtype) < 8:
        return None
    [x] = b.repeat(dequantize, [*b.repeat(reshape, [x, *reshape.inputs[1:]]), *dequantize.inputs[1:]])
    return b.repeat(root, [x, *root.inputs[1:]])


@simplify_quantization(op.QuantizeLinear(any_reshape(op.tensor("x", _layer())).named("reshape")))
def reshape_before_quantizing(
    b: Builder, x: TensorInfo, reshape: OperationInfo, root: OperationInfo
) -> list[TensorInfo] | None:
    if not is_per_tensor(root) or dtypes.bits(root.output.dtype) < 8:
        return None
    return b.repeat(reshape, [*b.repeat(root, [x, *root.inputs[1:]]), *reshape.inputs[1:]])


@simplify_quantization(op.QuantizeLinear(op[{"Clip", "Relu"}]("x").named("clip"), op.constant("scale")))
def clip_before_saturation(
    b: Builder, x: TensorInfo, clip: OperationInfo, scale: TensorInfo, root: OperationInfo
) -> list[TensorInfo] | None:
    """Quantizing saturates, so a clip to a range that is no narrower changes nothing."""
    if root.output.dtype.kind not in "iu" or not is_per_tensor(root) or not scale.value.item() > 0:
        return None
    low, high = clip.optional_input(1), clip.optional_input(2)
    lowest = 0 if clip.kind == "Relu" else -np.inf if low is None else low.value.item()
    bounds = np.array([lowest, np.inf if high is None else high.value.item()], scale.dtype)
    first, last = np.rint(bounds / scale.value.reshape(())) + zero_point(root)
    limits = np.iinfo(root.output.dtype)
    return b.repeat(root, [x, *root.inputs[1:]]) if first <= limits.min and last >= limits.max else None
