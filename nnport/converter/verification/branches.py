"""Which branches of a model some inputs reach. A copy of its core graph tells, by marking those that it takes."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nnport.backends.registry import REFERENCE, REFERENCE_RUNTIME
from nnport.backends.target import Destination
from nnport.converter.conversion import writing
from nnport.converter.verification.coverage import depends_on_inputs, is_layer
from nnport.converter.verification.reference import Reference
from nnport.errors import NnportError
from nnport.ir import Array, Builder, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.traversal import upstream
from nnport.ir.ops import families
from nnport.runtimes.runtime import Feed, Job
from nnport.runtimes.workers import Answer

_MARKS = "branches taken"
_SIDES = {"then_branch": "the true branch", "else_branch": "the false branch", "body": "the body"}
_COMPUTE_NOTHING = families.DATA_MOVEMENT | families.CONTROL_FLOW | {"ConstantOfShape", "Shape", "Size"}


class Branch(NamedTuple):
    operation: OperationInfo
    side: str
    computes: bool  # Else it only moves data or works on sizes.

    def __str__(self) -> str:
        return f"{_SIDES[self.side]} of {_label(self.operation)}"


def _label(operation: OperationInfo) -> str:
    return (operation.label, *operation.origin)[-1]


def _picks(operation: OperationInfo) -> bool:
    return _label(operation).lower().startswith(("select", "where"))


def has_any(graph: UGraph) -> bool:
    return any(operation.kind in ("If", "Loop") or _is_switch(operation) for operation in graph.walk())


class Branches:
    """Those that a conversion keeps of the source's. An operator's lowering may have others, for its rare cases."""

    def __init__(self, reference: Reference, folder: Path) -> None:
        graph, self._workers = reference.transformed.copy(), reference.workers
        own = (op for op in graph.walk(in_order=True) if _picks(op) or _label(op) not in reference.straight)
        self.every = [branch for operation in own for branch in _branches_of(operation)]
        self._path: Path | None = None
        if self.every:
            outputs, states = [*graph.plain_outputs, self._marks(graph)], [state.output for state in graph.states]
            graph.set_outputs(outputs + states, [*[t.name for t in outputs[:-1]], _MARKS, *[t.name for t in states]])
            with contextlib.suppress(NnportError):
                self._path = writing.write_as(folder / "marked", graph, Destination(REFERENCE, heeds_plugins=False))[0]

    def reached_by(self, feeds: Sequence[Feed]) -> list[set[Branch]]:
        """For each feed. None counts as reached where that cannot be told."""
        answer = self._workers.run(REFERENCE_RUNTIME, Job(self._path, feeds, [_MARKS])) if self._path else Answer()
        marks = [() if isinstance(each, str) else each[_MARKS] for each in answer.results] or [()] * len(feeds)
        return [set(itertools.compress(self.every, each)) for each in marks]

    def _mark(self, operation: OperationInfo | None, side: str) -> Array:
        return np.array([branch[:2] == (operation, side) for branch in self.every], np.float32)

    def _marks(self, graph: UGraph, side: str = "") -> TensorInfo:
        """How often each branch was taken in a graph, which is itself this side of its parent."""
        b = Builder(graph)
        total = b.constant(self._mark(graph.parent, side))
        for operation in list(graph.operations):
            if operation.kind in families.CONTROL_FLOW:
                total = b.Add(total, self._marks_inside(b, operation))
            elif any(branch.operation is operation for branch in self.every):
                sides = [self._mark(operation, each) for each in ("then_branch", "else_branch")]
                total = b.Add(total, b.Where(b.Reshape(operation.input(0), [1]), *sides))
        return total

    def _marks_inside(self, b: Builder, operation: OperationInfo) -> TensorInfo:
        """One more result. That of a loop has a row for each round."""
        for side in _SIDES.keys() & operation.attrs.keys():
            body = operation.attrs[side]
            body.set_outputs([*body.outputs, self._marks(body, side)])
        for name in operation.attrs.keys() & {"scan_output_axes", "scan_output_directions"}:
            operation.attrs[name] = (*operation.attrs[name], 0)
        rows = () if operation.kind == "If" else (None,)
        marks = TensorInfo("", dtypes.FLOAT32, (*rows, len(self.every)))
        marks.producer, operation.outputs = operation, (*operation.outputs, marks)
        return b.ReduceSum(marks, [0], keepdims=0) if rows else marks


def _branches_of(operation: OperationInfo) -> Iterator[Branch]:
    if operation.kind in ("If", "Loop"):
        for side in filter(operation.attrs.__contains__, _SIDES):
            yield Branch(operation, side, any(map(_computes, operation.attrs[side].operations)))
    elif _is_switch(operation):
        chosen, other = ({tensor.producer for tensor in upstream([operation.input(index)])} for index in (1, 2))
        own = [any(each and is_layer(each) for each in only) for only in (chosen - other, other - chosen)]
        if any(own):
            yield from map(Branch, [operation] * 2, ("then_branch", "else_branch"), own)


def _is_switch(operation: OperationInfo) -> bool:
    """Whether it picks one of two whole results."""
    shape = operation.input(0).shape if operation.kind == "Where" else None
    return shape is not None and all(dim == 1 for dim in shape)


def _computes(operation: OperationInfo) -> bool:
    if any(each.constant and each.constant.size > 1 and dtypes.is_float(each.dtype) for each in operation.reads()):
        return True
    is_about_sizes = not any(dtypes.is_float(each.dtype) or depends_on_inputs(each) for each in operation.outputs)
    return operation.kind not in _COMPUTE_NOTHING and not is_about_sizes
