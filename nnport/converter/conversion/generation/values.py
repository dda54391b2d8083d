"""A feed for a converted model, made from a recipe so that the source sees sensible values."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nnport.converter.conversion.editing.plan import PortEdit
from nnport.converter.conversion.generation import demands
from nnport.converter.conversion.generation.decoders import is_positions
from nnport.ir import Array, Constant, DType, TensorInfo, UGraph, dtypes, formulas, shapes
from nnport.ir.analysis.caches import past_axis
from nnport.ir.analysis.quantization import nearest_qparams
from nnport.runtimes.runtime import Feed

# What a runtime may take beside the weights, on sizes that are ours to choose and on fixed ones.
_MOST_MEMORY, _MOST_MEMORY_IF_FIXED = 2e9, 8e9
_FEWEST_FOR_A_PATTERN = 16
_SAMPLE_RATE = 16_000


class Style(NamedTuple):
    # "signed" noise; "bursts" or "patches" in 0 to 1, which no average flattens; "ones" for integers and lone numbers.
    pattern: str = "bursts"
    gain: float = 1  # For floats, whose range no file states.
    share: float = 1  # For quantized and narrow integer inputs, how much of their range is used.


class Recipe(NamedTuple):
    batch: int  # The size of a dynamic first axis.
    size: int  # The size of any other dynamic axis.
    style: Style = Style()
    seed: int = 0
    settings: tuple[tuple[str, float], ...] = ()  # The values of some inputs, by name.
    # The inputs, such as masks, whose last axis covers a cache and what is new. With None, a cache is like any input.
    spanning: tuple[str, ...] | None = None
    is_first_call: bool = False  # Whether a cache is empty.

    @property
    def past(self) -> int:
        """The length of a cache."""
        return 0 if self.is_first_call else self.size // 2 + 1


class Maker:
    """`graph` is the source's, and `ports` are those of its inputs that the converted model has."""

    def __init__(self, graph: UGraph, ports: Sequence[PortEdit]) -> None:
        own = {tensor.name: tensor for tensor in graph.plain_inputs}
        self.inputs = {port.name: own[port.source_name] for port in ports}
        self.ports, self.has_state = ports, bool(graph.states)
        self.has_fixed_sizes = all(shapes.is_static(port.shape) for port in ports)
        self.most_memory = _MOST_MEMORY_IF_FIXED if self.has_fixed_sizes else _MOST_MEMORY
        self.past_axes = {n: axis for n, t in self.inputs.items() if (axis := past_axis(t)) is not None}

    def sizes(self, recipe: Recipe) -> list[list[int]]:
        """Those of each input, in the source's layout. Dimensions of one name are equal, unless a cache parts them."""
        named: dict[str, int] = {}
        found: list[list[int]] = []
        for port in self.ports:
            shape = port.tensor.shape
            if shape is None:  # Any rank may be meant, so the recipes try several.
                shape = (None,) * (len(port.order or ()) or {32: 0, 64: 2}.get(recipe.size, 1))
            is_image = len(shape) == 3 and not isinstance(shape[1], int) and shape[2] == 3  # One with no batch axis.
            sizes = []
            for axis, dim in enumerate(shapes.declared(shape)):
                size = recipe.batch if axis == 0 and not is_image else recipe.size
                if isinstance(dim, int):
                    size = dim
                elif recipe.spanning is not None and axis == self.past_axes.get(port.name):
                    size = recipe.past
                elif port.name in (recipe.spanning or ()) and axis == len(shape) - 1:
                    size = recipe.past + recipe.size
                elif dim is not None:
                    size = _named_size(dim, size, named)
                sizes.append(size)
            found.append(sizes)
        return found

    def feed(self, recipe: Recipe) -> Feed:
        return {
            port.name: self._value(port, sizes, recipe, np.random.default_rng([recipe.seed, position]))
            for position, (port, sizes) in enumerate(zip(self.ports, self.sizes(recipe)))
        }

    def _value(self, port: PortEdit, sizes: list[int], recipe: Recipe, random: np.random.Generator) -> Array:
        own, settings = self.inputs[port.name], dict(recipe.settings)
        if port.name in settings:
            value = np.full(sizes, settings[port.name], own.dtype)
        elif self.past_axes and recipe.spanning is not None and is_positions(own):
            limits = demands.limits(own, recipe.size) or dtypes.limits(own.dtype)
            value = np.broadcast_to(np.arange(recipe.past, recipe.past + sizes[-1]), sizes).clip(*limits)
        elif dtypes.is_integer(port.dtype) and dtypes.is_float(port.tensor.dtype):
            value = _generated(TensorInfo(port.name, port.dtype), sizes, recipe, random)
        else:
            value = _generated(own, sizes, recipe, random)
            if own.dtype != port.tensor.dtype and (qparams := nearest_qparams(own)):  # It was dequantized.
                value = qparams.real(Constant.of(value)).array()
            if port.scale is not None:
                value = value * port.per_channel(port.scale)
            if port.mean is not None:
                value = value + port.per_channel(port.mean)
        return np.array(port.arranged(value), port.dtype, order="C")


