"""The walk that turns a core graph, in place, into a graph of OpenVINO's layers."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnport.backends.openvino.barriers import add_barriers
from nnport.backends.openvino.decompression import choose_decompression
from nnport.backends.openvino.layers import DOMAIN, MAPPINGS, LayerBuilder
from nnport.backends.openvino.lifetimes import protect_results
from nnport.backends.openvino.low_precision import guard_scales
from nnport.backends.openvino.mappings.randomness import separate_streams
from nnport.backends.openvino.narrowing import cast_at_the_inputs, refuse_lossy_inputs, unbounded_inputs
from nnport.backends.openvino.outputs import separate_outputs
from nnport.backends.openvino.overflow import prevent_overflow
from nnport.backends.openvino.quantized_moves import move_floats
from nnport.backends.openvino.ranks import settle_ranks
from nnport.backends.openvino.tidying import tidy
from nnport.backends.openvino.unsigned import compute_as_signed
from nnport.backends.openvino.variables import keep_state_in_variables
from nnport.backends.registry import BACKENDS
from nnport.errors import NnportError, Unsupported
from nnport.formats import openvino_ir
from nnport.ir import OperationInfo, TensorInfo, UGraph, dtypes, shapes
from nnport.ir.calling import keywords_for
from nnport.ir.ops.registry import EXPANSIONS, expand

_UNTYPED = "the type of an input is not known"
_Failures = dict[tuple[str, str], list[str]]  # The names of the operations, by operator and reason.


def lower(graph: UGraph, assume_vnni: bool) -> None:
    settle_ranks(graph)
    unbounded = unbounded_inputs(graph)  # Before an expansion turns an index into arithmetic.
    # Expansions come first, so that the mappings see through them.
    _replace_all(graph, lambda op: op.kind in EXPANSIONS and op.kind not in MAPPINGS)
    cast_at_the_inputs(graph)
    refuse_lossy_inputs(graph, unbounded)
    compute_as_signed(graph)
    move_floats(graph)
    if failures := _replace_all(graph, lambda op: op.domain != DOMAIN):
        raise _report(failures)
    _check_interface(graph)
    tidy(graph)
    choose_decompression(graph)
    if not assume_vnni:
        prevent_overflow(graph)
    protect_results(graph)
    add_barriers(graph)
    guard_scales(graph)
    separate_streams(graph)
    keep_state_in_variables(graph)
    separate_outputs(graph)


def _replace_all(graph: UGraph, chosen: Callable[[OperationInfo], bool]) -> _Failures:
    """Consumers go first, so that a mapping sees the core operators that it reads from."""
    failures: _Failures = defaultdict(list)
    pending = graph.topological_order()
    while pending:
        op = pending.pop()
        if op.is_erased:
            continue
        if op.kind == "Identity":
            _bypass(op)
        elif chosen(op):
            try:
                pending += _replace(op)
                continue
            except NnportError as failure:
                failures[op.kind, str(failure)].append(op.name or op.output.name or op.label)
        for subgraph in op.subgraphs:
            pending += subgraph.topological_order()
    return failures


def _bypass(identity: OperationInfo) -> None:
    """An Identity stays only to give an output its name, for which no layer is written."""
    for user, index in list(identity.output.uses):
        if not user.is_sink:
            user.set_input(index, identity.input(0))
    identity.graph.erase(identity)


def _replace(op: OperationInfo) -> list[OperationInfo]:
    """Put the first way to write an operation that works in its place, and return the operations that this built."""
    ways = [table[op.kind] for table in (BACKENDS["openvino"].mappings, MAPPINGS) if op.kind in table]
    if op.kind in EXPANSIONS:
        ways.append(_expansion)
    if ways and any(tensor.dtype == dtypes.UNKNOWN for tensor in op.reads()):
        raise Unsupported(_UNTYPED)
    if all(shapes.is_static(tensor.shape) and 0 in tensor.shape and not tensor.container for tensor in op.outputs):
        ways = [_nothing]
    refusals = []
    for way in ways:
        b = LayerBuilder(op)
        try:
            results = _call(way, b)
        except Unsupported as refusal:
            refusals.append(refusal)
        else:
            _take_over(b, results)
            return b.created
        finally:
            for created in reversed(b.created):
                op.graph.erase(created)
    raise refusals[0] if refusals else Unsupported("OpenVINO has no such operator")


def _nothing(b: LayerBuilder, *inputs: TensorInfo | None) -> list[TensorInfo]:
    """Results without elements, on which several of the CPU plugin's kernels crash."""
    return [b.constant(np.empty(tensor.sizes, tensor.dtype)) for tensor in b.op.outputs]


def _expansion(b: LayerBuilder, *inputs: TensorInfo | None) -> list[TensorInfo]:
    return expand(b, b.op.kind, inputs, b.op.attrs, len(b.op.outputs))


def _call(way: Callable[..., Any], b: LayerBuilder) -> Sequence[TensorInfo | None]:
    op = b.op
    results = way(b, *op.inputs, **keywords_for(way, op.attrs, outputs=len(op.outputs)))
    results = [results] if isinstance(results, TensorInfo) else list(results)
    for index, tensor in enumerate(op.outputs):
        if tensor.uses and (index >= len(results) or results[index] is None):
            raise Unsupported(f"its output {index} is not supported")
    return results


def _take_over(b: LayerBuilder, results: Sequence[TensorInfo | None]) -> None:
    for old, new in zip(b.op.outputs, results):
        if new is not None and old.uses:
            new.name = new.name or old.name
            if new.shape is None:
                new.shape = old.shape
            if new.producer is not None:
                new.producer.name = new.producer.name or b.op.name
            b.graph.redirect(old, new)
    b.graph.erase(b.op)


def _report(failures: _Failures) -> NnportError:
    # A type is usually unknown only because of an operator that is reported anyway.
    failures = {key: names for key, names in failures.items() if key[1] != _UNTYPED} or failures
    lines = [
        f"  {kind} ({len(names)}), such as {names[-1]!r}: {reason}"
        for (kind, reason), names in sorted(failures.items())
    ]
    advice = "Cut them off with --inputs or --outputs, add a mapping with --plugin, or convert to ONNX."
    return NnportError("These operators cannot be written as OpenVINO IR:", *lines, advice)


def _check_interface(graph: UGraph) -> None:
    for tensor in (*graph.inputs, *graph.outputs):
        try:
            openvino_ir.check_type(tensor)
        except Unsupported as failure:
            raise NnportError(f"{tensor.label} is {tensor.type}, and {failure}. Convert to ONNX instead.") from None
