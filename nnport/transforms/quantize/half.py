"""Storing constants as float16, except those that it would damage."""

from collections.abc import Collection

import numpy as np

from nnport.ir import Array, Constant, UGraph
from nnport.ir.precision import Uses, float_constants, store_as_half
from nnport.transforms.quantize.copies import Copy
from nnport.transforms.quantize.layers import name_of

_SMALLEST = 16  # Fewer values are scales, bounds or epsilons, and their Cast would take more room than it saves.
_MOST_ERROR = 1e-3  # Relative. Rounding a number that float16 holds in full precision costs half of this at most.
_MOST_DIFFERENCE = 0.25  # Large values are positions or angles, of which the differences count.
# These only add up what they read, so that a value which is tiny beside the others is as good as zero.
_SUMMING = {"Add", "Concat", "Conv", "ConvTranspose", "Einsum", "GRU", "Gather", "Gemm", "LSTM", "MatMul", "RNN", "Sub"}
_SUMMING |= {"Expand", "PRelu", "Slice"}


class Half:
    def __init__(self, graph: UGraph) -> None:
        self.graph = graph
        self.names: list[str] = []
        self.damaged: list[str] = []
        self._parts: list[tuple[Constant, Uses]] = []
        for constant, uses in float_constants(graph).items():
            name = uses[0][0].input(uses[0][1]).name or f"input {uses[0][1]} of {name_of(uses[0][0])}"
            if _is_damaged(constant.array(), all(user.kind in _SUMMING for user, _ in uses)):
                self.damaged.append(name)
            elif constant.size >= _SMALLEST:
                self.names.append(name)
                self._parts.append((constant, uses))
            constant.release()

    def build(self, chosen: Collection[int]) -> UGraph:
        copy = Copy(self.graph)
        for constant, uses in map(self._parts.__getitem__, sorted(chosen)):
            store_as_half(constant, [(copy.operations[user], index) for user, index in uses])
        return copy.graph


def _is_damaged(values: Array, is_summed: bool) -> bool:
    if not np.isfinite(values).all():
        values = values[np.isfinite(values)]
    with np.errstate(over="ignore"):
        differences = np.abs(values.astype(np.float16) - values)
    if differences.max(initial=0) > _MOST_DIFFERENCE:
        return True
    if is_summed:
        return bool(differences.max(initial=0) > _MOST_ERROR * np.abs(values).max(initial=0))
    return bool((differences > 10 * _MOST_ERROR * np.abs(values)).any())
