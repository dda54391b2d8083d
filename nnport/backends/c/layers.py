"""Reading a convolution or a dense layer: its window, and its weights as the file stores them."""

import math
from typing import NamedTuple

import numpy as np

from nnport.backends.c import syntax
from nnport.backends.c.kernel import Site
from nnport.backends.c.windows import Sliding, Window
from nnport.ir import Array, Builder, Constant, DType, OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.operands import sole_producer
from nnport.ir.analysis.quantization import qparams_of
from nnport.ir.ops import families

LAYERS = ("Gemm", "MatMul", "NhwcConv")
_MOVES = families.DATA_MOVEMENT | {"Pad"}


class Layer(NamedTuple):
    """`axes` transposes the weights so that the output channels come last, after the taps and the input channels."""

    window: Window
    x: TensorInfo
    weights: TensorInfo
    axes: tuple[int, ...]
    bias: TensorInfo | None

    @staticmethod
    def of(op: OperationInfo) -> "Layer | None":
        x, weights, bias = op.input(0), op.input(1), op.optional_input(2)
        if 0 in (*x.sizes, *weights.sizes) or (op.kind == "NhwcConv" and x.rank > 4):
            return None
        if op.kind == "NhwcConv":
            return Layer(Window.of(op), x, weights, (*range(2, weights.rank), 1, 0), bias)
        if weights.rank != 2 or op.attrs.get("transA") or {op.attrs.get(name, 1) for name in ("alpha", "beta")} != {1}:
            return None
        window = Window.over_rows(math.prod(x.sizes[:-1]), x.size(-1), op.output.size(-1))
        return Layer(window, x, weights, (1, 0) if op.attrs.get("transB") else (0, 1), bias)

    @property
    def name(self) -> str:
        return "Dense" if self.weights.rank == 2 else "Depthwise" if self.window.is_depthwise else "Conv"

    def constant_bias(self) -> Array | None:
        """For each output channel, if it is a constant that has no other axis."""
        if self.bias is None:
            return np.zeros(self.window.output_channels)
        values = real_values(self.bias) if math.prod(self.bias.sizes[:-1]) == 1 else None
        return None if values is None else np.broadcast_to(values.reshape(-1), self.window.output_channels)

    def quantized_weights(self) -> tuple[Array, Array] | None:
        """Integers without a zero point, as [taps and input channels, output channels], and each column's scale."""
        if (stored := _stored(self.weights)) is None:
            return None
        steps, scales = (each.transpose(self.axes).reshape(-1, self.window.output_channels) for each in stored)
        channel_scales = scales.max(axis=0)
        channel_scales[channel_scales == 0] = channel_scales.max()  # Those that are all padding.
        is_by_channel = (channel_scales > 0).all() and ((scales == channel_scales) | (steps == 0)).all()
        return (steps, channel_scales) if is_by_channel and np.abs(steps).max() < 2**15 else None


def layer_ending_in(op: OperationInfo) -> tuple[OperationInfo, Layer] | None:
    """The operation itself, or the MatMul to which it adds a bias."""
    if op.kind in LAYERS:
        return (op, layer) if (layer := Layer.of(op)) else None
    for x, bias in (op.reads(), op.reads()[::-1]) if op.kind == "Add" else ():
        product = sole_producer(x, "MatMul")
        if product and x.sizes == op.output.sizes and (layer := Layer.of(product)):
            return product, layer._replace(bias=bias)
    return None


def _stored(x: TensorInfo) -> tuple[Array, Array] | None:
    """The steps and the scale of each element of dequantized constants, however they are moved afterwards."""
    if (op := x.producer) is None:
        return None
    if op.kind == "DequantizeLinear":
        qparams, integers = qparams_of(op), op.input(0).constant
        if qparams is None or integers is None or not dtypes.is_integer(integers.dtype):
            return None
        zero, scale = (qparams.spread(each.array(), integers.shape) for each in (qparams.zero_point, qparams.scale))
        steps = integers.array().astype(np.int32) - zero.astype(np.int32)
        return steps, np.broadcast_to(scale.astype(np.float32), steps.shape)
    count = len(op.inputs) if op.kind == "Concat" else 1
    if op.kind not in _MOVES or any(each and not each.constant for each in op.inputs[count:]):
        return None
    parts = [stored for each in op.reads()[:count] if (stored := _stored(each))]
    if len(parts) < count or (op.kind == "Pad" and (value := op.optional_input(2)) and value.value.any()):
        return None
    rest = [None if (op.kind, at) == ("Pad", 2) else each for at, each in enumerate(op.inputs)][count:]
    moved = [Builder().repeat(op, [*each, *rest])[op.outputs.index(x)] for each in zip(*parts)]
    return (moved[0].value, moved[1].value) if all(each.constant for each in moved) else None


def real_values(x: TensorInfo) -> Array | None:
    """Of a constant or a dequantized one, in float64, which holds an int32."""
    if x.constant is not None:
        return x.value.astype(float)
    stored = _stored(x)
    return stored and stored[0] * stored[1].astype(float)


def clamp_of(op: OperationInfo) -> tuple[float, float] | None:
    """The bounds of a Relu, or of a Clip to constants."""
    if op.kind != "Clip":
        return (0, math.inf) if op.kind == "Relu" else None
    bounds = (op.optional_input(1), -math.inf), (op.optional_input(2), math.inf)
    if any(x and not x.constant for x, _ in bounds):
        return None
    low, high = (float(x.value.item()) if x else default for x, default in bounds)
    return (low, high) if low <= high else None


def narrowest(integers: Array) -> Constant:
    fitting = (each for each in (np.int8, np.int16) if np.array_equal(integers.astype(each), integers))
    return Constant.of(integers, next(fitting, np.int32))


class Convolution(Sliding):
    """The kernel for any types. Its second input is the weights."""

    def __init__(self, window: Window, types: tuple[DType, DType, DType, DType], **epilogue: Array | str | int) -> None:
        """The types are those of the data, the weights, the sums and the result."""
        super().__init__(window)
        self.function = "_".join(["conv", *map(syntax.suffix, types)])
        self._kind, self._epilogue = f"epilogue_{syntax.suffix(types[2])}", epilogue

    def arguments(self, site: Site, x: str) -> tuple[list[str], list[str]]:
        fields = {key: site.table(key, v) if isinstance(v, np.ndarray) else v for key, v in self._epilogue.items()}
        return syntax.structure(self._kind, "epilogue", **fields), [
            "&epilogue",
            x,
            site.pointer(site.op.input(1), "weights"),
        ]
