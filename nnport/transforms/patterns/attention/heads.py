"""The steps that bring attention's operands into shape, and that hide how simple they are."""

import numpy as np

from nnport.ir import Builder, OperationInfo, TensorInfo, shapes
from nnport.ir.ops import families
from nnport.ir.ops.expansions.attention import swapped
from nnport.ir.ops.masks import covering, covers, unspread
from nnport.ir.ops.shape_rules import contents
from nnport.ir.patterns import op
from nnport.transforms.patterns.attention.fusion import fuse_attention
from nnport.transforms.patterns.attention.scores import intended, keeps_matrices


@fuse_attention(op.Reshape("x", "target"))
def inferred_heads(b: Builder, x: TensorInfo, target: TensorInfo, root: OperationInfo) -> list[TensorInfo] | None:
    """torch's exporter takes the batch and the length from any input that has them, which leaves the -1 open."""
    if (x.rank, root.output.rank) != (3, 4) or shapes.is_static(root.output.dims[2:]):
        return None
    *outer, heads, width = contents(target)
    rest = shapes.quotient(x.size(2), width if heads == -1 else heads)
    if -1 not in (heads, width) or not isinstance(rest, int) or not shapes.alike(outer, x.dims[:2]):
        return None
    join = target.made_by("Concat")
    sizes = join.reads()[:2] if join and [each.shape for each in join.reads()] == [(1,)] * 4 else None
    inner = (rest, x.size(2) // rest)[:: 1 if heads == -1 else -1]
    return b.repeat(root, [x, b.vector(*sizes or [b.Slice(target, [0], [2])], *inner)])


@fuse_attention(op.Reshape(op.Transpose(op.Reshape("x").named("fold"), perm=(0, 2, 1))))
def transposed_in_three_axes(b: Builder, x: TensorInfo, fold: OperationInfo, root: OperationInfo) -> TensorInfo | None:
    """torch's exporter folds the batch and the heads together to transpose the keys."""
    if x.rank != 4 or not keeps_matrices(fold):
        return None
    *outer, rows, columns = intended(x)
    return swapped(b, x) if shapes.alike((*outer, columns, rows), intended(root.output)) else None


@fuse_attention(op.Attention("query", "key", "value"))
def grouped_heads(
    b: Builder, query: TensorInfo, key: TensorInfo, value: TensorInfo, root: OperationInfo
) -> list[TensorInfo] | None:
    """The operator lets neighbouring heads of the queries share one of the keys and values."""
    mask = root.optional_input(3)
    if key.rank != 4 or len(root.inputs) > 4 or len(root.outputs) > 1 or (mask and not covers(mask, key)):
        return None
    fewer_keys, fewer_values = _unrepeated(b, key, 1), _unrepeated(b, value, 1)
    if fewer_keys is None or fewer_values is None or fewer_keys.size(1) != fewer_values.size(1):
        return None
    if query.size(1) % fewer_keys.size(1):
        return None
    mask = mask and covering(b, unspread(b, mask), fewer_keys)
    return b.repeat(root, [query, fewer_keys, fewer_values, mask])


def _unrepeated(b: Builder, x: TensorInfo, axis: int) -> TensorInfo | None:
    """The tensor whose slices along an axis stand several times in a row in this one."""
    if transpose := x.made_by("Transpose"):
        source = _unrepeated(b, transpose.input(0), transpose.attrs["perm"][axis])
        return source and b.repeat(transpose, [source])[0]
    if (gather := x.made_by("Gather")) and gather.attrs["axis"] == axis:
        count = gather.input(0).size(axis)
        repeats = np.array_equal(gather.input(1).value, np.arange(count).repeat(x.size(axis) // count))
        return gather.input(0) if repeats and x.size(axis) > count else None
    if (spread := x.made_by("Expand", "Tile")) and spread.input(0).rank == x.rank:
        source = spread.input(0)
        return source if source.dims[axis] == 1 and _alike_but_for(axis, source.dims, x.dims) else None
    return repeated_in_place(b, x, axis)


def repeated_in_place(b: Builder, x: TensorInfo, axis: int) -> TensorInfo | None:
    """What `repeat_interleave` was given: it adds an axis after this one, spreads that, and merges the two."""
    spread = merge.input(0).made_by("Expand", "Tile") if (merge := x.made_by("Reshape")) else None
    if spread is None or (single := spread.input(0)).rank != x.rank + 1 or single.dims[axis + 1] != 1:
        return None
    dims = (*single.dims[: axis + 1], *single.dims[axis + 2 :])
    is_merged = spread.output.size(axis) * spread.output.size(axis + 1) == x.size(axis)
    if not is_merged or not _alike_but_for(axis + 1, single.dims, spread.output.dims):
        return None
    if not _alike_but_for(axis, dims, intended(x)):
        return None
    step = single.made_by(*families.RESHAPES)
    return step.input(0) if step and step.input(0).shape == dims else b.Squeeze(single, [axis + 1])


def _alike_but_for(axis: int, left: shapes.Shape, right: shapes.Shape) -> bool:
    return shapes.alike((*left[:axis], *left[axis + 1 :]), (*right[:axis], *right[axis + 1 :]))


@fuse_attention(op.Attention("query", "key", "value", "mask"))
def spread_mask(b: Builder, key: TensorInfo, mask: TensorInfo, root: OperationInfo) -> list[TensorInfo] | None:
    """A mask for padding needs no row for each query, nor one for each head."""
    if len(root.inputs) > 4 or not covers(mask, key) or (small := unspread(b, mask)) is mask:
        return None
    spread, smaller = mask.made_by("Expand"), covering(b, small, key)
    is_settled = spread and spread.input(0) is small and smaller is not small and spread.input(1).shape == (1,)
    return None if is_settled else b.repeat(root, [*root.inputs[:3], smaller])
