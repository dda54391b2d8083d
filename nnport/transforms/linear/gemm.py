"""Dense layers as one Gemm."""

import math

from nnport.ir import Builder, OperationInfo, TensorInfo
from nnport.ir.analysis.operands import fits_into, sole_producer
from nnport.ir.patterns import op
from nnport.transforms.linear.affine import as_affine
from nnport.transforms.registry import rules

fuse_gemm = rules(
    "fuse_gemm", "Make one Gemm of MatMul and Add, and of two dense layers whose product has fewer weights"
)
_dense = op[{"Gemm", "MatMul"}]


def _is_matrix_product(layer: OperationInfo) -> bool:
    return layer.input(0).rank == layer.input(1).rank == 2 and layer.output.dtype.kind == "f"


@fuse_gemm(op.Add(_dense("x", "weights").named("layer"), "bias"))
def bias_after_product(
    b: Builder, x: TensorInfo, weights: TensorInfo, bias: TensorInfo, layer: OperationInfo, root: OperationInfo
) -> TensorInfo | None:
    if len(layer.inputs) > 2 or not _is_matrix_product(layer) or not sole_producer(layer.output, layer.kind):
        return None
    if bias is layer.output or not fits_into(bias, layer.output):
        return None
    stored = weights.made_by("DequantizeLinear")
    has_float_bias = x.made_by("DequantizeLinear") and not bias.made_by("DequantizeLinear")
    if stored and (stored.attrs["block_size"] or has_float_bias):
        return None  # Runtimes have integer kernels for such a MatMul, but not for such a Gemm.
    return b.Gemm(x, weights, bias, **layer.attrs | {"beta": 1.0})


@fuse_gemm(op[{"BatchNormalization", "Sub"}](op.MatMul("x", "weights").named("layer")))
def shift_after_product(
    b: Builder, x: TensorInfo, weights: TensorInfo, layer: OperationInfo, root: OperationInfo
) -> list[TensorInfo] | None:
    """A MatMul has no bias, so it becomes a Gemm, into which the shift can be folded."""
    if not _is_matrix_product(layer) or weights.constant is None or as_affine(root) is None:
        return None
    return b.repeat(root, [b.Gemm(x, weights), *root.inputs[1:]])


@fuse_gemm(_dense(_dense("x", op.constant("first")).named("inner"), op.constant("second")))
def product_of_products(
    b: Builder, x: TensorInfo, first: TensorInfo, second: TensorInfo, inner: OperationInfo, root: OperationInfo
) -> TensorInfo | None:
    if first.rank != 2 or second.rank != 2 or x.dtype.kind != "f" or x.dtype.itemsize < 4 or root.attrs.get("transA"):
        return None
    if any(each.constant is None for layer in (inner, root) for each in layer.reads()[2:]):
        return None
    first, second = _weights(b, inner), _weights(b, root)
    if first.size(0) * second.size(1) >= math.prod(first.sizes) + math.prod(second.sizes):
        return None
    weights, bias = b.MatMul(first, second), _bias(b, root)
    if (early := _bias(b, inner)) is not None:
        early = b.MatMul(b.Expand(early, [second.size(0)]), second)
        bias = early if bias is None else b.Add(early, bias)
    if weights.constant is None or (bias is not None and bias.constant is None):
        return None
    if inner.kind == root.kind == "MatMul":
        return b.MatMul(x, weights)
    return b.Gemm(x, weights, bias, transA=inner.attrs.get("transA"))


def _weights(b: Builder, layer: OperationInfo) -> TensorInfo:
    """The matrix by which a layer multiplies its input."""
    weights = b.Transpose(layer.input(1)) if layer.attrs.get("transB") else layer.input(1)
    return weights if layer.attrs.get("alpha", 1) == 1 else b.Mul(weights, layer.attrs["alpha"])


def _bias(b: Builder, layer: OperationInfo) -> TensorInfo | None:
    bias = layer.optional_input(2)
    return bias and b.Mul(bias, layer.attrs["beta"])
