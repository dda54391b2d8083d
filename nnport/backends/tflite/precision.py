"""Computing indices and sizes in int32."""

from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.integers import fits_int32
from nnport.ir.ops import families, signatures

_MOST_AXES = 4
_ON_INDICES = (families.ELEMENTWISE | families.DATA_MOVEMENT | families.REDUCTIONS | {"Pad", "Range"}) - {"Cast"}


def in_32_bits(b: Builder, op: OperationInfo) -> list[TensorInfo] | None:
    """An operation on int64 values that are known to fit. Delegates and TFLite Micro take few on int64."""
    data = op.optional_input(1 if op.kind == "Where" else 0)
    signature = signatures.signature(op.op_type) if op.kind in _ON_INDICES else None
    if signature is None or data is None or data.dtype != dtypes.INT64:
        return None
    if len(data.shape or ()) > _MOST_AXES or len(op.output.shape or ()) > _MOST_AXES:  # Its casts would be reshaped.
        return None
    alike = signature.input_type(op.inputs.index(data))
    chosen = {index: x for index, x in enumerate(op.inputs) if x and signature.input_type(index) == alike}
    if not all(map(fits_int32, (*op.outputs, *chosen.values()))):
        return None
    inputs = [b.cast(x, dtypes.INT32) if x and index in chosen else x for index, x in enumerate(op.inputs)]
    results = b.repeat(op, inputs)
    for new, old in zip(results, op.outputs):
        new.shape = new.shape if new.constant else old.shape
    return [b.cast(new, old.dtype) for new, old in zip(results, op.outputs)]
