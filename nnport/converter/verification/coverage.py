"""Where in a source's graph to compare, and which errors would show there."""

from collections.abc import Collection, Iterable, Iterator

from nnport.ir import OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.quantization import as_stored, nearest_qparams
from nnport.ir.analysis.traversal import inputs_behind, upstream, uses_through
from nnport.ir.ops import families
from nnport.ir.search import reachable

# These hide an error where their result is saturated,
SQUASHING = frozenset({"Ceil", "Floor", "HardSigmoid", "Round", "Sigmoid", "Softmax", "Tanh"})
# and these unless they decide very often, as for each pixel.
DECIDING = families.COMPARISONS | (families.RANDOM - {"Dropout"})
DECIDING |= {"ArgMax", "ArgMin", "CTCGreedyDecoder", "Hardmax", "NonZero", "Sign", "TopK"}
DECIDING |= {"DetectionPostProcess", "NonMaxSuppression"}
_SILENCING = frozenset({"Clip", "Relu"})  # These hide an error in a channel that the inputs leave inactive.
_MEASURING = frozenset({"Shape", "Size"})
_MOVING = families.SELECTIONS | {"Cast", "Identity", "Pad"}


def is_layer(operation: OperationInfo) -> bool:
    """Whether it multiplies by a matrix, or holds an operation that does."""
    return any(each.kind in families.PRODUCTS | families.RECURRENT for each in operation.with_nested())


def depends_on_inputs(tensor: TensorInfo) -> bool:
    """On their values, and not only on shapes. A count of detections is the size of what the other outputs hold."""
    if (detector := tensor.made_by("DetectionPostProcess")) and tensor is detector.outputs[-1]:
        return False
    return bool(inputs_behind(tensor, stops=_MEASURING))


class Coverage:
    def __init__(self, graph: UGraph) -> None:
        self._order = graph.topological_order()
        self._varying = set(graph.inputs)
        for operation in self._order:
            if operation.kind not in _MEASURING and not self._varying.isdisjoint(operation.reads()):
                self._varying.update(operation.outputs)
        wanted = self._varying.intersection(upstream(graph.plain_outputs, _MEASURING))
        self.layers = {each: None for each in self._order if is_layer(each) and not wanted.isdisjoint(each.outputs)}

    def places(self, is_coarse: bool) -> Iterator[TensorInfo]:
        """The tensors worth comparing, first to last. Coarse numbers need them all, as each is rounded anew."""
        for tensor in (each for operation in self._order for each in operation.outputs if each in self._varying):
            if _holds_new_numbers(tensor) and (is_coarse or _ends_a_stretch(tensor)):
                yield tensor

    def lengths(self, starts: Collection[TensorInfo]) -> dict[TensorInfo, int]:
        """How many layers lie between each tensor and the inputs or these. One that repeats counts twice."""
        lengths: dict[TensorInfo, int] = {}
        for operation in self._order:
            before = max((lengths.get(each, 0) for each in operation.reads() if each not in starts), default=0)
            repeats = operation.kind in families.CONTROL_FLOW | families.RECURRENT
            lengths |= dict.fromkeys(operation.outputs, before + (operation in self.layers) * (1 + repeats))
        return lengths

    def shown_by(self, tensors: Iterable[TensorInfo], hiding: frozenset[str]) -> set[TensorInfo]:
        """The tensors whose errors would show in these. Only what follows the last layers can hide one."""
        near = self._back_to_layers(tensors, hiding)
        return near.union(upstream(tensor for tensor in near if tensor.producer in self.layers))

    def _back_to_layers(self, tensors: Iterable[TensorInfo], hiding: frozenset[str]) -> set[TensorInfo]:
        stops = hiding | _MEASURING

        def before(tensor: TensorInfo) -> list[TensorInfo]:
            step = tensor.producer
            return step.reads() if step and step.kind not in stops and step not in self.layers else []

        def is_hidden_inside(tensor: TensorInfo) -> bool:
            """A float that a branch or a loop gives is seldom decided, though each loop compares."""
            kinds = hiding & SQUASHING if dtypes.is_float(tensor.dtype) else hiding
            return tensor.producer is not None and any(each.kind in kinds for each in tensor.producer.with_nested()[1:])

        return {tensor for tensor in reachable(tensors, before) if not is_hidden_inside(tensor)}

    def last_results(self, tensors: Collection[TensorInfo]) -> list[TensorInfo]:
        """Those of the tensors that first hold what the last layers give."""
        lengths, read = self.lengths(tensors), set(upstream(each for layer in self.layers for each in layer.reads()))
        return [tensor for tensor in tensors if lengths[tensor] and tensor not in read]


def _ends_a_stretch(tensor: TensorInfo) -> bool:
    """Before a layer, a joint, or whatever could hide an error."""
    users = (user for user, _ in uses_through(tensor, lambda user, _: user.kind in _MOVING))
    ends = SQUASHING | DECIDING | _SILENCING | {"Concat", "Where"}
    return any(is_layer(user) or user.kind in ends for user in users)


def _holds_new_numbers(tensor: TensorInfo) -> bool:
    if dequantize := tensor.made_by("DequantizeLinear"):  # Where the source has one operator for both steps.
        return dequantize.input(0).made_by("QuantizeLinear") is not None and not dequantize.input(0).name
    if tensor.container or tensor.made_by("Identity", *families.RESHAPES, *families.RANDOM):
        return False
    return not _is_about_to_be_quantized(tensor) if dtypes.is_float(tensor.dtype) else bool(nearest_qparams(tensor))


def _is_about_to_be_quantized(tensor: TensorInfo) -> bool:
    """An integer kernel takes in a bias and a clamp, so a runtime may have no such tensor."""

    def is_taken_in(user: OperationInfo) -> bool:
        is_bias = user.kind == "Add" and is_layer_result and any(as_stored(each).constant for each in user.reads())
        return (is_bias or user.kind in ("Clip", "Relu")) and _is_about_to_be_quantized(user.output)

    is_layer_result = tensor.made_by(*families.PRODUCTS) is not None
    return all(user.kind == "QuantizeLinear" or is_taken_in(user) for user in tensor.consumers)
