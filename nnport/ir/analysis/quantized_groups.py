"""Finding where quantized integers are only moved about, between a QuantizeLinear and its DequantizeLinears."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from nnport.ir import Constant, DType, OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.quantization import QuantParams, qparams_of
from nnport.ir.ops import families
from nnport.ir.search import reachable

# An operation's input by its position, which may be a constant; or a tensor that a graph or an operation defines.
Place: TypeAlias = tuple[OperationInfo, int] | TensorInfo

# The positions of the inputs whose elements these operators pass on unchanged. None means all.
_DATA_INPUTS: dict[str, Sequence[int] | None] = {
    **dict.fromkeys(families.RESHAPES | {"Identity", "Transpose", "Slice", "Split", "Tile", "Expand"}, (0,)),
    **dict.fromkeys(["Gather", "GatherElements", "GatherND", "ReverseSequence", "DepthToSpace", "SpaceToDepth"], (0,)),
    **dict.fromkeys(["MaxPool", "ReduceMax", "ReduceMin", "ScatterElements", "ScatterND", "Pad"], (0, 2)),
    **dict.fromkeys(["Clip", "Concat", "Max", "Min"]),
    "Where": (1, 2),
}
_INDIFFERENT = {"ArgMax", "ArgMin", "Shape", "Size"}  # These give the same for integers as for what they stand for.


class QuantizedGroup(NamedTuple):
    """Tensors that share parameters, whose integers are only moved. Its ends quantize into it, or out of it."""

    graph: UGraph
    places: list[Place]
    ends: list[OperationInfo]
    qparams: QuantParams

    @property
    def tensors(self) -> list[TensorInfo]:
        return [place for place in self.places if isinstance(place, TensorInfo)]

    def retype(self, dtype: DType, convert: Callable[[Constant], Constant]) -> None:
        """Hold the values in another type. The ends are left for the caller to change."""
        for place in self.places:
            if isinstance(place, TensorInfo):
                place.dtype = dtype
            elif (value := _read_at(place).constant) is not None:
                place[0].set_input(place[1], TensorInfo(constant=convert(value)))
        states = self.graph.states
        self.graph.initial_states = [convert(first) if state in self.places else first for state, _, first in states]
        for tensor in self.graph.optional_inputs:
            if tensor in self.places:
                self.graph.defaults[tensor.name] = convert(self.graph.defaults[tensor.name])


def quantized_groups(graph: UGraph) -> list[QuantizedGroup]:
    """The groups. A Pad's default value is in none, so call `spell_out_pad_values` before changing one."""
    return [group for places in _connected(graph) if (group := _group(graph, places)) is not None]


def spell_out_pad_values(graph: UGraph) -> None:
    """The integer 0 that a Pad adds by default need not stand for 0."""
    for pad in graph.find("Pad"):
        if pad.kind == "Pad" and pad.optional_input(2) is None and _may_be_quantized(pad.output):
            pad.set_inputs([*pad.inputs[:2], TensorInfo(constant=Constant.of(0, pad.output.dtype)), *pad.inputs[3:]])


def _group(graph: UGraph, places: list[Place]) -> QuantizedGroup | None:
    inside = set(places)
    tensors = [place for place in places if isinstance(place, TensorInfo)]
    uses = [use for tensor in tensors for use in tensor.uses if use not in inside and use[0] is not graph.sink]
    if any(index or user.kind not in {"DequantizeLinear", *_INDIFFERENT} for user, index in uses):
        return None
    ends = [quantizer for tensor in tensors if (quantizer := tensor.made_by("QuantizeLinear"))]
    ends += [user for user, _ in uses if user.kind == "DequantizeLinear"]
    qparams, *others = {qparams_of(end) for end in ends} or [None]
    if qparams is None or others or (qparams.scale.shape and len(tensors) > 1):
        return None
    return QuantizedGroup(graph, places, ends, qparams)


def _may_be_quantized(tensor: TensorInfo) -> bool:
    return dtypes.bits(tensor.dtype) <= 16 and (dtypes.is_integer(tensor.dtype) or tensor.dtype.itemsize == 1)


def _links(operation: OperationInfo) -> Iterator[list[Place]]:
    """Groups of places that hold the same kind of number, because the operation only moves elements among them."""
    attrs, outputs = operation.attrs, operation.outputs
    if operation.kind in _DATA_INPUTS and attrs.get("reduction", "none") == "none":
        positions = _DATA_INPUTS[operation.kind] or range(len(operation.inputs))
        results = outputs if operation.kind == "Split" else outputs[:1]
        yield [*results, *[(operation, index) for index in positions if operation.optional_input(index)]]
    elif operation.kind == "If":
        for index, result in enumerate(outputs):
            yield [result, *[(branch.sink, index) for branch in operation.subgraphs]]
    elif operation.kind in ("Loop", "Scan"):
        body: UGraph = attrs["body"]
        controls = 2 if operation.kind == "Loop" else 0
        carried = len(operation.inputs) - controls - attrs.get("num_scan_inputs", 0)
        for index in range(controls, len(operation.inputs)):
            yield [body.inputs[index], (operation, index)]
        for index, result in enumerate(outputs):
            fed_back = [body.inputs[index + controls]] if index < carried else []
            yield [result, (body.sink, index + controls // 2), *fed_back]


def _connected(graph: UGraph) -> Iterator[list[Place]]:
    """The connected sets of places that may hold one quantized value, or parts of it."""
    links = [link for operation in graph.walk() for link in _links(operation)]
    first_state = len(graph.plain_outputs)
    links += [[state.input, (graph.sink, index)] for index, state in enumerate(graph.states, first_state)]
    links += [[tensor] for tensor in (*graph.inputs, *[each.output for each in graph.find("QuantizeLinear")])]
    neighbours: dict[Place, list[Place]] = defaultdict(list)
    for first, *others in links:
        if isinstance(first, TensorInfo) and _may_be_quantized(first):
            sources = [source for place in others if (source := _read_at(place)).constant is None]
            neighbours[first] += others + sources
            for source in sources:
                neighbours[source].append(first)
    defined = {place for link in links for place in link if isinstance(place, TensorInfo)}
    seen: set[Place] = set()
    for start in list(neighbours):
        group = [] if start in seen else list(reachable([start], neighbours.__getitem__))
        seen.update(group)
        if group and all(place in defined for place in group if isinstance(place, TensorInfo)):
            yield group


def _read_at(place: Place) -> TensorInfo:
    return place if isinstance(place, TensorInfo) else place[0].input(place[1])
