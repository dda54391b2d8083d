"""What every TFLite operator may have beside its own meaning: quantization, a fused activation, and state."""

from collections.abc import Callable, Sequence
from typing import Any

from nnport.errors import InvalidOperation, NnportError, Unsupported, log
from nnport.frontends.legalization import Legalization
from nnport.frontends.registry import lowerings
from nnport.frontends.tflite import quantization, weights
from nnport.frontends.tflite.activations import RANGES, activate
from nnport.frontends.tflite.operators.flex import flex_lowering
from nnport.frontends.tflite.passing import as_it_is, passing
from nnport.frontends.tflite.quantization import RECURRENT
from nnport.frontends.tflite.variables import Variables
from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph, dtypes, shapes
from nnport.ir.analysis.quantization import QuantParams
from nnport.ir.precision import DYNAMIC_RANGE, INTEGER_RESIZES


class TFLiteLegalization(Legalization):
    """A core tensor stands for the stored value of a source tensor: for a quantized one, its integers."""

    variables: Variables

    def __init__(self, stays_in_format: bool) -> None:
        super().__init__(lowerings("tflite"))
        self._stays_in_format = stays_in_format
        self._passing: set[OperationInfo] = set()

    def run(self, source: UGraph) -> UGraph:
        if source.find("edgetpu-custom-op") and "edgetpu-custom-op" not in self.lowerings:
            raise NnportError(
                "The model was compiled for the Edge TPU, which replaced its operators with machine code. "
                "Convert the .tflite file from before compilation, whose name usually lacks '_edgetpu'."
            )
        if self._stays_in_format:
            self._passing = passing(source, self.lowering)
        if hybrid := weights.hybrid_layers(source):
            source.metadata[DYNAMIC_RANGE] = hybrid
        if any(dtypes.is_integer(y.dtype) for op in source.find("RESIZE_BILINEAR") for y in op.outputs):
            source.metadata[INTEGER_RESIZES] = "true"
        self.variables = Variables(source)
        return super().run(source)

    def has_effect(self, op: OperationInfo) -> bool:
        return bool(self.variables.written(op))

    def value(self, b: Builder, tensor: TensorInfo | None) -> Any:
        if tensor is not None and tensor in self.variables.tensors:
            return self.variables.read(tensor)
        return super().value(b, tensor)

    def finish(self, b: Builder, source: UGraph, results: list[Any]) -> UGraph:
        if not all(isinstance(result, TensorInfo) for result in results):
            raise NnportError("An output is complex, a list or a resource. Choose plain tensors with --outputs.")
        following = self.variables.add_state(b)
        return b.finish(*results, *following.values(), names=[*[t.name for t in source.outputs], *following])

    def lowering(self, op: OperationInfo) -> Callable[..., Any] | None:
        if op in self._passing:
            return lambda b, *inputs: as_it_is(b, op, inputs)
        return super().lowering(op) or flex_lowering(op.op_type)

    def lower(self, b: Builder, op: OperationInfo, inputs: list[Any]) -> Sequence[Any]:
        """A recurrent operator's lowering returns the next values of its variable inputs after its outputs."""
        if op.attrs.get("lacks_options"):
            raise InvalidOperation("it lacks its table of options, and means nothing without them")
        if op in self._passing:
            return super().lower(b, op, inputs)
        input_qparams, output_qparams = quantization.qparams_of_operands(op)
        input_qparams = weights.as_read(op, input_qparams)
        reals = [
            x if qparams is None else quantization.real_input(b, x, qparams)
            for x, qparams in zip(inputs, input_qparams)
        ]
        results = list(super().lower(b, op, reals))
        if "fused_activation_function" in op.attrs and op.op_type not in RECURRENT:  # There it is part of the cell.
            results[0] = _fused_activation(b, op, results[0], output_qparams[0])
        if following := results[len(op.outputs) :]:
            for position, value in zip(op.attrs.get("variable_inputs", ()), following):
                variable = op.input(position)
                value = value if shapes.same(value.shape, variable.shape) else b.reshape(value, *variable.sizes)
                self.variables.current[variable] = _stored(b, value, input_qparams[position])
        return [_stored(b, result, qparams) for result, qparams in zip(results, output_qparams)]


def _stored(b: Builder, value: Any, qparams: QuantParams | None) -> Any:
    return value if qparams is None else quantization.quantize(b, value, qparams)


def _fused_activation(b: Builder, op: OperationInfo, x: TensorInfo, qparams: QuantParams | None) -> TensorInfo:
    activation = op.attrs["fused_activation_function"]
    if activation == "NONE":
        return x
    if activation not in RANGES and op.op_type == "FULLY_CONNECTED":
        if not dtypes.is_float(op.input(0).dtype) or dtypes.is_float(op.input(1).dtype):
            raise Unsupported(f"LiteRT takes the activation {activation} only with float data and quantized weights")
        return activate(b, x, activation)
    if activation not in RANGES or op.op_type == "CONCATENATION":
        log.warning("The activation %s of %s is left out, as LiteRT's kernel ignores it.", activation, op.label)
        return x
    # Leaving out what the range implies puts QuantizeLinear right behind the operator, where runtimes look for it.
    return x if qparams and quantization.implies_clamp(qparams, *RANGES[activation]) else activate(b, x, activation)
