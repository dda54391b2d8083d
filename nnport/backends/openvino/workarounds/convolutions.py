"""Convolutions and pools, and what the runtime fuses with them."""

import math

import numpy as np

from nnport.backends import x86
from nnport.backends.openvino import neighbours
from nnport.backends.openvino.layers import LayerBuilder
from nnport.backends.openvino.neighbours import before_chain, consumers_through, is_constant, is_made_by, post_ops
from nnport.backends.openvino.workarounds.remedies import barrier_after, barrier_before, on_layers, on_operators
from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph, dtypes, shapes
from nnport.ir.ops import windows
from nnport.ir.ops.expansions.pooling import flat_indices
from nnport.ir.ops.steps import part, same_pads
from nnport.ir.rewriting import Replacement

_FORWARD = ("Convolution", "GroupConvolution")
_TRANSPOSED = ("ConvolutionBackpropData", "GroupConvolutionBackpropData")


@on_operators("Conv")
def padded_strided_pointwise(b: Builder, op: OperationInfo) -> Replacement:
    """A pointwise convolution's strides move to an earlier layer, and its pads are forgotten."""
    if set(op.attrs.get("kernel_shape", ())) != {1} or set(op.attrs["strides"]) == {1} or not any(op.attrs["pads"]):
        return None
    x, axes = _padded(b, op)
    x = b.Slice(x, [0] * len(axes), [2**31 - 1] * len(axes), axes, op.attrs["strides"])
    return b.Conv(x, *op.inputs[1:], group=op.attrs["group"])


@on_operators("Conv", processor=x86.NO_AVX512)
def padded_thin_convolution(b: Builder, op: OperationInfo) -> Replacement:
    """A convolution of one element of one channel reads data where there is padding."""
    is_padded = neighbours.is_thin(op.input(1)) and any(op.attrs.get("pads", ()))
    return b.Conv(_padded(b, op)[0], *op.inputs[1:], group=op.attrs["group"]) if is_padded else None


@on_operators("Conv", processor=x86.AVX512)
def stride_over_one_column(b: Builder, op: OperationInfo) -> Replacement:
    """A convolution of one channel that gives one column takes the wrong rows, if only its columns have a stride."""
    x, attrs = op.input(0), op.attrs
    if (x.shape or ())[1:2] != (1,) or (op.output.shape or ())[3:] != (1,) or "pads" not in attrs:
        return None
    (top, left, bottom, _), (down, across) = attrs["pads"], attrs["strides"]
    reach = windows.extents(attrs)[1] - left
    if down > 1 or across == 1 or reach < 1 or not isinstance(x.dims[3], int):
        return None
    pads = top, left, bottom, max(reach - x.size(3), 0)
    return b.repeat(op, [part(b, x, 3, 0, reach), *op.inputs[1:]], pads=pads, strides=(1, 1))


def _padded(b: Builder, conv: OperationInfo) -> tuple[TensorInfo, list[int]]:
    axes = list(range(2, 2 + len(conv.attrs["kernel_shape"])))
    return b.Pad(conv.input(0), conv.attrs["pads"], None, axes), axes


@barrier_after("Pad", processor=x86.NO_AVX512)
def pad_before_thin_convolution(op: OperationInfo) -> bool:
    """A Pad joins a convolution of one element of one channel, which then reads data in its place."""
    return any(user.op_type == "Convolution" and neighbours.is_thin(user.input(1)) for user in op.output.consumers)


@barrier_after("Pad")
def pad_joins_other_pads(op: OperationInfo) -> bool:
    """A Pad joins the pads of the next layer, even where those are automatic, or cut the result."""
    return any(user.op_type in _TRANSPOSED or "same" in user.attrs.get("auto_pad", "") for user in op.output.consumers)


@barrier_after(*_FORWARD, *_TRANSPOSED)
def factor_joins_shared_weights(op: OperationInfo) -> bool:
    """A factor after a convolution passes for the scale of its quantized weights, though others read those too."""
    weights, after = op.input(1), {each.op_type for each in post_ops(op.output)}
    is_shared = weights.constant is None and is_constant(weights) and len(weights.uses) > 1
    return is_shared and bool(after & {"Divide", "Multiply", "Negative", "Subtract"})


