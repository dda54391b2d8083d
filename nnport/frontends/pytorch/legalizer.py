"""From torch's operators to core operators.

The file records the type and the shape of every result. A lowering gets the type as `dtype`, which spares it torch's
rules of promotion and of autocast. The shape checks its result, and tells which dynamic sizes are equal.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

from nnport.errors import NnportError, Unsupported
from nnport.frontends.legalization import Legalization
from nnport.frontends.lowering.complex_tensors import Complex, as_complex, is_complex
from nnport.frontends.pytorch.calling import EFFECT, OVERLOAD, call
from nnport.frontends.pytorch.guards import guarded
from nnport.frontends.pytorch.operands import GIVE_NUMBERS, LOWERINGS, lowering_of
from nnport.frontends.pytorch.parser import SIZES_KEY
from nnport.frontends.pytorch.program import mapped
from nnport.frontends.pytorch.sizes import Limits
from nnport.ir import Body, Builder, Dim, OperationInfo, TensorInfo, TensorType, UGraph, dtypes, shapes
from nnport.ir.calling import as_list

_AS_REAL = "no target has complex tensors. Use torch.view_as_real and torch.view_as_complex in forward"


class TorchLegalization(Legalization):
    def __init__(self) -> None:
        super().__init__(LOWERINGS)
        self._limits = Limits({}, [])
        self._dims: dict[Dim, Dim] = {}  # What the core graph calls each of the file's formulas.

    def run(self, source: UGraph) -> UGraph:
        self._limits = Limits(*json.loads(source.metadata.get(SIZES_KEY, "[{}, []]")))
        given = {tensor.name: tensor.shape or () for tensor in source.inputs}
        if problem := self._limits.misfit(given):
            raise NnportError(
                f"The model does not take these shapes: {problem}.", "Export it with other dynamic_shapes."
            )
        graph = super().run(source)
        graph.metadata.pop(SIZES_KEY, None)
        return graph

    def has_effect(self, op: OperationInfo) -> bool:
        return EFFECT in op.attrs

    def declare(self, b: Builder, tensor: TensorInfo) -> TensorInfo:
        """Unlike in ONNX, a dimension that recurs is a promise, which PyTorch checks."""
        if is_complex(tensor):
            raise NnportError(f"The input {tensor.label} is complex, and {_AS_REAL}.")
        if tensor.name not in self._limits.shapes:
            return b.input(tensor.name, *tensor.type)
        dims = []
        for formula, dim in zip(self._limits.shapes[tensor.name], tensor.dims):
            if not isinstance(dim, int) and not isinstance(self._dims.get(formula), str):
                self._dims[formula] = shapes.distinct([dim], self._dims.values())[0] or shapes.fresh()
            dims.append(dim if isinstance(dim, int) else self._dims[formula])
        return b.parameter(tensor.name, TensorType(tensor.dtype, tuple(dims)))

    def constant(self, b: Builder, tensor: TensorInfo) -> TensorInfo | Complex:
        value: TensorInfo = super().constant(b, tensor)
        return as_complex(b, value) if is_complex(value) else value

    def finish(self, b: Builder, source: UGraph, results: list[Any]) -> UGraph:
        for result, output in zip(results, source.outputs):
            if isinstance(result, Complex):
                raise NnportError(f"The output {output.label} is complex, and {_AS_REAL}.")
        inputs = {x.name: self.values[x] for x in source.inputs if x.name in self._limits.shapes}
        results[:1] = [guarded(b, y, self._limits, inputs) for y in results[:1]]
        return super().finish(b, source, results)

    def lowering(self, op: OperationInfo) -> Callable[..., Any] | None:
        return lowering_of(op.op_type, op.attrs.get(OVERLOAD, "default"))

    def lower(self, b: Builder, op: OperationInfo, inputs: list[Any]) -> Sequence[Any]:
        if (function := self.lowering(op)) is None:
            raise Unsupported("not supported")
        if self.has_effect(op):
            raise Unsupported("it has no result, and the file does not say what it writes to")
        arguments = {name: mapped(each, lambda x: self._argument(x, inputs)) for name, each in op.attrs.items()}
        arguments.pop(OVERLOAD, None)
        results = call(function, b, arguments, dtype=op.output.dtype, outputs=len(op.outputs), op=op)
        inherited = {dim for x in inputs for dim in x.shape or ()}
        return [self._as_recorded(b, op, *pair, inherited) for pair in zip(as_list(results), op.outputs)]

    def _argument(self, attribute: Any, inputs: list[Any]) -> Any:
        match attribute:
            case {"tensor": index}:
                return inputs[index]
            case {"number": index}:
                return inputs[index] if inputs[index].constant is None else inputs[index].value.item()
            case UGraph():
                return self._body(attribute)
        return attribute

    def _body(self, graph: UGraph) -> Body:
        """What a branch or a loop learns of sizes holds only inside it."""

        def build(b: Builder, *arguments: Any) -> list[TensorInfo]:
            outer, self._dims = self._dims, dict(self._dims)
            try:
                return self.inline(b, graph, [x if hasattr(x, "dtype") else b.constant(x) for x in arguments])
            finally:
                self._dims = outer

        return build

    def _as_recorded(self, b: Builder, op: OperationInfo, x: Any, recorded: TensorInfo, inherited: set[Dim]) -> Any:
        if isinstance(x, Complex):
            return x.map(lambda part: self._with_shape(b, op, part, recorded, inherited))
        if recorded.dtype == dtypes.UNKNOWN:
            return x
        if is_complex(recorded):
            raise Unsupported("it is not supported on complex numbers")
        x = x if op.op_type.startswith(GIVE_NUMBERS) else b.cast(x, recorded.dtype)
        x = self._with_shape(b, op, x, recorded, inherited)
        if recorded.elements and x.constant is None and isinstance(size := self._dims.get(recorded.elements[0]), str):
            x.elements = (size,)
        return x

    def _with_shape(
        self, b: Builder, op: OperationInfo, x: TensorInfo, recorded: TensorInfo, inherited: set[Dim]
    ) -> TensorInfo:
        if recorded.shape == () and x.shape == (1,):  # torch lets a scalar stand for a vector of one.
            return b.Squeeze(x, [0])
        pairs = list(zip(shapes.named([None] * recorded.rank) if x.shape is None else x.shape, recorded.dims))
        differs = any(shapes.is_static(pair) and pair[0] != pair[1] for pair in pairs)
        if differs or (x.shape is not None and x.rank != recorded.rank):
            raise Unsupported(f"its result would be {x.type}, where PyTorch's is {recorded.type}")
        if x.constant is None:
            x.shape = tuple([self._dim(op, *pair, inherited) for pair in pairs])
        return x

    def _dim(self, op: OperationInfo, inferred: Dim, recorded: Dim, inherited: set[Dim]) -> Dim:
        """Only a size that an operation brings about is renamed. A slice may come out shorter than it was traced."""
        is_new = isinstance(inferred, str) and inferred not in inherited
        if isinstance(recorded, int):
            return recorded if is_new and op.op_type != "aten.slice" else inferred
        known = self._dims.setdefault(recorded, inferred)
        return known if is_new else inferred
