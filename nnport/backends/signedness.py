"""Respelling 8-bit quantized tensors as int8 or as uint8. Their integers move by 128, and no number changes."""

import numpy as np

from nnport.ir import Array, Builder, Constant, DType, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.quantization import QuantParams, qparams_of
from nnport.ir.analysis.quantized_groups import quantized_groups, spell_out_pad_values
from nnport.ir.ops import families

INT8 = np.dtype(np.int8)
OTHER = {INT8: dtypes.UINT8, dtypes.UINT8: INT8}


def flipped(values: Constant) -> Constant:
    return Constant.derived(_shifted, [values], OTHER[values.dtype], values.shape)


def _shifted(values: Array) -> Array:
    return values.astype(np.int16) + 128  # It wraps around in int8.


def flip_groups(graph: UGraph, dtype: DType, least_tensors: int = 1) -> None:
    """The activations of this type get the other, unless they are the model's inputs, outputs or state."""
    spell_out_pad_values(graph)
    interface = {*graph.inputs, *graph.outputs}
    zero_points: dict[Constant, TensorInfo] = {}
    for group in quantized_groups(graph):
        scale, old, *_ = group.qparams
        is_chosen = len(group.tensors) >= least_tensors and interface.isdisjoint(group.tensors)
        if is_chosen and old.dtype == dtype and not scale.shape:
            group.retype(OTHER[dtype], flipped)
            zero = zero_points.setdefault(old, TensorInfo(constant=flipped(old)))
            for end in group.ends:
                end.set_inputs([*end.inputs[:2], zero])
                if end.kind == "QuantizeLinear":
                    end.attrs.pop("output_dtype", None)
            for tensor in group.tensors:
                tensor.name = ""  # It no longer holds the source tensor's integers.


def flip_conversion(conversion: OperationInfo, qparams: QuantParams) -> None:
    """Integers that have to keep their type pass through the other on their way to or from floats."""
    b = Builder(conversion.graph, conversion.origin)
    x, parameters = conversion.input(0), (conversion.input(1), b.constant(flipped(qparams.zero_point)))
    if conversion.kind == "QuantizeLinear":
        conversion.set_input(0, b.DequantizeLinear(b.QuantizeLinear(x, *parameters), *parameters))
    elif x.constant is not None:
        conversion.set_inputs([b.constant(flipped(x.constant)), *parameters])
    else:
        conversion.set_inputs([b.QuantizeLinear(b.repeat(conversion)[0], *parameters), *parameters])


def make_activations_signed(graph: UGraph) -> None:
    """Every layer then reads and writes int8, even where the model's ports are uint8."""
    flip_groups(graph, dtypes.UINT8)
    for each in graph.find(*families.QDQ):
        qparams = None if each.domain or each.input(0).constant else qparams_of(each)
        if qparams and qparams.zero_point.dtype == dtypes.UINT8 and not qparams.scale.shape:
            flip_conversion(each, qparams)
