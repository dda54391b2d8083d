"""What can be computed at conversion time: operations on constants, and arithmetic on shapes."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nnport.errors import InvalidOperation, NotKnown
from nnport.ir import dtypes, shapes
from nnport.ir.calling import keywords_for
from nnport.ir.constants import Constant
from nnport.ir.graph import TensorInfo, TensorType
from nnport.ir.growth import Growth
from nnport.ir.ops import families, kernels
from nnport.ir.ops.shape_rules import MOST_ELEMENTS, contents
from nnport.ir.shapes import Dim, Shape

GROWTH_BYTES = 1 << 20  # By how much a folded result may exceed its inputs.
_MOST_REFERENCE_ELEMENTS = 1 << 20
_MOST_WIDENED_ELEMENTS = 1 << 12
# Quantized weights stay quantized, and subgraphs are not run.
_NEVER = families.RANDOM | families.CONTROL_FLOW | {"DequantizeLinear", "SequenceMap"}
# The reference kernels of these loop over elements in Python, which takes minutes.
_SLOW = families.POOLS | {"Conv", "ConvInteger", "ConvTranspose", "GridSample", "QLinearConv", "Resize", "RoiAlign"}
_NOT_BY_REFERENCE = _SLOW | {"Shape", "Size"}  # These two need no values; see `follow_shapes`.
_SIZE_TYPES = frozenset({dtypes.INT32, dtypes.INT64})
_RESHAPES = families.RESHAPES | {"Identity"}
_COMBINED = frozenset({"Add", "Div", "Equal", "Max", "Min", "Mul", "Sub"})
_FOLLOWED = _RESHAPES | _COMBINED | {"Cast", "Concat", "Gather", "ReduceProd", "Slice", "Where"}


def fold(
    op_type: str,
    inputs: Sequence[TensorInfo | None],
    attrs: Mapping[str, Any],
    types: Sequence[TensorType],
    growth: Growth,
) -> list[Constant] | None:
    """An operation's results, if its inputs are constants and it is worth computing now."""
    sources = []
    for tensor in inputs:
        if tensor is not None:
            if tensor.constant is None:
                return None
            sources.append(tensor.constant)
    if op_type in _NEVER or not sources or any(each.container for each in types) or _grows(op_type, sources, types):
        return None
    results = _computed(op_type, inputs, sources, attrs, types)
    return results if results is not None and growth.admits(results, sources) else None


def _computed(
    op_type: str,
    inputs: Sequence[TensorInfo | None],
    sources: Sequence[Constant],
    attrs: Mapping[str, Any],
    types: Sequence[TensorType],
) -> list[Constant] | None:
    dtype, shape, _ = types[0]
    if op_type == "Split" and all(shapes.is_static(each.shape) for each in types):
        return _split(sources[0], attrs["axis"], types)
    if shapes.is_static(shape) and attrs.get("reduction") != "mean":  # No kernel of ours scatters means.
        if op_type in _RESHAPES:
            return [sources[0] if shape == sources[0].shape else sources[0].reshaped(shape)]
        computable = dtypes.is_native(dtype) and all(dtypes.is_native(each.dtype) and each.size for each in sources)
        computable &= dtype != dtypes.BOOL or op_type not in ("Neg", "Sign", "Sub")  # numpy has no such kernels.
        if kernel := kernels.ON_ANY_TYPE.get(op_type) or (computable and kernels.COMPUTATIONS.get(op_type)):
            return [_by_kernel(op_type, kernel, inputs, attrs, dtype, shape)]
    if op_type in _NOT_BY_REFERENCE or sum(each.size for each in sources) > _MOST_REFERENCE_ELEMENTS:
        return None
    from nnport.ir.ops import schemas

    arrays = schemas.run_reference(op_type, inputs, attrs, len(types))
    if arrays is None or len(arrays) < len(types) or not all(map(_is_of_type, arrays, types)):
        return None
    return [Constant.of(array) for array in arrays[: len(types)]]


def _split(source: Constant, axis: int, types: Sequence[TensorType]) -> list[Constant]:
    sizes: list[Any] = [each.shape for each in types]

    def piece(start: int, shape: tuple[int, ...]) -> Constant:
        index = (*[slice(None)] * axis, slice(start, start + shape[axis]))
        return Constant.derived(lambda x: x[index], [source], source.dtype, shape, ("Split", axis, start))

    return list(map(piece, itertools.accumulate([shape[axis] for shape in sizes], initial=0), sizes))


def _grows(op_type: str, sources: Sequence[Constant], types: Sequence[TensorType]) -> bool:
    if op_type == "Cast" and dtypes.is_float(types[0].dtype) and _is_quantized_matrix(sources[0]):
        return True
    before = sum(each.size * each.dtype.itemsize for each in {id(each): each for each in sources}.values())
    after = sum(math.prod(each.shape) * each.dtype.itemsize for each in types if shapes.is_static(each.shape))
    widens_floats = op_type == "Cast" and dtypes.is_float(sources[0].dtype)  # Rewrites need half-precision weights too.
    return after > GROWTH_BYTES + (2 * before if widens_floats else before)


