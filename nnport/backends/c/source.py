"""The text of the source file."""

from collections.abc import Iterator, Sequence

from nnport.backends.c import library, syntax
from nnport.backends.c.kernel import Table, bytes_of
from nnport.backends.c.steps import Described, Program
from nnport.formats import c_header
from nnport.ir import dtypes

_TRACE = """\
#define TRACE(index, data, part, parts) \\
    {prefix}_trace({prefix}_inner + index, data, {prefix}_inner[index].bytes / parts * (size_t)(part), \\
        {prefix}_inner[index].bytes / parts)
#else
#define TRACE(index, data, part, parts) (void)(data), (void)(part)
#endif
"""


def source_lines(program: Program, prefix: str, header_name: str) -> Iterator[str]:
    """The weights are read only as their lines are."""
    code = "\n\n".join(map("\n".join, (*program.functions, *_entry_points(program, prefix))))
    declarations = [_declaration(name, table) for table, name in program.tables.items()]
    own = "\n".join([*declarations, code])
    kernels = "\n\n".join(library.needed_by(own))
    yield f'{c_header.NOTICE}\n\n#include "{header_name}"\n'
    if not {"float", "double"}.isdisjoint(library.identifiers(kernels + own)):
        yield "#include <math.h>"
    yield f"#include <string.h>\n\n{kernels}\n"
    for declaration, table in zip(declarations, program.tables):
        yield f"{declaration} = {{"
        yield from _initializer(table)
        yield "};\n"
    for role, ports in program.ports.items():
        yield from _descriptions(prefix, f"{role}s", ports)
    yield f"#ifdef {prefix.upper()}_TRACE"
    yield from _descriptions(prefix, "inner", list(program.traced.values()))
    yield _TRACE.format(prefix=prefix)
    yield code


def _entry_points(program: Program, prefix: str) -> Iterator[list[str]]:
    init, run = (lines or ["(void)arena;"] for lines in (program.init, program.run))
    status = ["int status;"] * ("status" in library.identifiers("\n".join(run)))
    yield syntax.function(f"void {prefix}_init(void *arena)", init)
    yield syntax.function(f"int {prefix}_run(void *arena)", [*status, *run, "return 0;"])


def _declaration(name: str, table: Table) -> str:
    """C has no empty array, so here and below an empty one has a blank."""
    kind, length = table.kind or syntax.type_of(table.values.dtype), max(table.values.shape[0], 1)
    return f"static const {kind} {name}[{length}]" + " WORD_ALIGNED" * table.in_words


def _initializer(table: Table) -> Iterator[str]:
    values = table.values.array()
    if table.kind:
        rows = (f"{{{', '.join(syntax.literals(row))}}}" for row in values)
        yield from syntax.indented(map(str.lstrip, syntax.wrapped("", rows, ",")))
    else:
        yield from syntax.array_lines(values) if values.size else syntax.indented(["0,"])
    table.values.release()


def _descriptions(prefix: str, role: str, tensors: Sequence[Described]) -> list[str]:
    rows = []
    for name, x, offset, scale, zero_point in tensors:
        shape = f"(const int32_t[]){{{', '.join(map(str, x.sizes))}}}" if x.rank else "NULL"
        fields = syntax.string(name), f'"{x.dtype}"', offset, bytes_of(x), x.rank, shape
        rows += syntax.wrapped("{", map(str, (*fields, syntax.literal(scale, dtypes.FLOAT32), zero_point)), "},")
    rows = rows or ["{NULL, NULL, 0, 0, 0, NULL, 0, 0},"]
    return [f"const {prefix}_tensor {prefix}_{role}[] = {{", *syntax.indented(rows), "};\n"]
