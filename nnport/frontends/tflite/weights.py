"""How LiteRT's kernels read their weights, which is not always what the file says of them."""

from typing import NamedTuple

import numpy as np

from nnport.errors import Unsupported, log
from nnport.frontends.tflite import quantization
from nnport.frontends.tflite.quantization import RECURRENT
from nnport.ir import Constant, OperationInfo, UGraph, dtypes
from nnport.ir.analysis.quantization import QuantParams

_SPARSE_BLOCK = (1, 16)  # The hybrid kernels assume it without looking.


class _Layer(NamedTuple):
    """The position of its data, its weights' axis of output channels, and the weights' types for each type of data.

    The weights are the second input. With float data and quantized weights, a kernel is hybrid.
    """

    data: int
    channel_axis: int
    types: dict[str, str]


_LAYERS = {
    "BATCH_MATMUL": _Layer(0, -1, {"float": "int8", "int8": "int8", "int16": "int8 int16"}),
    "CONV_2D": _Layer(0, 0, {"float": "int8 uint8 int4", "int8": "int8 int4", "uint8": "uint8", "int16": "int8 int4"}),
    "DEPTHWISE_CONV_2D": _Layer(0, 3, {"float": "int8", "int8": "int8 int4", "uint8": "uint8", "int16": "int8"}),
    "FULLY_CONNECTED": _Layer(
        0,
        0,
        {"float": "int8 uint8 int4 int2", "int8": "int8 int4 int2", "uint8": "uint8", "int16": "int8 int4 int2 int16"},
    ),
    "TRANSPOSE_CONV": _Layer(2, 0, {"float": "int8", "int8": "int8", "uint8": "uint8", "int16": "int8"}),
}


def as_read(op: OperationInfo, inputs: list[QuantParams | None]) -> list[QuantParams | None]:
    """The inputs' quantization parameters, with the weights' as the kernel applies them. Refuses misread ones."""
    if op.op_type in _LAYERS:
        return [inputs[0], _of_layer(op, inputs[1]), *inputs[2:]]
    if op.op_type in RECURRENT and op.input(0).dtype != dtypes.UINT8:
        states = op.attrs.get("variable_inputs", ())
        return [_of_cell(op, at, qparams) if at and at not in states else qparams for at, qparams in enumerate(inputs)]
    return inputs


def hybrid_layers(source: UGraph) -> str:
    """The kinds of layer that have float data and quantized weights, unless some dequantize their weights first."""
    hybrid, explicit = set[str](), set[str]()
    for op in (op for op in source.walk() if op.op_type in _LAYERS and op.optional_input(1) and op.outputs):
        kind, dequantize = "Conv" if "CONV" in op.op_type else "MatMul", op.input(1).made_by("tflite.DEQUANTIZE")
        stored = dequantize.input(0) if dequantize else op.input(1)
        if dtypes.is_float(op.output.dtype) and dtypes.is_integer(stored.dtype):
            (explicit if dequantize else hybrid).add(kind)
    return " ".join(sorted(hybrid - explicit))


def of_embedding(op: OperationInfo) -> QuantParams | None:
    """The parameters of a table whose rows are dequantized, or None where they are copied."""
    table, qparams = op.input(1), quantization.recorded(op, "input", 1)
    _require_dense(op, 1)
    if table.dtype == op.output.dtype:
        return None
    if not dtypes.is_float(op.output.dtype) or table.dtype.name not in ("int8", "uint8", "int4", "int2"):
        raise Unsupported(f"LiteRT has no kernel that gives {op.output.dtype} rows from a table of {table.dtype}")
    if qparams is None:
        raise Unsupported(f"its {table.dtype} table has no quantization parameters")
    if dtypes.bits(table.dtype) < 8 and np.prod(table.sizes[1:]) * dtypes.bits(table.dtype) % 8:
        raise Unsupported("the rows of its table do not fill whole bytes, so LiteRT reads them from the wrong place")
    if not qparams.block_size:
        _require_channel_axis(qparams, 0)
        _require_symmetric(qparams)
    return _symmetric(op, qparams)


