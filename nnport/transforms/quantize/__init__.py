"""The transform `quantize`. What it works with is imported only when it runs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nnport.backends.target import QuantizationScheme, Target
from nnport.errors import UsageError
from nnport.ir import UGraph
from nnport.transforms.registry import Transformer, register_transform

if TYPE_CHECKING:
    from nnport.transforms.quantize.bench import BenchMaker
    from nnport.transforms.quantize.outcome import Quantization

MODES = ("int8", "dynamic-int8", "weights-int8", "int4", "fp16")


@register_transform("quantize")
class Quantize(Transformer):
    """On request: weights become int8, int4 or fp16, activations int8; mode='weights-int8' unless another is given"""

    def __init__(self, mode: str | None = None) -> None:
        if mode not in (None, *MODES):
            raise UsageError(f"quantize takes a mode of {', '.join(MODES)}, not {mode!r}.")
        self.mode = mode or "weights-int8"
        self.is_mode_given = mode is not None
        # A conversion, which has a runtime and data, sets these.
        self.bench_for: BenchMaker | None = None
        self.max_error: float | None = None
        self.all_layers = self.by_layer = self.with_ports = False
        self.outcome: Quantization | None = None
        self.scheme = QuantizationScheme()

    def set_target(self, target: Target | None) -> None:
        self.scheme = target.quantization if target else self.scheme

    def transform(self, graph: UGraph) -> UGraph:
        from nnport.transforms.quantize.outcome import Quantization
        from nnport.transforms.quantize.selection import quantize

        outcome = Quantization(self.mode, max_error=self.max_error, all_layers=self.all_layers)
        quantized = quantize(graph, outcome, self.scheme, self.bench_for, self.by_layer, self.with_ports)
        self.outcome = outcome if quantized else None
        return quantized or graph
