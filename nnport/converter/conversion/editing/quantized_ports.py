"""--io-type: the type in which a quantized model takes and gives its values. Their scales stay as they are."""

import json
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nnport.errors import NnportError, log
from nnport.ir import Array, Builder, DType, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.quantization import QuantParams, nearest_qparams, qparams_of
from nnport.ir.analysis.traversal import source_of, uses_through
from nnport.ir.ops import families

PORTS_KEY = "nnport.quantized_ports"
_MOVES = families.SELECTIONS | {"Identity"}


class QuantizedPort(NamedTuple):
    """A port's type, and the grid of its values: a float is on it, and uint8 is int8 plus 128."""

    dtype: str
    scale: float
    zero_point: int  # Of the uint8 values if the port has those, and otherwise of the int8 ones.

    def zero_in(self, dtype: DType) -> int:
        return self.zero_point + 128 * ((dtype == dtypes.UINT8) - (self.dtype == "uint8"))

    def converted(self, value: Array, dtype: DType) -> Array:
        real = value if dtypes.is_float(value.dtype) else (value.astype(float) - self.zero_in(value.dtype)) * self.scale
        if not dtypes.is_float(dtype):
            real = np.clip(np.rint(real / np.float32(self.scale)) + self.zero_in(dtype), *dtypes.limits(dtype))
        return np.asarray(real, dtype)

    def build(self, b: Builder, x: TensorInfo, dtype: DType) -> TensorInfo:
        """`converted`, as operators."""
        if not dtypes.is_float(x.dtype):
            x = b.DequantizeLinear(x, np.float32(self.scale), np.array(self.zero_in(x.dtype), x.dtype))
        if dtypes.is_float(dtype):
            return x
        return b.QuantizeLinear(x, np.float32(self.scale), np.array(self.zero_in(dtype), dtype))


def retype(graph: UGraph, io_type: str) -> None:
    """The ports that change are recorded in the metadata, as not every format has a place for their parameters."""
    b, dtype = Builder(graph), np.dtype(io_type)
    found = {x: _qparams_of(x, is_input=x in graph.inputs) for x in (*graph.plain_inputs, *graph.plain_outputs)}
    if not any(found.values()):
        raise NnportError("--io-type needs a quantized input or output, and the model has none. Add --quantize int8.")
    if floats := [
        x.label for x, qparams in found.items() if not qparams and dtypes.is_float(x.dtype) and x.dtype != dtype
    ]:
        log.warning("These keep their type, as the model does not quantize them: %s.", ", ".join(floats))
    ports = {x: _port(x, qparams, io_type) for x, qparams in found.items() if qparams and x.dtype != dtype}
    graph.metadata[PORTS_KEY] = json.dumps({x.name: port._asdict() for x, port in ports.items()})
    outputs, names = (
        [ports[x].build(b, x, dtype) if x in ports else x for x in graph.outputs],
        [x.name for x in graph.outputs],
    )
    for own, given in zip(graph.outputs, outputs):
        if own in ports:
            given.description, own.name = own.description, ""
    graph.set_outputs(outputs, names)
    for index, own in enumerate(graph.inputs):
        if own in ports:
            given = graph.inputs[index] = TensorInfo(own.name, dtype, own.shape, description=own.description)
            graph.redirect(own, ports[own].build(b, given, own.dtype))


def _qparams_of(x: TensorInfo, is_input: bool) -> QuantParams | None:
    """Those of integers, of floats that are quantized before anything computes with them, or that were just now."""
    if x.dtype != dtypes.FLOAT32:
        return nearest_qparams(x) if dtypes.is_integer(x.dtype) and x.dtype.itemsize <= 2 else None
    if is_input:
        uses = uses_through(x, lambda op, index: op.kind in _MOVES and index == 0)
        ends = [op for op, _ in uses if op.kind not in {*_MOVES, "Shape", "Size"}]
    else:
        ends = [source_of(x, _MOVES).producer or x.consumers[0]]
    kind = "QuantizeLinear" if is_input else "DequantizeLinear"
    qparams, *others = {qparams_of(op) if op.kind == kind else None for op in ends} or [None]
    return None if qparams is None or others or qparams.scale.shape else qparams


def _port(x: TensorInfo, qparams: QuantParams, io_type: str) -> QuantizedPort:
    held, (scale, zero) = qparams.zero_point.dtype.name, qparams.scalars
    if held not in ("int8", "uint8") and not (held == "int16" and io_type == "float32"):
        raise NnportError(f"--io-type: {x.label} is quantized to {held}, which has other steps than {io_type}.")
    return QuantizedPort(io_type, scale, QuantizedPort(held, scale, zero).zero_in(np.dtype(io_type)))


def recorded(metadata: Mapping[str, str]) -> dict[str, QuantizedPort]:
    try:
        entries = json.loads(metadata.get(PORTS_KEY, "{}")).items()
        return {
            name: QuantizedPort(np.dtype(e["dtype"]).name, float(e["scale"]), int(e["zero_point"]))
            for name, e in entries
        }
    except (AttributeError, LookupError, TypeError, ValueError):
        raise NnportError(f"The model's metadata entry {PORTS_KEY} is damaged.") from None
