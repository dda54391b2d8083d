"""Quantizing a graph in a mode, measuring what that costs, and choosing the layers to keep in float."""

import bisect
import functools
import itertools
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from nnport import progress
from nnport.backends.target import QuantizationScheme
from nnport.errors import NnportError, UsageError, log
from nnport.ir import UGraph
from nnport.transforms.quantize.bench import Bench, Error
from nnport.transforms.quantize.half import Half
from nnport.transforms.quantize.layers import find_layers, weight_places
from nnport.transforms.quantize.static import Static
from nnport.transforms.quantize.weights import Dynamic, WeightsOnly

_SAMPLES_PER_LAYER = 16
# Without --max-error, an int8 model that errs by more than this keeps its most harmful layers in float, up to these
# shares of the multiplications and of the weights.
_TOLERABLE_ERROR = 0.05
_FLOAT_WORK, _FLOAT_WEIGHTS = 0.2, 0.03
_LEAST_GAIN = 0.1  # The share of the squared error that spending all of that must promise to remove.
_INTEGER_LAYERS = ("ConvInteger", "MatMulInteger", "QLinearConv", "QLinearMatMul", "MatMulNBits")


class Quantizer(Protocol):
    @property
    def names(self) -> Sequence[str]:
        """Of the parts that can be quantized each on its own."""

    def build(self, chosen: Collection[int]) -> UGraph:
        """A new graph, in which the parts at these positions are quantized."""


@dataclass
class LayerError:
    name: str
    error: float  # Of the outputs, when this layer alone is quantized.


@dataclass
class Quantization:
    """What quantizing did, and what it cost."""

    mode: str
    quantized: int = 0  # Layers; for fp16, tensors.
    kept_in_float: list[str] = field(default_factory=list)
    bytes_before: int = 0  # Of all the constants.
    bytes_after: int = 0
    error: float | None = None  # The relative L2 error of the output where it is largest.
    measured_on: str = ""  # Without an error, why there is none.
    max_error: float | None = None
    layers: list[LayerError] = field(default_factory=list)

    @property
    def extent(self) -> str:
        parts = "tensors" if self.mode == "fp16" else "layers"
        return f"{self.mode}, {self.quantized} of {self.quantized + len(self.kept_in_float)} {parts}"

    @property
    def cost(self) -> str:
        if self.error is None:
            return f"not measured: {self.measured_on}"
        return f"{self.error:.2g} (relative, in the worst output) on {self.measured_on}"


def quantize(
    graph: UGraph,
    mode: str,
    scheme: QuantizationScheme,
    bench_for: Callable[[UGraph], Bench] | None,
    max_error: float | None,
    by_layer: bool,
) -> tuple[UGraph, Quantization | None]:
    if mode == "int8" and bench_for is None:
        raise UsageError("int8 needs samples to calibrate on: call nnport.convert with quantize and calibration.")
    if _is_quantized(graph):
        log.warning("The model is quantized already, and stays as it is. To quantize it anew, add --dequantize.")
        return graph, None
    half = Half(graph) if mode == "fp16" else None
    layers = [] if half else find_layers(graph)
    if not (half.names if half else layers):
        log.warning("The model has no float32 weights to quantize, and stays as it is.")
        return graph, None
    bench = bench_for and bench_for(graph)
    quantizer: Quantizer
    if bench and mode == "int8":
        quantizer = Static(graph, layers, scheme, bench)
    else:
        quantizer = half or (Dynamic if mode == "dynamic-int8" else WeightsOnly)(graph, layers, scheme)

    outcome = Quantization(mode, max_error=max_error, measured_on=bench.description if bench else "")
    chosen = frozenset(range(len(quantizer.names)))
    if bench and bench.count:
        chosen = _measure(quantizer, bench, outcome, by_layer)
    outcome.quantized = len(chosen)
    outcome.kept_in_float = [name for part, name in enumerate(quantizer.names) if part not in chosen]
    outcome.kept_in_float += half.damaged if half else []
    quantized = quantizer.build(chosen)
    outcome.bytes_before, outcome.bytes_after = _constant_bytes(graph), _constant_bytes(quantized)
    return quantized, outcome


