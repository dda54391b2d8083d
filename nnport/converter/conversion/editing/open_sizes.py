"""Which other inputs give the open sizes of an input that is frozen at one number."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from nnport.errors import NnportError, log
from nnport.ir import Dim, Shape, TensorInfo, UGraph, shapes
from nnport.ir.analysis.traversal import upstream

# Exporters give such a name to each dimension that the user did not name, so two of them may well be equal.
_MADE_UP = re.compile(r"unk__\d+|.*_dynamic_axes_\d+|.*DynamicDimension\.\d+")


class Axis(NamedTuple):
    tensor: TensorInfo
    position: int

    @property
    def dim(self) -> Dim:
        return self.tensor.dims[self.position]


class Sizes:
    """`graph` still has the frozen inputs. `before` holds the shapes that --inputs has replaced."""

    def __init__(
        self,
        graph: UGraph,
        frozen: Collection[TensorInfo],
        before: Mapping[TensorInfo, Shape | None],
        legalized: Callable[[UGraph], UGraph],
    ) -> None:
        self._graph, self._legalized = graph, legalized
        others = [x for x in graph.plain_inputs if x not in frozen and x.shape and not x.container]
        needed = set(upstream(graph.outputs))
        others = [x for x in others if x in needed] or others
        self._before = {x: before.get(x, x.shape) or (None,) * x.rank for x in others}

    def of(self, x: TensorInfo) -> list[Axis]:
        """For each open size in order, the axis that has it."""
        found, is_guessed = [], False
        for position in (position for position, dim in enumerate(x.dims) if not isinstance(dim, int)):
            named = self._named_alike(Axis(x, position))
            found.append(self._only(named or self._shaped_alike(Axis(x, position)), Axis(x, position)))
            is_guessed |= not named
        if is_guessed:
            givers = " and ".join({axis.tensor.label: None for axis in found})
            log.warning(
                "--freeze: %s is %s, and takes its open sizes from the same axes of %s.", x.label, x.type, givers
            )
        return found

    def _names(self, axis: Axis) -> set[str]:
        return _real_names(axis.dim, self._before[axis.tensor][axis.position])

    def _named_alike(self, wanted: Axis) -> list[Axis]:
        """The model says that these are equal, so any will do, unless --inputs has fixed some."""
        axes = [Axis(x, position) for x in self._before for position in range(x.rank)]
        named = [axis for axis in axes if self._names(axis) & _real_names(wanted.dim)]
        named.sort(key=lambda axis: axis.position != wanted.position)
        return [axis for axis in named if isinstance(axis.dim, int)] or named[:1]

    def _shaped_alike(self, wanted: Axis) -> list[Axis]:
        """That axis of the inputs with the same shape, or else of those whose shape is the same up to there."""
        pattern, end = shapes.anonymous(wanted.tensor.dims), wanted.position + 1
        patterns = {x: shapes.anonymous(before) for x, before in self._before.items()}
        alike = [x for x in patterns if patterns[x] == pattern]
        alike = alike or [x for x in patterns if patterns[x][:end] == pattern[:end]]
        axes = [Axis(x, wanted.position) for x in alike]
        return [axis for axis in axes if not (_real_names(wanted.dim) and self._names(axis))]

    def _only(self, axes: list[Axis], wanted: Axis) -> Axis:
        x = wanted.tensor
        if _are_one_size(axes):
            return axes[0]
        met = self._first_met(x, {axis.tensor.name for axis in axes}) if axes else ()
        if _are_one_size(nearest := [axis for axis in axes if axis.tensor.name in met]):
            return nearest[0]
        givers = " or of ".join(axis.tensor.label for axis in axes)
        cause = f"may have the size of {givers}" if axes else "has a size that no other input is known to have"
        example = ",".join(str(dim) if isinstance(dim, int) else f"D{at}" for at, dim in enumerate(x.dims))
        raise NnportError(
            f"--freeze: {x.label} is {x.type}, and its axis {wanted.position} {cause}.",
            f"Give its shape, as in --freeze '{x.name}[{example}]=0': for each D a number, "
            "or a name that another input's dimension has in the model or in --inputs.",
        )

    def _first_met(self, x: TensorInfo, others: set[str]) -> set[str]:
        """Those of the other inputs that an input's values are first combined with, as embeddings are added."""
        try:
            graph = self._legalized(self._graph)
        except NnportError:
            return set()
        sources = {tensor: {tensor.name} for tensor in graph.inputs if tensor.name in {x.name, *others}}
        met: set[str] = set()
        for operation in (each for each in graph.topological_order() if each.kind not in ("Shape", "Size")):
            read = [sources.get(tensor, set()) for tensor in operation.reads()]
            sources |= dict.fromkeys(operation.outputs, joined := set().union(*read))
            met |= joined if {x.name} in read else set()
        return met


def _real_names(*dims: Dim) -> set[str]:
    return {dim for dim in shapes.declared(dims) if isinstance(dim, str) and not _MADE_UP.fullmatch(dim)}


def _are_one_size(axes: list[Axis]) -> bool:
    dims = shapes.declared(axis.dim for axis in axes)
    return len(axes) == 1 or (len(set(dims)) == 1 and dims[0] is not None)
