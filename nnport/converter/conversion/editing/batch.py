"""Changing the batch size of a core graph.

The graph is built again with a named batch. Where an operation has the old size written into a constant, that is
mended; where one would drop the batch or mix its samples, the change is refused.
"""

from typing import Any

from nnport.converter.conversion.editing import samplewise
from nnport.converter.conversion.editing.plan import Plan
from nnport.errors import InvalidOperation, NnportError, NotKnown, UsageError
from nnport.ir import Builder, Dim, OperationInfo, TensorInfo, TensorType, UGraph, shapes
from nnport.ir.builder import rebuilt
from nnport.ir.inheritance import described_like, pass_on
from nnport.ir.ops import families, shape_rules
from nnport.ir.ops.registry import EXPANSIONS, expand_operation
from nnport.ir.rewriting import apply_rules, rule

_INITIAL_STATES = {"GRU": (5,), "LSTM": (5, 6), "RNN": (5,)}
_REGROUPING = families.RESHAPES | {"BatchToSpace", "SpaceToBatch"}


def parse(batch: int | str) -> Dim:
    text = str(batch).strip()
    if text in ("?", "-1"):
        return shapes.fresh()
    if not (text.isidentifier() or (text.isdecimal() and int(text) > 0)):
        raise UsageError(f"--batch takes a positive size, or a name such as N for a dynamic one, not {text!r}.")
    return int(text) if text.isdecimal() else text


def axes(plan: Plan) -> dict[TensorInfo, int]:
    """Each input's batch axis: as declared, or else the first, if that is like the first of the highest-rank input."""
    ports = [port for port in plan.inputs if port.tensor.shape and port.tensor.uses]
    found = {port.tensor: port.layout.index("n") for port in ports if port.layout and "n" in port.layout}
    if others := [port.tensor for port in ports if not port.layout]:
        leader = next(iter(found), max(others, key=lambda tensor: tensor.rank))
        size = leader.dims[found.get(leader, 0)]
        found |= {tensor: 0 for tensor in others if tensor.dims[0] == size or not isinstance(tensor.dims[0], int)}
    return found


def with_batch(graph: UGraph, batch: Dim, axes: dict[TensorInfo, int]) -> UGraph:
    """`axes` gives the batch axis of each input that has one."""
    if not axes:
        raise NnportError("--batch: no input has a batch axis. Give the inputs' shapes with --inputs.")
    sizes = {tensor.dims[axis] for tensor, axis in axes.items()}
    fixed = {size for size in sizes if isinstance(size, int)}
    if fixed and sizes != {batch}:
        if len(fixed) > 1:
            raise NnportError(f"--batch: the inputs' first sizes differ ({sorted(fixed)}). Declare each with --layout.")
        if graph.states:
            raise NnportError(f"--batch: the model's state {graph.states[0].input.label} has a fixed size.")
        apply_rules(graph, [("--batch", _expand_other_domains)])
        freed = _Rebatching(fixed.pop()).run(graph, axes)
        axes = {new: axes[old] for old, new in zip(graph.inputs, freed.inputs) if old in axes}
        graph = freed
    return rebuilt(graph, lambda tensor: _with_batch(tensor, axes, batch))


@rule(None)
def _expand_other_domains(b: Builder, root: OperationInfo) -> list[TensorInfo] | None:
    """Only an expansion shows what such an operator does with a batch."""
    if root.kind == root.op_type or root.kind not in EXPANSIONS:
        return None
    return expand_operation(b, root)


def _with_batch(tensor: TensorInfo, axes: dict[TensorInfo, int], batch: Dim) -> TensorType:
    dims = [batch if axis == axes.get(tensor) else dim for axis, dim in enumerate(tensor.shape or ())]
    return tensor.type._replace(shape=tensor.shape and tuple(dims))


