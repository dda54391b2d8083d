"""A loop that steps recurrent operators through a sequence, as those operators on the whole sequence."""

from typing import NamedTuple

from nnport.ir import Builder, OperationInfo, Shape, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.pieces import bare, with_unit_axes
from nnport.ir.analysis.values import filling
from nnport.ir.ops.families import ELEMENTWISE
from nnport.ir.ops.shape_rules import contents
from nnport.ir.ops.steps import moved, part
from nnport.ir.patterns import op
from nnport.transforms.patterns.counting import is_counted, is_fixed, past_iteration
from nnport.transforms.patterns.recurrent.gates import NoCell, require
from nnport.transforms.patterns.recurrent.stacks import RECURRENT
from nnport.transforms.registry import rules

fuse_recurrent_loops = rules(
    "fuse_recurrent_loops",
    "A Loop that steps an LSTM or a GRU through a sequence becomes that operator on the whole sequence",
)
_FIRST_STATE = 5  # The position of initial_h among a recurrent operator's inputs.
_MOST_OPERATIONS = 200  # In a body, which is read recursively.


class _Choice(NamedTuple):
    lengths: TensorInfo
    inside: TensorInfo
    past_the_end: TensorInfo


class _Unroller:
    """Builds, outside a loop, what its body computes in all iterations, with a first axis that counts them."""

    def __init__(self, b: Builder, loop: OperationInfo) -> None:
        self.b, self.loop, self.count = b, loop, loop.input(0)
        self.body: UGraph = loop.attrs["body"]
        self.stacks: dict[TensorInfo, TensorInfo] = {}
        self.finals: dict[TensorInfo, TensorInfo] = {}
        self.lengths: set[TensorInfo | None] = set()  # Each state's, where it stops changing at a sequence's end.
        self.unmasked: dict[TensorInfo, TensorInfo] = {}

    def results(self) -> list[TensorInfo | None]:
        for operation in self.body.topological_order():
            if operation.kind in RECURRENT:
                self.run_layer(operation)
        carried = len(self.body.inputs) - 2
        return [
            None if not result.uses else self.final(each) if index < carried else self.scanned(each)
            for index, (result, each) in enumerate(zip(self.loop.outputs, self.body.outputs[1:]))
        ]

    def is_fixed(self, tensor: TensorInfo) -> bool:
        return is_fixed(tensor, self.body)

    def fixed(self, tensor: TensorInfo) -> TensorInfo:
        """A tensor that is the same in every iteration."""
        if self.is_fixed(tensor):
            return tensor
        if (weights := tensor.made_by("DequantizeLinear")) and all(map(self.is_fixed, weights.reads())):
            return self.b.repeat(weights)[0]
        raise NoCell(f"{tensor.label} changes in the loop")

    def run_layer(self, layer: OperationInfo) -> None:
        b, x = self.b, layer.input(0)
        require(layer.attrs["direction"] == "forward" and not layer.attrs["layout"] and x.dims[0] == 1)
        require(layer.optional_input(4) is None and len(layer.outputs) == (3 if layer.kind == "LSTM" else 2))
        states = [self.initial(layer.optional_input(_FIRST_STATE + n), t) for n, t in enumerate(layer.outputs[1:])]
        weights, recurrent, bias, peepholes = ((t := layer.optional_input(n)) and self.fixed(t) for n in (1, 2, 3, 7))
        require(len(self.lengths) == 1)
        [lengths] = self.lengths
        if lengths is not None:
            lengths = b.cast(b.Max(b.Min(b.cast(lengths, dtypes.INT64), self.count), 0), dtypes.INT32)
        steps = self.stack(x, x.dims[1:])
        swap = steps.made_by("Transpose")
        if swap and swap.attrs["perm"] == (1, 0, 2) and layer.output.dims[2] == 1:
            steps = b.Reshape(swap.input(0), [-1, 1, x.size(2)])  # The states show that the batch is 1.
        every, *final = b.repeat(layer, [steps, weights, recurrent, bias, lengths, *states, peepholes])
        self.stacks[layer.outputs[1]] = every
        self.finals.update(zip(layer.outputs[1:], final))

    def initial(self, state: TensorInfo | None, updated: TensorInfo) -> TensorInfo | None:
        """The first value of a state that the loop must carry from a layer's result to its next step."""
        if state is None or bare(state) not in self.body.inputs[2:]:
            raise NoCell("the loop does not carry the state")
        index = self.body.inputs.index(bare(state))
        first, result = self.loop.input(index), self.body.outputs[index - 1]
        if (choice := self.choice(result)) is None:
            require(bare(result) is updated)
        else:  # For an empty sequence, the operator gives zeros and not the initial state.
            require(bare(choice.inside) is updated and choice.past_the_end is bare(state) and filling(first) == 0)
            self.unmasked[result] = choice.inside
        self.lengths.add(choice.lengths if choice else None)
        return None if filling(first) == 0 else with_unit_axes(self.b, first, bare(state).dims, state.dims)

    def choice(self, tensor: TensorInfo) -> _Choice | None:
        """A tensor whose rows are one thing up to the ends of their sequences, and another from there on."""
        if (where := tensor.made_by("Where")) is None or tensor.rank != 2 or where.input(0).dims[1:] != (1,):
            return None
        test = bare(where.input(0)).made_by("GreaterOrEqual")
        if test is None or past_iteration(test.input(0), self.body) != 0:
            return None
        lengths = self.fixed(bare(test.input(1)))
        is_per_row = lengths.rank == 1 and (lengths.dims[0] != 1 or tensor.dims[0] == 1)
        return _Choice(lengths, where.input(2), where.input(1)) if is_per_row else None

    def final(self, tensor: TensorInfo) -> TensorInfo:
        if self.lengths != {None}:
            require(tensor in self.unmasked)
            tensor = self.unmasked[tensor]
        if (found := self.finals.get(bare(tensor))) is None:
            return self.b.Gather(self.stack(tensor), -1)
        return with_unit_axes(self.b, found, bare(tensor).dims, tensor.dims)

    def scanned(self, tensor: TensorInfo) -> TensorInfo:
        if self.lengths == {None}:
            return self.stack(tensor)
        # Past a sequence's end, the operator gives zeros where the loop goes on computing.
        choice = self.choice(tensor)
        if choice is None or self.lengths != {choice.lengths} or filling(choice.past_the_end) != 0:
            raise NoCell("the steps past a sequence's end are not zeros")
        require(bare(choice.inside) in self.finals)
        return self.stack(choice.inside)

    def stack(self, tensor: TensorInfo, dims: Shape | None = None) -> TensorInfo:
        """All of a tensor's values, each with the axes of size 1 that `dims` has."""
        source = bare(tensor)
        if source not in self.stacks:
            self.stacks[source] = self.compute(source)
        wanted = tensor.dims if dims is None else dims
        return with_unit_axes(self.b, self.stacks[source], (None, *source.dims), (None, *wanted))

    def compute(self, tensor: TensorInfo) -> TensorInfo:
        b, operation = self.b, tensor.producer
        if operation is None or self.is_fixed(tensor):
            raise NoCell(f"{tensor.label} is not computed from the sequence")
        if operation.kind == "Gather" and not (at := operation.input(1)).rank and past_iteration(at, self.body) == 0:
            sequence = moved(b, self.fixed(operation.input(0)), operation.attrs["axis"], 0)
            return sequence if contents(self.count) == sequence.dims[:1] else part(b, sequence, 0, 0, self.count)
        if operation.kind == "Concat":
            return b.Concat(*map(self.stack, operation.reads()), axis=operation.attrs["axis"] + 1)
        if operation.kind in ("Gemm", "MatMul"):
            return self.dense(operation)
        require(operation.kind in ELEMENTWISE)
        operands = [
            each
            if each is None or self.is_fixed(each)
            else self.stack(each, (1,) * (tensor.rank - each.rank) + each.dims)
            for each in operation.inputs
        ]
        require(not all(map(self.is_fixed, operation.reads())))
        return b.repeat(operation, operands)[0]

    def dense(self, product: OperationInfo) -> TensorInfo:
        b, attrs, weights = self.b, product.attrs, self.fixed(product.input(1))
        require(weights.rank == 2 and not attrs.get("transA") and attrs.get("alpha", 1) == attrs.get("beta", 1) == 1)
        y = b.MatMul(self.stack(product.input(0)), b.Transpose(weights) if attrs.get("transB") else weights)
        return b.Add(y, self.fixed(bias)) if (bias := product.optional_input(2)) else y


@fuse_recurrent_loops(op.Loop())
def recurrent_loop(b: Builder, root: OperationInfo) -> list[TensorInfo | None] | None:
    body: UGraph = root.attrs["body"]
    if len(body.operations) > _MOST_OPERATIONS or not any(each.kind in RECURRENT for each in body.operations):
        return None
    if not is_counted(root) or (root.input(0).constant is not None and root.input(0).ints[0] < 1):
        return None
    return _Unroller(b, root).results()
