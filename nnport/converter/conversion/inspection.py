"""What a model holds, and whether it can be converted."""

from dataclasses import dataclass, field, replace
from typing import Any

from nnport.converter.conversion import reading, stages
from nnport.converter.conversion.editing import class_maps
from nnport.converter.conversion.options import Options
from nnport.converter.results import Conversion, End
from nnport.errors import NnportError, UnsupportedOperators
from nnport.ir import UGraph
from nnport.ir.analysis import costs
from nnport.ir.ops.registry import EXPANSIONS


@dataclass
class Problem:
    op_type: str
    count: int
    example: str
    reason: str


@dataclass
class SourceEnd(End):
    """An input or an output of a source, which may have other names, as in a signature."""

    aliases: list[str] = field(default_factory=list)

    @property
    def names(self) -> str:
        return self.name + f" (or {', '.join(self.aliases)})" * bool(self.aliases)


@dataclass
class Operation:
    name: str
    op_type: str
    inputs: list[str]
    outputs: list[End]


@dataclass
class Inspection:
    source: str
    format: str
    inputs: list[End]
    outputs: list[End]
    operators: dict[str, int]
    weight_bytes: int
    optional_inputs: list[End] = field(default_factory=list)
    states: list[End] = field(default_factory=list)
    peak_activation_bytes: int | None = None  # After the pipeline; None if the model cannot be converted.
    has_open_sizes: bool = False  # Whether that figure counts any as 1.
    unsupported: list[Problem] = field(default_factory=list)
    error: str | None = None  # Any other reason why it cannot be converted.
    operations: list[Operation] | None = None


def inspect(source: Any, options: Options, list_operations: bool) -> tuple[Inspection, UGraph | None, Conversion]:
    """Also the transformed graph, if there is one, and what a report says of that."""
    parsed = reading.read(source, options)
    found = Inspection(
        reading.describe(source),
        parsed.lib_name,
        list(map(End.of, parsed.plain_inputs)),
        list(map(End.of, parsed.plain_outputs)),
        stages.count_operators(parsed),
        costs.weight_bytes(parsed),
        list(map(End.of, parsed.optional_inputs)),
    )
    done = Conversion(found.source, inputs=found.inputs, outputs=found.outputs, operators_before=found.operators)
    graph: UGraph | None = None
    try:
        graph = stages.core_graph(parsed, replace(options, freeze=()), done)  # What is frozen is no input any more.
    except UnsupportedOperators as failure:
        found.unsupported = [Problem(*row) for row in failure.rows]
    except NnportError as failure:
        found.error = str(failure)
    else:
        known = {end.name: end for end in done.inputs}
        found.inputs = [known.get(end.name, end) for end in found.inputs]
        found.outputs, found.states = done.outputs, done.states
        found.weight_bytes = found.weight_bytes or costs.weight_bytes(graph)
        found.peak_activation_bytes = max((step.memory for step in costs.steps(graph)), default=0)
        found.has_open_sizes = costs.has_open_sizes(graph)
        found.unsupported = _of_other_domains(graph)
    aliases = {port.name: port.description.aliases for port in (*parsed.inputs, *parsed.outputs)}
    for ends in (found.inputs, found.outputs):
        ends[:] = [SourceEnd(**vars(end), aliases=list(aliases.get(end.name, ()))) for end in ends]
    done.inputs, done.outputs = found.inputs, found.outputs
    if list_operations:
        found.operations = _operations(parsed, typed=graph is not None)
    return found, graph, done


def _of_other_domains(graph: UGraph) -> list[Problem]:
    names: dict[str, list[str]] = {}
    unzipped = class_maps.zip_maps(graph).values()
    for operation in graph.walk():
        if operation.kind != operation.op_type and operation.kind not in EXPANSIONS and operation not in unzipped:
            names.setdefault(operation.kind, []).append(operation.output.name)
    return [Problem(kind, len(each), each[0], "passes through to ONNX only") for kind, each in sorted(names.items())]


def _operations(parsed: UGraph, typed: bool) -> list[Operation]:
    """The source's operations, with the types that legalizing found for the results that it kept."""
    with reading.silence():
        core = reading.legalize(parsed.copy()).tensors() if typed else {}
    return [
        Operation(
            operation.name,
            operation.op_type,
            [tensor.name for tensor in operation.inputs if tensor is not None],
            [End.of(core.get(tensor.name, tensor)) for tensor in operation.outputs],
        )
        for operation in parsed.operations
    ]
