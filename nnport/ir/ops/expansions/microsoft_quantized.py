"""onnxruntime's quantized operators, as float ones between DequantizeLinear and QuantizeLinear."""

import functools
from collections.abc import Sequence
from typing import Any

from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.analysis.operands import is_single
from nnport.ir.ops.expansions.microsoft import embed_layer_normalization
from nnport.ir.ops.expansions.quantization import dequantized, quantized
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import END, moved, part, plus, refuse, scalar, times

_UNARY = {
    "QLinearAveragePool": "AveragePool",
    "QLinearGlobalAveragePool": "GlobalAveragePool",
    "QLinearLeakyRelu": "LeakyRelu",
    "QLinearSigmoid": "Sigmoid",
}


def _unary(
    op_type: str,
    b: Builder,
    x: TensorInfo,
    x_scale: TensorInfo,
    x_zero: TensorInfo | None,
    scale: TensorInfo,
    zero: TensorInfo | None = None,
    **attrs: Any,
) -> TensorInfo:
    channels_last = attrs.pop("channels_last", 0)
    y = b.apply(op_type, [dequantized(b, moved(b, x, -1, 1) if channels_last else x, x_scale, x_zero)], attrs)[0]
    y = quantized(b, y, scale, zero, x.dtype)
    return moved(b, y, 1, -1) if channels_last else y


def _binary(op_type: str, b: Builder, *inputs: Any) -> TensorInfo:
    scale, zero = inputs[6], (*inputs, None)[7]
    y = b.apply(op_type, [dequantized(b, *inputs[:3]), dequantized(b, *inputs[3:6])])[0]
    return quantized(b, y, scale, zero, inputs[0].dtype)


for _name, _op_type in _UNARY.items():
    expands(f"com.microsoft.{_name}")(functools.partial(_unary, _op_type))
for _op_type in ("Add", "Mul"):
    expands(f"com.microsoft.QLinear{_op_type}")(functools.partial(_binary, _op_type))


@expands("com.microsoft.QLinearSoftmax")
def softmax(b: Builder, *inputs: Any, opset: int, axis: int = -1) -> TensorInfo:
    x = dequantized(b, *inputs[:3])
    if opset >= 13 or axis in (-1, x.rank - 1):
        y = b.Softmax(x, axis=axis)
    else:
        y = b.Reshape(b.Softmax(b.Flatten(x, axis=axis)), b.Shape(x))
    return quantized(b, y, inputs[3], inputs[4], inputs[0].dtype)


@expands("com.microsoft.QLinearConcat")
def concat(b: Builder, scale: TensorInfo, zero: TensorInfo, *triples: Any, axis: int) -> TensorInfo:
    parts = [dequantized(b, *triples[start : start + 3]) for start in range(0, len(triples), 3)]
    return quantized(b, b.Concat(*parts, axis=axis), scale, zero, zero.dtype)


@expands("com.microsoft.QLinearWhere")
def where(b: Builder, condition: TensorInfo, *inputs: Any) -> TensorInfo:
    y = b.Where(condition, dequantized(b, *inputs[:3]), dequantized(b, *inputs[3:6]))
    return quantized(b, y, inputs[6], inputs[7], inputs[0].dtype)


@expands("com.microsoft.QLinearConv")
def conv(b: Builder, x: TensorInfo, *others: TensorInfo, **attrs: Any) -> TensorInfo:
    if attrs.pop("channels_last", 0):
        return moved(b, b.QLinearConv(moved(b, x, -1, 1), *others, **attrs), 1, -1)
    return b.QLinearConv(x, *others, **attrs)


@expands("com.microsoft.QuantizeLinear")
def quantize(b: Builder, *inputs: TensorInfo, axis: int = 1) -> TensorInfo:
    return b.QuantizeLinear(*inputs, axis=axis)


@expands("com.microsoft.DequantizeLinear")
def dequantize(b: Builder, *inputs: TensorInfo, axis: int = 1) -> TensorInfo:
    return b.DequantizeLinear(*inputs, axis=axis)


@expands("com.microsoft.QGemm")
def gemm(b: Builder, *inputs: Any, alpha: float = 1, transA: int = 0, transB: int = 0) -> TensorInfo:
    bias, scale, zero = (*inputs, None, None, None)[6:9]
    left, right = dequantized(b, *inputs[:3]), dequantized(b, inputs[3], inputs[4], inputs[5], 0 if transB else 1)
    if bias is not None:
        bias = b.Mul(b.cast(bias, dtypes.FLOAT32), times(b, b.Mul(inputs[1], inputs[4]), alpha))
    y = b.Gemm(left, right, bias, alpha=alpha, transA=transA, transB=transB)
    return y if scale is None else quantized(b, y, scale, zero, inputs[0].dtype)


