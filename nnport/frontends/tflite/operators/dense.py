"""Products of matrices, and embeddings."""

import numpy as np

from nnport.errors import Unsupported
from nnport.frontends.lowering.borrowing import tensorflow
from nnport.frontends.lowering.convolution import flat_bias
from nnport.frontends.tflite import quantization
from nnport.frontends.tflite.operators.shared import lowers
from nnport.frontends.tflite.weights import of_embedding
from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes, shapes
from nnport.ir.analysis.quantization import QuantParams
from nnport.ir.ops.steps import plus, trailing

_MOST_ROTATED = 1 << 20


@lowers("FULLY_CONNECTED")
def fully_connected(
    b: Builder,
    x: TensorInfo,
    weights: TensorInfo,
    bias: TensorInfo | None = None,
    *,
    keep_num_dims: bool = False,
    weights_format: str = "DEFAULT",
    has_quant_spec: bool = False,
) -> TensorInfo:
    if weights_format != "DEFAULT" or has_quant_spec:
        raise Unsupported("its weights are laid out for one particular kernel; export them in the default format")
    bias = flat_bias(b, bias)
    if x.shape is not None and len(x.shape) == 2 and (keep_num_dims or shapes.same(x.shape[1:], weights.dims[1:])):
        return b.Gemm(x, weights, bias, transB=1)
    if keep_num_dims and not x.made_by("DequantizeLinear"):
        return plus(b, b.MatMul(x, b.Transpose(weights, perm=(1, 0))), bias)
    # Runtimes have an integer kernel for Gemm with its bias, but none for MatMul and Add.
    y = b.Gemm(b.reshape(x, -1, b.dim(weights, 1)), weights, bias, transB=1)
    return b.reshape(y, b.Shape(x, end=-1), b.dim(weights, 0)) if keep_num_dims else y


@lowers("BATCH_MATMUL")
def batch_matmul(b: Builder, x: TensorInfo, y: TensorInfo, *, op: OperationInfo) -> TensorInfo:
    widened = dtypes.INT32 if quantization.is_integer_product(op) else None
    product: TensorInfo = tensorflow(b, "BatchMatMulV3", x, y, Tout=widened, **op.attrs)
    return product


@lowers("aeq.hadamard_rotation")
def hadamard_rotation(
    b: Builder, x: TensorInfo, *, hadamard_size: int = 0, random_binary_vector: tuple[int, ...] = ()
) -> TensorInfo:
    """The normalized Walsh-Hadamard transform of each run of so many values, as the product of two small ones."""
    if x.rank not in (2, 3):
        raise Unsupported("LiteRT's kernel rotates only tensors of rank 2 or 3")
    if hadamard_size.bit_count() != 1 or not 0 < hadamard_size <= _MOST_ROTATED or x.size(-1) % hadamard_size:
        raise Unsupported(f"its size {hadamard_size} is too large, or no power of two that divides {x.size(-1)}")
    if set(random_binary_vector) - {1}:
        raise Unsupported("its vector of signs is not all ones, and only some versions of LiteRT apply it")
    rows = 1 << (hadamard_size.bit_length() - 1) // 2
    columns = hadamard_size // rows
    y = b.MatMul(_hadamard(rows), b.MatMul(b.reshape(x, -1, rows, columns), _hadamard(columns)))
    return b.reshape(y, b.Shape(x))


def _hadamard(size: int) -> dtypes.Array:
    matrix: dtypes.Array = np.ones((1, 1))
    while len(matrix) < size:
        matrix = np.kron(matrix, [[1, 1], [1, -1]])
    return np.asarray(matrix / size**0.5, np.float32)


@lowers("EMBEDDING_LOOKUP")
def embedding_lookup(b: Builder, ids: TensorInfo, table: TensorInfo, *, op: OperationInfo) -> TensorInfo:
    qparams = of_embedding(op)
    return b.Gather(table, ids) if qparams is None else b.cast(_real_rows(b, ids, table, qparams), op.output.dtype)


def _real_rows(b: Builder, ids: TensorInfo, table: TensorInfo, qparams: QuantParams) -> TensorInfo:
    """Of an 8-bit table, only the chosen rows are dequantized."""
    if not dtypes.is_native(table.dtype) or qparams.block_size:
        return b.Gather(quantization.real_input(b, table, qparams), ids)
    rows = b.Gather(table, ids)
    if not qparams.scale.shape:
        return quantization.real_input(b, rows, qparams)
    scales = trailing(b, b.Gather(qparams.scale, ids), table.rank - 1)
    return b.Mul(b.cast(b.cast(rows, qparams.zero_point.dtype), dtypes.FLOAT32), scales)


@lowers("EMBEDDING_LOOKUP_SPARSE")
def embedding_lookup_sparse(
    b: Builder,
    ids: TensorInfo,
    indices: TensorInfo,
    dense_shape: TensorInfo,
    weights: TensorInfo,
    table: TensorInfo,
    *,
    combiner: str = "SUM",
) -> TensorInfo:
    """The weighted rows of the ids whose indices agree in all but the last, combined."""
    places, bags = b.Slice(indices, [0], [-1], [1]), b.vector(b.Slice(dense_shape, [0], [-1]))

    def total(values: TensorInfo) -> TensorInfo:
        zeros = b.full(b.vector(bags, b.Shape(values, start=1)), 0, values.dtype)
        return b.ScatterND(zeros, b.cast(places, dtypes.INT64), values, reduction="add")

    weights = trailing(b, weights, table.rank - 1)
    combined = total(b.Mul(b.Gather(table, ids), weights))
    if combiner != "SUM":
        divisor = total(weights) if combiner == "MEAN" else b.Sqrt(total(b.Mul(weights, weights)))
        combined = tensorflow(b, "DivNoNan", combined, divisor)
    return combined


@lowers("HASHTABLE_LOOKUP")
def hashtable_lookup(b: Builder, wanted: TensorInfo, keys: TensorInfo, values: TensorInfo) -> list[TensorInfo]:
    """The rows of the wanted keys, with zeros for those that are missing, and which were found."""
    matches = b.cast(b.Equal(b.Unsqueeze(wanted, [1]), keys), dtypes.INT32)
    hits = b.ReduceMax(matches, [1], keepdims=0)
    rows = b.Gather(values, b.ArgMax(matches, axis=1, keepdims=0))
    found = trailing(b, b.cast(hits, dtypes.BOOL), values.rank - 1)
    return [b.Where(found, rows, 0), b.cast(hits, dtypes.UINT8)]
