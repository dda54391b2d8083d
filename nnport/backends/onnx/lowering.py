"""Rewriting a core graph until one opset can spell each of its operations."""

import dataclasses
import functools
from collections.abc import Sequence

from nnport.backends.lowering import Lowering, Way, stay, work_around
from nnport.backends.onnx import attention, integer_kernels, packed_weights
from nnport.backends.onnx.missing_kernels import missing_kernel
from nnport.backends.onnx.tables import OPERATORS
from nnport.backends.target import Destination
from nnport.errors import Failures, Unsupported, UnsupportedOperators, UsageError, log
from nnport.ir import Builder, Constant, OperationInfo, TensorInfo, UGraph, dtypes, duplicates
from nnport.ir.constants import EAGER_BYTES
from nnport.ir.graph import CORE
from nnport.ir.ops import families
from nnport.ir.ops.registry import expand, expand_operation
from nnport.ir.ops.schemas import core_operators
from nnport.ir.ops.signatures import CORE_OPSET
from nnport.ir.ops.versions import down
from nnport.ir.ops.versions.rules import Inexpressible
from nnport.ir.precision import HALF_WEIGHTS, keep_half_weights

OLDEST_OPSET = 11
DEFAULT_OPSET = 18
# These stay one node, which calls a function of the model, for the runtimes that have a kernel for them.
_FUNCTIONS = ("ConvPool",)
OPERATORS.register(*core_operators(), *_FUNCTIONS)(None)


def lower(graph: UGraph, destination: Destination) -> UGraph:
    """The graph at the given opset, or else at the default or the next that will do. Its `opsets` say which."""
    asked = destination.options.get("opset")
    if asked is not None and not OLDEST_OPSET <= asked <= CORE_OPSET:
        raise UsageError(f"The opset must be from {OLDEST_OPSET} to {CORE_OPSET}, not {asked}.")
    Lowering(destination).apply_plugins(graph)
    if not destination.options.get("standard_operators"):
        packed_weights.use_kernels(graph)
    if graph.metadata.pop(HALF_WEIGHTS, ""):
        keep_half_weights(graph)
    work_around(graph, destination, "overflow")
    work_around(graph, destination, "activations")
    integer_kernels.prepare(graph, asked)
    start, refused = asked or max(graph.opsets.get("", DEFAULT_OPSET), OLDEST_OPSET), None
    for opset in range(start, CORE_OPSET + 1):
        attempt = dataclasses.replace(destination, options={"opset": opset}, applied=destination.applied.copy())
        if not (failures := _AtOpset(attempt, may_rise=asked is None).fit(lowered := graph.copy())):
            break
        refused = refused or failures
    else:
        advice = "Cut them off with --inputs or --outputs."
        raise UnsupportedOperators("No opset of ONNX can express:", failures, advice)
    if refused and asked:
        advice = f"Pass --opset {opset} or higher, or leave --opset out."
        raise UnsupportedOperators(f"Opset {asked} cannot express:", refused, advice)
    if refused:
        reasons = "; ".join(f"{kind}: {reason}" for kind, reason in refused)
        log.warning("Writing opset %d, as opset %d cannot express %s.", opset, start, reasons)
    if graph.find("Attention", "RotaryEmbedding"):
        work_around(lowered, attempt, "mask values")
        work_around(lowered, attempt, "mask rows")
        duplicates.merge(lowered)  # Each layer has built its masks and its tables anew.
    if missing := sorted({kernel for op in lowered.walk() if (kernel := missing_kernel(op, opset))}):
        log.warning("The model is valid ONNX, but onnxruntime has no kernel for %s.", ", ".join(missing))
    work_around(lowered, attempt, "weights")
    work_around(lowered, attempt, "optimizer")
    _store_once(lowered)
    destination.applied, lowered.opsets[""] = attempt.applied, opset
    return lowered


def _store_once(graph: UGraph) -> None:
    """Large weights that are read in several shapes are reshaped when the model loads."""
    b, stored = Builder(graph), dict[Constant, TensorInfo]()
    for x in sorted(graph.constants(), key=lambda x: x.constant.steps if x.constant else 0):  # The source's shape wins.
        if x.constant and x.constant.nbytes > EAGER_BYTES and dtypes.is_native(x.dtype):
            first = stored.setdefault(x.constant.contents, x)
            if first.shape != x.shape:
                (first,) = b.opaque("Reshape", "", [first, b.constant(x.sizes)], {"allowzero": 0}, [x.type])
            graph.redirect(x, first)


class _AtOpset(Lowering):
    def __init__(self, destination: Destination, may_rise: bool) -> None:
        super().__init__(destination)
        self.opset: int = destination.options["opset"]
        self.may_rise = may_rise  # A newer opset is then better than quantization spelled out as arithmetic.

    def fit(self, graph: UGraph) -> Failures:
        """The graph adds an Identity where a replaced output needs one, and an opset may lack that for its type."""
        return self.run(graph) or self.run(graph, lambda op: op.kind == "Identity")

    def ways(self, op: OperationInfo) -> list[Way]:
        if op.domain == CORE:
            return [self._as_function if op.op_type in _FUNCTIONS else expand_operation]
        if op.domain or (obstacle := _obstacle(op, self.opset)) is None:
            return [self.work_around, stay]
        if op.kind == "Attention":
            return [attention.spelled_out]
        return [functools.partial(self._decompose, obstacle)]

    def _decompose(self, obstacle: Inexpressible, b: Builder, op: OperationInfo) -> Sequence[TensorInfo]:
        try:
            if self.may_rise and op.op_type in families.QDQ and not _obstacle(op, CORE_OPSET):
                raise obstacle
            return down.decompose(b, op, self.opset, obstacle)
        except Inexpressible as failure:
            raise Unsupported(f"the opset has no {failure}") from None

    def _as_function(self, _: Builder, op: OperationInfo) -> Sequence[TensorInfo]:
        """The operation stays, and its one attribute becomes the function's body, attributes and all."""
        b = Builder()
        inputs = [tensor and b.parameter(f"input_{index}", tensor.type) for index, tensor in enumerate(op.inputs)]
        # Older opsets make attributes of axes and pads, so the body needs their values.
        inputs = [x if x and x.constant and x.dtype == dtypes.INT64 else new for x, new in zip(op.inputs, inputs)]
        body = b.finish(*expand(b, op.op_type, inputs, op.attrs, len(op.outputs)))
        for kind, reason in self.fit(body):
            raise Unsupported(f"it needs {kind}, and {reason}")
        op.attrs = {"function": body}
        return op.outputs


def _obstacle(op: OperationInfo, opset: int) -> Inexpressible | None:
    try:
        down.spell(op, opset)
    except Inexpressible as obstacle:
        return obstacle
    return None
