"""From ONNX's operators at a file's opset to core operators. Those of other domains stay as they are."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from nnport.errors import InvalidOperation, NnportError
from nnport.formats import onnx_metadata
from nnport.frontends.legalization import Legalization
from nnport.frontends.onnx import foreign
from nnport.frontends.onnx.parser import OWN_OPSET, STANDARD
from nnport.frontends.registry import lowerings
from nnport.ir import Body, Builder, OperationInfo, TensorInfo, UGraph, dtypes, shapes
from nnport.ir.ops import signatures
from nnport.ir.ops.versions import up


class CannotRun(Exception):
    """An operation in a branch does not fit the shapes that reach it."""


class OnnxLegalization(Legalization):
    def __init__(self, opsets: Mapping[str, int]) -> None:
        super().__init__(lowerings("onnx"))
        self.opsets = dict(opsets)
        self.open_branches = 0
        self._met_foreign = False
        if self.opsets.get("", 1) > signatures.CORE_OPSET:
            raise NnportError(
                f"The model is at opset {self.opsets['']}, and the newest that nnport knows is {signatures.CORE_OPSET}."
            )

    def opset(self, op: OperationInfo) -> int:
        return int(op.attrs.get(OWN_OPSET) or self.opsets.get("", 1))

    def body(self, graph: UGraph) -> Body:
        """A source subgraph as the builder's control flow takes it."""
        return lambda b, *arguments: self.inline(b, graph, arguments)

    def lowering(self, op: OperationInfo) -> Callable[..., Any] | None:
        if own := self.lowerings.get(op.kind) or self.lowerings.get(op.op_type):
            return own
        if op.domain != STANDARD:
            return _foreign
        return _standard if up.is_standard(op.op_type) else None

    def lower(self, b: Builder, op: OperationInfo, inputs: list[Any]) -> Sequence[Any]:
        while inputs and inputs[-1] is None:
            inputs.pop()
        try:
            results = super().lower(b, op, inputs)
        except InvalidOperation as failure:
            if self.open_branches:
                raise CannotRun(f"{op.label}: {failure}") from None
            raise
        for result, declared in zip(results, op.outputs):
            if type(result) is TensorInfo and result.producer is not None:
                self._met_foreign |= result.producer.kind == op.kind
                _complete(result, declared)
        return results

    def finish(self, b: Builder, source: UGraph, results: list[Any]) -> UGraph:
        graph = super().finish(b, source, results)
        graph.opsets = self.opsets
        named = {}
        for output, declared in zip(graph.outputs, source.outputs):
            if output.shape is None and declared.shape is not None:
                named[output.name] = declared.shape
            elif output.shape and declared.shape and len(output.shape) == len(declared.shape):
                pairs = list(zip(output.shape, declared.shape))
                if any(shapes.is_generated(inferred) and isinstance(stated, str) for inferred, stated in pairs):
                    named[output.name] = declared.shape
                # Only the file knows the sizes that another domain's operators give.
                if self._met_foreign and all(shapes.is_static(tensor.shape) for tensor in graph.inputs):
                    output.shape = tuple([_sized(inferred, stated) for inferred, stated in pairs])
        if named:
            graph.metadata[onnx_metadata.OUTPUT_SHAPES] = json.dumps(named)
        return graph


def _standard(b: Builder, *inputs: TensorInfo | None, op: OperationInfo, legalization: OnnxLegalization) -> Any:
    attrs = {name: value for name, value in op.attrs.items() if name != OWN_OPSET}
    count = len(op.outputs)
    while count > 1 and not op.outputs[count - 1].name and op.op_type != "Split":
        count -= 1
    return up.upgrade(b, op.op_type, legalization.opset(op), inputs, attrs, count)


def _foreign(b: Builder, *inputs: TensorInfo | None, op: OperationInfo, legalization: OnnxLegalization) -> Any:
    return foreign.pass_through(b, inputs, op, legalization.opsets.setdefault(op.domain, 1), legalization.body)


def _complete(result: TensorInfo, declared: TensorInfo) -> None:
    """Take from the file's annotation only what inference could not tell. Its sizes are too often stale."""
    if result.dtype == dtypes.UNKNOWN:
        result.dtype, result.container = declared.dtype, declared.container
    # Exporters also write an empty shape for an unknown one.
    if result.shape is None and declared.shape and not result.container:
        result.shape = shapes.named([None] * len(declared.shape))


def _sized(inferred: shapes.Dim, stated: shapes.Dim) -> shapes.Dim:
    return stated if isinstance(stated, int) and shapes.is_generated(inferred) else inferred
