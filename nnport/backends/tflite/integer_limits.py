"""Where LiteRT's integer kernels overflow, drift or refuse to load."""

import math
from collections.abc import Sequence

import numpy as np

from nnport.backends.tflite.integer_layers import Stored
from nnport.ir import Dim, OperationInfo, TensorInfo, shapes
from nnport.ir.analysis.operands import sole_consumer
from nnport.ir.analysis.quantization import QuantParams
from nnport.ir.precision import INTEGER_RESIZES

# The ratios of an operand's scale to the result's that the kernels handle; for MUL, of the product of both.
_RATIOS = {"ADD": (2**-10, 2**8), "HARD_SWISH": (0, 2**7), "MUL": (2**-16, 2**8), "SUB": (2**-10, 2**8)}
_MOST_ADJACENT_TERMS = 2**13  # Of bytes, in XNNPACK.
_MOST_TERMS = {1: 2**23, 2: 2**12}  # By the size of an integer.
_PLACES_IN_A_PIXEL = 2**9


def is_within_limits(op: OperationInfo, operands: Sequence[Stored], result: QuantParams) -> bool:
    """Of the integer kernel for a float operation."""
    width = result.zero_point.dtype.itemsize
    if op.op_type in ("MEAN", "SUM"):
        return _has_few_terms(op, width)
    if op.op_type == "AVERAGE_POOL_2D":
        return bool(op.attrs["filter_height"] * op.attrs["filter_width"] <= _MOST_TERMS[width])
    if op.op_type == "RESIZE_BILINEAR":
        return INTEGER_RESIZES in op.graph.metadata or _steps_exactly(op)
    least, most = _RATIOS.get(op.op_type, (0, math.inf))
    scales = [each.qparams.scalars[0] for each in operands]
    ratios = np.divide([math.prod(scales)] if op.op_type == "MUL" else scales, result.scalars[0])
    return bool(least <= ratios.min() and ratios.max() < most)


def _has_few_terms(reduction: OperationInfo, width: int) -> bool:
    x, listed = reduction.reads()
    if x.shape is None or listed.constant is None:
        return False
    axes = {axis % x.rank for axis in listed.ints}
    last_kept = max((axis for axis, dim in enumerate(x.dims) if axis not in axes and dim != 1), default=-1)
    adjacent, count = shapes.product(x.dims[last_kept + 1 :]), shapes.product(x.dims[axis] for axis in axes)
    is_few = count <= _MOST_TERMS[width] if isinstance(count, int) else width == 1
    return is_few and isinstance(adjacent, int) and adjacent <= _MOST_ADJACENT_TERMS


def _steps_exactly(resize: OperationInfo) -> bool:
    """The kernel's step from one pixel to the next is a fixed-point number, whose error builds up along an axis."""
    corners = int(resize.attrs.get("align_corners", False))

    def is_exact(old: Dim, new: Dim) -> bool:
        if not isinstance(old, int) or not isinstance(new, int):
            return False
        return old == 1 or not _PLACES_IN_A_PIXEL * (old - corners) % max(new - corners, 1)

    return all(map(is_exact, resize.input(0).dims[1:3], resize.output.dims[1:3]))


def is_never_the_largest(padded: TensorInfo) -> bool:
    """Whether padding is -inf, and is read only by a max pool whose every window reaches beyond it."""
    pad, pool = padded.made_by("tflite.PADV2"), sole_consumer(padded, "tflite.MAX_POOL_2D")
    if pad is None or pool is None or pad.input(1).constant is None or pad.input(2).value != -math.inf:
        return False
    window = 1, pool.attrs["filter_height"], pool.attrs["filter_width"], 1
    return bool((pad.input(1).value.max(1) < window).all())
