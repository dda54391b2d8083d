"""Spelling quantized tensors so that onnxruntime picks exact integer kernels. No number changes.

On x86 those kernels take uint8 activations. onnxruntime converts int8 itself only where one reader directly follows
the writer, and from opset 21 on it fails to load a model in which it has moved such a pair across a Reshape.
"""

import numpy as np

from nnport.backends.x86 import large_weights
from nnport.ir import Array, Builder, Constant, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.quantization import QuantParams, qparams_of
from nnport.ir.analysis.quantized_groups import QuantizedGroup, quantized_groups, spell_out_pad_values
from nnport.ir.ops.expansions.conv_pool import fuse
from nnport.ir.ops.registry import expand
from nnport.ir.patterns import op
from nnport.ir.rewriting import apply_rules, rule

_INTEGER_CLIP_OPSET = 12
_OUTPUT_TYPE_OPSET = 21  # It also brings 4 and 16 bits, and blocks.
_CONVERSIONS = ("QuantizeLinear", "DequantizeLinear")
_LAYERS = ("Conv", "Gemm", "MatMul")


def prepare(graph: UGraph, opset: int | None) -> None:
    """Symmetric models and ONNX sources keep their spelling as far as it works: an accelerator may depend on it."""
    if not graph.is_from_onnx:
        _make_large_weights_unsigned(graph)
    _prepare_activations(graph, opset)


def _make_large_weights_unsigned(graph: UGraph) -> None:
    """The kernels for uint8 weights are slower, but overflow on no processor."""
    for layer in graph.find(*_LAYERS):
        if (stored := large_weights(layer)) and (unsigned := _unsigned_inputs(stored)):
            stored.set_inputs(unsigned)
    for conv_pool in graph.find("ConvPool"):
        _make_fused_weights_unsigned(conv_pool)


def _unsigned_inputs(stored: OperationInfo) -> list[TensorInfo] | None:
    (weights, scale), qparams = stored.reads()[:2], qparams_of(stored)
    if qparams is None or weights.constant is None:
        return None
    zero = Constant.of(np.broadcast_to(qparams.zero_point.array(), scale.sizes))
    return [TensorInfo(constant=_unsigned(weights.constant)), scale, TensorInfo(constant=_unsigned(zero))]


def _make_fused_weights_unsigned(conv_pool: OperationInfo) -> None:
    """onnxruntime runs a ConvPool's steps as operations of their own."""
    b = Builder(conv_pool.graph)
    expand(b, "ConvPool", conv_pool.inputs, conv_pool.attrs)
    stored = next(filter(None, map(large_weights, b.created)), None)
    if stored and (unsigned := _unsigned_inputs(stored)):
        stored.set_inputs(unsigned)
        conv_pool.graph.redirect(conv_pool.output, fuse(Builder(conv_pool.graph, conv_pool.origin), list(b.created)))
        conv_pool.graph.erase(conv_pool)
    for step in reversed(b.created):
        b.graph.erase(step)


def _prepare_activations(graph: UGraph, opset: int | None) -> None:
    conversions = [each for each in graph.walk() if each.kind in _CONVERSIONS]
    all_qparams = [qparams for each in conversions if (qparams := qparams_of(each)) is not None]
    is_recent = any(map(_is_recent, all_qparams)) if opset is None else opset >= _OUTPUT_TYPE_OPSET
    may_not_load = is_recent and graph.opsets.get("", 0) < _OUTPUT_TYPE_OPSET
    if not all_qparams or not (may_not_load or any(qparams.zero_point.array().any() for qparams in all_qparams)):
        return
    spell_out_pad_values(graph)
    if graph.is_from_onnx and not may_not_load:
        _make_groups_unsigned(graph, [group for group in quantized_groups(graph) if len(group.tensors) > 1])
        return
    if opset is None or opset >= _INTEGER_CLIP_OPSET:
        apply_rules(graph, [("integer_kernels", _clamp_the_integers)])
    _make_groups_unsigned(graph, quantized_groups(graph))
    for each in graph.find(*_CONVERSIONS):
        if (qparams := _signed_qparams(each)) is not None and _is_worth_it(each, may_not_load):
            _make_unsigned(each, qparams)


