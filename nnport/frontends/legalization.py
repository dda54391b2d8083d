"""The walk that every legalizer shares: lower each source operation in order, and report all that fail at once.

A lowering is `function(b, *inputs, **attributes)` and returns the results. It gets the attributes that it names as
keyword-only parameters, and likewise `op`, the source operation, and `legalization`, to lower a subgraph with. What
stands for a source tensor is usually a core tensor, but may be any object that the format's lowerings agree on.
"""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from nnport.errors import NnportError, Unsupported, UnsupportedOperators
from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph
from nnport.ir.calling import as_list, keywords_for
from nnport.ir.inheritance import described_like, pass_on
from nnport.ir.precision import HALF_WEIGHTS, has_half_weights

_MISSING = object()  # Stands for the result of an operation that could not be lowered.
_NO_LOWERING = "not supported"


class _AlreadyReported(Exception):
    """A subgraph's failure is noted; its operation fails without a second note."""


class Legalization:
    """One graph's legalization. A format subclasses it where its tensors or operations need more than the walk."""

    def __init__(self, lowerings: Mapping[str, Callable[..., Any]]) -> None:
        self.lowerings = lowerings
        self.values: dict[TensorInfo, Any] = {}
        self._failures: dict[tuple[str, str], dict[OperationInfo, None]] = defaultdict(dict)

    def run(self, source: UGraph) -> UGraph:
        """The core graph. The source is left with only what its outputs need."""
        source.prune(self.has_effect)
        b = Builder(source.empty_like())
        if has_half_weights(source):
            b.graph.metadata[HALF_WEIGHTS] = "true"
        with contextlib.suppress(_AlreadyReported):
            results = self.inline(b, source, [self.declare(b, tensor) for tensor in source.inputs])
        if self._failures:
            names = {
                key: [op.name or "".join(t.name for t in op.outputs[:1]) for op in ops]
                for key, ops in self._failures.items()
            }
            advice = "Cut them off with --inputs or --outputs, or add a lowering with --plugin."
            raise UnsupportedOperators("These operators cannot be converted:", names, advice)
        return described_like(source, self.finish(b, source, results))

    def has_effect(self, op: OperationInfo) -> bool:
        """Whether an operation matters even if nothing reads its results, as an assignment to a variable does."""
        return False

    def declare(self, b: Builder, tensor: TensorInfo) -> Any:
        """Add a source input to the core graph."""
        return b.input(tensor.name, *tensor.type)

    def constant(self, b: Builder, tensor: TensorInfo) -> Any:
        """What stands for a source tensor that nothing produces."""
        if tensor.constant is None:
            raise NnportError(f"nothing produces {tensor.label}")
        return TensorInfo(tensor.name, constant=tensor.constant, description=tensor.description)

    def finish(self, b: Builder, source: UGraph, results: list[Any]) -> UGraph:
        """Give the core graph its outputs."""
        return b.finish(*results, names=[tensor.name for tensor in source.outputs])

    def lowering(self, op: OperationInfo) -> Callable[..., Any] | None:
        return self.lowerings.get(op.op_type)

    def lower(self, b: Builder, op: OperationInfo, inputs: list[Any]) -> Sequence[Any]:
        function = self.lowering(op)
        if function is None:
            raise Unsupported(_NO_LOWERING)
        return as_list(function(b, *inputs, **keywords_for(function, op.attrs, op=op, legalization=self)))

    def inline(self, b: Builder, graph: UGraph, arguments: Sequence[Any]) -> list[Any]:
        """Lower a source graph's operations into `b`, with these values for its inputs."""
        if len(arguments) != len(graph.inputs):
            raise NnportError(f"{graph.name or 'its subgraph'} takes {len(graph.inputs)} inputs, not {len(arguments)}")
        self.values.update(zip(graph.inputs, arguments))
        origin = b.origin
        for op in graph.topological_order():
            b.origin, start = (op.label,), len(b.created)
            results = self._attempt(b, op)
            pass_on(op, [each for each in b.created[start:] if each.origin is b.origin], results)
            for index, tensor in enumerate(op.outputs):
                value = self.values[tensor] = results[index] if index < len(results) else _MISSING
                if type(value) is TensorInfo and not value.name:
                    value.inherit(tensor)
                elif value is _MISSING and tensor.uses and (results or not self._failures):
                    self._failures[op.op_type, f"its output {index} is not supported"][op] = None
        b.origin = origin
        outputs = [self.value(b, tensor) for tensor in graph.outputs]
        if any(value is _MISSING for value in outputs):
            raise _AlreadyReported
        return outputs

    def value(self, b: Builder, tensor: TensorInfo | None) -> Any:
        """What stands for a source tensor."""
        if tensor is None:
            return None
        if tensor not in self.values:
            self.values[tensor] = self.constant(b, tensor)
        return self.values[tensor]

    def _attempt(self, b: Builder, op: OperationInfo) -> Sequence[Any]:
        try:
            inputs = [self.value(b, tensor) for tensor in op.inputs]
            needed = inputs + [self.value(b, tensor) for graph in op.subgraphs for tensor in graph.captures()]
            if not any(value is _MISSING for value in needed):
                return self.lower(b, op, inputs)
            for each in op.with_nested():
                if self.lowering(each) is None:
                    self._failures[each.op_type, _NO_LOWERING][each] = None
        except _AlreadyReported:
            pass
        except NnportError as failure:
            self._failures[op.op_type, str(failure)][op] = None
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as failure:
            self._failures[op.op_type, f"its inputs or attributes are not as expected ({failure!r})"][op] = None
        return []