def _constant_bytes(graph: UGraph) -> int:
    return sum(constant.nbytes for constant in {tensor.constant for tensor in graph.constants()} if constant)


def _is_quantized(graph: UGraph) -> bool:
    weights = (operation.input(index) for operation in graph.walk() for index, _ in weight_places(operation))
    stored = (source.input(0) for tensor in weights if (source := tensor.made_by("DequantizeLinear")))
    return bool(graph.find(*_INTEGER_LAYERS)) or any(
        tensor.constant is not None or tensor.made_by("QuantizeLinear") for tensor in stored
    )


def _measure(quantizer: Quantizer, bench: Bench, outcome: Quantization, by_layer: bool) -> frozenset[int]:
    """Fill in the outcome's errors, and return the parts to quantize."""

    @functools.cache
    def measure(parts: frozenset[int]) -> Error:
        return bench.error(quantizer.build(parts))

    def error(parts: frozenset[int]) -> float:
        return measure(parts).measured if outcome.max_error is None else measure(parts).bound

    chosen, limit = frozenset(range(len(quantizer.names))), outcome.max_error
    with progress.step("Measuring the error"):
        is_too_large = error(chosen) > (limit or (_TOLERABLE_ERROR if isinstance(quantizer, Static) else math.inf))
    if by_layer or is_too_large:
        with progress.step("Measuring each layer's error", len(chosen)) as advance:
            for part, name in enumerate(quantizer.names):
                alone = bench.error(quantizer.build([part]), _SAMPLES_PER_LAYER)
                outcome.layers.append(LayerError(name, alone.measured))
                advance()
    if limit is not None and is_too_large:
        chosen = _most_within(limit, error, sorted(chosen, key=lambda part: -outcome.layers[part].error))
    elif isinstance(quantizer, Static) and is_too_large:
        costs = _costs(quantizer)
        chosen = min(chosen, chosen - _worth_keeping(costs, outcome.layers), chosen - _first_layers(costs), key=error)
    with progress.step("Measuring the error"):
        outcome.error = measure(chosen).measured
    return chosen


def _costs(quantizer: Static) -> list[float]:
    """What each layer costs in float. All together may cost 1."""
    work, weights = sum(quantizer.work.values()) or 1, sum(layer.weights.size for layer in quantizer.layers)
    return [
        max(quantizer.work.get(layer, 0) / work / _FLOAT_WORK, layer.weights.size / weights / _FLOAT_WEIGHTS)
        for layer in quantizer.layers
    ]


def _first_layers(costs: list[float]) -> set[int]:
    """A run of float layers also spares the rounding between them, which no layer's own error shows."""
    return set(range(bisect.bisect_right(list(itertools.accumulate(costs)), 1)))


def _worth_keeping(costs: list[float], errors: list[LayerError]) -> set[int]:
    """The layers that spare the most error for their cost."""
    total = sum(layer.error**2 for layer in errors) or 1
    gains = [layer.error**2 / total / cost for layer, cost in zip(errors, costs)]
    kept, left = set(), 1.0
    for part in sorted(range(len(gains)), key=lambda part: -gains[part]):
        if gains[part] > _LEAST_GAIN and costs[part] <= left:
            kept.add(part)
            left -= costs[part]
    return kept


def _most_within(limit: float, error: Callable[[frozenset[int]], float], worst_first: list[int]) -> frozenset[int]:
    """Keep as few of the worst parts in float as will do. Then take back each of them that turns out to fit."""
    with progress.step("Choosing the layers to keep in float"):
        counts = range(len(worst_first))
        count = bisect.bisect_left(counts, True, key=lambda count: error(frozenset(worst_first[count:])) <= limit)
        chosen = frozenset(worst_first[count:])
        if error(chosen) > limit:
            raise NnportError(f"even in float, two runs differ by {error(chosen):.2g}, which is over --max-error")
    with progress.step("Trying the layers that are kept in float", count) as advance:
        for part in reversed(worst_first[:count]):
            if error(chosen | {part}) <= limit:
                chosen |= {part}
            advance()
    return chosen