def _is_quantized_matrix(weights: Constant) -> bool:
    """Cast and Mul are a spelling of DequantizeLinear."""
    is_narrow = dtypes.is_integer(weights.dtype) and dtypes.bits(weights.dtype) <= 8
    return is_narrow and len(weights.shape) == 2 and weights.size > _MOST_WIDENED_ELEMENTS


def _is_of_type(array: dtypes.Array, kind: TensorType) -> bool:
    return array.dtype == kind.dtype and (not shapes.is_static(kind.shape) or array.shape == kind.shape)


def _by_kernel(
    op_type: str,
    kernel: kernels.Kernel,
    inputs: Sequence[TensorInfo | None],
    attrs: Mapping[str, Any],
    dtype: dtypes.DType,
    shape: tuple[int, ...],
) -> Constant:
    keywords = keywords_for(kernel, {**attrs, "dtype": dtype, "shape": shape})
    given = tuple([tensor is not None for tensor in inputs])

    def compute(*arrays: dtypes.Array) -> Any:
        each = iter(arrays)
        try:
            return kernel(*[next(each) if present else None for present in given], **keywords)
        except (IndexError, ValueError) as failure:
            raise InvalidOperation(f"{op_type} cannot be computed on its constant inputs: {failure}") from None

    sources = [tensor.constant for tensor in inputs if tensor is not None and tensor.constant is not None]
    return Constant.derived(compute, sources, dtype, shape, (op_type, given, *keywords.items()))


def follow_shapes(op_type: str, inputs: Sequence[Any], attrs: Mapping[str, Any], result: TensorType) -> Shape | None:
    """The elements of a short integer result, as far as they follow from shapes and constants."""
    if op_type in ("Shape", "Size") and inputs[0].shape is not None:
        dims: Shape = inputs[0].shape
        return dims[attrs["start"] : attrs.get("end")] if op_type == "Shape" else (shapes.product(dims),)
    if op_type not in _FOLLOWED:
        return None
    if result.dtype not in _SIZE_TYPES and op_type != "Equal":
        return None
    if op_type != "Concat" and all(tensor is None or tensor.elements is None for tensor in inputs):
        return None
    if not shapes.is_static(result.shape) or len(result.shape) > 1 or math.prod(result.shape) > MOST_ELEMENTS:
        return None
    try:
        elements = tuple(np.asarray(_follow(op_type, inputs, attrs), object).flat)
    except (NotKnown, IndexError):
        return None
    if result.dtype == dtypes.INT32:
        elements = tuple([None if isinstance(each, int) and abs(each) >= 2**31 else each for each in elements])
    return elements if any(each is not None for each in elements) else None


def _follow(op_type: str, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> Any:
    def symbols(tensor: TensorInfo) -> dtypes.Array:
        if tensor.rank > 1:
            raise NotKnown(f"{tensor.label} is no shape")
        return np.array(contents(tensor), object)

    if op_type in _RESHAPES or op_type == "Cast":
        return symbols(inputs[0])
    if op_type == "Concat":
        return np.concatenate([symbols(tensor) for tensor in inputs])
    if op_type == "Where":
        return np.where(inputs[0].value, symbols(inputs[1]), symbols(inputs[2]))
    if op_type == "ReduceProd":
        return None if attrs["noop_with_empty_axes"] else shapes.product(contents(inputs[0]))
    if op_type in ("Gather", "Slice"):
        kernel, indices = kernels.ON_ANY_TYPE[op_type], [tensor and tensor.value for tensor in inputs[1:]]
        return kernel(symbols(inputs[0]), *indices, **keywords_for(kernel, attrs))
    columns = zip(*np.broadcast_arrays(*map(symbols, inputs)))
    return [functools.reduce(functools.partial(_combine, op_type), column) for column in columns]


def _combine(op_type: str, a: Dim, b: Dim) -> Dim:
    """A name stands for a size, so a result that might be negative gets none."""
    if a is None or b is None:
        return None
    if isinstance(a, int) and isinstance(b, int):
        return None if op_type == "Div" and not b else int(kernels.COMPUTATIONS[op_type](np.int64(a), np.int64(b)))
    if any(isinstance(each, int) and each < 0 for each in (a, b)):
        return 0 if op_type == "Equal" else None
    match op_type:
        case "Add":
            return shapes.total([a, b])
        case "Mul":
            return shapes.product([a, b])
        case "Div":
            return shapes.quotient(a, b) or shapes.derived("quotient", a, b)
        case "Sub":
            return a if b == 0 else 0 if a == b else None
        case "Max" | "Min":
            return a if a == b else shapes.derived(op_type, a, b)
    return 1 if a == b else None
