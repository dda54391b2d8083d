"""The one way to add core operators to a graph. It infers their types and folds constants as it goes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from nnport.errors import InvalidOperation, NnportError
from nnport.ir import dtypes, shapes
from nnport.ir.constants import Constant
from nnport.ir.dtypes import Array, DType
from nnport.ir.graph import CORE, OperationInfo, TensorInfo, TensorType, UGraph
from nnport.ir.inheritance import described_like, pass_on
from nnport.ir.ops import canonical, families, folding, inference, signatures
from nnport.ir.ops.registry import EXPANSIONS, expand
from nnport.ir.shapes import Dim

Operand: TypeAlias = TensorInfo | Constant | Array | np.generic | float | Sequence[Any] | None
Body: TypeAlias = Callable[..., Sequence[TensorInfo]]
Values: TypeAlias = dict[TensorInfo, TensorInfo]  # What stands for each tensor; any other stands for itself.
_TYPED = (Constant, np.ndarray, np.generic)


class Builder:
    """Each core operator is a method that returns its first result: `b.Conv(x, weights, strides=(2, 2))`.

    Python numbers and lists become constants of the type that the operator expects there; arrays keep their own.
    An attribute that is None is left out. A result may be a constant, with no operation behind it.
    """

    def __init__(self, graph: UGraph | None = None, origin: tuple[str, ...] = ()) -> None:
        self.graph = UGraph() if graph is None else graph
        self.origin = origin
        self.created: list[OperationInfo] = []

    def __getattr__(self, op_type: str) -> Callable[..., TensorInfo]:
        if not op_type[:1].isupper():
            raise AttributeError(op_type)
        return lambda *inputs, **attrs: self.apply(op_type, inputs, attrs)[0]

    def input(
        self, name: str, dtype: Any, shape: Sequence[Dim] | None = None, container: tuple[str, ...] = ()
    ) -> TensorInfo:
        """An input of a model. Its dynamic dimensions are not taken to equal any other, whatever their names."""
        earlier = (dim for tensor in self.graph.inputs for dim in tensor.shape or ())
        if shape is not None and any(isinstance(dim, str) for dim in shape):
            shape = shapes.distinct(shape, earlier)
        return self.parameter(name, TensorType(np.dtype(dtype), None if shape is None else tuple(shape), container))

    def parameter(self, name: str, kind: TensorType) -> TensorInfo:
        """An input of a subgraph, whose dimensions are those of what is passed to it."""
        self.graph.inputs.append(_tensor(kind, name))
        return self.graph.inputs[-1]

    def constant(self, value: Any, dtype: Any = None, name: str = "") -> TensorInfo:
        """A constant; without a type, Python's floats are float32 and its ints int64."""
        if not isinstance(value, Constant):
            if dtype is None and not isinstance(value, np.ndarray | np.generic):
                value = np.asarray(value)
                if value.dtype == object:
                    raise InvalidOperation("one of its inputs is not a plain tensor")
                dtype = dtypes.INT64 if not value.size else dtypes.FLOAT32 if value.dtype.kind == "f" else None
            value = Constant.of(value, dtype)
        return TensorInfo(name, constant=value)

    def finish(self, *outputs: TensorInfo, names: Sequence[str] | None = None) -> UGraph:
        """The graph with these outputs, and without what they do not need."""
        self.graph.set_outputs(outputs, names)
        self.graph.prune()
        return self.graph

    def apply(
        self, op_type: str, inputs: Sequence[Operand], attrs: Mapping[str, Any] | None = None, outputs: int = 1
    ) -> list[TensorInfo]:
        """The first so many results of a core operator."""
        signature = signatures.signature(op_type)
        tensors = self._operands(signature, inputs)
        given = canonical.attributes(op_type, signature, tensors, attrs or {})
        if signature is None:
            return self.opaque(op_type, CORE, tensors, given, expansion_types(op_type, tensors, given))
        types = inference.infer(op_type, tensors, given, outputs)
        if (values := folding.fold(op_type, tensors, given, types, self.graph.growth)) is not None:
            return [TensorInfo(constant=value) for value in values]
        elements = folding.follow_shapes(op_type, tensors, given, types[0])
        if elements is not None and shapes.is_static(elements) and shapes.is_static(types[0].shape):
            return [self.constant(np.reshape(elements, types[0].shape), types[0].dtype)]
        results = self.opaque(op_type, "", tensors, given, types)
        results[0].elements = elements
        return results

    def opaque(
        self,
        op_type: str,
        domain: str,
        inputs: Iterable[TensorInfo | None],
        attrs: dict[str, Any],
        types: Iterable[TensorType],
    ) -> list[TensorInfo]:
        """Add an operation on the caller's word for its result types: nothing is checked or folded."""
        results = list(map(_tensor, types))
        self.created.append(self.graph.add(op_type, inputs, results, attrs, domain=domain, origin=self.origin))
        return results

    def _operands(self, signature: signatures.Signature | None, inputs: Sequence[Operand]) -> list[TensorInfo | None]:
        tensors: list[TensorInfo | None] = []
        for index, value in enumerate(inputs):
            if value is None or type(value) is TensorInfo:
                tensors.append(value)
            elif signature is None or isinstance(value, _TYPED):
                tensors.append(self.constant(value))
            else:
                tensors.append(self.constant(value, signature.literal_dtype(index, inputs)))
        while tensors and tensors[-1] is None and len(tensors) > (signature.input_counts.start if signature else 0):
            tensors.pop()
        return tensors

    def repeat(
        self, operation: OperationInfo, inputs: Sequence[Operand] | None = None, **changed: Any
    ) -> list[TensorInfo]:
        """An operation once more, with other inputs or some attributes changed. Not for those with subgraphs."""
        inputs = operation.inputs if inputs is None else inputs
        attrs, start = operation.attrs | changed, len(self.created)
        if operation.domain in ("", CORE):
            results = self.apply(operation.op_type, inputs, attrs, len(operation.outputs))
        else:
            operands = self._operands(None, inputs)
            types = foreign_types(operation, operands, attrs)
            if types is None or any(each.shape is None for each in types):
                types = [t.type._replace(shape=t.shape and shapes.anonymous(t.shape)) for t in operation.outputs]
            results = self.opaque(operation.op_type, operation.domain, operands, attrs, types)
        pass_on(operation, self.created[start:])
        return results

    # Shorthands

    def cast(self, x: TensorInfo, dtype: Any) -> TensorInfo:
        return x if x.dtype == dtype else self.Cast(x, to=np.dtype(dtype))

    def dim(self, x: TensorInfo, axis: int) -> TensorInfo:
        """One dimension, as a vector of one int64."""
        return self.Shape(x, start=axis, end=axis + 1 or None)

    def vector(self, *parts: TensorInfo | int) -> TensorInfo:
        """Numbers, integer scalars and integer vectors, joined into one int64 vector."""
        pieces = [self.cast(p, dtypes.INT64) if isinstance(p, TensorInfo) else self.constant([int(p)]) for p in parts]
        pieces = [self._as_vector(piece) for piece in pieces] or [self.constant([])]
        return self.Concat(*pieces, axis=0) if len(pieces) > 1 else pieces[0]

    def _as_vector(self, x: TensorInfo) -> TensorInfo:
        return x if len(x.shape or ()) == 1 else self.Unsqueeze(x, [0]) if x.shape == () else self.Reshape(x, [-1])

    def reshape(self, x: TensorInfo, *parts: TensorInfo | int) -> TensorInfo:
        """Reshape as numpy does, to the `vector` of the parts: a 0 is a size, not a copy of the input's."""
        target = self.vector(*parts)
        return self.Reshape(x, target, allowzero=int(target.constant is None or 0 in target.ints))

    def full(self, shape: Operand, value: float, dtype: DType) -> TensorInfo:
        if dtype == dtypes.STRING:  # ConstantOfShape takes only numbers. The zero of strings is the empty one.
            return self.Expand(self.constant(str(value or "")), shape)
        return self.ConstantOfShape(shape, value=Constant.of([value], dtype))

    # Control flow. A body is a function that takes a builder and tensors, and may read any enclosing tensor.

    def subgraph(self, types: Sequence[TensorType], body: Body) -> UGraph:
        inner = Builder(self.graph.new_subgraph(), self.origin)
        try:
            return inner.finish(*body(inner, *[inner.parameter("", each) for each in types]))
        except BaseException:
            inner.graph.clear()
            raise

    def branch(self, condition: TensorInfo, then: Body, otherwise: Body) -> list[TensorInfo]:
        """The results of `then(b)` or `otherwise(b)`. With a constant condition, only that one is built."""
        if condition.constant is not None:
            if condition.constant.size != 1:
                raise InvalidOperation("its condition is not a single value")
            return list(then(self) if condition.value.item() else otherwise(self))
        branches = {"then_branch": self.subgraph([], then), "else_branch": self.subgraph([], otherwise)}
        return self.apply("If", [condition], branches, len(branches["then_branch"].outputs))

    def loop(self, count: Operand, condition: Operand, initial: Sequence[TensorInfo], body: Body) -> list[TensorInfo]:
        """ONNX's Loop: `body(b, iteration, condition, *carried)` gives `[condition, *carried, *scanned]`.

        The body is built again, with looser types, while the carried shapes change from one iteration to the next.
        """
        carried = [tensor.type for tensor in initial]
        while True:
            graph = self.subgraph([TensorType(dtypes.INT64, ()), TensorType(dtypes.BOOL, ()), *carried], body)
            if len(graph.outputs) <= len(carried):
                raise InvalidOperation("the loop's body has too few outputs")
            pairs = zip(carried, graph.outputs[1:])
            looser = [before._replace(shape=shapes.common(before.shape, after.shape)) for before, after in pairs]
            if looser == carried:
                return self.apply("Loop", [count, condition, *initial], {"body": graph}, len(graph.outputs) - 1)
            graph.clear()
            carried = looser

    def scan(
        self, initial: Sequence[TensorInfo], scanned: Sequence[TensorInfo], body: Body, /, **attrs: Any
    ) -> list[TensorInfo]:
        """ONNX's Scan: `body(b, *carried, *slices)` gives `[*carried, *scanned]`."""
        types = [tensor.type for tensor in initial]
        for tensor, axis in zip(scanned, attrs.get("scan_input_axes") or [0] * len(scanned)):
            if tensor.shape is None:
                types.append(tensor.type)
            else:
                axis = shapes.positive_axis(axis, tensor.rank)
                types.append(TensorType(tensor.dtype, tensor.shape[:axis] + tensor.shape[axis + 1 :]))
        attrs |= {"body": self.subgraph(types, body), "num_scan_inputs": len(scanned)}
        return self.apply("Scan", [*initial, *scanned], attrs, len(attrs["body"].outputs))

    def control(self, op_type: str, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> list[TensorInfo]:
        """An If, a Loop or a Scan, whose attributes hold a body in place of each subgraph."""
        if op_type == "If":
            return self.branch(inputs[0], attrs["then_branch"], attrs["else_branch"])
        if op_type == "Loop":
            count, condition, *initial = list(inputs) + [None] * (2 - len(inputs))
            return self.loop(count, condition, initial, attrs["body"])
        carried = len(inputs) - attrs["num_scan_inputs"]
        return self.scan(inputs[:carried], inputs[carried:], attrs["body"], **attrs)

    def inline(self, graph: UGraph, arguments: Sequence[TensorInfo], values: Values | None = None) -> list[TensorInfo]:
        """Build a core graph's operations here, on these arguments, inferring and folding anew."""
        if len(arguments) != len(graph.inputs):
            raise InvalidOperation(f"a graph with {len(graph.inputs)} inputs was given {len(arguments)}")
        values = {} if values is None else values
        values.update(zip(graph.inputs, arguments))
        origin = self.origin
        for operation in graph.topological_order():
            self.origin = operation.origin or origin
            for old, new in zip(operation.outputs, self.rebuild(operation, values)):
                new.inherit(old)
                values[old] = new
        self.origin = origin
        return [values.get(tensor, tensor) for tensor in graph.outputs]

    def rebuild(self, operation: OperationInfo, values: Values) -> list[TensorInfo]:
        """An operation once more, subgraphs and all, reading what `values` puts in place of its tensors."""
        inputs: list[Any] = [None if tensor is None else values.get(tensor, tensor) for tensor in operation.inputs]
        if not operation.subgraphs:
            return self.repeat(operation, inputs)

        def again(graph: UGraph) -> Body:
            return lambda inner, *arguments: inner.inline(graph, arguments, values)

        graphs = {key: value for key, value in operation.attrs.items() if isinstance(value, UGraph)}
        if operation.kind in families.CONTROL_FLOW:
            start, bodies = len(self.created), {key: again(graph) for key, graph in graphs.items()}
            results = self.control(operation.kind, inputs, operation.attrs | bodies)
            pass_on(operation, [each for each in self.created[start:] if each.origin is self.origin])
            return results
        copies = {key: self.subgraph([x.type for x in graph.inputs], again(graph)) for key, graph in graphs.items()}
        return self.repeat(operation, inputs, **copies)


def rebuilt(graph: UGraph, type_of: Callable[[TensorInfo], TensorType] = lambda tensor: tensor.type) -> UGraph:
    """A core graph built anew, so that every type follows from those of its inputs."""
    b = Builder(graph.empty_like())
    try:
        results = b.inline(graph, [b.input(tensor.name, *type_of(tensor)) for tensor in graph.inputs])
    except InvalidOperation as failure:
        raise InvalidOperation(": ".join([*b.origin[:1], str(failure)])) from None
    return described_like(graph, b.finish(*results, names=[tensor.name for tensor in graph.outputs]))


def expansion_types(
    kind: str, inputs: Sequence[TensorInfo | None], attrs: Mapping[str, Any], outputs: int | None = None
) -> list[TensorType]:
    """The types of an operator's results, which are those of its expansion."""
    if kind not in EXPANSIONS:
        raise InvalidOperation(f"{kind} is not a core operator")
    scratch = Builder()
    try:
        return [result.type for result in expand(scratch, kind, inputs, attrs, outputs)]
    finally:
        scratch.graph.clear()


def foreign_types(
    op: OperationInfo, inputs: Sequence[TensorInfo | None], attrs: Mapping[str, Any]
) -> list[TensorType] | None:
    """Those of the results of another domain's operator on these inputs, if an expansion tells them."""
    if op.kind not in EXPANSIONS or any(each and each.dtype == dtypes.UNKNOWN for each in inputs):
        return None
    try:
        return expansion_types(op.kind, inputs, attrs, len(op.outputs))
    except NnportError:
        return None


def _tensor(kind: TensorType, name: str = "") -> TensorInfo:
    dtype, shape, container = kind
    if shape is not None:
        # The tensors in a sequence may differ in a dimension, so there it cannot have a name.
        shape = shapes.anonymous(shape) if container else shapes.named(shape) if None in shape else tuple(shape)
    return TensorInfo(name, dtype, shape, container)
