"""Seeded inputs that a model can take: indices within their tables, lengths within their sequences, flags off."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nnport.ir import Array, Dim, OperationInfo, TensorInfo, dtypes, shapes
from nnport.ir.analysis.traversal import uses_through
from nnport.ir.ops import families

_KEEP_VALUES = families.DATA_MOVEMENT | {"Cast", "Pad"}
_LENGTHS_AT = {"GRU": 4, "LSTM": 4, "RNN": 4, "ReverseSequence": 1, "CTCGreedyDecoder": 1}
_WAVEFORM = 16_000


class Recipe(NamedTuple):
    seed: int
    batch: int  # The size of a dynamic first axis.
    size: int  # The size of any other dynamic axis.
    values: str  # "signed", "bursts" (loud and quiet stretches in 0 to 1, which no average flattens) or "ones".


# For each case, what to try until the source accepts one.
_CASES = (
    [
        Recipe(0, 1, 32, "signed"),
        *[Recipe(0, 1, size, "bursts") for size in (32, 224, 4, 512)],
        Recipe(0, 1, 1, "ones"),
    ],
    [
        *[Recipe(1, 2, size, "bursts") for size in (64, 256, 8)],
        *[Recipe(1, batch, size, "bursts") for batch, size in ((1, 64), (1, 256), (256, 256), (1, 512), (1, 1))],
    ],
    [Recipe(2, batch, size, "bursts") for batch, size in ((1, 32), (1, 224), (200, 200), (1, 4), (1, 512))],
)


def cases_for(inputs: Sequence[TensorInfo]) -> list[list[Recipe]]:
    """After the usual sizes come those of the first weights, for a width left open, and a length for a waveform."""
    widths = dict.fromkeys(size for tensor in inputs for size in _first_widths(tensor))
    rare = [(batch, size) for size in widths for batch in (1, 256)] + [(1, _WAVEFORM)]
    return [[*usual, *[Recipe(seed, *sizes, "bursts") for sizes in rare]] for seed, usual in enumerate(_CASES)]


def _first_widths(tensor: TensorInfo) -> Iterator[int]:
    for user, index in _uses(tensor):
        if index == 0 and user.kind in ("Conv", "Gemm", "MatMul") and (weights := user.input(1).constant):
            yield from weights.shape[:2]


def sizes_for(shape: tuple[Dim, ...], recipe: Recipe, chosen: dict[str, int]) -> list[int]:
    """`chosen` keeps the size of each name, so that inputs agree on it."""
    is_image = len(shape) == 3 and not isinstance(shape[1], int) and shape[2] == 3  # One with no batch axis.
    sizes = []
    for axis, dim in enumerate(shapes.declared(shape)):
        size = recipe.batch if axis == 0 and not is_image else recipe.size
        sizes.append(dim if isinstance(dim, int) else size if dim is None else chosen.setdefault(dim, size))
    return sizes


def generate(tensor: TensorInfo, sizes: list[int], recipe: Recipe, position: int) -> Array:
    """A value for a core graph's input."""
    random = np.random.default_rng([recipe.seed, position])
    if tensor.dtype == dtypes.STRING:
        return np.asarray(random.choice(["a", "Bc", "d e f"], sizes), object)
    if tensor.dtype == dtypes.BOOL:  # A lone flag mostly means training.
        return np.asarray(_mask(random, sizes) if np.prod(sizes) > 1 else np.zeros(sizes), bool)
    limits = _limits(tensor, recipe)
    if recipe.values == "ones" and not dtypes.is_float(tensor.dtype):
        values = np.ones(sizes) if limits is None else np.full(sizes, min(limits[1], 1))
    elif limits is not None:
        values = random.integers(*limits, sizes, endpoint=True)
    elif dtypes.is_float(tensor.dtype):
        values = random.normal(size=sizes) if recipe.values == "signed" and sizes else _bursts(random, sizes)
    elif "mask" in tensor.name.lower():
        values = _mask(random, sizes)
    else:
        info = np.iinfo(tensor.dtype)
        low, high = (info.min, info.max) if info.bits <= 16 else (0, 9)
        values = low + np.floor(_bursts(random, sizes, recipe.values == "bursts") * (high - low + 1))
    return np.asarray(values).astype(tensor.dtype)


def _bursts(random: np.random.Generator, sizes: list[int], uneven: bool = True) -> Array:
    values = np.asarray(random.uniform(size=sizes))
    if values.size < 16 or not uneven:
        return values if sizes else 0.5 + values / 4  # A lone number is often a rate or a factor.
    loud = np.repeat(random.uniform(size=16) < 0.4, -(-values.size // 16))[: values.size].reshape(sizes)
    return np.where(loud, 0.7 + 0.3 * values, 0.1 * values)


def _mask(random: np.random.Generator, sizes: list[int]) -> Array:
    """Ones, and then some zeros, along the last axis."""
    length = sizes[-1] if sizes else 1
    kept = random.integers((length + 1) // 2, length, [*sizes[:-1], 1], endpoint=True)
    return (np.arange(length) < kept).reshape(sizes)


def _limits(tensor: TensorInfo, recipe: Recipe) -> tuple[int, int] | None:
    """The smallest and largest value that an input may hold, if it is used as indices or lengths."""
    found = [limits for user, index in _uses(tensor) if (limits := _limits_at(user, index, recipe))]
    if not found:
        return None
    low, high = max(low for low, _ in found), min(high for _, high in found)
    if tensor.dtype.kind in "iu":
        high = min(high, np.iinfo(tensor.dtype).max)
    return min(low, high), high


def _uses(tensor: TensorInfo) -> Iterator[tuple[OperationInfo, int]]:
    return uses_through(tensor, lambda user, index: user.kind in _KEEP_VALUES and (not index or user.kind == "Concat"))


def _limits_at(user: OperationInfo, index: int, recipe: Recipe) -> tuple[int, int] | None:
    attrs: Mapping[str, int] = user.attrs
    shape = user.inputs[0].shape if user.inputs and user.inputs[0] else None

    def least(dims: tuple[Dim, ...]) -> int:
        return min((dim if isinstance(dim, int) else min(recipe.batch, recipe.size) for dim in dims), default=1)

    if shape and index == 1 and user.kind in ("Gather", "GatherElements", "ScatterElements"):
        return 0, least((shape[attrs["axis"]],)) - 1
    if shape and index == 1 and user.kind in ("GatherND", "ScatterND"):
        depth = (user.input(1).shape or (None,))[-1]
        return 0, least(shape[attrs.get("batch_dims", 0) :][: depth if isinstance(depth, int) else None]) - 1
    if index == 0 and user.kind == "OneHot" and user.input(1).constant is not None:
        return 0, user.input(1).ints[0] - 1
    if shape and _LENGTHS_AT.get(user.kind) == index:
        return 1, least((shape[attrs.get("time_axis", attrs.get("layout", 0))],))
    return None
