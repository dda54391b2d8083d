"""The steps that turn a core graph into a graph of TFLite's operators."""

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
    work_around,
)
from nnport.backends.precision import compute_in_single
from nnport.backends.target import Destination
from nnport.backends.tflite import integer_kernels, placeholders
from nnport.backends.tflite.blocks import keep_in_blocks
from nnport.backends.tflite.builtins import DOMAIN, BuiltinBuilder, check_type, is_custom
from nnport.backends.tflite.fusion import fuse
from nnport.backends.tflite.precision import in_32_bits
from nnport.backends.tflite.quantization_parameters import share_parameters
from nnport.backends.tflite.ranks import infer_input_ranks, with_fewer_axes
from nnport.backends.tflite.subgraphs import close_subgraphs, copy_outputs
from nnport.backends.tflite.tables import EARLY_MAPPINGS
from nnport.backends.tflite.tidying import tidy
from nnport.backends.tflite.variables import keep_state_in_variables
from nnport.backends.tflite.weights import settle_weights
from nnport.errors import Unsupported
from nnport.ir import Builder, OperationInfo, UGraph, dtypes
from nnport.ir.ops.expansions.channels_last import TWINS
from nnport.ir.precision import DYNAMIC_RANGE, HALF_WEIGHTS, INTEGER_RESIZES, has_half_weights
from nnport.ir.ranks import settle_ranks


def lower(graph: UGraph, destination: Destination) -> UGraph:
    _ToBuiltins(destination).apply_plugins(graph)
    graph = infer_input_ranks(graph)
    settle_ranks(graph)
    sizes = placeholders.choose(graph)
    is_half = bool(graph.metadata.pop(HALF_WEIGHTS, "")) or has_half_weights(graph)
    compute_in_single(graph, is_custom)
    hybrid = graph.metadata.pop(DYNAMIC_RANGE, "").split()
    _Early(destination).run(graph)
    graph = destination.simplify(graph)
    keep_in_blocks(graph, may_round="MatMul" in hybrid)
    integer_kernels.choose_signedness(graph)
    if failures := _ToBuiltins(destination).run(graph):
        raise refusal(failures, "TFLite")
    check_interface(graph, check_type)
    tidy(graph)
    fuse(graph)
    integer_kernels.use(graph)
    graph.metadata.pop(INTEGER_RESIZES, None)
    tidy(graph)
    settle_weights(graph, hybrid, is_half)
    work_around(graph, destination, "builtins")
    close_subgraphs(graph)
    keep_state_in_variables(graph)
    copy_outputs(graph)
    share_parameters(graph)
    placeholders.fill_in(graph, sizes)
    return graph


class _ToBuiltins(Lowering):
    early_mappings = EARLY_MAPPINGS

    def builder(self, op: OperationInfo) -> Builder:
        return BuiltinBuilder(op)

    def ways(self, op: OperationInfo) -> list[Way]:
        if op.kind == "Identity":
            return [step_aside]
        if op.domain == DOMAIN:
            return [stay]
        if any(tensor.dtype == dtypes.UNKNOWN for tensor in op.reads()):
            raise Unsupported(UNTYPED)
        remedy, *ways = super().ways(op)
        if op.kind in TWINS.values():  # Its expansion is the operator that it was made from.
            ways.remove(expanded)
        return [without_elements, remedy, *self.early_ways(op), with_fewer_axes, in_32_bits, *ways]


class _Early(_ToBuiltins):
    """Expands what has no mapping, and moves channels last. What fails here is reported later, with all the rest."""

    def ways(self, op: OperationInfo) -> list[Way]:
        return [*self.early_ways(op), stay] if self.target.writes(op.kind) else super().ways(op)
