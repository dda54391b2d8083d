"""Running a model on all its samples a few layers at a time, so that it is never in memory as a whole."""

import bisect
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from nnport import progress
from nnport.ir import Array, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.traversal import source_of
from nnport.transforms.quantize.copies import Copy
from nnport.transforms.quantize.layers import weight_places
from nnport.transforms.quantize.shelf import Shelf

Feed: TypeAlias = dict[str, Array]
# Loads a graph, which it uses up, into a runtime. The function that it returns gives the outputs for a feed.
Loader: TypeAlias = Callable[[UGraph], Callable[[Feed], list[Array]]]
Values: TypeAlias = dict[TensorInfo, Array]
Shelved: TypeAlias = dict[TensorInfo, Callable[[], Array]]
_MOST_LAYERS = 12


class Stretch(NamedTuple):
    operations: list[OperationInfo]
    inputs: list[TensorInfo]  # The model's own, and the results of earlier stretches.
    outputs: list[TensorInfo]  # What later ones read, and the model's own.


def stretches_of(graph: UGraph) -> list[Stretch]:
    """Each ends where the fewest results of layers are in use, such as at a transformer's residual sums."""
    varying, order = set(graph.plain_inputs), []
    for operation in graph.topological_order():
        if not varying.isdisjoint(operation.reads()):
            order.append(operation)
            varying.update(operation.outputs)
    layers = [at for at, operation in enumerate(order) if _is_layer(operation)]
    widths, found, start = _widths(order), [], 0
    while start < len(order):
        ahead = layers[bisect.bisect_left(layers, start) :][: _MOST_LAYERS + 1]
        window = range(ahead[0], ahead[-1] if len(ahead) > _MOST_LAYERS else len(order)) if len(ahead) > 1 else ()
        end = min(window, key=lambda at: max(widths[at], 1), default=len(order) - 1)
        end = len(order) - 1 if widths[end] == math.inf else end
        found.append(_stretch(order[start : end + 1], varying))
        start = end + 1
    return found


def _is_layer(operation: OperationInfo) -> bool:
    weights = (
        source_of(operation.input(index), ("DequantizeLinear", "Transpose")) for index, _ in weight_places(operation)
    )
    return any(each.constant for each in weights)


def _widths(order: list[OperationInfo]) -> list[float]:
    """After each operation, how many floats that come of a layer are still to be read. Some values cannot be fed."""
    readers = Counter(x for operation in order for x in operation.reads())
    weights, widths = dict[TensorInfo, float](), []
    for operation in order:
        follows = _is_layer(operation) or any(weights.get(x) for x in operation.reads())
        readers.subtract(operation.reads())
        for y in operation.outputs:
            is_plain = not y.container and y.shape is not None and dtypes.is_native(y.dtype)
            weights[y] = int(follows and dtypes.is_float(y.dtype)) if is_plain else math.inf
        weights = {x: weight for x, weight in weights.items() if readers[x] and weight}
        widths.append(sum(weights.values()))
    return widths


def _stretch(operations: list[OperationInfo], varying: set[TensorInfo]) -> Stretch:
    own = {inner for operation in operations for inner in operation.with_nested()}
    read = {x: None for operation in operations for x in operation.reads() if x in varying and x.producer not in own}
    results = (y for operation in operations for y in operation.outputs)
    return Stretch(operations, list(read), [y for y in results if _is_read_outside(y, own)])


def _is_read_outside(x: TensorInfo, operations: set[OperationInfo]) -> bool:
    return any((user.graph.parent if user.is_sink else user) not in operations for user in x.consumers)


def can_flow(graph: UGraph) -> bool:
    """Whether a Flow gives the outputs that the model as a whole would."""
    results = {y for stretch in stretches_of(graph) for y in stretch.outputs}
    return not graph.states and results.issuperset(graph.outputs)


class Flow:
    """Samples on their way through a graph. State stays as it starts."""

    def __init__(self, graph: UGraph, load: Loader, feeds: Iterable[Feed]) -> None:
        self.graph, self._load, shelf = graph, load, Shelf()
        self._passed: set[OperationInfo] = set()
        self._samples: list[Shelved] = [
            {x: shelf.put(feed[x.name]) for x in graph.plain_inputs if x.uses} for feed in feeds
        ]

    def __len__(self) -> int:
        return len(self._samples)

    def loaded(
        self, stretch: Stretch, wanted: Sequence[TensorInfo], layers: Sequence[OperationInfo] = ()
    ) -> Callable[[int, Mapping[OperationInfo, Array]], Values]:
        """The function that computes these tensors for a sample, given the weights of these layers."""
        copy = Copy(self.graph)
        piece, computed = copy.graph, [x for x in wanted if x not in stretch.inputs]
        piece.set_outputs(map(copy.tensors.__getitem__, computed), [""] * len(computed))
        for state in self.graph.states:
            piece.redirect(copy.tensors[state.input], TensorInfo(constant=state.initial))
        fed = {x: TensorInfo(f"stretch/{index}", *x.type) for index, x in enumerate(stretch.inputs)}
        weights = {op: TensorInfo(f"weights/{index}", *op.input(1).type) for index, op in enumerate(layers)}
        for old, new in fed.items():
            piece.redirect(copy.tensors[old], new)
        for operation, new in weights.items():
            copy.operations[operation].set_input(1, new)
        piece.inputs, piece.initial_states = [*fed.values(), *weights.values(), *piece.optional_inputs], []
        piece.prune()
        run = self._load(piece) if computed else lambda feed: []

        def compute(sample: int, given: Mapping[OperationInfo, Array]) -> Values:
            values = {x: self._samples[sample][x]() for x in fed}
            feed = {fed[x].name: value for x, value in values.items()}
            feed |= {tensor.name: given[operation] for operation, tensor in weights.items()}
            return values | dict(zip(computed, run(feed)))

        return compute

    def shelved(self, stretch: Stretch, results: Iterable[Values]) -> list[Shelved]:
        """Each sample's outputs of a stretch."""
        shelf = Shelf()
        return [{y: shelf.put(values[y]) for y in stretch.outputs} for values in results]

    def advance(self, stretch: Stretch, results: list[Shelved]) -> None:
        """Keep the results for the later stretches, and drop what none of them reads."""
        self._passed.update(inner for operation in stretch.operations for inner in operation.with_nested())
        self._samples = [
            {x: fetch for x, fetch in (sample | more).items() if _is_read_outside(x, self._passed)}
            for sample, more in zip(self._samples, results)
        ]

    def outputs(self, purpose: str) -> Iterator[list[Array]]:
        """The model's, for each sample."""
        stretches = stretches_of(self.graph)
        with progress.step(purpose, len(stretches)) as advance:
            for stretch in stretches:
                compute = self.loaded(stretch, stretch.outputs)
                self.advance(stretch, self.shelved(stretch, (compute(sample, {}) for sample in range(len(self)))))
                advance()
        return ([sample[y]() for y in self.graph.plain_outputs] for sample in self._samples)
