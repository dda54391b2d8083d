"""Pairs of features that are turned by their position's angles, as one RotaryEmbedding."""

from typing import NamedTuple

import numpy as np

from nnport.ir import Builder, OperationInfo, TensorInfo, shapes
from nnport.ir.analysis.algebra import number
from nnport.ir.analysis.operands import is_fusable
from nnport.ir.analysis.pieces import piece, slices
from nnport.ir.ops import families
from nnport.ir.ops.steps import part, with_rank
from nnport.ir.patterns import Pattern, op
from nnport.transforms.layout.reshapes import reshape_to
from nnport.transforms.patterns.attention.heads import repeated_in_place
from nnport.transforms.registry import rules

fuse_rotary_embedding = rules(
    "fuse_rotary_embedding", "Products with the sines and cosines of positions become RotaryEmbedding"
)
_HEADS_FIRST = (0, 2, 1, 3)
_any_reshape = op[families.RESHAPES]


def _joined(first: Pattern | str, second: Pattern | str) -> Pattern:
    """One after the other, or in turns."""
    in_turns = op.Concat(_any_reshape(first), _any_reshape(second), axis=4).named("pairs")
    return op.Concat(first, second, axis=3).named("halves") | op.Reshape(in_turns)


class _Columns(NamedTuple):
    """Some features of a tensor."""

    source: TensorInfo
    places: range


def _columns(x: TensorInfo) -> _Columns:
    last = x.rank - 1
    if x.made_by("Split") and (found := piece(x)) and found.axis == last:
        source, places = _columns(found.source)
        return _Columns(source, places[found.start : found.stop])
    if (cut := x.made_by("Slice")) and (bounds := slices(cut)).keys() == {last}:
        source, places = _columns(cut.input(0))
        return _Columns(source, places[bounds[last]])
    gather = x.made_by("Gather")
    if gather and gather.attrs["axis"] == x.rank and (split := gather.input(0).made_by("Reshape")):
        whole = split.input(0)  # Seen as complex numbers, of which this is one part.
        if whole.dims == (*x.dims[:-1], 2 * x.size(-1)) and gather.input(1).shape == ():
            source, places = _columns(whole)
            return _Columns(source, places[gather.input(1).ints[0] % 2 :: 2])
    return _Columns(x, range(x.size(-1)))


def _paired(first: TensorInfo, second: TensorInfo, interleaved: bool) -> _Columns | None:
    """The features of which these are the two halves, or the even and the odd ones."""
    if first.rank != 4 or second.rank != 4:
        return None
    (source, own), count = _columns(first), first.size(-1)
    whole = range(own.start, own.start + 2 * count)
    parts = (whole[::2], whole[1::2]) if interleaved else (whole[:count], whole[count:])
    return _Columns(source, whole) if own == parts[0] and _columns(second) == (source, parts[1]) else None


def _is_join_of_two(joined: TensorInfo, part: TensorInfo, join: OperationInfo) -> bool:
    is_stack = join.attrs["axis"] == 3 or all(each.dims == (*part.dims, 1) for each in join.reads())
    return len(join.inputs) == 2 and is_stack and shapes.alike(joined.dims, (*part.dims[:-1], 2 * part.size(-1)))


_NEGATED = op.Neg("second") | op.Mul("second", -1)


@fuse_rotary_embedding(op.Add(op.Mul("x", "cos"), op.Mul(op.tensor("turned", _joined(_NEGATED, "first")), "sin")))
def with_a_quarter_turn(
    b: Builder,
    x: TensorInfo,
    first: TensorInfo,
    second: TensorInfo,
    turned: TensorInfo,
    cos: TensorInfo,
    sin: TensorInfo,
    halves: OperationInfo | None = None,
    pairs: OperationInfo | None = None,
) -> TensorInfo | None:
    """x * cos + (-second, first) * sin, where each angle stands twice in the tables."""
    join, interleaved = halves or pairs, pairs is not None
    if not join or _paired(first, second, interleaved) != _columns(x) or not _is_join_of_two(turned, first, join):
        return None
    return _embedding(b, x, _each_once(b, cos, interleaved), _each_once(b, sin, interleaved), interleaved)


_REAL = op.Sub(op.Mul("first", "cos"), op.Mul("second", "sin"))
_IMAGINARY = op.Add(op.Mul("second", "cos"), op.Mul("first", "sin"))


@fuse_rotary_embedding(_joined(op.tensor("real", _REAL), _IMAGINARY))
def as_complex_product(
    b: Builder,
    first: TensorInfo,
    second: TensorInfo,
    real: TensorInfo,
    cos: TensorInfo,
    sin: TensorInfo,
    root: OperationInfo,
    halves: OperationInfo | None = None,
    pairs: OperationInfo | None = None,
) -> TensorInfo | None:
    """(first * cos - second * sin, second * cos + first * sin), perhaps before features that are not turned."""
    join, found = halves or pairs, _paired(first, second, pairs is not None)
    if not join or found is None or (pairs and not _is_join_of_two(root.output, real, pairs)):
        return None
    source, places = found
    x = source if len(places) == source.size(-1) else part(b, source, 3, places.start, places.stop)
    y = _embedding(b, x, cos, sin, pairs is not None)
    return b.Concat(y, *join.inputs[2:], axis=3) if y and len(join.inputs) > 2 else y