def _of_layer(op: OperationInfo, qparams: QuantParams | None) -> QuantParams | None:
    layer, weights = _LAYERS[op.op_type], op.input(1)
    data = op.input(layer.data).dtype
    is_float = dtypes.is_float(data)
    if op.op_type != "FULLY_CONNECTED":
        _require_dense(op, 1)
    if (is_float and weights.dtype == data) or quantization.is_integer_product(op):
        return None
    if weights.dtype.name not in layer.types.get("float" if is_float else data.name, "").split():
        raise Unsupported(f"LiteRT has no kernel for {weights.dtype} weights on {data} data")
    if qparams is None:
        raise Unsupported(f"its {weights.dtype} weights have no quantization parameters")
    if not qparams.block_size:
        _require_channel_axis(qparams, -2 if op.attrs.get("adj_y") else layer.channel_axis, weights.rank)
    elif (op.op_type, is_float) != ("FULLY_CONNECTED", True):
        raise Unsupported("LiteRT's kernel does not read weights that are quantized in blocks")
    return _of_hybrid_layer(op, qparams) if is_float else _of_integer_layer(op, qparams)


def _of_hybrid_layer(op: OperationInfo, qparams: QuantParams) -> QuantParams:
    weights = op.input(1)
    _require_dense(op, 1, or_blocks=_SPARSE_BLOCK)
    if op.op_type == "CONV_2D" and weights.dtype == dtypes.UINT8:
        _require_one_scale(qparams)
    if op.op_type == "DEPTHWISE_CONV_2D" and not qparams.scale.shape and weights.size(3) > 1:
        raise Unsupported(
            "its weights have one scale, and LiteRT's kernel reads one for each channel; quantize them per channel"
        )
    if op.op_type in ("BATCH_MATMUL", "FULLY_CONNECTED") and not qparams.block_size:
        _require_symmetric(qparams)
    return _symmetric(op, qparams)


def _of_integer_layer(op: OperationInfo, qparams: QuantParams) -> QuantParams:
    stored = op.input(1).dtype
    if op.op_type == "BATCH_MATMUL" or stored == dtypes.UINT8:
        _require_one_scale(qparams)
        return qparams
    if op.op_type == "CONV_2D" or (op.op_type == "FULLY_CONNECTED" and dtypes.bits(stored) < 8):
        _require_symmetric(qparams)
    return qparams if op.op_type == "FULLY_CONNECTED" and not qparams.scale.shape else _symmetric(op, qparams)


def _of_cell(op: OperationInfo, position: int, qparams: QuantParams | None) -> QuantParams | None:
    tensor = op.optional_input(position)
    if tensor is None:
        return None
    is_hybrid = dtypes.is_float(op.input(0).dtype) and dtypes.is_integer(tensor.dtype)
    _require_dense(op, position, or_blocks=_SPARSE_BLOCK if is_hybrid and op.op_type == "LSTM" else None)
    if qparams is None:
        if is_hybrid:
            raise Unsupported(f"its {tensor.dtype} weights have no quantization parameters")
        return None
    _require_one_scale(qparams)
    return _symmetric(op, qparams)


def _symmetric(op: OperationInfo, qparams: QuantParams) -> QuantParams:
    """For the kernels that take the stored bits as signed, and never look at a zero point."""
    dtype = np.dtype(np.int8) if qparams.zero_point.dtype == dtypes.UINT8 else qparams.zero_point.dtype
    if qparams.zero_point.array().any():
        log.warning("The zero points of the weights of %s are left out, as LiteRT's kernel ignores them.", op.label)
    elif dtype == qparams.zero_point.dtype:
        return qparams
    return qparams._replace(zero_point=Constant.of(np.zeros(qparams.zero_point.shape, dtype)))


def _require_symmetric(qparams: QuantParams) -> None:
    if qparams.zero_point.array().any():
        raise Unsupported("its weights have a zero point, and LiteRT's kernel takes only symmetric ones")


def _require_one_scale(qparams: QuantParams) -> None:
    if qparams.scale.shape:
        raise Unsupported(
            "its weights have a scale for each channel, which LiteRT's kernel takes for a scale of zero; "
            "quantize them per tensor"
        )


def _require_channel_axis(qparams: QuantParams, axis: int, rank: int = 1) -> None:
    if qparams.scale.shape and qparams.axis != axis % rank:
        raise Unsupported(
            f"its weights have scales along axis {qparams.axis}, and LiteRT applies them along {axis % rank}"
        )


def _require_dense(op: OperationInfo, position: int, or_blocks: tuple[int, ...] | None = None) -> None:
    if op.attrs.get("sparse_inputs", {}).get(position, or_blocks) != or_blocks:
        raise Unsupported("LiteRT's kernel misreads weights with this sparse layout; they need a DENSIFY operator")
