import numpy as np
import tensorflow as tf

from tests.frontends.tensorflow.operators.cases import (
    FLAGS,
    IMAGE,
    INTEGERS,
    MATRIX,
    X,
    Y,
    f32,
    i32,
    i64,
    matches_tensorflow,
    op,
    sized,
)
from tests.harness import floats, ints

ROWS, IDS, SORTED_IDS = floats(5, 3), i32(2, 0, -1, 2, 0), i32(0, 0, 2, 2, 3)
PLACES = i32([0, 1], [1, 2], [0, 1])
PADS = [[0, 0], [2, 1], [0, 3]]
SPARSE = i64([0, 1], [0, 3], [2, 0]), f32(1, 2, 3)
REPEATS = i32(4, 1, 4, 7, 1, 1, 0)
ALIGNMENTS = ("LEFT_RIGHT", "RIGHT_LEFT")

test_indexing = matches_tensorflow(
    {
        "shapes": [
            (
                lambda x: [op.Shape(input=x), op.Shape(input=x, out_type=tf.int64), op.Size(input=x), op.Rank(input=x)],
                X,
            ),
            (lambda x, y: op.ShapeN(input=[x, y]), X, MATRIX),
            (lambda x, y: op.BroadcastArgs(s0=x, s1=y), i32(2, 1, 4), i32(3, 1)),
            (lambda x: [tf.reshape(x, [-1, 4]), tf.reshape(x, [tf.shape(x)[0], -1]), tf.reshape(x[:0], [3, 0])], X),
            (lambda x, shape: tf.reshape(x, sized(shape, 2)), X, i32(6, -1)),
            (lambda x: [tf.expand_dims(x, -1), tf.expand_dims(x, 1), tf.squeeze(x[:, :1], [1])], X),
            (lambda x: [tf.expand_dims(x, [[0]]), tf.expand_dims(x, [-2])], X),
            (lambda x: tf.squeeze(sized(x, 1, 24, 1)), X),
            (lambda x: [tf.transpose(x, [2, 0, 1]), op.ConjugateTranspose(x=x, perm=[0, 2, 1])], X),
            (lambda x, y: [tf.broadcast_to(y, tf.shape(x)), tf.tile(x, [1, 2, 3])], X, MATRIX),
            (
                lambda x: [
                    tf.fill(tf.shape(x), 2.5),
                    tf.fill([2], x[0, 0, 0]),
                    op.ZerosLike(x=x),
                    op.OnesLike(x=x > 0),
                ],
                X,
            ),
            (lambda x: op.Empty(shape=tf.shape(x), dtype=tf.float32, init=True), X),
            (lambda n: [tf.range(n), tf.range(n, -3, -2), tf.range(0.5, tf.cast(n, tf.float32), 0.75)], np.int32(5)),
            (lambda n: op.LinSpace(start=1.0, stop=3.0, num=n), np.int32(5)),
            (lambda x: [tf.one_hot(x, 5), tf.one_hot(x, 5, 3, -1, axis=1)], INTEGERS),
            (lambda x: [op.DataFormatDimMap(x=x), op.DataFormatVecPermute(x=sized(x, 4))], i32(0, 1, -1, 2)),
        ],
        "blocks": [
            (lambda x: [tf.nn.depth_to_space(x, 2), tf.nn.space_to_depth(x[:, :6], 3)], floats(2, 7, 6, 8)),
            (lambda x: tf.space_to_batch(x, [2, 3], [[1, 0], [1, 2]]), IMAGE),
            (lambda x, pads: tf.space_to_batch(x, [4], sized(pads, 1, 2)), IMAGE, i32(1, 0)),
            (lambda x: tf.batch_to_space(x, [2, 3], [[1, 0], [1, 2]]), floats(12, 2, 3, 2)),
            (lambda x: op.SpaceToBatch(input=x, paddings=[[1, 0], [0, 0]], block_size=2), IMAGE),
            (lambda x: op.BatchToSpace(input=x, crops=[[1, 0], [0, 1]], block_size=2), floats(4, 2, 3, 2)),
        ],
        "slices": [
            (lambda x: [x[1], x[:, -1], x[..., -2], x[-1, :, 0], x[0, 1, 2], x[:, 1:, :-1], x[:, 5:]], X),
            (
                lambda x: [
                    x[::-1],
                    x[:, 1::-1],
                    x[..., :0:-2],
                    x[:, -1:-9:-1],
                    x[:, -2::-1],
                    x[:, -5::-1],
                    x[:, ::2, 1::3],
                ],
                X,
            ),
            (lambda x: [x[None, ..., None], x[None, 0, ..., None, -1], x[:, None, 1:, None], x[..., None, 1:3]], X),
            (
                lambda x, n: [x[n], x[:, n], x[:, -n, n:], x[:, :n], x[0, -n], x[..., :: n + 1], x[..., ::-n]],
                X,
                np.int32(1),
            ),
            (lambda x: [tf.slice(x, [0, 1, 1], [-1, 2, -1]), tf.slice(x, [0, 0, 0], tf.shape(x) - 1)], X),
            (lambda x, begin, size: tf.slice(x, begin, size), X, i32(1, 0, 2), i32(1, -1, 2)),
            (lambda x: [tf.reverse(x, [0, -1]), op.Reverse(tensor=x, dims=[False, True, False])], X),
            (lambda x, n: tf.reverse_sequence(x, n, 1, 0), X, i32(2, 3)),
            (lambda x, n: tf.reverse_sequence(x, n, 2, 1), X, i64(1, 4, 2)),
            (lambda x, n: [tf.roll(x, [1, -5], [1, 2]), tf.roll(x, n, -1)], X, np.int32(7)),
        ],
        "joins": [
            (lambda x, y: [tf.concat([x, y], -1), op.Concat(concat_dim=1, values=[x, y]), tf.stack([x, y], -1)], X, Y),
            (
                lambda x: [
                    tf.unstack(x, 3, 1),
                    tf.unstack(tf.shape(x)),
                    tf.split(x, 2, -1),
                    tf.split(x, [1, -1, 2], 2),
                ],
                X,
            ),
            (lambda x, sizes: tf.split(x, sizes, 2, 2), X, i32(-1, 3)),
            (lambda x: [tf.pad(x, PADS), tf.pad(x, PADS, constant_values=-2), tf.pad(x > 0, PADS)], X),
            (lambda x: [tf.pad(x, PADS, mode) for mode in ("REFLECT", "SYMMETRIC")], X),
            (lambda x: tf.pad(x, [[1, 1], [0, 1], [1, 0]], "SYMMETRIC"), X),
            (lambda x, pads: [tf.pad(x, pads), tf.pad(x, sized(pads, 3, 2), "SYMMETRIC")], X, i32(*PADS)),
        ],
        "gathers": [
            (
                lambda x, i: [op.Gather(params=x, indices=i), tf.gather(x, i, axis=-1), tf.gather(x, 1, axis=1)],
                X,
                i32([1], [0]),
            ),
            (
                lambda x, i: [op.GatherV2(params=x, indices=i, axis=a, batch_dims=1) for a in (1, 2)],
                X,
                ints(2, 5, 2, low=0, high=2),
            ),
            (lambda x, i: op.GatherV2(params=x, indices=i, axis=2, batch_dims=-1), X, ints(2, 3, 2, low=0, high=3)),
            (lambda x, i: tf.gather_nd(x, sized(i, -1, 2)), X, PLACES),
            (lambda i, y: tf.scatter_nd(sized(i, -1, 2), y, [2, 3, 4]), PLACES, MATRIX),
            (lambda x, y: tf.tensor_scatter_nd_update(x, PLACES[:2], y), X, MATRIX[:2]),
            (lambda x, y: [f(x, PLACES, y) for f in (tf.tensor_scatter_nd_add, tf.tensor_scatter_nd_sub)], X, MATRIX),
            (lambda x, y: [f(x, PLACES, y) for f in (tf.tensor_scatter_nd_max, tf.tensor_scatter_nd_min)], X, MATRIX),
            (lambda x, y: op.ScatterNdNonAliasingAdd(input=x, indices=PLACES, updates=y), X, MATRIX),
            (
                lambda x, y: op.TensorStridedSliceUpdate(
                    input=x, begin=[1], end=[2], strides=[1], value=y, shrink_axis_mask=1
                ),
                X,
                MATRIX,
            ),
            (
                lambda x, i: [tf.dynamic_partition(x, i, 3), tf.boolean_mask(x, sized(i, 2, 3) > 0)],
                X,
                i32([0, 2, 0], [2, 2, 0]),
            ),
            (lambda i, x: tf.dynamic_stitch([i, 1], [x, x[0] * 2]), i32(2, 0, 1), MATRIX),
            (lambda i, x: op.ParallelDynamicStitch(indices=[i], data=[x]), i32([2, 0, 1], [5, 3, 4]), X),
        ],
        "segments": [
            (
                lambda x, i: [f(x, i, 4) for f in (tf.math.unsorted_segment_sum, tf.math.unsorted_segment_prod)],
                ROWS,
                IDS,
            ),
            (
                lambda x, i: [f(x, i, 4) for f in (tf.math.unsorted_segment_max, tf.math.unsorted_segment_min)],
                ROWS,
                IDS,
            ),
            (lambda x, i: tf.math.unsorted_segment_max(x, i, 3), INTEGERS, i32([0, 2, 0], [2, 2, 0])),
            (
                lambda x, i: [
                    getattr(op, f"Segment{k}")(data=x, segment_ids=i) for k in ("Sum", "Prod", "Max", "Min", "Mean")
                ],
                ROWS,
                SORTED_IDS,
            ),
            (
                lambda x, i: [
                    f(x, i, SORTED_IDS, n)
                    for f in (tf.sparse.segment_sum, tf.sparse.segment_mean, tf.sparse.segment_sqrt_n)
                    for n in (None, 6)
                ],
                ROWS,
                i32(4, 0, 1, 1, 2),
            ),
            (lambda x, w: [op.Bincount(arr=x, size=6, weights=each) for each in (w, i32())], REPEATS, floats(7)),
            (
                lambda x: [
                    op.DenseBincount(input=x, size=3, weights=f32(), binary_output=flag) for flag in (False, True)
                ],
                i32([0, 2, 0], [5, 2, 1]),
            ),
            (lambda x: tf.histogram_fixed_width(x, [-2.0, 2.0], 5), X),
        ],
        "searches": [
            (lambda x, y: [tf.where(x), tf.where(y)], FLAGS, INTEGERS),
            (
                lambda x, k: [tf.math.top_k(x, 2), tf.math.top_k(x, k), tf.argsort(x), tf.sort(x, 1)],
                INTEGERS,
                np.int32(3),
            ),
            (lambda x: [op.NthElement(input=x, n=1, reverse=flag) for flag in (False, True)], X),
            (
                lambda x, i: [op.InTopKV2(predictions=x, targets=i, k=2), op.InTopK(predictions=x, targets=i, k=3)],
                MATRIX,
                i32(0, 3, 9),
            ),
            (lambda x: [tf.unique(x), tf.unique_with_counts(x, tf.int64)], REPEATS),
            (lambda x: [op.UniqueV2(x=x, axis=[0]), op.UniqueWithCountsV2(x=x, axis=[0])], PLACES[::-1]),
            (lambda x, y: [op.ListDiff(x=x, y=y), op.ListDiff(x=[1, 2, 3], y=[2])], REPEATS, i32(1, 0)),
            (lambda x: [tf.math.invert_permutation(x), op.UnravelIndex(indices=x, dims=[2, 2])], i32(2, 0, 3, 1)),
            (
                lambda x, y: [tf.searchsorted(x, y, side) for side in ("left", "right")],
                f32([0, 1, 1, 3]),
                f32([1, -1, 2, 3]),
            ),
            (lambda x: op.Bucketize(input=x, boundaries=[-1, 0, 2]), INTEGERS),
        ],
        "sparse": [
            (lambda i, v: [tf.sparse.to_dense(tf.SparseTensor(sized(i, -1, 2), v, [3, 4]), 9)], *SPARSE),
            (
                lambda i: op.SparseToDense(sparse_indices=i, output_shape=[5], sparse_values=1, default_value=0),
                i32(1, 3),
            ),
            (
                lambda i, shape: op.SparseReshape(
                    input_indices=tf.cast(i, tf.int64),
                    input_shape=tf.cast(sized(shape, 2), tf.int64),
                    new_shape=[2, -1, 2],
                ),
                SPARSE[0].astype(np.int32),
                i32(3, 4),
            ),
            (lambda i, v: op.SparseFillEmptyRows(indices=i, values=v, dense_shape=[4, 4], default_value=7.0), *SPARSE),
            (
                lambda i, v, x: op.SparseTensorDenseMatMul(
                    a_indices=i, a_values=v, a_shape=[3, 4], b=x, adjoint_b=True
                ),
                *SPARSE,
                MATRIX,
            ),
            (
                lambda x, y: [
                    op.DenseToDenseSetOperation(set1=x, set2=y, set_operation=k)
                    for k in ("union", "intersection", "a-b", "b-a")
                ],
                i32([3, 1, 1], [0, 2, 5]),
                i32([1, 4], [7, 7]),
            ),
            (
                lambda x, n: [
                    op.CTCGreedyDecoder(inputs=x, sequence_length=n, merge_repeated=flag) for flag in (False, True)
                ],
                floats(7, 2, 3),
                i32(7, 5),
            ),
        ],
        "diagonals": [
            (
                lambda x: [
                    op.MatrixDiag(diagonal=x),
                    op.MatrixDiagPart(input=x),
                    op.Diag(diagonal=x),
                    op.DiagPart(input=x[:, :3]),
                ],
                MATRIX,
            ),
            (
                lambda x, y: [op.MatrixSetDiag(input=x, diagonal=y), op.MatrixSetDiagV2(input=x, diagonal=y, k=1)],
                X,
                Y[..., 0],
            ),
            (
                lambda x: op.MatrixDiagV2(
                    diagonal=sized(x, -1, 3, 4), k=(-1, 1), num_rows=-1, num_cols=5, padding_value=9
                ),
                X,
            ),
            (lambda x: op.MatrixDiagPartV2(input=x, k=(-2, 1), padding_value=9), X),
            (
                lambda x: [
                    tf.linalg.diag(sized(x, -1, 3, 4), k=k, align=a) for k in (1, (-2, 0), (1, 3)) for a in ALIGNMENTS
                ],
                X,
            ),
            (lambda x: [tf.linalg.diag_part(x, k=k, align=a) for k in (-1, (-2, 3), (1, 2)) for a in ALIGNMENTS], X),
            (
                lambda x, y: [
                    tf.linalg.set_diag(sized(x, 2, 3, 4), sized(y, 2, 4, 3), k=(-1, 2), align=a) for a in ALIGNMENTS
                ],
                X,
                floats(2, 4, 3),
            ),
            (lambda x, n: [tf.linalg.band_part(x, *k) for k in ((0, -1), (-1, 0), (1, 1), (n, -n))], X, np.int32(1)),
        ],
    }
)
