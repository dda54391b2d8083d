"""Planning a lowered graph's memory, and writing its two files."""

from pathlib import Path

from nnport.backends.c.header import header_text
from nnport.backends.c.kernel import bytes_of
from nnport.backends.c.memory.plan import Plan
from nnport.backends.c.source import source_lines
from nnport.backends.c.steps import Program
from nnport.backends.target import Allocation, Footprint
from nnport.errors import NnportError
from nnport.formats import c_header
from nnport.ir import UGraph

_MOST_BYTES = 2**31 - 1  # The kernels index with int32.


def write(graph: UGraph, path: Path) -> Footprint:
    header, prefix = c_header.header_of(path), c_header.prefix_for(path)
    if not header.name.isprintable() or any(each in header.name for each in ('"', "\\", "??")):
        raise NnportError(f"C cannot include a header that is called {header.name!r}. Give the output another name.")
    program = Program(graph, plan := Plan(graph))
    constant_bytes = sum(table.values.nbytes for table in program.tables)
    if max(plan.arena_bytes, constant_bytes, *[bytes_of(y) for op in graph.walk() for y in op.outputs]) > _MOST_BYTES:
        raise NnportError("The model needs more than 2 GB, which is beyond generated C. Convert to another format.")
    header.write_text(header_text(program, prefix), encoding="utf-8", newline="\n")
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in source_lines(program, prefix, header.name))
    allocations = [Allocation(each.label, each.offset, each.size, each.first, each.last) for each in plan.buffers]
    return Footprint(plan.arena_bytes, sum(bytes_of(each.input) for each in graph.states), constant_bytes, allocations)