class _Rebatching:
    def __init__(self, old_size: int) -> None:
        self.old_size = old_size
        self.batch = shapes.fresh()
        self.values: dict[TensorInfo, TensorInfo] = {}

    def run(self, graph: UGraph, axes: dict[TensorInfo, int]) -> UGraph:
        b = Builder(graph.empty_like())
        self.values.update({t: b.parameter(t.name, _with_batch(t, axes, self.batch)) for t in graph.inputs})
        for operation in graph.topological_order():
            b.origin = operation.origin
            try:
                results = self._rebuild(b, operation)
            except (InvalidOperation, NotKnown) as failure:
                raise NnportError(f"--batch: {operation.label} prevents it: {failure}.") from None
            for old, new in zip(operation.outputs, results):
                new.inherit(old)
                self.values[old] = new
        outputs = [self.values[tensor] for tensor in graph.outputs]
        return described_like(graph, b.finish(*outputs, names=[tensor.name for tensor in graph.outputs]))

    def _axes(self, tensor: TensorInfo | None) -> list[int]:
        """The axes whose size is a multiple of the batch."""
        dims = () if tensor is None or tensor.shape is None else tensor.shape
        return [axis for axis, dim in enumerate(dims) if shapes.quotient(dim, self.batch)]

    def _rebuild(self, b: Builder, operation: OperationInfo) -> list[TensorInfo]:
        inputs: list[Any] = [tensor and self.values.get(tensor, tensor) for tensor in operation.inputs]
        read = [self.values.get(tensor, tensor) for tensor in operation.reads()]
        batched = [(tensor, axis) for tensor in read for axis in self._axes(tensor)]
        if not batched or operation.kind in ("Shape", "Size"):
            return b.rebuild(operation, self.values)
        x, axis = batched[0]
        samplewise.require(operation, {at: each for at, tensor in enumerate(inputs) for each in self._axes(tensor)})
        if x is inputs[0] and operation.kind in families.RESHAPES:
            results = [self._reshape(b, operation, x, axis)]
            pass_on(operation, b.created[-1:], results)
        else:
            results = b.repeat(operation, self._mended(b, operation, inputs, x, axis))
        for new in (new for old, new in zip(operation.outputs, results) if old.uses):
            found = [new.dims[each] for each in self._axes(new)]
            if len(found) != 1 or (found[0] != x.dims[axis] and operation.kind not in _REGROUPING):
                raise InvalidOperation(f"it is made for a batch of {self.old_size}")
        return results

    def _reshape(self, b: Builder, operation: OperationInfo, x: TensorInfo, axis: int) -> TensorInfo:
        """The batch goes to the first axis that has as many elements before it as its old one had."""
        old, before = operation.output, shapes.product(operation.input(0).dims[:axis])
        for position, size in enumerate(old.dims):
            if shapes.product(old.dims[:position]) != before or not shapes.quotient(size, self.old_size):
                continue
            if shapes.is_static(others := old.dims[:position] + old.dims[position + 1 :]):
                return b.reshape(x, *others[:position], -1, *others[position:])
            if operation.kind == "Reshape" and isinstance(size, int):
                target = self.values.get(operation.input(1), operation.input(1))
                parts = [b.Gather(target, [index]) for index in range(old.rank)]
                parts[position] = b.Mul(self._count(b, x, axis), size // self.old_size)
                return b.repeat(operation, [x, b.vector(*parts)])[0]
            return b.repeat(operation, [x, *operation.inputs[1:]])[0]
        raise InvalidOperation(f"its result {old.type} has no axis for the batch")

    def _count(self, b: Builder, x: TensorInfo, axis: int) -> TensorInfo:
        """The batch size at run time."""
        factor = shapes.quotient(x.dims[axis], self.batch)
        if not isinstance(factor, int):
            raise NotKnown("the batch is merged with a dynamic axis")
        return b.Div(b.dim(x, axis), factor)

    def _mended(self, b: Builder, operation: OperationInfo, inputs: list[Any], x: TensorInfo, axis: int) -> list[Any]:
        """The inputs, with those that were written for the old batch now following the new one."""

        def repeated(tensor: TensorInfo | None, along: int) -> TensorInfo | None:
            if tensor is None or self._axes(tensor) == [along]:
                return tensor
            if self._axes(tensor) or tensor.dims[along] != 1:
                raise InvalidOperation(f"{tensor.label} has no room for the batch in its axis {along}")
            return b.Expand(tensor, b.vector(self._count(b, x, axis), *[1] * (tensor.rank - along - 1)))

        def moved(state: TensorInfo | None) -> TensorInfo | None:
            """Between two axes of size 1, the batch may have gone to the wrong one."""
            if state is None or self._axes(state) != [1 - axis] or state.dims[axis] != 1 or self.old_size != 1:
                return state
            return b.Transpose(state, perm=[1, 0, 2])

        def with_element(vector: TensorInfo, position: int) -> TensorInfo:
            parts = [b.Gather(vector, [index]) for index in range(vector.size(0))]
            return b.cast(b.vector(*parts[:position], b.dim(x, axis), *parts[position + 1 :]), vector.dtype)

        whole = operation.input(0).shape and x is inputs[0] and operation.input(0).dims[axis]
        if operation.kind == "Concat" and operation.attrs["axis"] != axis:
            return [repeated(tensor, axis) for tensor in inputs]
        if operation.kind in _INITIAL_STATES:
            states = _INITIAL_STATES[operation.kind]
            return [repeated(moved(t), axis) if index in states else t for index, t in enumerate(inputs)]
        if operation.kind == "Slice" and whole and operation.output.dims[axis] == whole:
            given = operation.optional_input(3)
            axes = [each % x.rank for each in given.ints] if given else list(range(inputs[1].size(0)))
            if axis in axes:
                inputs[2] = with_element(inputs[2], axes.index(axis))
        sizes_all_axes = operation.kind == "Resize" and len(inputs) > 3 and "axes" not in operation.attrs
        if sizes_all_axes and shape_rules.contents(inputs[3])[axis] == whole:
            inputs[3] = with_element(inputs[3], axis)
        return inputs
