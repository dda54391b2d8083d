"""The steps that turn a core graph, in place, into a graph of OpenVINO's layers."""

from nnport.backends.lowering import UNTYPED, Lowering, Way, check_interface, refusal, stay, step_aside, work_around
from nnport.backends.openvino.layers import LayerBuilder
from nnport.backends.openvino.mappings.weights import halve_block_scales
from nnport.backends.openvino.narrowing import refuse_lossy_inputs, unbounded_inputs
from nnport.backends.openvino.outputs import separate_outputs
from nnport.backends.openvino.quantized_moves import move_floats
from nnport.backends.openvino.tidying import tidy
from nnport.backends.openvino.variables import keep_state_in_variables
from nnport.backends.target import Destination
from nnport.errors import Unsupported
from nnport.formats import openvino_ir
from nnport.ir import Builder, OperationInfo, UGraph, dtypes
from nnport.ir.ops.registry import EXPANSIONS
from nnport.ir.precision import HALF_WEIGHTS, keep_half_weights
from nnport.ir.ranks import settle_ranks


def lower(graph: UGraph, destination: Destination) -> UGraph:
    lowering, target = _ToLayers(destination), destination.target
    lowering.apply_plugins(graph)
    settle_ranks(graph)
    unbounded = unbounded_inputs(graph)  # Before an expansion turns an index into arithmetic.
    # Expansions come first, so that the mappings see through them.
    lowering.run(graph, lambda op: op.kind == "Identity" or (not target.writes(op.kind) and op.kind in EXPANSIONS))
    work_around(graph, destination, "inputs")
    refuse_lossy_inputs(graph, unbounded)
    move_floats(graph)
    if graph.metadata.pop(HALF_WEIGHTS, ""):
        keep_half_weights(graph)
    if failures := lowering.run(graph):
        raise refusal(failures, "OpenVINO IR")
    check_interface(graph, openvino_ir.check_type)
    tidy(graph)
    for stage in ("decompression", "overflow", "memory", "fusion", "loops"):
        work_around(graph, destination, stage)
    for stage in ("offsets", "low precision") if graph.find("FakeQuantize") else ():
        work_around(graph, destination, stage)
    halve_block_scales(graph)
    keep_state_in_variables(graph)
    work_around(graph, destination, "state")
    work_around(graph, destination, "precision")
    separate_outputs(graph)
    return graph


class _ToLayers(Lowering):
    keeps_sizes = False  # The runtime infers them anew, and a workaround has to see what is dynamic there.

    def builder(self, op: OperationInfo) -> Builder:
        return LayerBuilder(op)

    def ways(self, op: OperationInfo) -> list[Way]:
        if op.kind == "Identity":
            return [step_aside]
        if op.domain == openvino_ir.DOMAIN:
            return [self.work_around, stay]
        is_untyped = dtypes.UNKNOWN in {tensor.dtype for tensor in op.reads()}
        if is_untyped and (self.target.writes(op.kind) or op.kind in EXPANSIONS):
            raise Unsupported(UNTYPED)
        return super().ways(op)
