"""Quantizing a graph in a mode, measuring what that costs, and choosing the layers to keep in float."""

import bisect
import itertools
from collections.abc import Collection, Sequence
from typing import Protocol, TypeAlias

from nnport import progress
from nnport.backends.target import QuantizationScheme
from nnport.errors import NnportError, UsageError, log
from nnport.ir import Builder, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.traversal import source_of
from nnport.ir.ops.registry import expand_operation
from nnport.ir.patterns import op
from nnport.ir.rewriting import apply_rules, replace, rule
from nnport.transforms.quantize.bench import Bench, BenchMaker, Error
from nnport.transforms.quantize.four_bits import FourBits
from nnport.transforms.quantize.half import Half
from nnport.transforms.quantize.layers import find_layers, weight_places
from nnport.transforms.quantize.outcome import MOST_ERROR, LayerError, Quantization
from nnport.transforms.quantize.static import Static
from nnport.transforms.quantize.weights import Dynamic, WeightsOnly

_SAMPLES_PER_LAYER = 16
# Without --max-error, an int8 model that errs by more than this keeps its most harmful layers in float, up to these
# shares of the multiplications and of the weights.
_TOLERABLE_ERROR = 0.05
_FLOAT_WORK, _FLOAT_WEIGHTS = 0.2, 0.03
_LEAST_GAIN = 0.1  # The share of the squared error that spending all of that must promise to remove.
_ROOM = 1.5  # By default, other inputs may err this many times as much as the measured ones without ruin.
# Parts times operations, and parts times bytes, beyond which measuring each part alone takes many minutes.
_MOST_WORK, _MOST_BYTES = 200_000, 2e10
_HALVINGS = 12
_ANYWAY = "With --all-layers, it is quantized whatever the error."
_INTEGER_LAYERS = ("ConvInteger", "MatMulInteger", "QLinearConv", "QLinearMatMul", "MatMulNBits")

Parts: TypeAlias = frozenset[int]


class Quantizer(Protocol):
    @property
    def names(self) -> Sequence[str]:
        """Of the parts that can be quantized each on its own."""

    def build(self, chosen: Collection[int]) -> UGraph:
        """A new graph, in which the parts at these positions are quantized."""


def quantize(
    graph: UGraph,
    outcome: Quantization,
    scheme: QuantizationScheme,
    bench_for: BenchMaker | None,
    by_layer: bool,
    with_ports: bool,
) -> UGraph | None:
    """A new graph, unless there is nothing to quantize. The outcome says what is asked, and is filled in.

    `with_ports` quantizes the model's inputs and outputs too.
    """
    mode = outcome.mode
    if mode == "int8" and bench_for is None:
        raise UsageError("int8 needs samples to calibrate on: call nnport.convert with quantize and calibration.")
    if mode == "int4" and scheme.blocks is None:
        raise UsageError("int4 is not for this target. Use int8 or weights-int8.")
    if _is_quantized(graph):
        log.warning("The model is quantized already, and stays as it is. To quantize it anew, add --dequantize.")
        return None
    if mode not in ("fp16", "int4"):
        _expand(graph, scheme.expanded)
    if mode == "int8" and scheme.is_integer_only:
        apply_rules(graph, [("quantize", _as_product)])
    half = Half(graph) if mode == "fp16" else None
    layers = [] if half else find_layers(graph)
    if not (half.names if half else layers):
        log.warning("The model has no float32 weights to quantize, and stays as it is.")
        return None
    quantizer: Quantizer
    if mode == "int4":
        quantizer, bench = _in_four_bits(FourBits(graph, layers, scheme), bench_for)
    elif (bench := bench_for and bench_for(graph, graph.copy)) and mode == "int8":
        quantizer = Static(graph, layers, scheme, bench, with_ports)
    else:
        quantizer = half or (Dynamic if mode == "dynamic-int8" else WeightsOnly)(graph, layers, scheme)

    chosen = frozenset(range(len(quantizer.names)))
    if bench:
        outcome.measured_on, outcome.samples = bench.description, bench.given_count
        if bench.count:
            chosen = _Choice(quantizer, bench, outcome, graph).make(by_layer)
        elif not (half or outcome.all_layers):  # fp16 leaves out the constants that it would damage.
            raise NnportError(f"its error cannot be measured, as {bench.description}", f"Give --calibration. {_ANYWAY}")
    outcome.quantized = len(chosen)
    if isinstance(quantizer, FourBits):
        narrow = {quantizer.parts[part] for part in chosen}
        outcome.kept_in_8_bits = [layer.name for layer in layers if layer not in narrow]
    else:
        outcome.kept_in_float = [name for part, name in enumerate(quantizer.names) if part not in chosen]
        outcome.kept_in_float += half.damaged if half else []
    quantized = (
        quantizer.as_hybrid(chosen) if isinstance(quantizer, Dynamic) and scheme.is_hybrid else quantizer.build(chosen)
    )
    outcome.bytes_before, outcome.bytes_after = _constant_bytes(graph), _constant_bytes(quantized)
    return quantized


