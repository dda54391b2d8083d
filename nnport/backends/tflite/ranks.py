"""Ranks: finding those that a model leaves open, and keeping to the four axes that delegates take."""

import contextlib
import itertools
from collections.abc import Hashable, Sequence

from nnport.backends.tflite.mappings.shapes import constant_target
from nnport.errors import NnportError, NotKnown
from nnport.ir import Builder, OperationInfo, Shape, TensorInfo, UGraph, shapes
from nnport.ir.analysis.statistics import reduced_axes
from nnport.ir.builder import rebuilt
from nnport.ir.ops import families

_MOST_AXES = 4
_HIGHEST_GUESS = 6
_ALONG_AN_AXIS = frozenset({"ArgMax", "ArgMin", "Concat", "Gather", "LogSoftmax", "Softmax", "Split", "TopK"})
_VOLUMETRIC = ("NhwcConv", "NhwcConvTranspose")


def infer_input_ranks(graph: UGraph) -> UGraph:
    """With the highest rank that fits for the inputs that have none, unless any would do. Lower ones only broadcast."""
    if all(tensor.shape is not None for tensor in graph.inputs):
        return graph
    fitting = {}
    for rank in range(_HIGHEST_GUESS + 1):
        with contextlib.suppress(NnportError):
            free = (None,) * rank
            fitting[rank] = rebuilt(graph, lambda x: x.type if x.shape is not None else x.type._replace(shape=free))  # noqa: B023
    is_settled = len(fitting) == 1 or (0 in fitting and _HIGHEST_GUESS not in fitting)
    return fitting[max(fitting)] if is_settled else graph


def with_fewer_axes(b: Builder, op: OperationInfo) -> list[TensorInfo] | None:
    """An operation between reshapes, with the neighbouring axes that it treats alike as one."""
    if max(len(x.shape or ()) for x in (*op.reads()[:1], op.output)) <= _MOST_AXES:
        return None
    with contextlib.suppress(NotKnown):
        results = _transpose(b, op) if op.kind == "Transpose" else _on_merged_axes(b, op)
        return results and [_reshaped(b, new, old.dims) for new, old in zip(results, op.outputs)]
    return None


def _reshaped(b: Builder, x: TensorInfo, dims: Shape) -> TensorInfo:
    if (target := constant_target(dims)) is None:
        raise NotKnown("the reshape would have to be computed")
    result = b.reshape(x, *target)
    result.shape = result.shape if result.constant else dims
    return result


def _transpose(b: Builder, op: OperationInfo) -> list[TensorInfo] | None:
    dims, perm = shapes.lowest_terms(op.input(0).dims, op.attrs["perm"])
    return [b.Transpose(_reshaped(b, op.input(0), dims), perm=perm)] if 0 < len(dims) < op.output.rank else None


def _runs(roles: Sequence[Hashable]) -> list[list[int]]:
    """The neighbouring axes that have one role. An axis without a role has size 1, and is left out."""
    kept = [axis for axis, role in enumerate(roles) if role is not None]
    return [list(run) for _, run in itertools.groupby(kept, roles.__getitem__)] or [[0]]


def _merged(b: Builder, x: TensorInfo, runs: list[list[int]], rank: int) -> TensorInfo:
    dims = (1,) * (rank - x.rank) + x.dims
    return _reshaped(b, x, tuple([shapes.product(dims[axis] for axis in run) for run in runs])) if x.rank else x


def _on_merged_axes(b: Builder, op: OperationInfo) -> list[TensorInfo] | None:
    if op.kind in families.ELEMENTWISE:
        return _elementwise(b, op)
    if op.subgraphs or not op.inputs or (touched := _touched_axes(op)) is None:
        return None
    x, is_reduction = op.input(0), op.kind in families.REDUCTIONS
    roles = [
        (is_reduction or axis + 2) if axis in touched else None if dim == 1 else 0 for axis, dim in enumerate(x.dims)
    ]
    if len(runs := _runs(roles)) == x.rank:
        return None
    place = {axis: index for index, run in enumerate(runs) for axis in run}
    data = [_merged(b, each, runs, x.rank) for each in (op.reads() if op.kind == "Concat" else [x])]
    others, axes = op.inputs[len(data) :], [place[axis] for axis in touched]
    if op.kind in _ALONG_AN_AXIS:
        return b.repeat(op, [*data, *others], axis=axes[0])
    if op.kind == "Slice":
        return b.repeat(op, [*data, *others[:2], b.constant(axes, op.input(1).dtype), *others[3:]])
    if op.kind == "Pad":
        pads = op.input(1).value.reshape(2, -1)
        return b.repeat(op, [*data, pads[:, pads.any(0)].reshape(-1), op.optional_input(2), axes])
    if op.kind == "Tile":
        return b.repeat(op, [*data, [op.input(1).ints[run[0]] for run in runs]])
    return b.repeat(op, [*data, sorted(set(axes))])


def _touched_axes(op: OperationInfo) -> list[int] | None:
    rank, listed = op.input(0).rank, op.optional_input(3)
    if op.kind in _ALONG_AN_AXIS:
        return [op.attrs["axis"] % rank]
    if op.kind == "Slice":
        return [axis % rank for axis in (listed.ints if listed else range(op.input(1).size(0)))]
    if op.kind == "Pad":
        is_padded = map(any, op.input(1).value.reshape(2, -1).T)
        return [axis % rank for axis in itertools.compress(listed.ints if listed else range(rank), is_padded)] or None
    if op.kind == "Tile":
        return [axis for axis, count in enumerate(op.input(1).ints) if count != 1]
    return reduced_axes(op) or None if op.kind in families.REDUCTIONS else None


def _elementwise(b: Builder, op: OperationInfo) -> list[TensorInfo] | None:
    dims, operands = op.output.dims, op.reads()
    if len(dims) == _MOST_AXES + 1 and any(x.made_by(*_VOLUMETRIC) for x in operands):  # It may fuse with that.
        return None
    columns = list(zip(*[(1,) * (len(dims) - x.rank) + x.dims for x in operands]))
    if any(size not in (1, dim) for dim, column in zip(dims, columns) for size in column):
        return None
    runs = _runs([None if dim == 1 else tuple([size == 1 for size in column]) for dim, column in zip(dims, columns)])
    return b.repeat(op, [x and _merged(b, x, runs, len(dims)) for x in op.inputs]) if len(runs) < len(dims) else None