def _named_size(dim: str, usual: int, named: dict[str, int]) -> int:
    """A name may be a formula of others, such as `2*s0 + 1`."""
    for name in formulas.names_in(dim):
        named.setdefault(name, usual)
    size = formulas.evaluate(dim, named)
    return named.setdefault(dim, size if isinstance(size, int) and size > 0 else usual)


def _generated(tensor: TensorInfo, sizes: list[int], recipe: Recipe, random: np.random.Generator) -> Array:
    style, name = recipe.style, tensor.name.lower()
    is_float, qparams = dtypes.is_float(tensor.dtype), nearest_qparams(tensor)
    if tensor.dtype == dtypes.STRING:
        return np.asarray(random.choice(["a", "Bc", "d e f"], sizes), object)
    limits = demands.limits(tensor, min(recipe.batch, recipe.size))
    if style.pattern == "ones" and not is_float:
        values = np.ones(sizes) if limits is None else np.full(sizes, min(limits[1], 1))
    elif limits is not None:
        values = random.integers(*limits, sizes, endpoint=True)
    elif tensor.dtype == dtypes.BOOL or ("mask" in name and not is_float and not qparams):
        values = _mask(random, sizes)
    elif qparams and qparams.zero_point.dtype.kind in "iu" and qparams.zero_point.dtype.itemsize <= 2:
        scale, zero = qparams.scalars
        steps = _in_range(random, sizes, style, qparams.zero_point.dtype, zero)
        values = (steps - zero) * scale if is_float else steps
    elif is_float or tensor.dtype.kind == "c":
        is_signal = len(sizes) > 1 or math.prod(sizes) > 4  # Fewer numbers are often rates or factors.
        values = _pattern(random, sizes, style.pattern) * (style.gain if is_signal else 1)
    elif tensor.dtype.itemsize <= 2:
        values = _in_range(random, sizes, style, tensor.dtype, 0)
    elif name.removesuffix(":0").endswith("rate"):
        values = np.full(sizes, _SAMPLE_RATE)
    elif "length" in name:
        values = random.integers((recipe.size + 1) // 2, recipe.size, sizes, endpoint=True)
    else:
        values = random.integers(0, 9, sizes, endpoint=True)
    return np.asarray(values).astype(tensor.dtype)


def _in_range(random: np.random.Generator, sizes: list[int], style: Style, dtype: DType, zero: int) -> Array:
    """Integers that fill their type's range, or a share of it around the zero point."""
    low, high = dtypes.limits(dtype)
    unit = random.uniform(size=sizes) if style.pattern == "signed" else _pattern(random, sizes, style.pattern)
    steps: Array = np.rint(zero + (low + unit * (high - low) - zero) * style.share)
    return steps


def _pattern(random: np.random.Generator, sizes: list[int], pattern: str) -> Array:
    if pattern == "signed" and sizes:
        return random.normal(size=sizes)
    noise = np.asarray(random.uniform(size=sizes))
    if pattern == "ones" and noise.size == 1:
        return np.ones(sizes)
    if noise.size < _FEWEST_FOR_A_PATTERN:
        return noise if sizes else 0.5 + noise / 4
    if pattern == "patches":
        counts = [min(size, int(random.integers(3, 12))) for size in sizes]
        places = np.ix_(*[np.arange(size) * count // size for size, count in zip(sizes, counts)])
        return 0.9 * random.uniform(size=counts)[places] + 0.1 * noise
    loud = np.repeat(random.uniform(size=16) < 0.4, -(-noise.size // 16))[: noise.size].reshape(sizes)
    return np.where(loud, 0.7 + 0.3 * noise, 0.1 * noise)


def _mask(random: np.random.Generator, sizes: list[int]) -> Array:
    """Ones, and then some zeros, along the last axis."""
    length = sizes[-1] if sizes else 1
    kept = random.integers((length + 1) // 2, length, [*sizes[:-1], 1], endpoint=True)
    return (np.arange(length) < kept).reshape(sizes)
