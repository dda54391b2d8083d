"""A convolution between SpaceToBatch and BatchToSpace, which is how TensorFlow spells dilation."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnport.ir import Array, Builder, OperationInfo, TensorInfo, dtypes, shapes
from nnport.ir.analysis.operands import sole_producer
from nnport.ir.analysis.pieces import piece
from nnport.ir.calling import keywords_for
from nnport.ir.ops import kernels
from nnport.ir.ops.families import QDQ, RESHAPES, UNARY
from nnport.ir.ops.steps import END
from nnport.ir.patterns import op
from nnport.transforms.layout.pointwise import replay
from nnport.transforms.registry import rules

fuse_dilated_conv = rules("fuse_dilated_conv", "SpaceToBatch, Conv and BatchToSpace become one dilated Conv")
_REARRANGING = RESHAPES | {"Transpose"}
_LONGEST_CHAIN = 24


def _chain(tensor: TensorInfo, kinds: frozenset[str], shared: bool) -> tuple[TensorInfo, list[OperationInfo]]:
    """The tensor from which only these operators lead to the given one, and those operations in order."""
    chain: list[OperationInfo] = []
    while len(chain) < _LONGEST_CHAIN and (step := tensor.made_by(*kinds) if shared else sole_producer(tensor, *kinds)):
        if step.kind not in _REARRANGING and any(each and set(each.dims) - {1} for each in step.inputs[1:]):
            break
        chain.append(step)
        tensor = step.input(0)
    return tensor, chain[::-1]


def _moves_to(chain: Sequence[OperationInfo], start: TensorInfo, perm: Sequence[int]) -> bool:
    """Whether the chain permutes the axes in this way, apart from adding and dropping axes of size 1."""
    order = [axis for axis, dim in enumerate(start.dims) if dim != 1]
    for step in chain:
        before = step.input(0).dims
        large = [axis for axis, dim in enumerate(before) if dim != 1]
        if step.kind == "Transpose":
            order = [order[large.index(axis)] for axis in step.attrs["perm"] if axis in large]
        elif [dim for dim in before if dim != 1] != [dim for dim in step.output.dims if dim != 1]:
            return False
    return order == [axis for axis in perm if start.dims[axis] != 1]


def _dilated_axes(conv: OperationInfo, batched: TensorInfo, result: TensorInfo) -> tuple[int, ...] | None:
    """The convolution's spatial axes that are those of the batched tensor. Any others were only added for it."""
    before, after = conv.input(0).dims, conv.output.dims
    if (before[:2], after[1]) != ((batched.dims[0], batched.dims[-1]), result.dims[-1]):
        return None
    axes = range(len(before) - 2)
    for chosen in itertools.combinations(axes, batched.rank - 2):
        sizes = [tuple([dims[2 + axis] for axis in chosen]) for dims in (before, after)]
        added = {dims[2 + axis] for dims in (before, after) for axis in axes if axis not in chosen}
        if sizes == [batched.dims[1:-1], result.dims[1:-1]] and added <= {1}:
            return chosen
    return None


def _constant_difference(pads: TensorInfo, crops: TensorInfo) -> Array | None:
    """pads - crops, if whatever depends on the input's size cancels out.

    Each element that is not a sum of others stands as its own power of 2**64, which no real size reaches.
    """
    unknowns = (1 << 64 * power for power in itertools.count(1))
    known: dict[TensorInfo, Any] = {}

    def value(tensor: TensorInfo, depth: int) -> Any:
        if tensor not in known:
            found = _sum_of_elements(tensor, lambda each: value(each, depth - 1)) if depth else None
            found = [next(unknowns) for _ in range(int(np.prod(tensor.sizes)))] if found is None else found
            known[tensor] = np.array(found, object).reshape(tensor.sizes)
        return known[tensor]

    difference = value(pads, _LONGEST_CHAIN) - value(crops, _LONGEST_CHAIN)
    return difference.astype(np.int64) if all(abs(each) < 2**31 for each in difference.flat) else None


