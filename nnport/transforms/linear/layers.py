"""Folding constant scales and shifts, BatchNormalization among them, into the layer before or after."""

from collections.abc import Callable, Iterable

import numpy as np

from nnport.ir import Array, Builder, OperationInfo, TensorInfo, shapes
from nnport.ir.analysis.operands import sole_producer
from nnport.ir.ops import families
from nnport.ir.ops.weights import is_large
from nnport.ir.patterns import op
from nnport.ir.rewriting import joined_origins
from nnport.transforms.layout.pointwise import replay
from nnport.transforms.linear.affine import AFFINE, Affine, as_affine, is_in_range, is_moderate
from nnport.transforms.registry import rules

fold_scale_shift = rules(
    "fold_scale_shift", "Fold biases, constant scales and BatchNormalization into convolutions and dense layers"
)
_LAYERS = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul"})
_LAYERS_AND_RESHAPES = (*_LAYERS, *families.RESHAPES)


def _channel_axis(layer: OperationInfo) -> int:
    return layer.output.rank - 1 if layer.kind == "MatMul" else 1


def _scaled_weights(b: Builder, layer: OperationInfo, scale: Array, *, outputs: bool) -> TensorInfo | None:
    """The weights, scaled for each of the layer's output channels or input channels."""
    weights = layer.input(1)
    if (scale == 1).all():
        return weights
    if weights.constant is None or (layer.kind == "MatMul" and weights.rank != 2):
        return None
    outputs_first = layer.kind == "Conv" or bool(layer.attrs.get("transB"))
    if outputs == outputs_first:
        factors = scale.reshape(-1, 1)
    else:  # The second axis counts the channels within a group, and the first says which group that is.
        groups = layer.attrs.get("group", 1)
        factors = scale.reshape(groups, -1).repeat(weights.size(0) // groups if groups > 1 else 1, axis=0)
    factors = factors.reshape(factors.shape + (1,) * (weights.rank - 2))
    if weights.dtype.itemsize < 4:  # Half precision has little range to spare.
        exact = weights.value * factors
        faithful = is_in_range(exact, weights.dtype) and np.abs(exact).max() >= np.finfo(weights.dtype).eps
        return b.constant(exact, weights.dtype) if faithful else None
    return b.Mul(weights, factors.astype(weights.dtype))


def _would_copy(layer: OperationInfo, neighbours: Callable[[OperationInfo], Iterable[OperationInfo]]) -> bool:
    """Whether large weights serve elsewhere too, other than in a twin whose neighbours scale them alike."""

    def surroundings(user: OperationInfo) -> list[object]:
        steps = [[step.kind, *[x.constant for x in step.reads()]] for step in neighbours(user)]
        return [user.kind, user.attrs, steps]

    weights = layer.input(1)
    others = [user for user in weights.consumers if user is not layer] if is_large(weights) else []
    return any(user.is_sink or surroundings(user) != surroundings(layer) for user in others)


def _bias(layer: OperationInfo) -> Array:
    bias = layer.optional_input(2)
    return np.zeros(()) if bias is None else bias.value.astype(np.float64) * layer.attrs.get("beta", 1)


def _rebuilt(
    b: Builder, layer: OperationInfo, x: TensorInfo, weights: TensorInfo | None, bias: Array
) -> TensorInfo | None:
    if weights is None or x.dtype.kind != "f" or not is_in_range(bias, x.dtype):
        return None
    if layer.kind == "MatMul" and bias.any():
        return None
    inputs = [x, weights, bias.astype(x.dtype) if bias.any() else None]
    return (b.repeat(layer, inputs, beta=1.0) if layer.kind == "Gemm" else b.repeat(layer, inputs))[0]


def _per_channel_of(step: Affine, result: TensorInfo, axis: int) -> Affine | None:
    """A step on a reshaped result, in terms of the channels of that result."""
    if step.x is result or step.scale.size == step.shift.size == 1:
        return step._replace(x=result).along(axis)
    dims, place = step.x.dims, (result.dims[axis], shapes.product(result.dims[axis + 1 :]))
    places = [(dim, shapes.product(dims[each + 1 :])) for each, dim in enumerate(dims)]
    return step.along(places.index(place)) if place in places else None


@fold_scale_shift(op[AFFINE]().reading(*_LAYERS_AND_RESHAPES))
def affine_after_layer(b: Builder, root: OperationInfo) -> TensorInfo | None:
    x = next((tensor for tensor in root.reads() if tensor.constant is None), None)
    layer = sole_producer(x, *_LAYERS_AND_RESHAPES) if x else None
    reshapes: list[OperationInfo] = []
    while layer is not None and layer.kind in families.RESHAPES:
        reshapes.insert(0, layer)
        layer = sole_producer(layer.input(0), *_LAYERS_AND_RESHAPES)
    if layer is None or not layer.output.rank or (step := as_affine(root)) is None:
        return None
    if (step := _per_channel_of(step, layer.output, _channel_axis(layer))) is None:
        return None
    if (step.scale != 1).any() and _would_copy(layer, lambda each: each.output.consumers):
        return None
    b.origin = joined_origins([layer, root])
    weights = _scaled_weights(b, layer, step.scale, outputs=True)
    result = _rebuilt(b, layer, layer.input(0), weights, _bias(layer) * step.scale + step.shift)
    return result and replay(b, reshapes, result)


@fold_scale_shift(op[_LAYERS](op[AFFINE]().named("before"), op.constant("weights")))
def affine_before_layer(
    b: Builder, before: OperationInfo, weights: TensorInfo, root: OperationInfo
) -> TensorInfo | None:
    step = as_affine(before)
    if step is None or root.attrs.get("transA") or (step := step.along(-1 if root.kind == "MatMul" else 1)) is None:
        return None
    if (step.scale != 1).any() and _would_copy(root, lambda each: filter(None, [each.input(0).producer])):
        return None
    bias = _bias(root)
    if step.shifts:
        # Zero padding is not shifted, and a transposed convolution's windows overlap unevenly.
        unpadded = root.kind == "Gemm" or (root.kind == "Conv" and not any(root.attrs.get("pads", [1])))
        if not unpadded or not step.scale.all() or not is_moderate(step.shift / step.scale, step.x.dtype):
            return None
        bias = bias + _response(root, weights.value, step.shift)
    return _rebuilt(b, root, step.x, _scaled_weights(b, root, step.scale, outputs=False), bias)


def _response(layer: OperationInfo, weights: Array, levels: Array) -> Array:
    """What the weights make of an input that has one level in each channel."""
    if layer.kind == "Gemm":
        products = np.einsum("oi,i->o" if layer.attrs["transB"] else "io,i->o", weights, levels)
        return np.asarray(products * layer.attrs["alpha"])
    groups = layer.attrs["group"]
    grouped = weights.reshape(groups, len(weights) // groups, weights.shape[1], -1)
    return np.asarray(np.einsum("goik,gi->go", grouped, levels.reshape(groups, -1))).reshape(-1)
