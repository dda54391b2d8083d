"""Giving a TFLite model the inputs and outputs that a job asks for. `own` is the model's parsed graph."""

import copy
from collections.abc import Iterator
from typing import Any

import flatbuffers

from nnport.formats.tflite import IDENTIFIER
from nnport.runtimes.runtime import Job

_ALIGNMENT = 16


def computed(own: Any) -> Iterator[str]:
    """The inner tensors that depend on the inputs or on state, and are arrays of real numbers."""
    varying = set(own.inputs)
    for op in own.topological_order():
        if varying.intersection(op.inputs) or op.op_type == "READ_VARIABLE" or op.op_type.startswith("RANDOM"):
            varying.update(op.outputs)
            yield from (x.name for x in op.outputs if x.uses and not x.is_output and x.dtype.kind in "biuf")


def cut(content: bytes, own: Any, job: Job) -> tuple[bytes, list[str], list[str]]:
    """A model whose first subgraph has the job's inputs and outputs, and their names in order."""
    inputs, outputs = [x.name for x in own.plain_inputs], [x.name for x in own.plain_outputs]
    known = own.tensors()
    fed = list(dict.fromkeys([*inputs, *job.inputs]))
    if job.signature is None and fed == inputs and {name for name in job.outputs if name in known} <= set(outputs):
        return content, fed, outputs

    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(content)
    chosen = [s.subgraphIndex for s in model.signatureDefs or () if s.signatureKey.decode() == job.signature]
    graph = model.subgraphs[0] = model.subgraphs[chosen[0] if chosen else 0]
    names = list(enumerate((tensor.name or b"").decode(errors="replace") for tensor in graph.tensors))
    # The parser numbers missing and repeated names.
    index = {f"{name}#{at}": at for at, name in names} | {name: at for at, name in reversed(names)}
    index |= dict(zip([*inputs, *outputs], map(int, [*graph.inputs, *graph.outputs])))
    fetched = [name for name in job.outputs if name in index] or outputs
    graph.inputs = [index[name] for name in fed]
    aside = _set_aside(graph, [index[name] for name in fed[len(inputs) :]])
    graph.outputs = [index[name] if job.is_source else aside.get(index[name], index[name]) for name in fetched]
    _prune(graph)
    model.signatureDefs = None
    return _packed(model, content), fed, fetched


def _set_aside(graph: Any, fed: list[int]) -> dict[int, int]:
    """The operators that gave these tensors give new ones, which nothing reads."""
    aside = {at: len(graph.tensors) + count for count, at in enumerate(fed)}
    graph.tensors += [copy.copy(graph.tensors[at]) for at in fed]
    for operator in (each for each in graph.operators or () if each.outputs is not None):
        operator.outputs = [aside.get(at, at) for at in map(int, operator.outputs)]
    return aside


def _prune(graph: Any) -> None:
    needed, kept = set(graph.outputs), []
    for operator in reversed(graph.operators or ()):
        if not operator.outputs or needed.intersection(operator.outputs):
            kept.append(operator)
            needed.update(() if operator.inputs is None else operator.inputs)
    graph.operators = kept[::-1]


def _packed(model: Any, content: bytes) -> bytes:
    """Buffers that lie behind the flatbuffer stay where they are, in the old file behind the new one."""
    outside = [buffer for buffer in model.buffers or () if buffer.offset > 1]

    def pack() -> bytes:
        builder = flatbuffers.Builder(0 if outside else len(content))
        builder.Prep(_ALIGNMENT, 0)
        builder.Finish(model.Pack(builder), file_identifier=IDENTIFIER)
        return bytes(builder.Output())

    head = pack()
    for buffer in outside:
        buffer.offset += len(head)
    return pack() + content if outside else head
