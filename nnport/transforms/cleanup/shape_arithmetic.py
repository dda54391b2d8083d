"""The operators with which exporters compute shapes at run time, where names of dimensions tell the result."""

import itertools

import numpy as np

from nnport.errors import NotKnown
from nnport.ir import Builder, Dim, OperationInfo, TensorInfo, dtypes, shapes
from nnport.ir.ops import families
from nnport.ir.patterns import op
from nnport.transforms.layout.reshapes import inferred_dim, reshape_to
from nnport.transforms.registry import rules

simplify_shapes = rules(
    "simplify_shapes", "Replace computed shapes by constants with 0 and -1, or by the shortest computation"
)
_MOST_STEPS = 32


@simplify_shapes(op.Reshape("x", "target"))
def computed_target(b: Builder, x: TensorInfo, target: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    return None if target.constant is not None else reshape_to(b, x, root.output.dims, inferred_dim(root))


@simplify_shapes(op.Resize("x"))
def computed_sizes(b: Builder, x: TensorInfo, root: OperationInfo) -> list[TensorInfo] | None:
    """Scales need no Shape, and mean the same as sizes where single precision holds them exactly."""
    sizes, attrs = root.optional_input(3), root.attrs
    if sizes is None or sizes.constant is not None or attrs["keep_aspect_ratio_policy"] != "stretch":
        return None
    if attrs["coordinate_transformation_mode"] == "tf_crop_and_resize":
        return None
    scales = [_ratio(root.output.dims[axis], x.dims[axis]) for axis in attrs.get("axes") or range(x.rank)]
    return b.repeat(root, [x, None, np.array(scales, np.float32)]) if all(scales) else None


def _ratio(after: Dim, before: Dim) -> float | None:
    if isinstance(after, int) and isinstance(before, int) and before:
        return after / before if float(np.float32(after / before)) * before == after else None
    whole = shapes.quotient(after, before)
    return whole if isinstance(whole, int) else None


@simplify_shapes(op[families.RESHAPES | {"Cast", "Concat", "Gather", "Slice", "Where"}]("x"))
def sizes_by_detour(b: Builder, x: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    """Sizes are gathered straight from a Shape, not by way of scalars, other orders or int32."""
    result = root.output
    if result.elements is None or None in result.elements or result.dtype != dtypes.INT64:
        return None
    if root.kind in ("Gather", "Slice") and x.made_by("Shape"):
        return None
    sources = _shapes_behind(result)
    runs = [(source, list(dims)) for source, dims in itertools.groupby(result.elements, sources.get)]
    if len(runs) > 1 and root.kind == "Concat":
        return None
    parts = []
    for source, dims in runs:
        if source is None or source.elements is None:
            if any(isinstance(dim, str) for dim in dims):
                raise NotKnown("a size is computed")
            parts.append(b.constant(dims))
        elif tuple(dims) == source.elements and result.rank:
            parts.append(source)
        else:
            positions = [source.elements.index(dim) for dim in dims]
            parts.append(b.Gather(source, positions if result.rank else positions[0]))
    if len(parts) == 1:
        return parts[0]
    joined = b.Concat(*parts, axis=0)
    return joined if root.kind == "Cast" or len(b.created) < _own_steps(root) else None


def _own_steps(operation: OperationInfo) -> int:
    """How many steps of arithmetic on sizes serve only this one, itself included."""
    steps = [operation]
    for step in itertools.islice(steps, _MOST_STEPS):
        sizes = [each for each in step.reads() if each.elements is not None and len(each.uses) == 1]
        steps += [each.producer for each in sizes if each.producer and each.producer.kind != "Shape"]
    return len(steps)


def _shapes_behind(vector: TensorInfo) -> dict[object, TensorInfo]:
    """For each dynamic dimension, a result of Shape that holds it and from which the vector was computed."""
    sources: dict[object, TensorInfo] = {}
    pending = [vector]
    for tensor in itertools.islice(pending, _MOST_STEPS):
        if tensor.producer is None or tensor.elements is None:
            continue
        if tensor.producer.kind == "Shape":
            sources = {dim: tensor for dim in tensor.elements if isinstance(dim, str)} | sources
        else:
            pending += tensor.producer.reads()
    return sources
