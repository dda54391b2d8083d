"""QuantizeLinear and DequantizeLinear."""

from typing import Any

import numpy as np

from nnport.ir import dtypes, shapes
from nnport.ir.analysis.operands import is_single
from nnport.ir.builder import Builder
from nnport.ir.constants import Constant
from nnport.ir.graph import TensorInfo
from nnport.ir.ops import families, type_codes
from nnport.ir.ops.versions.rules import ALWAYS, Inexpressible, Spelling, respells, upgrades


@upgrades(*families.QDQ, before=ALWAYS)
def one_block_is_the_whole_tensor(
    b: Builder, x: TensorInfo, *parameters: TensorInfo, op_type: str, **attrs: Any
) -> list[TensorInfo]:
    """Some quantizers give a single scale and a block size, in a shape that runtimes then refuse."""
    if attrs.get("block_size") and is_single(parameters[0]):
        return b.apply(op_type, [x, *[b.Reshape(each, []) for each in parameters]], attrs | {"block_size": 0})
    return b.apply(op_type, [x, *parameters], attrs)


@respells(*families.QDQ, before=13)
def one_scale_for_the_tensor(node: Spelling) -> None:
    if (scale := node.input(1)) is not None and scale.shape is not None and not is_single(scale):
        raise Inexpressible(f"{node.op_type} with more than one scale")
    node.attrs["axis"] = None


@respells("QuantizeLinear", before=19)
def quantize_without_saturation(node: Spelling) -> None:
    """Only the 8-bit floats can do without, and they came with the attribute."""
    node.attrs["saturate"] = None


@respells("QuantizeLinear", before=ALWAYS)
def type_said_once(node: Spelling) -> None:
    """onnxruntime trips over an `output_dtype` when it changes the type of the zero point."""
    if node.input(2) is not None:
        node.attrs.pop("output_dtype", None)


@respells("QuantizeLinear", before=21)
def type_from_the_zero_point(node: Spelling) -> None:
    dtype, scale = node.attrs.pop("output_dtype", dtypes.UINT8), node.input(1)
    if node.input(2) is None and dtype != dtypes.UINT8:
        if scale is None or not shapes.is_static(scale.shape):
            raise Inexpressible("QuantizeLinear with output_dtype and scales of unknown shape")
        node.inputs[2:] = [TensorInfo(constant=Constant.of(np.zeros(scale.shape, dtype)))]


@respells("QuantizeLinear", before=23)
def precision_of_the_scale(node: Spelling) -> None:
    if (scale := node.input(1)) is not None and node.attrs["precision"] == type_codes.code_of(scale.dtype):
        node.attrs["precision"] = None


@respells("DequantizeLinear", before=23)
def type_of_the_scale(node: Spelling) -> None:
    if (scale := node.input(1)) is not None and node.attrs.get("output_dtype", scale.dtype) == scale.dtype:
        node.attrs["output_dtype"] = None
