"""The functions that Python programs call. Their keywords are the command line's options, with underscores."""

from pathlib import Path
from typing import Any

from nnport.backends.registry import STORED
from nnport.converter import driver
from nnport.converter.conversion import contents, inspection, reading, writing
from nnport.converter.conversion.options import EDITING, READING, Options, PathLike
from nnport.converter.results import Conversion, Verification, VerificationFailed
from nnport.errors import UsageError, log
from nnport.ir import UGraph
from nnport.ir.graph import CORE


def convert(source: Any, output: PathLike | None = None, *, to: str | None = None, **options: Any) -> Conversion:
    """Convert a model to the format of `output`'s suffix, or in memory to the format `to`.

    The model is a path, a proto, a file's bytes, a UGraph, an ExportedProgram, or a torch module with `example_inputs`.
    `to` is a format's name or a file's; the result's `contents` then hold the bytes of each file, by name.
    With `verify=True`, a mismatch raises an NnportError, and a written file stays for a closer look: beside
    an earlier output, if there is one.
    """
    if output is None and to is not None:
        with contents.temporary_output(to) as path:
            done = convert(source, path, **options)
            done.contents, done.files = {file.name: file.read_bytes() for file in map(Path, done.files)}, []
        return done
    if output is None or to is not None:
        raise UsageError("Give either the path of a file to write, or `to` with a format for a result in memory.")
    with reading.blaming(source):
        chosen = Options.of(options)
        done = driver.convert(reading.exported(source, chosen), Path(output), chosen)
    if done.verification is not None and done.verification.status == "failed":
        raise VerificationFailed(done.verification)
    if done.verification is not None and done.verification.status == "inconclusive":
        log.warning("%s", done.verification.in_one_line)
    return done


def parse(source: Any, **options: Any) -> UGraph:
    """A graph of the source's own operators. It takes the options that choose, cut and freeze."""
    with reading.blaming(source):
        chosen = Options.of(options, READING)
        return reading.read(reading.exported(source, chosen), chosen)


def legalize(source: Any, **options: Any) -> UGraph:
    """A new graph of core operators, from a parsed graph or from anything that `parse` takes."""
    with reading.blaming(source):
        return reading.legalize(parse(source, **options))


def save(graph: UGraph, output: PathLike, **options: Any) -> None:
    """Write a graph as it is. For any format but pickle, a parsed graph is legalized first."""
    destination = writing.destination_for(Path(output), Options.of(options, ("target_options", "skip")))
    as_it_is = graph.lib_name == CORE or destination.target is STORED
    with reading.blaming(graph):
        writing.write(graph.copy() if as_it_is else legalize(graph), Path(output), destination)


def inspect(source: Any, *, ops: bool = False, **options: Any) -> inspection.Inspection:
    """A model's inputs, outputs, operators and sizes, and what in it cannot be converted."""
    with reading.blaming(source):
        chosen = Options.of(options, (*READING, "pipeline", "transforms", "skip", "report"))
        found, graph, done = inspection.inspect(reading.exported(source, chosen), chosen, ops)
        if chosen.report:
            from nnport.converter.report import page

            page.write(Path(chosen.report), graph, done, found)
    return found


def verify(source: Any, converted: Any, **options: Any) -> Verification:
    """Run a source and its conversion, each in its own runtime, and compare them. The result is true if it passed.

    The conversion is a path, the `contents` of one in memory, a proto or one file's bytes.
    The options that changed the interface are recalled from a file that nnport wrote.
    """
    from nnport.converter.report import page
    from nnport.converter.verification import verify as verifying

    chosen = Options.of(options | {"verify": True}, (*READING, *EDITING, "verify", "data", "pixel_range", "report"))
    with contents.as_a_file(converted) as path, reading.blaming(source):
        chosen = chosen.with_recorded(verifying.metadata_of(path))
        source = reading.exported(source, chosen)
        verification = verifying.verify(source, path, chosen)
        if chosen.report:
            page.write_for_verification(Path(chosen.report), source, chosen, verification)
    return verification