def _each_once(b: Builder, table: TensorInfo, interleaved: bool) -> TensorInfo | None:
    """The half of a table that holds each value twice."""
    last, half = table.rank - 1, table.size(-1) // 2
    if table.constant is not None:
        values = table.value
        first, second = (
            (values[..., ::2], values[..., 1::2]) if interleaved else (values[..., :half], values[..., half:])
        )
        return b.constant(first) if np.array_equal(first, second) else None
    if (step := table.producer) is None:
        return None
    if step.kind == "Concat" and step.attrs["axis"] == last:
        return step.input(0) if step.inputs == (step.input(0),) * 2 and not interleaved else None
    if step.kind == "Resize" and step.optional_input(2):  # What `fuse_upsampling` makes of a repetition.
        ways = [step.attrs[name] for name in ("mode", "coordinate_transformation_mode", "nearest_mode")]
        is_doubled = step.input(0).dims == (*table.dims[:-1], half) and ways == ["nearest", "asymmetric", "floor"]
        return step.input(0) if interleaved and is_doubled and step.input(2).value[-1] == 2 else None
    if interleaved and (once := repeated_in_place(b, table, last)):
        return once if once.size(-1) == half else None
    if not _treats_columns_alike(step) or (once := _each_once(b, step.input(0), interleaved)) is None:
        return None
    if step.kind == "Reshape":
        return reshape_to(b, once, (*table.dims[:-1], half))
    return b.repeat(step, [once, *step.inputs[1:]])[0]


def _treats_columns_alike(step: OperationInfo) -> bool:
    x, last = step.input(0), step.input(0).rank - 1
    match step.kind:
        case "Cast" | "Cos" | "Sin":
            return True
        case "Mul":
            return number(step.input(1), x) is not None and step.input(1).sizes[-1:] in ((), (1,))
        case "Reshape" | "Squeeze" | "Unsqueeze":
            return x.dims[-1:] == step.output.dims[-1:]
        case "Gather":
            return bool(step.attrs["axis"] != last)
        case "GatherND":
            return bool(step.attrs["batch_dims"] + step.input(1).size(-1) <= last)
        case "Slice":
            return (axes := step.optional_input(3)) is not None and last not in [axis % x.rank for axis in axes.ints]
    return False


def _embedding(
    b: Builder, x: TensorInfo, cos: TensorInfo | None, sin: TensorInfo | None, interleaved: bool
) -> TensorInfo | None:
    """The operator takes the heads before the positions, and a row of each table for each sample and position."""
    if cos is None or sin is None or not is_fusable(x) or not 0 < cos.rank <= 4 or not shapes.alike(cos.dims, sin.dims):
        return None
    dims = (1,) * (4 - cos.rank) + cos.dims
    if 1 not in dims[1:3] or 2 * cos.size(-1) != x.size(3) or any(a == 1 != z for a, z in zip(x.dims, dims)):
        return None
    heads = 1 if dims[1] == 1 else 2
    x = x if heads == 1 else b.Transpose(x, perm=_HEADS_FIRST)
    tables = [_for_each_position(b, each, heads, x) for each in (cos, sin)]
    y = b.RotaryEmbedding(x, *tables, interleaved=interleaved)
    return y if heads == 1 else b.Transpose(y, perm=_HEADS_FIRST)


def _for_each_position(b: Builder, table: TensorInfo, heads: int, x: TensorInfo) -> TensorInfo:
    table = b.Squeeze(with_rank(b, table, 4), [heads])
    if shapes.alike(table.dims[:2], (x.dims[0], x.dims[2])):
        return table
    shape = b.vector(b.dim(x, 0), b.dim(x, 2), 1)
    return b.opaque(
        "Expand", "", [table, shape], {}, [table.type._replace(shape=(x.dims[0], x.dims[2], table.dims[2]))]
    )[0]


@fuse_rotary_embedding(op.Concat(op.RotaryEmbedding("x", "cos", "sin").named("rotary"), "rest", axis=3))
def with_unturned_rest(
    b: Builder, x: TensorInfo, rest: TensorInfo, rotary: OperationInfo, root: OperationInfo
) -> list[TensorInfo] | None:
    source, width = _columns(x).source, x.size(3)
    parts = _Columns(source, range(width)), _Columns(source, range(width, source.size(3)))
    if len(root.inputs) > 2 or (_columns(x), _columns(rest)) != parts:
        return None
    turned = rotary.attrs["rotary_embedding_dim"] or width
    return b.repeat(rotary, [source, *rotary.inputs[1:]], rotary_embedding_dim=turned)
