"""The operators with subgraphs."""

from collections.abc import Sequence
from typing import Any

from nnport.errors import InvalidOperation, Unsupported, log
from nnport.frontends.onnx.legalizer import CannotRun, OnnxLegalization
from nnport.frontends.registry import lowerings
from nnport.ir import Body, Builder, OperationInfo, TensorInfo, UGraph

lowers = lowerings("onnx").register


@lowers("ai.onnx.If")
def if_(
    b: Builder, condition: TensorInfo, *, then_branch: UGraph, else_branch: UGraph, legalization: OnnxLegalization
) -> list[TensorInfo]:
    """Exporters branch on shapes, and then one branch may not fit the shapes at hand. Only the other can ever run."""
    if condition.constant is not None:
        return b.branch(condition, legalization.body(then_branch), legalization.body(else_branch))
    built, failures = {}, []
    for name, source in (("then_branch", then_branch), ("else_branch", else_branch)):
        legalization.open_branches += 1
        try:
            built[name] = b.subgraph([], legalization.body(source))
        except CannotRun as failure:
            failures.append(str(failure))
        finally:
            legalization.open_branches -= 1
    if not built:
        raise InvalidOperation(f"neither branch can run ({'; '.join(failures)})")
    if not failures:
        return b.apply("If", [condition], built, len(then_branch.outputs))
    log.warning(f"A branch of {b.origin[0]} cannot run on these shapes, so it is left out ({failures[0]}).")
    (other,) = built.values()
    results = b.inline(other, [])
    other.clear()
    return results


@lowers("ai.onnx.Loop")
def loop(
    b: Builder,
    count: TensorInfo | None = None,
    condition: TensorInfo | None = None,
    *initial: TensorInfo,
    body: UGraph,
    legalization: OnnxLegalization,
) -> list[TensorInfo]:
    """Runtimes take a vector of one for the count and the conditions, and so do exporters."""

    def iteration(b: Builder, number: TensorInfo, running: TensorInfo, *carried: TensorInfo) -> list[TensorInfo]:
        number = b.Reshape(number, [1]) if count and count.shape else number
        running = b.Reshape(running, [1]) if condition and condition.shape else running
        again, *results = legalization.inline(b, body, [number, running, *carried])
        return [_scalar(b, again), *results]

    if condition is None and not initial:  # The last input cannot be left out.
        condition = b.constant(True)
    return b.loop(count and _scalar(b, count), condition and _scalar(b, condition), initial, iteration)


def _scalar(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Reshape(x, []) if x.shape else x


@lowers("ai.onnx.Scan")
def scan(
    b: Builder, *inputs: Any, body: UGraph, num_scan_inputs: int, op: OperationInfo, legalization: OnnxLegalization
) -> list[TensorInfo]:
    if legalization.opset(op) < 9:
        return _batched_scan(b, inputs, legalization.body(body), num_scan_inputs, op.attrs.get("directions"))
    attrs = {name: value for name, value in op.attrs.items() if name.startswith("scan_")}
    return b.scan(inputs[:-num_scan_inputs], inputs[-num_scan_inputs:], legalization.body(body), **attrs)


def _batched_scan(
    b: Builder, inputs: Sequence[Any], body: Body, scanned: int, directions: tuple[int, ...] | None
) -> list[TensorInfo]:
    """At opset 8 every input has a batch axis first, so one Scan runs over that and another within it."""
    lengths, *batched = inputs
    if lengths is not None:
        raise Unsupported("sequence_lens, which Scan had only at opset 8, has no equivalent")

    def one_sequence(b: Builder, *rows: TensorInfo) -> list[TensorInfo]:
        return b.scan(rows[:-scanned], rows[-scanned:], body, scan_input_directions=directions)

    return b.scan([], batched, one_sequence)


@lowers("ai.onnx.SequenceMap")
def sequence_map(b: Builder, *inputs: TensorInfo, body: UGraph, legalization: OnnxLegalization) -> list[TensorInfo]:
    elements = [tensor.type._replace(container=()) for tensor in inputs]
    graph = b.subgraph(elements, legalization.body(body))
    return b.apply("SequenceMap", inputs, {"body": graph}, len(graph.outputs))