def _sum_of_elements(tensor: TensorInfo, value: Callable[[TensorInfo], Any]) -> Any:
    if (operation := tensor.producer) is None:
        return None if tensor.constant is None else tensor.ints
    kind, inputs = operation.kind, [each for each in operation.inputs if each]
    if not all(dtypes.is_integer(each.dtype) and shapes.is_static(each.shape) for each in inputs):
        return None
    if kind in RESHAPES or kind in ("Cast", "Identity"):
        return value(inputs[0])
    if kind in ("Add", "Concat", "Sub", "Transpose"):
        kernel = kernels.ON_ANY_TYPE.get(kind) or kernels.COMPUTATIONS[kind]
        return kernel(*map(value, inputs), **keywords_for(kernel, operation.attrs))
    if kind in ("Gather", "Slice") and all(each.constant for each in inputs[1:]):
        kernel, indices = kernels.ON_ANY_TYPE[kind], [each and each.value for each in operation.inputs[1:]]
        return kernel(value(inputs[0]), *indices, **keywords_for(kernel, operation.attrs))
    if kind == "Split" and (part := piece(tensor)):
        return np.take(value(part.source), range(part.start, part.stop), part.axis)
    return None


@fuse_dilated_conv(op.BatchToSpace("result", op.constant("block"), "crops"))
def dilated_conv(b: Builder, result: TensorInfo, block: TensorInfo, crops: TensorInfo) -> TensorInfo | None:
    convolved, after = _chain(result, _REARRANGING | QDQ | UNARY | {"Clip"}, shared=False)
    conv = sole_producer(convolved, "Conv")
    if conv is None or set(conv.attrs["strides"]) != {1} or "pads" not in conv.attrs:
        return None
    batched, before = _chain(conv.input(0), _REARRANGING | QDQ, shared=True)
    start = batched.made_by("SpaceToBatch")
    rank = len(block.ints) + 2
    if start is None or start.input(1).ints != block.ints or {batched.rank, result.rank} != {rank}:
        return None
    channels_first = (0, rank - 1, *range(1, rank - 1))
    channels_last = shapes.inverse(channels_first)
    axes = _dilated_axes(conv, batched, result)
    if axes is None or not dtypes.is_float(batched.dtype) or not _moves_to(before, batched, channels_first):
        return None
    added = [axis for axis in range(2, convolved.rank) if axis - 2 not in axes]
    own = [axis for axis in range(convolved.rank) if axis not in added]
    if not _moves_to(after, convolved, [own[axis] for axis in channels_last]):
        return None

    # Cropping the result is the same as padding the input less.
    x, factors = start.input(0), np.ones(convolved.rank - 2, np.int64)
    factors[list(axes)] = block.ints
    pads = np.reshape(conv.attrs["pads"], (2, -1)) * factors
    margins = _constant_difference(start.input(2), crops)
    if margins is not None:
        pads[:, axes] += margins.T
    elif pads.any():
        return None
    else:
        margin = b.Transpose(b.Sub(b.cast(start.input(2), dtypes.INT64), b.cast(crops, dtypes.INT64)))
        x = b.Pad(x, b.reshape(b.Pad(margin, [0, 1, 0, 1]), -1))
    x = b.Transpose(x, perm=channels_first)
    x = b.Unsqueeze(x, added) if added else x
    if pads.min() < 0:
        cut = np.minimum(pads, 0)
        x = b.Slice(x, -cut[0], np.where(cut[1], cut[1], END), list(range(2, x.rank)))
    changed = {"pads": np.maximum(pads, 0).ravel().tolist(), "dilations": (factors * conv.attrs["dilations"]).tolist()}
    before, after = ([step for step in chain if step.kind not in _REARRANGING] for chain in (before, after))
    y = replay(b, after, b.repeat(conv, [replay(b, before, x), *conv.inputs[1:]], **changed)[0])
    return b.Transpose(b.Squeeze(y, added) if added else y, perm=channels_last)
