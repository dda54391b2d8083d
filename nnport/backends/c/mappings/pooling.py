"""Pools. Those that have no kernel are expanded."""

from nnport.backends.c.pools import AveragePool, MaxPool
from nnport.backends.c.tables import maps, maps_early
from nnport.backends.c.windows import Window, add_sliding
from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes
from nnport.ir.ops.registry import expand_operation


@maps_early("AveragePool", "MaxPool")
def without_kernel(b: Builder, x: TensorInfo, *, op: OperationInfo) -> list[TensorInfo] | None:
    has_indices = any(each.uses for each in op.outputs[1:])
    is_plain = op.kind == "MaxPool" or (x.dtype == dtypes.FLOAT32 and AveragePool.takes(op))
    return None if is_plain and x.rank <= 4 and not has_indices else expand_operation(b, op)


@maps("NhwcMaxPool")
def max_pool(b: Builder, x: TensorInfo, *, op: OperationInfo) -> TensorInfo:
    kernel = MaxPool(Window.of(op), x.dtype, dtypes.extremes(x.dtype)[0])
    return add_sliding(b, "MaxPool", kernel, [x], x.dtype, op.output.sizes)


@maps("NhwcAveragePool")
def average_pool(b: Builder, x: TensorInfo, *, op: OperationInfo) -> TensorInfo:
    return add_sliding(b, "AveragePool", AveragePool(op, x.dtype), [x], x.dtype, op.output.sizes)


@maps("NhwcGlobalAveragePool")
def global_average_pool(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.ReduceMean(x, range(1, x.rank - 1), noop_with_empty_axes=1)


@maps("NhwcGlobalMaxPool")
def global_max_pool(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.ReduceMax(x, range(1, x.rank - 1), noop_with_empty_axes=1)