@barrier_after(*_FORWARD)
def sum_broadcasts_convolution(op: OperationInfo) -> bool:
    """A sum is computed in a convolution's memory and keeps its size, where an axis of size 1 should stretch."""
    pairs = [zip((x.shape or ())[::-1], (add.output.shape or ())[::-1]) for add in _sums(op) for x in add.reads()]
    return any(own == 1 and not isinstance(result, int) for sizes in pairs for own, result in sizes)


@barrier_after(*_FORWARD)
def smaller_summand_in_one_dimension(op: OperationInfo) -> bool:
    """The sum after a convolution in one dimension is empty where the other summand turns out smaller."""
    open_sums = [add for add in _sums(op) if not shapes.is_static(add.output.shape)]
    return op.output.rank == 3 and any(not shapes.same(add.input(0).shape, add.input(1).shape) for add in open_sums)


def _sums(conv: OperationInfo) -> list[OperationInfo]:
    """Those of its post-ops that add another computed tensor."""
    sums = [each for each in post_ops(conv.output) if each.op_type in ("Add", "Subtract")]
    return [each for each in sums if not any(map(is_constant, each.reads()))]


@barrier_after("Convolution")
def convolutions_of_split(op: OperationInfo) -> bool:
    """The convolutions of a split's parts become one grouped convolution, whatever their order."""
    joined = any(user.op_type == "Concat" and user.input(0) is op.output for user in op.output.consumers)
    return joined and is_made_by(op.input(0), "Slice", "VariadicSplit")


@barrier_after("Divide", "Multiply")
def factors_in_kernel_shape(op: OperationInfo) -> bool:
    """Factors in the shape of a convolution's kernel join its weights."""
    return neighbours.varies_in_space(op) and _is_convolved(op.output)


@barrier_after("Multiply")
def factors_make_channels(op: OperationInfo) -> bool:
    """Factors that broadcast the data join a convolution's weights, and the data lacks channels."""
    return all(neighbours.widens_by_a_constant(op, x) for x in op.reads()) and _is_convolved(op.output)


def _is_convolved(x: TensorInfo) -> bool:
    users = consumers_through(x, {"Divide", "Multiply", "Negative", "Pad"})
    return any("Convolution" in user.op_type for user in users)


@barrier_before("MaxPool")
def activation_hoisted_over_pool(op: OperationInfo) -> bool:
    """The activation after a MaxPool moves into the convolution before it, even one that is not monotonic."""
    return is_made_by(before_chain(op.input(0)), *_FORWARD) and _is_not_monotonic(op.output)


def _is_not_monotonic(x: TensorInfo) -> bool:
    """Whether an activation that is not monotonic follows, as one layer or spelled out."""
    for each in (x, *[op.output for op in post_ops(x)]):
        for user in each.consumers:
            if user.op_type in ("Abs", "Gelu", "HSwish", "Mish", "Swish") or user.attrs.get("alpha", 0) < 0:
                return True
            if user.op_type == "PReLU" and (user.input(1).constant is None or (user.input(1).value < 0).any()):
                return True
            if user.op_type in ("Maximum", "Multiply") and len(each.uses) > 1:
                return True
    return False


def _untie(op: OperationInfo) -> None:
    op.set_input(1, LayerBuilder(op).layer("Negative", -op.input(1).value, like=op.input(1).type))


@on_layers(*_TRANSPOSED, stage="memory", remedy=_untie)
def tied_transposed_weights(op: OperationInfo, *, model: UGraph) -> bool:
    """Rearranged weights are cached by their address, so a convolution gets those of a transposed one."""
    weights = op.input(1).constant
    return weights is not None and any(each.input(1).constant == weights for each in model.find(*_FORWARD))


@on_operators("MaxPool")
def indices_with_dynamic_padding(b: Builder, op: OperationInfo) -> Replacement:
    """With indices, a MaxPool leaves out the padding that depends on a dynamic size."""
    if op.attrs["auto_pad"] == "NOTSET" or not any(indices.uses for indices in op.outputs[1:]):
        return None
    x, pads = op.input(0), same_pads(b, op.input(0), op.attrs)
    lowest = -math.inf if dtypes.is_float(x.dtype) else np.iinfo(x.dtype).min
    y, indices = b.repeat(op, [b.Pad(x, pads, lowest)], auto_pad="VALID", storage_order=0, ceil_mode=0)
    places = b.Pad(flat_indices(b, x, op.attrs["storage_order"]), pads, mode="edge")
    return [y, b.Gather(b.reshape(places, -1), indices)]
