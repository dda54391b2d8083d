"""What is made of reductions over segments: Unique, and scatters, as SCATTER_ND only adds into zeros."""

from nnport.backends.tflite.builtins import BuiltinBuilder, maps
from nnport.backends.tflite.mappings.gathering import flat_elements, flat_rows
from nnport.ir import TensorInfo, TensorType, dtypes
from nnport.ir.ops.steps import count_to, moved, size
from nnport.ir.ops.versions.indexing import scattered_mean

_REDUCTIONS = {"add": ("SUM", "Add"), "max": ("MAX", "Max"), "min": ("MIN", "Min"), "mul": ("PROD", "Mul")}


@maps("ScatterElements", "ScatterND")
def scatter(
    b: BuiltinBuilder, x: TensorInfo, indices: TensorInfo, updates: TensorInfo, *, reduction: str, axis: int = 0
) -> TensorInfo:
    if reduction == "mean":
        return scattered_mean(b, b.op, dtypes.FLOAT32 if dtypes.is_float(x.dtype) else dtypes.INT32)
    rows, places = flat_rows(b, x, indices) if b.op.kind == "ScatterND" else flat_elements(b, x, indices, axis)
    places = b.reshape(places, -1)
    updates = b.reshape(updates, b.Shape(places), b.Shape(rows, start=1))
    scattered = _replaced(b, rows, places, updates) if reduction == "none" else _reduced(b, rows, places, updates)
    return b.reshape(scattered, b.Shape(x))


def _by_segment(b: BuiltinBuilder, name: str, values: TensorInfo, places: TensorInfo, rows: TensorInfo) -> TensorInfo:
    like = values.type._replace(shape=(rows.dims[0], *values.dims[1:]))
    return b.builtin(f"UNSORTED_SEGMENT_{name}", values, places, b.index(size(b, rows, 0)), like=like)


def _replaced(b: BuiltinBuilder, rows: TensorInfo, places: TensorInfo, updates: TensorInfo) -> TensorInfo:
    """Each row is picked from the old ones and the updates. Of several updates for one row, the last wins."""
    count = b.index(size(b, rows, 0))
    own, later = count_to(b, count, dtypes.INT32), b.Add(count_to(b, b.Shape(places), dtypes.INT32), count)
    if all(each.constant is not None for each in (own, later, places)):
        table = own.value.copy()
        table[places.value] = later.value
        sources = b.constant(table)
    else:
        sources = b.Max(_by_segment(b, "MAX", later, places, rows), own)
    return b.Gather(b.Concat(rows, updates, axis=0), sources)


def _reduced(b: BuiltinBuilder, rows: TensorInfo, places: TensorInfo, updates: TensorInfo) -> TensorInfo:
    name, combine = _REDUCTIONS[b.op.attrs["reduction"]]
    if rows.dtype not in (dtypes.INT64, "uint32"):
        values, owners = (
            b.Concat(rows, updates, axis=0),
            b.Concat(count_to(b, b.dim(rows, 0), dtypes.INT32), places, axis=0),
        )
        return _by_segment(b, name, values, owners, rows)

    def update(b: BuiltinBuilder, index: TensorInfo, going: TensorInfo, result: TensorInfo) -> list[TensorInfo]:
        place, new = (b.Gather(each, b.vector(index)) for each in (places, updates))
        combined = b.apply(combine, [b.Gather(result, place), new])[0]
        return [going, b.ScatterND(result, b.reshape(b.vector(place), 1, 1), combined)]

    return b.loop(size(b, places, 0), True, [rows], update)[0]


@maps("Unique")
def unique(b: BuiltinBuilder, x: TensorInfo, *, sorted: int, axis: int | None = None) -> list[TensorInfo]:
    """The kernel gives the values in the order in which they first occur, and which of them each element is."""
    if axis is not None and x.rank > 1:
        _, *results = b.apply("Unique", [_ranks(b, moved(b, x, axis, 0))], {"sorted": sorted}, 4)
        return [b.Gather(x, results[0], axis=axis), *results]
    flat = b.reshape(x, -1)
    types = [TensorType(x.dtype, (None,)), TensorType(dtypes.INT32, flat.shape)]
    values, owners = b.builtins("UNIQUE", [flat], types, idx_out_type=dtypes.INT32)
    if sorted:
        values, order = b.apply("TopK", [values, b.Shape(values)], {"largest": 0}, 2)
        owners = b.index(b.Gather(b.ScatterElements(order, order, count_to(b, b.Shape(order))), owners))
    firsts = _by_segment(b, "MIN", count_to(b, b.Shape(flat), dtypes.INT32), owners, values)
    counts = _by_segment(b, "SUM", b.full(b.Shape(flat), 1, dtypes.INT32), owners, values)
    return [values, *[b.cast(each, dtypes.INT64) for each in (firsts, owners, counts)]]


def _ranks(b: BuiltinBuilder, rows: TensorInfo) -> TensorInfo:
    """For each row, how many come before it in lexicographic order."""
    flat = b.Flatten(rows, axis=1)
    own, others = b.Unsqueeze(flat, [1]), b.Unsqueeze(flat, [0])
    first_difference = b.ArgMax(b.cast(b.Not(b.Equal(own, others)), dtypes.INT32), axis=2)
    is_before = b.GatherElements(b.cast(b.Less(others, own), dtypes.INT32), first_difference, axis=2)
    return b.ReduceSum(is_before, [1, 2], keepdims=0)