def _in_four_bits(quantizer: FourBits, bench_for: BenchMaker | None) -> tuple[FourBits, Bench | None]:
    bench = bench_for and bench_for(quantizer.graph, lambda: quantizer.build(range(len(quantizer.parts))))
    if bench and bench.calibration_count:
        quantizer.calibrate(bench)
    return quantizer, bench


def _expand(graph: UGraph, kinds: Collection[str]) -> None:
    while found := [operation for operation in graph.walk() if operation.kind in kinds]:
        for operation in found:
            replace(operation, expand_operation(Builder(operation.graph, operation.origin), operation))


@rule(op.Neg("x") | op.Div("x", op.constant("divisor")))
def _as_product(b: Builder, x: TensorInfo, divisor: TensorInfo | None = None) -> TensorInfo | None:
    """Only that has an integer kernel."""
    return b.Mul(x, b.Reciprocal(divisor) if divisor else -1) if x.dtype == dtypes.FLOAT32 else None


def _constant_bytes(graph: UGraph) -> int:
    """Targets store the scales of blocks as float16."""
    scales = {each.input(1).constant for each in graph.find("DequantizeLinear") if each.attrs["block_size"]}
    constants = filter(None, {tensor.constant for tensor in graph.constants()})
    return sum(constant.nbytes // (2 if constant in scales else 1) for constant in constants)


def _is_quantized(graph: UGraph) -> bool:
    weights = (operation.input(index) for operation in graph.walk() for index, _ in weight_places(operation))
    stored = (
        source.input(0)
        for tensor in weights
        if (source := source_of(tensor, ["Transpose"]).made_by("DequantizeLinear"))
    )
    return bool(graph.find(*_INTEGER_LAYERS)) or any(
        tensor.constant is not None or tensor.made_by("QuantizeLinear") for tensor in stored
    )


class _Choice:
    """Of the parts to quantize, by measuring."""

    def __init__(self, quantizer: Quantizer, bench: Bench, outcome: Quantization, graph: UGraph) -> None:
        self.quantizer, self.bench, self.outcome = quantizer, bench, outcome
        parts = len(quantizer.names)
        self.is_large = parts * len(graph.operations) > _MOST_WORK or parts * _constant_bytes(graph) > _MOST_BYTES
        self._errors: dict[Parts, Error] = {}

    def make(self, by_layer: bool) -> Parts:
        """It also fills in the outcome's errors."""
        outcome, chosen = self.outcome, frozenset(range(len(self.quantizer.names)))
        if by_layer and not isinstance(self.quantizer, FourBits):
            self._layer_errors()
        if isinstance(self.quantizer, FourBits):
            chosen = chosen if outcome.all_layers else self._without_the_sensitive(self.quantizer, chosen)
        elif isinstance(self.quantizer, Static) and self.quantizer.with_ports and not outcome.max_error:
            # Whoever asks for integer ports wants no float layer between them.
            if (error := self._error(chosen).measured) > MOST_ERROR and not outcome.all_layers:
                raise NnportError(
                    f"integers from end to end ruin the model: the error is {error:.2g} on {self.bench.description}.",
                    f"Without --io-type, its ends and its most harmful layers stay in float. {_ANYWAY}",
                )
        elif not outcome.all_layers:
            chosen = self._within_the_limit(chosen if outcome.max_error else self._without_cheap_harm(chosen))
        outcome.error, _, outcome.agreements = self._error(chosen)
        return chosen

    def _error(self, parts: Parts) -> Error:
        if parts not in self._errors:
            self._errors[parts] = self.bench.error(self.quantizer.build(parts))
        return self._errors[parts]

    def _layer_errors(self) -> list[LayerError]:
        names, errors = self.quantizer.names, self.outcome.layers
        with progress.step("Measuring each layer's error", len(names)) as advance:
            for part in range(len(errors), len(names)):
                alone = self.bench.error(self.quantizer.build([part]), _SAMPLES_PER_LAYER)
                errors.append(LayerError(names[part], alone.measured))
                advance()
        return errors

    def _rough_errors(self) -> list[float]:
        """Runs of neighbours are measured together and share their error. The worst run is halved, again and again."""
        runs = {range(len(self.quantizer.names)): 1.0}
        with progress.step("Finding the most harmful layers", _HALVINGS) as advance:
            for _ in range(min(_HALVINGS, len(self.quantizer.names) - 1)):
                del runs[worst := max((run for run in runs if len(run) > 1), key=runs.__getitem__)]
                for half in (worst[: len(worst) // 2], worst[len(worst) // 2 :]):
                    runs[half] = self.bench.error(self.quantizer.build(half), _SAMPLES_PER_LAYER).measured
                advance()
        return [runs[run] / len(run) ** 0.5 for run in sorted(runs, key=min) for _ in run]

    def _without_cheap_harm(self, every: Parts) -> Parts:
        if not isinstance(self.quantizer, Static) or self._error(every).measured <= _TOLERABLE_ERROR:
            return every
        costs = _costs(self.quantizer)
        choices = every, every - _worth_keeping(costs, self._layer_errors()), every - _first_layers(costs)
        return min(choices, key=lambda parts: self._error(parts).measured)

    def _without_the_sensitive(self, quantizer: FourBits, every: Parts) -> Parts:
        """And without as few more of the worst as will do."""
        if self._fits(parts := every - quantizer.sensitive()):
            return parts
        worst_first = [part for part in quantizer.worst_first() if part in parts]
        count = bisect.bisect_left(range(len(parts)), True, key=lambda kept: self._fits(frozenset(worst_first[kept:])))
        if not self._fits(chosen := frozenset(worst_first[count:])):
            error = f"{self._error(chosen).measured:.2g} on {self.bench.description}"
            raise NnportError(f"even with every layer in 8 bits, the error is {error}.", f"Try fp16. {_ANYWAY}")
        return chosen

    def _fits(self, parts: Parts) -> bool:
        error, limit = self._error(parts), self.outcome.max_error
        room = 1 if isinstance(self.quantizer, FourBits) else _ROOM  # It has no ranges that other inputs could leave.
        return error.bound <= limit if limit else max(error.bound, room * error.measured) <= MOST_ERROR

    def _within_the_limit(self, parts: Parts) -> Parts:
        """Keep as few of the worst parts in float as will do. Then take back each of them that turns out to fit."""
        if self._fits(parts):
            return parts
        is_rough = self.is_large and not (self.outcome.layers or self.outcome.max_error)
        errors = self._rough_errors() if is_rough else [layer.error for layer in self._layer_errors()]
        worst_first = sorted(parts, key=lambda part: -errors[part])
        count = bisect.bisect_left(range(len(parts)), True, key=lambda kept: self._fits(frozenset(worst_first[kept:])))
        if not self._fits(chosen := frozenset(worst_first[count:])):
            raise NnportError(f"even in float, two runs differ by {self._error(chosen).measured:.2g}. {_ANYWAY}")
        with progress.step("Trying the layers that are kept in float", count) as advance:
            for part in () if is_rough else reversed(worst_first[:count]):
                chosen |= {part} if self._fits(chosen | {part}) else set()
                advance()
        if not chosen and not self.outcome.max_error:
            error = f"{self._error(parts).measured:.2g} on {self.bench.description}"
            raise NnportError(
                f"{self.outcome.mode} ruins the model in each of its layers: the error is {error}.", _ANYWAY
            )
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
