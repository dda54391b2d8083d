"""The functions that Python programs call. Their keywords are the command line's options, with underscores."""

from pathlib import Path
from typing import Any

from nnport.backends.registry import STORED
from nnport.converter import driver
from nnport.converter.conversion import inspection, reading, writing
from nnport.converter.conversion.options import EDITING, READING, Options, PathLike
from nnport.converter.results import Conversion, Verification, VerificationFailed
from nnport.errors import log
from nnport.ir import UGraph
from nnport.ir.graph import CORE


def convert(source: Any, output: PathLike, **options: Any) -> Conversion:
    """Convert a model to the format of `output`'s suffix.

    The model is a path, a proto, TFLite bytes, a UGraph, an ExportedProgram, or a torch module with `example_inputs`.
    With `verify=True`, a mismatch raises an NnportError, and the written file stays for a closer look: beside
    an earlier output, if there is one.
    """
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


def verify(source: Any, converted: PathLike, **options: Any) -> Verification:
    """Run a source and its conversion, each in its own runtime, and compare them. The result is true if it passed.

    The options that changed the interface are recalled from a file that nnport wrote.
    """
    from nnport.converter.report import page
    from nnport.converter.verification import verify as verifying

    chosen = Options.of(options | {"verify": True}, (*READING, *EDITING, "verify", "data", "pixel_range", "report"))
    with reading.blaming(source):
        chosen = chosen.with_recorded(verifying.metadata_of(Path(converted)))
        source = reading.exported(source, chosen)
        verification = verifying.verify(source, Path(converted), chosen)
        if chosen.report:
            page.write_for_verification(Path(chosen.report), source, chosen, verification)
    return verification
