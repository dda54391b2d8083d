"""The report's sections."""

from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

from nnport.backends.registry import target_for
from nnport.backends.target import Footprint
from nnport.converter.conversion import reading, stages
from nnport.converter.conversion.inspection import Inspection
from nnport.converter.conversion.options import Options
from nnport.converter.conversion.staging import Staging
from nnport.converter.report.markup import Markup, chart, table, tag, timeline
from nnport.converter.report.units import in_bytes, in_operations
from nnport.converter.results import Conversion, Verification
from nnport.errors import NnportError, without_folders
from nnport.ir import OperationInfo, TensorInfo, UGraph, shapes
from nnport.ir.analysis import costs
from nnport.transforms.quantize.outcome import Quantization
from nnport.transforms.registry import TRANSFORMS
from nnport.version import __version__

_TOP = 10
_HEAD = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
)


def write(path: Path, graph: UGraph | None, done: Conversion, inspection: Inspection | None = None) -> None:
    """`graph` is the transformed one, where there is one."""
    sections = [*_verification(done.verification), *_problems(inspection), *_quantization(done.quantization)]
    sections += [_interface(done), *_operators(done)]
    sections += _costs(graph, done.footprint) if graph else []
    name, files = Path(done.source).absolute().name, [Path(file).name for file in done.files]
    written = f"Written to {' and '.join(files)}, {in_bytes(done.size)}. " if files else ""
    style = Markup(resources.files(__package__).joinpath("style.css").read_text(encoding="utf-8"))
    body = tag("main", tag("h1", name), tag("p", f"{written}nnport {__version__}"), *sections)
    page = _HEAD + tag("title", f"nnport: {name}") + tag("style", style) + body + "</html>"
    with Staging(path) as staging, staging.reporting():
        staging.path.write_text(page, encoding="utf-8", errors="backslashreplace")
        staging.commit()


def write_for_verification(path: Path, source: Any, options: Options, verification: Verification) -> None:
    """The graph's figures are those of nnport's own conversion, before any quantizing."""
    done = Conversion(reading.describe(source), verification=verification)
    try:
        with reading.silence():
            graph = stages.core_graph(source, options.in_float(), done)
    except NnportError:
        graph = None
    write(path, graph, done)


def _section(title: str, *parts: object) -> Markup:
    return tag("section", tag("h2", title), *parts)


def _verification(found: Verification | None) -> Iterator[Markup]:
    if found is None:
        return
    lines = [line for line in found.lines if not line.startswith("  ")]
    rows = [
        (
            each.name,
            f"{each.status} {each.note}",
            *[f"{n:.1e}" for n in (each.error, each.tolerance, each.largest_difference)],
        )
        for each in found.outputs
    ]
    headings = ["Output", "Result", "Relative error", "Allowed", "Largest difference"]
    verdict = tag("div", *[tag("p", line) for line in lines], class_=f"verdict {found.status}")
    yield _section("Verification", verdict, table(headings, rows, 2) if rows else None)
    if found.trace:
        bars = [(f"{each.name} ({each.operator})", each.error) for each in found.trace]
        limit = max((each.tolerance for each in found.outputs), default=None)
        along = "The source's tensors, first to last. The dashed line is the outputs' tolerance."
        yield _section("Error along the graph", chart(bars, "{:.0e}".format, along, limit, logarithmic=True))


def _quantization(found: Quantization | None) -> Iterator[Markup]:
    if found is None:
        return
    weights = f"The weights went from {in_bytes(found.bytes_before)} to {in_bytes(found.bytes_after)}."
    wider = {"Kept in float": found.kept_in_float, "Kept in 8 bits": found.kept_in_8_bits}
    kept = [table([title], [[name] for name in names]) for title, names in wider.items() if names]
    figures = [weights, f"Error: {found.cost}.", *[f"Agreement in {each}." for each in found.agreements]]
    figures += [f"Time: {found.speed}."] * bool(found.speed)
    yield _section(f"Quantization: {found.extent}", *[tag("p", each) for each in figures], *kept)
    if found.layers:
        bars = [(layer.name, layer.error) for layer in found.layers]
        along = "The outputs' error with only this layer quantized, first to last."
        along += " The dashed line is --max-error." if found.max_error else ""
        worst = [(name, f"{error:.1e}") for name, error in sorted(bars, key=lambda bar: -bar[1])[:_TOP]]
        plot = chart(bars, "{:.0e}".format, along, found.max_error, logarithmic=True)
        yield _section("Error by layer", plot, table(["Most sensitive", "Relative error"], worst, 1))


