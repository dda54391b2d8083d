"""C99 for microcontrollers: a source file and its header. What writes them is imported on use."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from nnport.backends.c.tables import MAPPINGS
from nnport.backends.target import INTEGER_ONLY, Destination, Footprint, Target
from nnport.formats import c_header
from nnport.runtimes.c import CompiledC

if TYPE_CHECKING:
    from nnport.ir import OperationInfo, UGraph


def _lower(graph: UGraph, destination: Destination) -> UGraph:
    from nnport.backends.c.lowering import lower

    return lower(graph, destination)


def _write(graph: UGraph, path: Path) -> Footprint:
    """C99 with its header, for microcontrollers."""
    from nnport.backends.c.files import write

    return write(graph, path)


def _is_a_step(op: OperationInfo) -> bool:
    from nnport.backends.c.kernel import ALIAS

    return op.kind != ALIAS


TARGET = Target(
    "c",
    (".c",),
    _write,
    operators=MAPPINGS,
    channels_last=True,
    quantization=INTEGER_ONLY._replace(blocks=None),
    runtime=CompiledC,
    owns=lambda model, header: c_header.is_generated(header),
    read_metadata=c_header.metadata_of,
    lower=_lower,
    is_counted=_is_a_step,
    pipeline="micro",
    has_fixed_shapes=True,
)
