"""The steps that turn a core graph into a graph of kernels."""

import json

from nnport.backends.c.fusion import fuse
from nnport.backends.c.integers.quantizing import use_integers
from nnport.backends.c.kernel import CONV_POOL, DOMAIN, QPARAMS, alias, check_type, storage
from nnport.backends.c.loops import simplify_loops
from nnport.backends.c.mappings.blocks import layer_in_blocks
from nnport.backends.c.mappings.products import float_layer
from nnport.backends.c.moving_slices import gather_moving_slices
from nnport.backends.c.nests import copied
from nnport.backends.c.tables import EARLY_MAPPINGS
from nnport.backends.lowering import (
    UNTYPED,
    Lowering,
    Way,
    check_interface,
    expanded,
    refusal,
    stay,
    step_aside,
    without_elements,
)
from nnport.backends.names import Namespace
from nnport.backends.precision import compute_in_single
from nnport.backends.signedness import make_activations_signed
from nnport.backends.target import Destination
from nnport.errors import NnportError, Unsupported, log
from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph, dtypes, shapes
from nnport.ir.analysis.quantization import nearest_qparams, qparams_of
from nnport.ir.analysis.traversal import source_of
from nnport.ir.ops import families
from nnport.ir.ops.expansions.channels_last import TWINS
from nnport.ir.ops.registry import EXPANSIONS
from nnport.ir.precision import DYNAMIC_RANGE, HALF_WEIGHTS, INTEGER_RESIZES
from nnport.ir.rewriting import apply_rules, rule


def lower(graph: UGraph, destination: Destination) -> UGraph:
    for key in (DYNAMIC_RANGE, HALF_WEIGHTS, INTEGER_RESIZES):
        graph.metadata.pop(key, None)
    _ToKernels(destination).apply_plugins(graph)
    check_interface(graph, check_type)
    graph = gather_moving_slices(graph)
    compute_in_single(graph)
    _Early(destination).run(graph)
    graph = destination.simplify(graph)
    make_activations_signed(graph)
    _note_qparams(graph)
    simplify_loops(graph)
    use_integers(graph)
    _mention_floats(graph)
    _Layers(destination).run(graph)
    apply_rules(graph, [("fold_constants", _of_constants)])
    if failures := _ToKernels(destination).run(graph):
        raise refusal(failures, "C")
    graph.prune()
    for each in (graph, *[subgraph for op in graph.walk() for subgraph in op.subgraphs]):
        _give_outputs_their_own_memory(each)
    fuse(graph)
    return graph


class _ToKernels(Lowering):
    early_mappings = EARLY_MAPPINGS

    def ways(self, op: OperationInfo) -> list[Way]:
        if op.domain == DOMAIN:
            return [stay]
        if any(x.dtype == dtypes.UNKNOWN or not shapes.is_static(x.shape) for x in op.reads()):
            raise Unsupported(UNTYPED)  # It is left out of the error if the operator that caused it is there.
        if op.kind == "Identity":
            return [step_aside]
        ways = [way for way in super().ways(op) if way is not expanded or op.kind not in TWINS.values()]
        return [_require_fixed_results, without_elements, *self.early_ways(op), *ways]


class _Early(_ToKernels):
    """Expands what has no mapping, and moves channels last. What fails here is reported later, with all the rest."""

    def builder(self, op: OperationInfo) -> Builder:
        return Builder(op.graph, (CONV_POOL, *op.origin) if op.kind == "ConvPool" else op.origin)

    def ways(self, op: OperationInfo) -> list[Way]:
        return [*self.early_ways(op), stay] if self.target.writes(op.kind) else super().ways(op)


class _Layers(Lowering):
    """Float layers go first, while their weights are still quantized."""

    def ways(self, op: OperationInfo) -> list[Way]:
        return [layer_in_blocks, float_layer, stay]


def _require_fixed_results(_: Builder, op: OperationInfo) -> None:
    for y in (each for each in op.outputs if each.uses):
        try:
            check_type(y)
            if not shapes.is_static(y.shape) and op.kind not in EXPANSIONS:
                raise Unsupported("the shape of its result is only known at run time")
        except Unsupported as reason:
            raise NnportError(*reason.args) from None


@rule(None)
def _of_constants(b: Builder, root: OperationInfo) -> list[TensorInfo] | None:
    """Any other quantized constant becomes floats, and what is computed from those is computed now."""
    if root.domain or root.subgraphs or not root.inputs or any(x.constant is None for x in root.reads()):
        return None
    if root.kind == "DequantizeLinear":
        qparams, integers = qparams_of(root), root.input(0).constant
        return [b.constant(qparams.real(integers))] if qparams and integers else None
    results = b.repeat(root)
    return results if all(each.constant for each in results) else None


def _note_qparams(graph: UGraph) -> None:
    """By name, since kernels take the tensors' places."""
    names, found = Namespace(), {}
    names.reserved = set(graph.tensors())
    for quantize in (op for op in graph.operations if op.kind == "QuantizeLinear" and not op.output.name):
        floats = [each.output for each in quantize.output.consumers if each.kind == "DequantizeLinear"]
        if floats and floats[0].name and not floats[0].is_output:
            quantize.output.name, floats[0].name = floats[0].name, ""
        else:
            quantize.output.name = names.claim("", next((o for o in quantize.origin if o != CONV_POOL), "quantized"))
    for name, x in graph.tensors().items():
        qparams = nearest_qparams(x) if x.dtype.kind in "iu" and x.constant is None else None
        if qparams and qparams.zero_point.dtype == x.dtype:
            found[name] = qparams.scalars
    graph.metadata[QPARAMS] = json.dumps(found)


def _mention_floats(graph: UGraph) -> None:
    """Whoever has a quantized model with integer ports may count on a processor without floats."""
    ports = (*graph.plain_inputs, *graph.plain_outputs)
    if not graph.find("DequantizeLinear") or any(dtypes.is_float(x.dtype) for x in ports):
        return
    computing = (op for op in graph.walk() if op.kind not in families.QDQ | families.DATA_MOVEMENT and not op.subgraphs)
    in_float = (op for op in computing if any(dtypes.is_float(x.dtype) for x in (*op.reads(), *op.outputs)))
    if kinds := sorted({op.op_type.removeprefix("Nhwc") for op in in_float}):
        log.warning("These are computed in float, as they have no exact integer form here: %s.", ", ".join(kinds))


def _give_outputs_their_own_memory(graph: UGraph) -> None:
    """So that none changes when state, or a loop's value, is given its next value."""
    taken = set()
    for index, y in enumerate(graph.outputs):
        source = source_of(y, ["Identity"])
        producer = storage(source).producer
        b = Builder(graph, producer.origin if producer else ())
        if producer is None or producer.graph is not graph or storage(source) in taken:
            source = copied(b, source)
        taken.add(storage(source))
        if source is not y:
            named = alias(b, source, source.sizes)
            named.name = y.name
            graph.sink.set_input(index, named)
    graph.prune()
