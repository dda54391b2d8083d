"""Changes of the element type."""

import ml_dtypes
import numpy as np

from nnport.errors import Unsupported
from nnport.frontends.openvino.legalizer import computed_as, lowers
from nnport.ir import Builder, DType, OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.quantization import qparams_of
from nnport.ir.ops.steps import converted


@lowers("Convert")
def convert(b: Builder, x: TensorInfo, *, destination_type: DType) -> TensorInfo:
    if codes := _codes(x, destination_type):
        return codes
    if destination_type == ml_dtypes.bfloat16:  # The CPU plugin does round to this, though not to float16.
        x = b.cast(x, destination_type)
    if dtypes.is_float(x.dtype) and dtypes.is_integer(destination_type) and destination_type.itemsize < 4:
        x = b.Clip(x, *dtypes.limits(destination_type))  # No value is defined beyond, and OpenVINO's kernels saturate.
    return converted(b, x, computed_as(destination_type))


def _codes(x: TensorInfo, dtype: DType) -> TensorInfo | None:
    """A FakeQuantize onto a type's whole range, and a Convert to that type, are a QuantizeLinear."""
    if (dequantize := x.made_by("DequantizeLinear")) and (qparams := qparams_of(dequantize)):
        is_plain = (qparams.scale.array() == 1).all() and not qparams.zero_point.array().any()
        return dequantize.input(0) if is_plain and dequantize.input(0).dtype == dtype else None
    return None


@lowers("ConvertLike")
def convert_like(b: Builder, x: TensorInfo, like: TensorInfo) -> TensorInfo:
    return convert(b, x, destination_type=like.dtype)


@lowers("ConvertPromoteTypes")
def convert_to_common_type(b: Builder, *inputs: TensorInfo, op: OperationInfo) -> list[TensorInfo]:
    """The file records which type that is."""
    if op.output.dtype == dtypes.UNKNOWN:
        raise Unsupported("the file does not give its results' type")
    return [convert(b, x, destination_type=np.dtype(op.output.dtype)) for x in inputs]
