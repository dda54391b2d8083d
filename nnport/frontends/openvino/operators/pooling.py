"""Pools."""

from typing import Any, Literal, TypeAlias

from nnport.errors import Unsupported
from nnport.frontends.lowering import adaptive_pools
from nnport.frontends.lowering.vectors import entries
from nnport.frontends.openvino.attributes import Ints
from nnport.frontends.openvino.legalizer import lowers
from nnport.frontends.openvino.operators.convolution import Window
from nnport.ir import Builder, DType, OperationInfo, TensorInfo, dtypes
from nnport.ir.ops import windows

Rounding: TypeAlias = Literal["floor", "ceil", "ceil_torch"]


def _attributes(x: TensorInfo, window: Window, kernel: Ints, rounding: Rounding) -> dict[str, Any]:
    attrs = window.attrs | {"kernel_shape": kernel, "ceil_mode": rounding != "floor" and not window.is_same}
    if rounding == "ceil" and not window.is_same:  # Unlike the core operators, it keeps a window beyond the data.
        for axis, may in enumerate(windows.may_end_in_padding(x.dims[2:], attrs), 2):
            if may and x.size(axis):
                raise Unsupported("its last window holds only padding, for which no value is defined")
    return attrs


@lowers("MaxPool")
def max_pool(
    b: Builder,
    x: TensorInfo,
    *,
    window: Window,
    kernel: Ints,
    rounding_type: Rounding = "floor",
    axis: int = 0,
    index_element_type: DType = dtypes.INT64,
    op: OperationInfo,
) -> list[TensorInfo]:
    attrs = _attributes(x, window, kernel, rounding_type)
    if not any(indices.uses for indices in op.outputs[1:]):
        return [b.MaxPool(x, **attrs)]
    y, indices = b.apply("MaxPool", [x], attrs, 2)
    indices = b.Mod(indices, b.ReduceProd(b.Shape(x, start=axis))) if axis else indices
    return [y, b.cast(indices, index_element_type)]


@lowers("AvgPool")
def average_pool(
    b: Builder, x: TensorInfo, *, window: Window, kernel: Ints, exclude_pad: bool, rounding_type: Rounding = "floor"
) -> TensorInfo:
    attrs = _attributes(x, window, kernel, rounding_type)
    if exclude_pad or not attrs["ceil_mode"] or not any(window.pads):
        return b.AveragePool(x, count_include_pad=not exclude_pad, **attrs)
    # The CPU plugin also counts what the last window reaches beyond the padding.
    count, sizes = len(kernel), b.Shape(b.AveragePool(x, **attrs))
    pads = (*window.pads[:count], *[pad + stride - 1 for pad, stride in zip(window.pads[count:], window.strides)])
    y = b.AveragePool(x, count_include_pad=1, **attrs | {"pads": pads, "ceil_mode": 0})
    return b.Slice(y, [0] * (count + 2), sizes)


@lowers("AdaptiveAvgPool")
def adaptive_average_pool(b: Builder, x: TensorInfo, sizes: TensorInfo) -> TensorInfo:
    return adaptive_pools.average(b, x, entries(b, sizes, x.rank - 2))


@lowers("AdaptiveMaxPool")
def adaptive_max_pool(
    b: Builder, x: TensorInfo, sizes: TensorInfo, *, index_element_type: DType = dtypes.INT64, op: OperationInfo
) -> list[TensorInfo]:
    y, *indices = adaptive_pools.maximum(b, x, entries(b, sizes, x.rank - 2), any(each.uses for each in op.outputs[1:]))
    return [y, *[b.cast(each, index_element_type) for each in indices]]
