"""Reductions, whose axes moved from an attribute to an input."""

from collections.abc import Sequence

from nnport.ir.builder import Builder
from nnport.ir.graph import OperationInfo, TensorInfo
from nnport.ir.ops import families
from nnport.ir.ops.steps import reversed_along
from nnport.ir.ops.versions.axes import axis_mask, without_axes
from nnport.ir.ops.versions.rules import Inexpressible, Spelling, decomposes, respells, upgrades

_BUT_SUM = families.REDUCTIONS - {"ReduceSum"}


@upgrades("ReduceSum", before=13)
@upgrades(*_BUT_SUM, before=18)
def axes_to_input(
    b: Builder, x: TensorInfo, *, op_type: str, keepdims: int, axes: Sequence[int] = ()
) -> list[TensorInfo]:
    return b.apply(op_type, [x, axes or None], {"keepdims": keepdims})


@respells("ReduceSum", before=13)
@respells(*_BUT_SUM, before=18)
def axes_to_attribute(node: Spelling) -> None:
    if (axes := node.input(1)) is not None and axes.shape == (0,):
        node.inputs.pop()
    node.move_to_attribute(1, "axes")
    if node.attrs.pop("noop_with_empty_axes") and not node.attrs.get("axes"):
        raise Inexpressible(f"{node.op_type} over no axes")


@decomposes("ReduceSum", before=13)
@decomposes(*_BUT_SUM, before=18)
def reduce_fixed_axes(b: Builder, op: OperationInfo) -> TensorInfo | None:
    """Each axis becomes two, one kept and one reduced, of which the one that was not chosen has size 1."""
    x, axes, attrs = op.input(0), op.optional_input(1), op.attrs
    if axes is None or axes.shape == (0,):
        over_none = attrs["noop_with_empty_axes"]
        return b.repeat(op, [b.Unsqueeze(x, [0]), [0]], keepdims=0)[0] if over_none else None
    if axes.constant is not None:
        return None
    chosen = axis_mask(b, axes, b.constant(x.rank))
    if not attrs["noop_with_empty_axes"]:
        chosen = b.Or(chosen, b.Equal(b.Size(axes), 0))
    sizes = b.Shape(x)
    kept, reduced = b.Where(chosen, 1, sizes), b.Where(chosen, sizes, 1)
    paired = b.Reshape(b.Concat(b.Unsqueeze(kept, [1]), b.Unsqueeze(reduced, [1]), axis=1), [2 * x.rank])
    result = b.repeat(op, [b.reshape(x, paired), list(range(1, 2 * x.rank, 2))], keepdims=0)[0]
    return result if attrs["keepdims"] else without_axes(b, result, chosen)


@decomposes("ArgMax", "ArgMin", before=12)
def last_index_by_reversing(b: Builder, op: OperationInfo) -> TensorInfo | None:
    x, axis = op.input(0), op.attrs["axis"]
    if not op.attrs["select_last_index"]:
        return None
    last = b.Sub(b.Gather(b.Shape(x), axis), 1)
    return b.Sub(last, b.repeat(op, [reversed_along(b, x, axis)], select_last_index=0)[0])
