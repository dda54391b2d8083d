"""Operators that gather, scatter and rank."""

from nnport.ir import dtypes
from nnport.ir.builder import Builder
from nnport.ir.graph import OperationInfo, TensorInfo
from nnport.ir.ops.versions.rules import ALWAYS, Inexpressible, Spelling, decomposes, respells, upgrades

_COMBINED_BY = {"add": "Add", "mul": "Mul", "max": "Max", "min": "Min"}


@upgrades("TopK", before=10)
def top_k_by_attribute(b: Builder, x: TensorInfo, *, k: int, axis: int) -> list[TensorInfo]:
    return b.apply("TopK", [x, [k]], {"axis": axis}, 2)


@upgrades("Scatter", before=ALWAYS)
def scatter(b: Builder, *inputs: TensorInfo, axis: int) -> TensorInfo:
    return b.ScatterElements(*inputs, axis=axis)


@decomposes("GatherND", "ScatterND", before=29)
def long_indices(b: Builder, op: OperationInfo) -> list[TensorInfo] | None:
    data, indices, *rest = op.reads()
    return None if indices.dtype == dtypes.INT64 else b.repeat(op, [data, b.cast(indices, dtypes.INT64), *rest])


@decomposes("GatherND", before=12)
def batch_axes_as_indices(b: Builder, op: OperationInfo) -> TensorInfo | None:
    data, indices = op.reads()
    if not op.attrs["batch_dims"]:
        return None
    shape = b.vector(b.Shape(indices, end=-1), 1)
    batch = [_coordinates(b, shape, indices.rank, axis) for axis in range(op.attrs["batch_dims"])]
    return b.GatherND(data, b.Concat(*batch, indices, axis=-1))


def _coordinates(b: Builder, shape: TensorInfo, rank: int, axis: int) -> TensorInfo:
    """Each element's position along an axis."""
    positions = b.Range(0, b.Gather(shape, axis), 1)
    return b.Expand(b.Reshape(positions, [-1 if each == axis else 1 for each in range(rank)]), shape)


@respells("ScatterElements", "ScatterND", before=29)
def scatter_without_means(node: Spelling) -> None:
    if node.attrs["reduction"] == "mean":
        raise Inexpressible(f"{node.op_type} with reduction=mean")


@decomposes("ScatterElements", "ScatterND", before=29)
def mean_as_sum_over_count(b: Builder, op: OperationInfo) -> TensorInfo | None:
    if op.attrs["reduction"] != "mean" or op.output.dtype in (dtypes.INT64, "uint64"):  # Their sums may overflow.
        return None
    return scattered_mean(b, op, dtypes.FLOAT64 if dtypes.is_float(op.output.dtype) else dtypes.INT64)


def scattered_mean(b: Builder, op: OperationInfo, wide: dtypes.DType) -> TensorInfo:
    data, indices, updates = op.reads()
    ones = [b.full(b.Shape(each), 1, wide) for each in (data, updates)]
    total = b.repeat(op, [b.cast(data, wide), indices, b.cast(updates, wide)], reduction="add")[0]
    count = b.repeat(op, [ones[0], indices, ones[1]], reduction="add")[0]
    if dtypes.is_integer(wide):
        total = b.Sub(total, b.Mod(total, count))  # The mean of integers is rounded down.
    return b.cast(b.Div(total, count), data.dtype)


@respells("ScatterElements", "ScatterND", before=18)
def scatter_without_extremes(node: Spelling) -> None:
    if node.attrs["reduction"] in ("max", "min"):
        raise Inexpressible(f"{node.op_type} with reduction={node.attrs['reduction']}")


@decomposes("ScatterElements", before=18)
def scatter_by_full_indices(b: Builder, op: OperationInfo) -> TensorInfo | None:
    data, indices, updates = op.reads()
    if op.attrs["reduction"] not in _COMBINED_BY:
        return None
    shape, rank = b.Shape(indices), data.rank
    places = [
        b.cast(indices, dtypes.INT64) if axis == op.attrs["axis"] else _coordinates(b, shape, rank, axis)
        for axis in range(rank)
    ]
    full = b.Concat(*[b.Unsqueeze(each, [rank]) for each in places], axis=rank)
    return b.ScatterND(data, full, updates, reduction=op.attrs["reduction"])


@decomposes("ScatterND", before=18)
def one_update_at_a_time(b: Builder, op: OperationInfo) -> TensorInfo | None:
    """Several updates may meet in one place, so each must see the ones before."""
    data, indices, updates = op.reads()
    if (combine := _COMBINED_BY.get(op.attrs["reduction"])) is None or data.dtype == dtypes.BOOL:
        return None
    places = b.Flatten(indices, axis=-1)
    slices = b.reshape(updates, b.dim(places, 0), b.Shape(updates, start=indices.rank - 1))

    def update(b: Builder, index: TensorInfo, going: TensorInfo, result: TensorInfo) -> list[TensorInfo]:
        place, new = [b.Gather(each, b.vector(index)) for each in (places, slices)]
        return [going, b.ScatterND(result, place, b.apply(combine, [b.GatherND(result, place), new])[0])]

    return b.loop(b.Gather(b.Shape(places), 0), b.constant(True), [data], update)[0]
