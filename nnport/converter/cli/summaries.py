"""The few lines with which a command ends."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from nnport.converter.cli.terminal import table
from nnport.converter.report.units import in_bytes
from nnport.converter.results import counted, first_few

if TYPE_CHECKING:
    from nnport.backends.target import Footprint
    from nnport.converter.conversion.inspection import Inspection
    from nnport.converter.results import Conversion
    from nnport.transforms.quantize.outcome import Quantization


def _rows(title: str, values: Iterable[object]) -> list[tuple[str, object]]:
    return [("" if index else title, value) for index, value in enumerate(values)]


def _ends(found: Conversion | Inspection) -> list[tuple[str, object]]:
    inputs = _rows("Inputs", found.inputs) + _rows("Optional", first_few(found.optional_inputs))
    return inputs + _rows("Outputs", found.outputs) + _rows("State", first_few(found.states))


def _quantization(found: Quantization, verbose: bool) -> list[tuple[str, object]]:
    kept = _rows("Kept in float", found.kept_in_float if verbose else first_few(found.kept_in_float))
    kept += _rows("In 8 bits", found.kept_in_8_bits if verbose else first_few(found.kept_in_8_bits))
    weights = f"weights {in_bytes(found.bytes_before)} -> {in_bytes(found.bytes_after)}"
    unused = f"; {counted(len(found.unused_files), 'file')} not used" * bool(found.unused_files)
    data = counted(found.samples, "sample") + f" from {counted(found.files, 'file')}{unused}" * bool(found.files)
    rows = [("Quantized", f"{found.extent}; {weights}"), *kept, *_rows("Data", [data] * bool(found.samples))]
    rows += _rows("Not used", found.unused_files * verbose)
    rows += [("Error", found.cost), *_rows("Agreement", found.agreements if verbose else first_few(found.agreements))]
    return rows + _rows("Time", filter(None, [found.speed]))


def _footprint(found: Footprint) -> list[tuple[str, object]]:
    state = f", of which {found.state_bytes} are state" * bool(found.state_bytes)
    return [
        ("RAM", f"{found.arena_bytes} bytes of arena{state}"),
        ("Flash", f"{found.constant_bytes} bytes of constants, and the code"),
    ]


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items())


def conversion(done: Conversion, verbose: bool) -> str:
    rows = _ends(done) + _rows("Model sees", done.preprocessing)
    rows.append(("Operators", f"{sum(done.operators_before.values())} -> {sum(done.operators_after.values())}"))
    if verbose:
        rows.append(("", _counts(done.operators_after)))
        rows += _rows("Transforms", (f"{name} {count}" for name, count in done.transforms.items()))
        rows += _rows("Workarounds", (f"{name} {count}" for name, count in done.workarounds.items()))
    rows += _quantization(done.quantization, verbose) if done.quantization else []
    rows += _rows("Needs", filter(None, [done.needs]))
    rows += _footprint(done.footprint) if done.footprint else []
    rows.append(("Wrote", f"{' and '.join(done.files)}, {in_bytes(done.size)}, in {done.seconds:.2f} s"))
    return table(rows)


def inspection(found: Inspection) -> str:
    rows: list[tuple[str, object]] = [("Model", f"{found.source} ({found.format})"), *_ends(found)]
    rows.append(("Operators", f"{sum(found.operators.values())}: {_counts(found.operators)}"))
    rows.append(("Weights", in_bytes(found.weight_bytes)))
    if found.peak_activation_bytes is not None:
        caveat = ", counting each open size as 1" * found.has_open_sizes
        rows.append(("Activations", f"peak memory {in_bytes(found.peak_activation_bytes)}{caveat}"))
    problems = (f"{each.op_type} ({each.count}), such as {each.example!r}: {each.reason}" for each in found.unsupported)
    rows += _rows("Unsupported", problems) + _rows("Problem", (found.error or "").splitlines())
    if found.operations is None:
        return table(rows)
    operations = [
        (
            each.op_type,
            ", ".join(map(str, each.outputs)) or each.name,
            f"<- {', '.join(each.inputs)}" * bool(each.inputs),
        )
        for each in found.operations
    ]
    return f"{table(rows)}\n\n{table(operations)}"
