"""Single layers that their kernel or their shape inference gets wrong."""

import numpy as np

from nnport.backends.lowering import without_elements
from nnport.backends.openvino.layers import LayerBuilder, scalar_value
from nnport.backends.openvino.mappings.arithmetic import modulo
from nnport.backends.openvino.workarounds.remedies import on_layers, on_operators
from nnport.formats.openvino_ir import DOMAIN
from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph, dtypes, shapes
from nnport.ir.ops.registry import expand_operation
from nnport.ir.ops.steps import END
from nnport.ir.rewriting import Replacement

_FAR = 2**31 - 1


@on_operators()
def empty_results(b: Builder, op: OperationInfo) -> Replacement:
    """Several kernels crash on a result without elements."""
    return None if op.domain == DOMAIN else without_elements(b, op)


@on_operators("HardSigmoid", "Selu")
def zero_parameter(b: Builder, op: OperationInfo) -> Replacement:
    """An activation's parameter of 0 is replaced by its default."""
    return expand_operation(b, op) if 0 in op.attrs.values() else None


@on_operators("Mod")
def remainder_by_infinity(b: LayerBuilder, op: OperationInfo) -> Replacement:
    """The remainder of a number by infinity is NaN."""
    (x, y), fmod = op.reads(), op.attrs["fmod"]
    if dtypes.is_integer(x.dtype) or (y.constant is not None and np.isfinite(y.value).all()):
        return None
    remainder, undivided = modulo(b, x, y, fmod=fmod), x if fmod else b.Where(b.Less(b.Mul(b.Sign(x), y), 0), y, x)
    return b.Where(b.And(b.IsInf(y), b.Less(b.Abs(x), np.inf)), undivided, remainder)


@on_operators("GRU", "LSTM", "RNN")
def lengths_of_dynamic_sequences(b: Builder, op: OperationInfo) -> Replacement:
    """A recurrent layer ignores the sequences' lengths where a size is dynamic."""
    return expand_operation(b, op) if op.optional_input(4) and not shapes.is_static(op.input(0).shape) else None


@on_layers("Slice")
def backward_steps(b: LayerBuilder, op: OperationInfo) -> Replacement:
    """A Slice of a dynamic size in long steps backwards gets a bound so large that it overflows."""
    (x, starts, ends, steps), axes = op.reads()[:4], op.optional_input(4)
    if steps.constant is None or min(steps.ints, default=0) >= -1 or shapes.is_static(op.output.shape):
        return None
    backwards, count = b.Slice(x, starts, ends, axes, b.Sign(steps)), steps.size(0)
    return b.layer("Slice", backwards, [0] * count, [END] * count, b.Abs(b.cast(steps, dtypes.INT64)), axes)


@on_layers("Slice")
def shrinking_slice(b: LayerBuilder, op: OperationInfo) -> Replacement:
    """A slice is taken to be largest where its axis is, though one that is counted from both ends then shrinks."""
    x, *bounds = op.reads()
    if x.shape is None or not all(each.constant for each in bounds):
        return None
    starts: list[TensorInfo | int] = list(bounds[0].ints)
    ends: list[TensorInfo | int] = list(bounds[1].ints)
    axes = bounds[3].ints if bounds[3:] else range(x.rank)
    for index, (start, end, step, axis) in enumerate(zip(*[each.ints for each in bounds[:3]], axes)):
        if not isinstance(x.dims[axis], int) and step > 0 and start < 0 < end < _FAR:
            starts[index] = b.Max(b.Add(b.dim(x, axis), start), 0)
        if not isinstance(x.dims[axis], int) and step < 0 and -_FAR < end < 0 <= start < _FAR:
            place = b.Add(b.dim(x, axis), end)
            ends[index] = b.Where(b.Less(place, 0), -_FAR, place)
    is_changed = (starts, ends) != (bounds[0].ints, bounds[1].ints)
    return b.layer("Slice", x, b.vector(*starts), b.vector(*ends), *bounds[2:]) if is_changed else None


@on_layers("Broadcast")
def broadcast_adds_axes(b: LayerBuilder, op: OperationInfo) -> Replacement:
    """A Broadcast to a constant shape may be dropped, and its new axes with it."""
    x, target = op.reads()
    adds_axes = target.constant is not None and x.shape is not None and x.rank < target.size(0)
    if not adds_axes or not (x.rank or set(target.ints) == {1}):
        return None
    return b.layer("Broadcast", b.Unsqueeze(x, list(range(target.size(0) - x.rank))), target, mode="bidirectional")


@on_layers("Tile")
def tile_layout(b: Builder, op: OperationInfo) -> Replacement:
    """At ranks 4 and 5, a Tile gets a layout that only suits some repeats."""
    x, repeats = op.reads()
    if x.shape is None or x.rank not in (4, 5):
        return None
    if repeats.constant is not None and (shapes.is_static(x.shape) or (isinstance(x.dims[1], int) and x.dims[1] > 1)):
        return None
    extra = list(range(6 - x.rank))
    return b.Squeeze(b.Tile(b.Unsqueeze(x, extra), b.vector(*[1 for _ in extra], repeats)), extra)


@on_layers("Unique")
def unsorted_unique(b: LayerBuilder, op: OperationInfo) -> Replacement:
    """Unsorted, the results of Unique are only right if all of them are read."""
    if op.attrs["sorted"]:
        return None
    types = [y.type for y in op.outputs]
    values, first, inverse, counts = b.layers("Unique", op.inputs, types, **op.attrs | {"sorted": True})
    first, order = b.apply("TopK", [first, b.Shape(first)], {"largest": 0}, 2)
    places, axis = b.ScatterElements(order, order, b.Range(0, b.Size(order), 1)), scalar_value(op.optional_input(1))
    return [b.Gather(values, order, axis=axis or 0), first, b.Gather(places, inverse), b.Gather(counts, order)]


def _number_stream(op: OperationInfo, *, model: UGraph) -> None:
    op.attrs["op_seed"] = model.find("RandomUniform").index(op) + 1


@on_layers("RandomUniform", stage="memory", remedy=_number_stream)
def shared_random_seed(op: OperationInfo) -> bool:
    """The random layers that have no seed all get the same one, from the clock."""
    return not op.attrs["op_seed"]