@expands("com.microsoft.NhwcMaxPool")
def max_pool(b: Builder, x: TensorInfo, **attrs: Any) -> TensorInfo:
    return moved(b, b.MaxPool(moved(b, x, -1, 1), **attrs), 1, -1)


@expands("com.microsoft.QEmbedLayerNormalization")
def embed(
    b: Builder, ids: TensorInfo, segment_ids: TensorInfo | None, *inputs: Any, epsilon: float = 1e-12
) -> list[TensorInfo]:
    """After the five tables and the mask come the tables' scales, and then their zero points."""
    triples = zip(inputs[:5], inputs[6:11], inputs[11:], strict=True)
    tables: list[Any] = [table and dequantized(b, table, scale, zero) for table, scale, zero in triples]
    return embed_layer_normalization(b, ids, segment_ids, *[*tables, inputs[5]], epsilon=epsilon)[:2]


@expands("com.microsoft.MatMulIntegerToFloat")
def scaled_product(
    b: Builder,
    left: TensorInfo,
    right: TensorInfo,
    left_scale: TensorInfo,
    right_scale: TensorInfo,
    left_zero: TensorInfo | None = None,
    right_zero: TensorInfo | None = None,
    bias: TensorInfo | None = None,
) -> TensorInfo:
    product = b.cast(b.MatMulInteger(left, right, left_zero, right_zero), dtypes.FLOAT32)
    scales = [scalar(b, each) if is_single(each) else each for each in (left_scale, right_scale)]
    scale = b.Mul(*[b.cast(each, dtypes.FLOAT32) for each in scales])
    return plus(b, b.cast(b.Mul(product, scale), left_scale.dtype), bias)


@expands("com.microsoft.DynamicQuantizeMatMul")
def dynamic_matmul(
    b: Builder,
    x: TensorInfo,
    weights: TensorInfo,
    scale: TensorInfo,
    zero: TensorInfo | None = None,
    bias: TensorInfo | None = None,
) -> TensorInfo:
    levels, x_scale, x_zero = b.apply("DynamicQuantizeLinear", [x], outputs=3)
    return scaled_product(b, levels, weights, x_scale, scale, x_zero, zero, bias)


@expands("com.microsoft.DynamicQuantizeLSTM")
def dynamic_lstm(
    b: Builder,
    *inputs: Any,
    hidden_size: int,
    direction: str = "forward",
    activations: Sequence[str] = (),
    input_forget: int = 0,
) -> list[TensorInfo]:
    """The input is quantized once for the whole sequence, and the hidden state anew at each step."""
    x, weights, recurrence, bias, lengths, initial_h, initial_c, peepholes, *parameters = inputs
    backward = {"forward": [0], "reverse": [1], "bidirectional": [0, 1]}[direction]
    usual = [name.lower() for name in activations] in ([], ["sigmoid", "tanh", "tanh"] * len(backward))
    refuse(sequence_lens=lengths, P=peepholes, input_forget=input_forget, activations=not usual)
    zeros = b.full(b.vector(b.dim(x, 1), hidden_size), 0, x.dtype)

    def run(index: int, reverse: int) -> list[TensorInfo]:
        w, r, w_scale, w_zero, r_scale, r_zero = (b.Gather(each, index) for each in (weights, recurrence, *parameters))
        offset = bias and b.ReduceSum(b.reshape(b.Gather(bias, index), 2, -1), [0], keepdims=0)

        def step(b: Builder, h: TensorInfo, c: TensorInfo, projected: TensorInfo) -> list[TensorInfo]:
            gates = dynamic_matmul(b, h, r, r_scale, r_zero, projected)
            admit, emit, keep, new = b.apply("Split", [gates, [hidden_size] * 4], {"axis": 1}, 4)
            c = b.Add(b.Mul(b.Sigmoid(keep), c), b.Mul(b.Sigmoid(admit), b.Tanh(new)))
            h = b.Mul(b.Sigmoid(emit), b.Tanh(c))
            return [h, c, h]

        state = [b.Gather(each, index) if each else zeros for each in (initial_h, initial_c)]
        projections = dynamic_matmul(b, x, w, w_scale, w_zero, offset)
        h, c, y = b.scan(state, [projections], step, scan_input_directions=[reverse])
        y = part(b, y, 0, -1, -END, -1) if reverse else y
        return [b.Unsqueeze(y, [1]), b.Unsqueeze(h, [0]), b.Unsqueeze(c, [0])]

    results = zip(*[run(index, reverse) for index, reverse in enumerate(backward)])
    return [b.Concat(*each, axis=axis) for each, axis in zip(results, (1, 0, 0))]