def _problems(found: Inspection | None) -> Iterator[Markup]:
    if found and found.unsupported:
        rows = [(each.op_type, each.example, each.reason, each.count) for each in found.unsupported]
        yield _section("Unsupported", table(["Operator", "Such as", "Reason", "Count"], rows, 3))
    if found and found.error:
        yield _section("Cannot be converted", tag("p", without_folders(found.error), class_="verdict failed"))


def _interface(done: Conversion) -> Markup:
    sides = {"input": done.inputs, "optional input": done.optional_inputs, "output": done.outputs, "state": done.states}
    rows = [(side, end.names, end.dtype, shapes.describe(end.shape)) for side, ends in sides.items() for end in ends]
    formulas = [tag("p", f"The model sees {formula}") for formula in done.preprocessing]
    return _section("Interface", table(["", "Name", "Type", "Shape"], rows), *formulas)


def _operators(done: Conversion) -> Iterator[Markup]:
    sides = {"before": done.operators_before, "after": done.operators_after}
    sections = [
        _section(f"Operators {side}: {sum(counts.values())}", table(["Operator", "Count"], counts.items(), 1))
        for side, counts in sides.items()
        if counts
    ]
    yield tag("div", *sections, class_="pair")
    if done.transforms:
        rows = [(name, getattr(TRANSFORMS.get(name), "summary", ""), n) for name, n in done.transforms.items()]
        yield _section("Transforms", table(["Transform", "What it does", "Changes"], rows, 2))
    if done.workarounds and (target := target_for(Path(done.files[0]))):
        rows = [(name, target.workarounds[name].fault, count) for name, count in done.workarounds.items()]
        yield _section("Workarounds", table(["Workaround", "The runtime's fault", "Applied"], rows, 2))


def _name(operation: OperationInfo) -> str:
    return operation.output.name or "".join(operation.origin[-1:])


def _arena(found: Footprint) -> Markup:
    along = "Bytes, from the first step to the last. Where boxes overlap, a result overwrites its consumed input."
    constants = tag("p", f"Beside it, {found.constant_bytes} bytes of constants stay in flash.")
    return _section(
        f"Arena of {found.arena_bytes} bytes", timeline(found.allocations, found.arena_bytes, along), constants
    )


def _costs(graph: UGraph, footprint: Footprint | None) -> list[Markup]:
    steps = costs.steps(graph)

    def size(tensor: TensorInfo) -> int:
        return tensor.constant.nbytes if tensor.constant else 0

    def owner(weights: TensorInfo) -> str:
        return weights.name or weights.consumers[0].label

    weights = [(owner(t), t.type, in_bytes(size(t))) for t in sorted(graph.constants(), key=size, reverse=True)[:_TOP]]
    costliest = [
        (_name(step.operation), step.operation.op_type, in_operations(step.multiplications))
        for step in sorted(steps, key=lambda step: -step.multiplications)[:_TOP]
    ]
    total = in_operations(sum(step.multiplications for step in steps))
    bars = [(f"{step.operation.op_type} {_name(step.operation)}", step.memory) for step in steps]
    return [
        _section(
            f"Largest weights, of {in_bytes(costs.weight_bytes(graph))}", table(["Of", "Type", "Size"], weights, 2)
        ),
        _section(f"Costliest operators, of {total}", table(["Result", "Operator", "Multiplications"], costliest, 2)),
        _arena(footprint)
        if footprint
        else _section(
            f"Activation memory, at most {in_bytes(max(step.memory for step in steps))}",
            chart(bars, in_bytes, "The operations, first to last. A dynamic dimension counts as 1."),
        ),
    ]
