"""Spelling quantized tensors so that onnxruntime picks exact integer kernels. No number changes.

On x86 those kernels take uint8 activations. onnxruntime converts int8 itself only where one consumer directly follows
the producer.
"""

import numpy as np

from nnport.backends.signedness import INT8, flip_conversion, flip_groups
from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.quantization import QuantParams, qparams_of
from nnport.ir.ops import families
from nnport.ir.patterns import op
from nnport.ir.rewriting import apply_rules, rule

_INTEGER_CLIP_OPSET = 12
_LAYERS = ("Conv", "Gemm", "MatMul")


def prepare(graph: UGraph, opset: int | None) -> None:
    """Symmetric models and ONNX sources keep their spelling as far as it works: an accelerator may depend on it."""
    if not any(each.zero_point.array().any() for each in qparams_in(graph)):
        return
    if graph.is_from_onnx:
        flip_groups(graph, INT8, least_tensors=2)
    else:
        make_activations_unsigned(graph, opset, everywhere=False)


def qparams_in(graph: UGraph) -> list[QuantParams]:
    return [qparams for each in graph.walk() if each.kind in families.QDQ and (qparams := qparams_of(each))]


def make_activations_unsigned(graph: UGraph, opset: int | None, everywhere: bool) -> None:
    """Those that have to stay int8 pass through uint8 beside a layer, or `everywhere` beside any operator."""
    if opset is None or opset >= _INTEGER_CLIP_OPSET:
        apply_rules(graph, [("integer_kernels", _clamp_the_integers)])
    flip_groups(graph, INT8)
    for each in graph.find(*families.QDQ):
        if (qparams := _signed_qparams(each)) is not None and _is_worth_it(each, everywhere):
            flip_conversion(each, qparams)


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


def _signed_qparams(conversion: OperationInfo) -> QuantParams | None:
    """The parameters of int8 values with one scale, other than a layer's weights."""
    qparams = None if conversion.domain else qparams_of(conversion)
    if qparams is None or qparams.zero_point.dtype != np.int8 or qparams.scale.shape or qparams.dtype != dtypes.FLOAT32:
        return None
    is_weights = all(user.kind in (*_LAYERS, "ConvTranspose") and index == 1 for user, index in conversion.output.uses)
    return None if is_weights and conversion.input(0).constant is not None else qparams


def _is_worth_it(conversion: OperationInfo, everywhere: bool) -> bool:
    x = conversion.input(0)
    neighbours = [x.producer] if conversion.kind == "QuantizeLinear" else conversion.output.consumers
    kinds = {each.kind for each in neighbours if each is not None}.difference(families.QDQ)
    return x.constant is not None or bool(kinds if everywhere else kinds.intersection(_LAYERS))
