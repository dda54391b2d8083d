"""Products of matrices."""

import numpy as np

from nnport.backends.signedness import flipped
from nnport.backends.tflite.builtins import BuiltinBuilder, add_builtin, maps
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.analysis.operands import is_single, sole_producer
from nnport.ir.ops.steps import along, plus, scalar, size, times
from nnport.ir.ops.weights import is_read_both_ways, is_weights, transposed

_MOST_AXES, _MOST_DENSE_AXES = 4, 6


@maps("Gemm")
def gemm(
    b: BuiltinBuilder,
    x: TensorInfo,
    weights: TensorInfo,
    bias: TensorInfo | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
) -> TensorInfo:
    x, bias = b.Transpose(x) if transA else x, times(b, bias, beta) if bias and beta else None
    if alpha != 1 and weights.constant is not None and dtypes.is_float(x.dtype):
        weights, alpha = b.Mul(weights, alpha), 1
    if transB and is_weights(weights) and dtypes.is_float(x.dtype) and 0 not in weights.dims:
        product = b.builtin("FULLY_CONNECTED", x, weights, None)
    else:
        product = b.MatMul(x, b.Transpose(weights) if transB else weights)
    return plus(b, times(b, product, alpha), bias)


@maps("MatMul")
def matmul(b: BuiltinBuilder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    if y.rank == 1:
        return b.Squeeze(b.MatMul(x, b.Unsqueeze(y, [1])), [-1])
    if x.shape is not None and x.rank == 1:
        return b.Squeeze(b.MatMul(b.Unsqueeze(x, [0]), y), [-2])
    if dtypes.is_integer(x.dtype) or y.dims[-2] == 0:
        return b.ReduceSum(b.Mul(b.Unsqueeze(x, [-1]), b.Unsqueeze(y, [-3])), [-2], keepdims=0)
    if y.rank == 2 and is_weights(y) and len(x.shape or ()) > _MOST_DENSE_AXES:
        return b.reshape(b.MatMul(b.Flatten(x, axis=-1), y), b.Shape(x, end=-1), b.dim(y, 1))
    if y.rank == 2 and is_weights(y) and not (is_read_both_ways(y, False) and x.shape is not None):
        return b.builtin("FULLY_CONNECTED", x, transposed(b, y, (1, 0)), None, keep_num_dims=len(x.shape or ()) != 2)
    if max(x.rank, y.rank) > _MOST_AXES + (x.dims[:-2] != y.dims[:-2]):
        return _with_one_batch_axis(b, x, y)
    (x, adj_x), (y, adj_y) = _untransposed(x), _untransposed(y)
    return b.builtin("BATCH_MATMUL", x, y, adj_x=adj_x, adj_y=adj_y)


def _untransposed(x: TensorInfo) -> tuple[TensorInfo, bool]:
    transpose = sole_producer(x, "Transpose")
    swaps = transpose is not None and transpose.attrs.get("perm") == (*range(x.rank - 2), x.rank - 1, x.rank - 2)
    return (transpose.input(0), True) if transpose and swaps else (x, False)


def _with_one_batch_axis(b: Builder, x: TensorInfo, y: TensorInfo) -> TensorInfo:
    if x.dims[:-2] != y.dims[:-2]:
        x, y = (b.Expand(each, b.vector(b.Shape(other, end=-2), 1, 1)) for each, other in ((x, y), (y, x)))
    batch = b.Shape(x, end=-2)
    product = b.MatMul(*[b.reshape(each, b.ReduceProd(batch), b.Shape(each, start=-2)) for each in (x, y)])
    return b.reshape(product, batch, b.Shape(product, start=1))


@maps("MatMulInteger")
def integer_matmul(
    b: BuiltinBuilder, x: TensorInfo, y: TensorInfo, x_zero: TensorInfo | None = None, y_zero: TensorInfo | None = None
) -> TensorInfo | None:
    """The kernel sums the products of int8 values in int32, and the zero points' shares are taken off afterwards."""
    if not 2 <= min(x.rank, y.rank) <= max(x.rank, y.rank) <= _MOST_AXES:
        return None
    (x, x_zero), (y, y_zero) = _signed(b, x, x_zero, -2), _signed(b, y, y_zero, -1)
    (product,) = add_builtin(b, "BATCH_MATMUL", [x, y], [b.op.output.type], {})
    columns = b.constant(y.value.sum(-2, np.int32, keepdims=True)) if y.constant else _sums(b, y, -2)
    if y_zero.constant is None or y_zero.value.any():
        product = b.Sub(product, b.Mul(_sums(b, x, -1), y_zero))
        columns = b.Sub(columns, b.Mul(y_zero, b.index(size(b, y, -2))))
    return b.Sub(product, b.Mul(x_zero, columns))


def _sums(b: Builder, x: TensorInfo, axis: int) -> TensorInfo:
    return b.ReduceSum(b.cast(x, dtypes.INT32), [axis])


def _signed(b: Builder, x: TensorInfo, zero: TensorInfo | None, axis: int) -> tuple[TensorInfo, TensorInfo]:
    """An operand as int8, and its zero point as int32, shaped to broadcast against the product."""
    zero = b.constant(0, dtypes.INT32) if zero is None else b.cast(zero, dtypes.INT32)
    zero = scalar(b, zero) if is_single(zero) else along(b, zero, axis, x) if zero.rank == 1 else zero
    if x.dtype == np.int8:
        return x, zero
    signed = b.constant(flipped(x.constant)) if x.constant else b.cast(b.Sub(b.cast(x, dtypes.INT32), 128), np.int8)
    return signed, b.Sub(zero, 128)
