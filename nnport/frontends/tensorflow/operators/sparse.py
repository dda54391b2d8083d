"""Sparse tensors, which are their indices, their values and their dense shape, and the operators that make them."""

from nnport.frontends.lowering.vectors import filled
from nnport.frontends.registry import lowerings
from nnport.frontends.tensorflow.operators.searching import invert_permutation, where
from nnport.frontends.tensorflow.operators.segments import bincount, reduce_segments
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops.expansions import ctc
from nnport.ir.ops.steps import END, count_to

lowers = lowerings("tensorflow").register


@lowers("SparseToDense")
def sparse_to_dense(
    b: Builder, indices: TensorInfo, shape: TensorInfo, values: TensorInfo, default: TensorInfo
) -> TensorInfo:
    indices = b.cast(indices, dtypes.INT64)
    indices = indices if indices.rank == 2 else b.reshape(indices, b.Size(indices), 1)
    values = values if values.rank else b.Expand(values, b.dim(indices, 0))
    return b.ScatterND(b.Expand(default, b.vector(shape)), indices, values)


@lowers("CTCGreedyDecoder")
def ctc_greedy_decoder(
    b: Builder, logits: TensorInfo, lengths: TensorInfo, *, merge_repeated: bool = False, blank_index: int = -1
) -> list[TensorInfo]:
    rows = b.Transpose(logits, perm=(1, 0, 2))
    attrs = {"blank_index": blank_index, "merge_repeated": merge_repeated}
    in_time = b.Less(count_to(b, b.dim(rows, 1), lengths.dtype), b.Unsqueeze(lengths, [1]))
    total = b.ReduceSum(b.Where(in_time, b.ReduceMax(rows, [2], keepdims=0), 0), [1])
    return [*ctc.sparse(b, *b.apply("CTCGreedyDecoder", [rows, lengths], attrs, 2)), b.Neg(total)]


def _strides(b: Builder, shape: TensorInfo) -> TensorInfo:
    return b.vector(*[b.ReduceProd(b.Slice(b.vector(shape, 1), [axis + 1], [END])) for axis in range(shape.size(0))])


@lowers("SparseReshape")
def sparse_reshape(b: Builder, indices: TensorInfo, shape: TensorInfo, wanted: TensorInfo) -> list[TensorInfo]:
    rest = b.Div(b.ReduceProd(shape), b.Max(b.Abs(b.ReduceProd(wanted)), 1))
    wanted = b.Where(b.Less(wanted, 0), rest, wanted)
    flat = b.ReduceSum(b.Mul(indices, _strides(b, shape)), [1])
    return [b.Mod(b.Div(flat, _strides(b, wanted)), wanted), wanted]


@lowers("UnravelIndex")
def unravel_index(b: Builder, indices: TensorInfo, dims: TensorInfo) -> TensorInfo:
    strides = b.cast(_strides(b, dims), dims.dtype)
    if indices.rank:
        strides, dims = b.Unsqueeze(strides, [1]), b.Unsqueeze(dims, [1])
    return b.Mod(b.Div(indices, strides), dims)


@lowers("SparseFillEmptyRows")
def sparse_fill_empty_rows(
    b: Builder, indices: TensorInfo, values: TensorInfo, shape: TensorInfo, default: TensorInfo
) -> list[TensorInfo]:
    is_empty = b.Equal(bincount(b, b.Gather(indices, 0, axis=1), b.Gather(shape, 0), b.constant([], dtypes.INT32)), 0)
    added = b.Pad(where(b, is_empty), b.vector(0, 0, 0, b.Sub(b.dim(indices, 1), 1)))
    all_indices = b.Concat(indices, added, axis=0)
    all_values = b.Concat(values, filled(b, b.dim(added, 0), default), axis=0)
    count = b.dim(all_indices, 0)
    _, order = b.apply("TopK", [b.Gather(all_indices, 0, axis=1), count], {"largest": 0}, 2)
    moved_to = b.Slice(invert_permutation(b, order), [0], b.dim(indices, 0))
    return [b.Gather(all_indices, order), b.Gather(all_values, order), is_empty, moved_to]


@lowers("SparseTensorDenseMatMul")
def sparse_dense_matmul(
    b: Builder, *inputs: TensorInfo, adjoint_a: bool = False, adjoint_b: bool = False
) -> TensorInfo:
    indices, values, shape, dense = inputs
    rows, columns = (b.Gather(indices, axis, axis=1) for axis in ((1, 0) if adjoint_a else (0, 1)))
    terms = b.Gather(b.Transpose(dense, perm=(1, 0)) if adjoint_b else dense, columns)
    return reduce_segments(b, b.Mul(terms, b.Unsqueeze(values, [1])), rows, b.Gather(shape, int(adjoint_a)))


@lowers("DenseToDenseSetOperation")
def set_operation(b: Builder, first: TensorInfo, second: TensorInfo, *, set_operation: str) -> list[TensorInfo]:
    both = b.Concat(first, second, axis=-1)
    ordered, _ = b.apply("TopK", [both, b.dim(both, -1)], {"largest": 0}, 2)

    def is_in(group: TensorInfo) -> TensorInfo:
        matches = b.Equal(b.Unsqueeze(ordered, [-1]), b.Unsqueeze(group, [-2]))
        return b.Greater(b.ReduceSum(b.cast(matches, dtypes.INT32), [-1], keepdims=0), 0)

    previous = b.Slice(b.Pad(ordered, [1, 0], None, [-1]), [0], [-1], [-1])
    kept = b.Or(b.Not(b.Equal(ordered, previous)), b.Equal(count_to(b, b.dim(both, -1)), 0))
    if set_operation != "union":
        members = {
            "a-b": b.Not(is_in(second)),
            "b-a": b.Not(is_in(first)),
            "intersection": b.And(is_in(first), is_in(second)),
        }
        kept = b.And(kept, members[set_operation])
    places, counts = where(b, kept), b.CumSum(b.cast(kept, dtypes.INT64), -1)
    columns = b.Unsqueeze(b.Sub(b.GatherND(counts, places), 1), [1])
    indices = b.Concat(b.Slice(places, [0], [-1], [1]), columns, axis=1)
    return [indices, b.GatherND(ordered, places), b.vector(b.Shape(both, end=-1), b.ReduceMax(counts, keepdims=0))]
