"""The operators that move elements, where TFLite's inputs or options differ from TensorFlow's."""

from typing import Any

from nnport.frontends.lowering.borrowing import tensorflow
from nnport.frontends.lowering.vectors import entries
from nnport.frontends.tflite import quantization
from nnport.frontends.tflite.operators.shared import lowers
from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes, shapes
from nnport.ir.ops.steps import count_to, scalar, trailing


@lowers("RESHAPE")
def reshape(b: Builder, x: Any, shape: TensorInfo | None = None, *, new_shape: tuple[int, ...] = ()) -> Any:
    if shape is None or (shape.shape is not None and shape.rank != 1):
        shape = b.vector() if new_shape == (0,) else b.vector(*new_shape)  # Early files spell a scalar's shape so.
    return tensorflow(b, "Reshape", x, shape)


@lowers("CONCATENATION")
def concatenation(b: Builder, *parts: Any, axis: int = 0) -> Any:
    return tensorflow(b, "ConcatV2", *parts, b.constant(axis))


@lowers("SPLIT")
def split(b: Builder, axis: TensorInfo, x: Any, *, op: OperationInfo) -> Any:
    return tensorflow(b, "Split", axis, x, num_split=len(op.outputs))


@lowers("SPLIT_V")
def split_v(b: Builder, x: Any, sizes: TensorInfo, axis: TensorInfo, *, op: OperationInfo) -> Any:
    return tensorflow(b, "SplitV", x, sizes, axis, num_split=len(op.outputs))


@lowers("GATHER")
def gather(b: Builder, x: Any, indices: TensorInfo, *, axis: int = 0, batch_dims: int = 0, op: OperationInfo) -> Any:
    if dtypes.bits(x.dtype) < 8:  # The kernel unpacks the elements.
        x = b.cast(x, op.output.dtype)
    return tensorflow(b, "GatherV2", x, indices, b.constant(axis), batch_dims=batch_dims)


@lowers("PAD")
def pad(b: Builder, x: Any, paddings: TensorInfo, value: TensorInfo | None = None, *, op: OperationInfo) -> Any:
    if value is None and (qparams := quantization.recorded(op, "output", 0)) is not None:
        value = b.constant(qparams.zero_point)
    return tensorflow(b, "PadV2", x, paddings, *([] if value is None else [value]))


@lowers("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(b: Builder, x: TensorInfo, update: TensorInfo, starts: TensorInfo) -> TensorInfo:
    """Narrow the tensor to the window axis by axis, and write the update back through the same steps."""
    steps = []
    for axis, start in enumerate(entries(b, starts)):
        if not shapes.same([x.dims[axis]], [update.dims[axis]]):
            room = b.Sub(b.dim(x, axis), b.dim(update, axis))
            places = b.Add(count_to(b, b.dim(update, axis)), b.Clip(b.vector(start), 0, scalar(b, room, dtypes.INT64)))
            steps.append((x, places, axis))
            x = b.Gather(x, places, axis=axis)
    for whole, places, axis in reversed(steps):
        indices = b.Expand(trailing(b, places, update.rank - 1 - axis), b.Shape(update))
        update = b.ScatterElements(whole, indices, update, axis=axis)
    return update
