"""Reshaping to dimensions that are known by name, and chains of reshapes."""

from typing import Any, NamedTuple

from nnport.errors import NotKnown
from nnport.ir import Builder, Dim, OperationInfo, Shape, TensorInfo, shapes
from nnport.ir.ops import families
from nnport.ir.ops.shape_rules import contents
from nnport.ir.patterns import op
from nnport.transforms.registry import rules

merge_reshapes = rules("merge_reshapes", "Turn a chain of Reshape, Flatten, Squeeze and Unsqueeze into one, or none")
any_reshape = op[families.RESHAPES]


class Spelling(NamedTuple):
    op_type: str
    operand: list[int] | None
    attrs: dict[str, Any]


def spell_reshape(before: Shape, after: Shape, inferred: Dim = None) -> Spelling | None:
    """One operation with constant operands that turns one shape into the other, if there is one.

    A -1 is undefined where the other sizes multiply to 0. So beside dynamic sizes it stands only for `inferred`,
    the dimension for which the model had a -1 already.
    """
    if shapes.is_static(after):
        return Spelling("Reshape", list(after), {"allowzero": int(0 in after)})
    if 0 in after:
        return None
    copies = [before[axis : axis + 1] == (dim,) for axis, dim in enumerate(after)]
    target = [dim if isinstance(dim, int) else 0 if copy else -1 for dim, copy in zip(after, copies)]
    if -1 not in target or (target.count(-1) == 1 and (0 not in target or after[target.index(-1)] == inferred)):
        return Spelling("Reshape", target, {})
    if axes := _extra_ones(before, after):
        return Spelling("Squeeze", axes, {})
    if axes := _extra_ones(after, before):
        return Spelling("Unsqueeze", axes, {})
    for axis in range(1, len(before)) if len(after) == 2 else ():
        if after == (shapes.product(before[:axis]), shapes.product(before[axis:])):
            return Spelling("Flatten", None, {"axis": axis})
    return None


def _extra_ones(longer: Shape, shorter: Shape) -> list[int]:
    """The axes of size 1 without which one shape is the other; none if it is not."""
    extra: list[int] = []
    for axis, dim in enumerate(longer):
        position = axis - len(extra)
        if shorter[position : position + 1] != (dim,):
            extra.append(axis)
    return extra if len(longer) - len(extra) == len(shorter) and all(longer[axis] == 1 for axis in extra) else []


def inferred_dim(reshape: OperationInfo) -> Dim:
    """The dimension of the result for which a reshape has a -1."""
    target = contents(reshape.input(1)) if reshape.kind == "Reshape" else ()
    return reshape.output.dims[target.index(-1)] if -1 in target else None


def reshape_to(b: Builder, x: TensorInfo, dims: Shape, inferred: Dim = None, before: Shape | None = None) -> TensorInfo:
    """`x` with these dimensions. Raises NotKnown, so that a rule declines, if they would have to be computed.

    `before` is the shape of `x`, where `dims` know its dimensions by other names than it does.
    """
    before = x.shape if before is None else before
    if shapes.same(before, dims):
        return x
    spelling = spell_reshape(before or (), dims, inferred)
    if spelling is None:
        raise NotKnown(f"{x.label} cannot be given the shape {shapes.describe(dims)} by a constant")
    [result] = b.apply(spelling.op_type, [x, spelling.operand], spelling.attrs)
    result.shape = result.shape if result.constant else dims
    return result


@merge_reshapes(any_reshape(any_reshape("x")), shared=True)
def reshape_of_reshape(b: Builder, x: TensorInfo, root: OperationInfo) -> TensorInfo:
    return reshape_to(b, x, root.output.dims, inferred_dim(root))


@merge_reshapes(op.Reshape(any_reshape("x"), "target", allowzero=1), shared=True)
def computed_reshape_of_reshape(b: Builder, x: TensorInfo, target: TensorInfo) -> TensorInfo:
    return b.Reshape(x, target, allowzero=1)


@merge_reshapes(any_reshape(op[families.REDUCTIONS]().named("reduction")))
def reshape_of_reduction(b: Builder, reduction: OperationInfo, root: OperationInfo) -> list[TensorInfo] | None:
    """A reduction can keep or drop the reduced axes itself."""
    results = b.repeat(reduction, keepdims=1 - reduction.attrs["keepdims"])
    return results if shapes.same(results[0].shape, root.output.shape) else None
