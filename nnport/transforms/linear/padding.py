"""Folding a Pad into the convolution or pool that follows."""

import numpy as np

from nnport.ir import Builder, OperationInfo, TensorInfo
from nnport.ir.analysis.quantization import is_per_tensor, undoes, zero_point
from nnport.ir.analysis.values import lower_bound
from nnport.ir.patterns import op
from nnport.transforms.registry import rules

fold_padding = rules(
    "fold_padding", "Fold a Pad into the convolution or pool after it, where its value changes nothing"
)
_window = op[{"AveragePool", "Conv", "MaxPool"}]
_PAD = op.Pad("x", mode="constant").named("pad")


@fold_padding(_window(_PAD), shared=True)
def pad_before_window(b: Builder, x: TensorInfo, pad: OperationInfo, root: OperationInfo) -> list[TensorInfo] | None:
    return _with_padding(b, root, x, pad, _fill(pad))


@fold_padding(_window(op.DequantizeLinear(_PAD).named("dequantize")), shared=True)
def integer_pad_before_window(
    b: Builder, x: TensorInfo, pad: OperationInfo, dequantize: OperationInfo, root: OperationInfo
) -> list[TensorInfo] | None:
    if not is_per_tensor(dequantize) or _fill(pad) != zero_point(dequantize):
        return None
    return _with_padding(b, root, b.repeat(dequantize, [x, *dequantize.inputs[1:]])[0], pad, 0)


@fold_padding(_window(op.DequantizeLinear(op.QuantizeLinear(_PAD).named("quantize")).named("dequantize")), shared=True)
def quantized_pad_before_window(
    b: Builder,
    x: TensorInfo,
    pad: OperationInfo,
    quantize: OperationInfo,
    dequantize: OperationInfo,
    root: OperationInfo,
) -> list[TensorInfo] | None:
    """Zero is exact in every quantization, so the padding can as well come after it."""
    if _fill(pad) != 0 or not undoes(quantize, dequantize):
        return None
    source = x.made_by("DequantizeLinear")
    if source is None or not undoes(quantize, source):
        [x] = b.repeat(dequantize, [*b.repeat(quantize, [x, *quantize.inputs[1:]]), *dequantize.inputs[1:]])
    return _with_padding(b, root, x, pad, 0)


def _fill(pad: OperationInfo) -> float:
    given = pad.optional_input(2)
    return 0 if given is None else float(given.value.item())


def _with_padding(
    b: Builder, window: OperationInfo, x: TensorInfo, pad: OperationInfo, fill: float
) -> list[TensorInfo] | None:
    attrs, axes = window.attrs, pad.optional_input(3)
    amounts = np.zeros((2, x.rank), np.int64)
    amounts[:, slice(None) if axes is None else axes.ints] = pad.input(1).value.reshape(2, -1)
    if attrs["auto_pad"] != "NOTSET" or "pads" not in attrs or amounts.min() < 0 or amounts[:, :2].any():
        return None
    pads = amounts[:, 2:].reshape(-1) + attrs["pads"]
    inputs = [x, *window.inputs[1:]]
    if window.kind == "Conv":
        return b.repeat(window, inputs, pads=pads.tolist()) if fill == 0 else None
    # Each of a pool's windows must hold some of the input.
    if attrs["ceil_mode"] or set(attrs["dilations"]) != {1} or (pads >= attrs["kernel_shape"] * 2).any():
        return None
    if window.kind == "AveragePool":
        counts = fill == 0 and (attrs["count_include_pad"] or not any(attrs["pads"]))
        return b.repeat(window, inputs, pads=pads.tolist(), count_include_pad=1) if counts else None
    lowest = float(np.finfo(x.dtype).min) if x.dtype.kind == "f" else -np.inf
    never_wins = fill <= max(lower_bound(x), lowest) and len(window.outputs) == 1
    return b.repeat(window, inputs, pads=pads.tolist()) if never_wins else None