def _is_recent(qparams: QuantParams) -> bool:
    return dtypes.bits(qparams.zero_point.dtype) in (2, 4, 16) or qparams.block_size > 0


@rule(op.QuantizeLinear(op.Clip("x").named("clamp") | op.Relu("x").named("clamp")))
def _clamp_the_integers(b: Builder, x: TensorInfo, clamp: OperationInfo, root: OperationInfo) -> TensorInfo | None:
    """An activation between an operator and its QuantizeLinear keeps the two from becoming one kernel."""
    layer, qparams = x.made_by("Add", *_LAYERS), qparams_of(root)
    if layer is None or not all(each.made_by("DequantizeLinear") for each in layer.reads()[:2]):
        return None
    if qparams is None or qparams.scale.shape or root.output.dtype not in (np.int8, np.uint8):
        return None
    bounds = [b.constant(0, x.dtype)] if clamp.kind == "Relu" else clamp.inputs[1:]
    quantized = [each and b.repeat(root, [each, *root.inputs[1:]])[0] for each in (x, *bounds)]
    return b.Clip(*quantized)


def _make_groups_unsigned(graph: UGraph, chosen: list[QuantizedGroup]) -> None:
    interface = {*graph.inputs, *graph.outputs}
    zero_points: dict[Constant, TensorInfo] = {}
    for group in chosen:
        if (
            group.qparams.zero_point.dtype == np.int8
            and not group.qparams.scale.shape
            and interface.isdisjoint(group.tensors)
        ):
            group.retype(dtypes.UINT8, _unsigned)
            zero = zero_points.setdefault(
                group.qparams.zero_point, TensorInfo(constant=_unsigned(group.qparams.zero_point))
            )
            for end in group.ends:
                end.set_inputs([*end.inputs[:2], zero])
                if end.kind == "QuantizeLinear":
                    end.attrs.pop("output_dtype", None)
            for tensor in group.tensors:
                tensor.name = ""  # It no longer holds the source tensor's integers.


def _signed_qparams(conversion: OperationInfo) -> QuantParams | None:
    """The parameters of int8 values with one scale, other than a layer's weights."""
    qparams = None if conversion.domain else qparams_of(conversion)
    if qparams is None or qparams.zero_point.dtype != np.int8 or qparams.scale.shape or qparams.dtype != dtypes.FLOAT32:
        return None
    is_weights = all(user.kind in (*_LAYERS, "ConvTranspose") and index == 1 for user, index in conversion.output.uses)
    return None if is_weights and conversion.input(0).constant is not None else qparams


def _is_worth_it(conversion: OperationInfo, may_not_load: bool) -> bool:
    x = conversion.input(0)
    neighbours = [x.producer] if conversion.kind == "QuantizeLinear" else conversion.output.consumers
    kinds = {each.kind for each in neighbours if each is not None}.difference(_CONVERSIONS)
    return x.constant is not None or bool(kinds if may_not_load else kinds.intersection(_LAYERS))


def _make_unsigned(conversion: OperationInfo, qparams: QuantParams) -> None:
    """Integers that have to stay int8, as the model's inputs do, pass through uint8 on their way to or from floats."""
    b = Builder(conversion.graph, conversion.origin)
    x, parameters = conversion.input(0), (conversion.input(1), b.constant(_unsigned(qparams.zero_point)))
    if conversion.kind == "QuantizeLinear":
        conversion.set_input(0, b.DequantizeLinear(b.QuantizeLinear(x, *parameters), *parameters))
    elif x.constant is not None:
        conversion.set_inputs([b.constant(_unsigned(x.constant)), *parameters])
    else:
        conversion.set_inputs([b.QuantizeLinear(b.repeat(conversion)[0], *parameters), *parameters])


def _unsigned(values: Constant) -> Constant:
    return Constant.derived(_shifted, [values], dtypes.UINT8, values.shape)


def _shifted(values: Array) -> Array:
    return values.astype(np.int16) + 128
