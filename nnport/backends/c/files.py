"""Writing the source file and the header."""

import string
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path

from nnport.backends.c import library, syntax
from nnport.backends.c.kernel import bytes_of
from nnport.backends.c.memory.plan import Plan
from nnport.backends.c.steps import Described, Program, Table
from nnport.backends.target import Allocation, Footprint
from nnport.errors import NnportError
from nnport.formats import c_header
from nnport.ir import UGraph, dtypes
from nnport.version import __version__

_MOST_BYTES = 2**31 - 1  # The kernels index with int32.
_TRACE = """\
#define TRACE(index, data, part, parts) \\
    {prefix}_trace({prefix}_inner + index, data, {prefix}_inner[index].bytes / parts * (size_t)(part), \\
        {prefix}_inner[index].bytes / parts)
#else
#define TRACE(index, data, part, parts) (void)(data), (void)(part)
#endif"""


def write(graph: UGraph, path: Path) -> Footprint:
    header = c_header.header_of(path)
    if not header.name.isprintable() or any(each in header.name for each in ('"', "\\", "??")):
        raise NnportError(f"C cannot include a header that is called {header.name!r}. Give the output another name.")
    program = Program(graph, plan := Plan(graph))
    flash = sum(table.values.nbytes for table in program.tables)
    if max(plan.arena_bytes, flash, *[bytes_of(y) for op in graph.walk() for y in op.outputs]) > _MOST_BYTES:
        raise NnportError("The model needs more than 2 GB, which is beyond generated C. Convert to another format.")
    files = _Files(program, c_header.prefix_for(path))
    header.write_text(files.header(), encoding="utf-8", newline="\n")
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in files.source(header.name))
    allocations = [Allocation(each.label, each.offset, each.size, each.first, each.last) for each in plan.buffers]
    return Footprint(plan.arena_bytes, sum(bytes_of(each.input) for each in graph.states), flash, allocations)


class _Files:
    def __init__(self, program: Program, prefix: str) -> None:
        self._program, self._prefix = program, prefix
        graph = program.graph
        self._ports = {
            role: [program.described(x, x.name or f"{role}_{at}") for at, x in enumerate(tensors)]
            for role, tensors in (("input", graph.plain_inputs), ("output", graph.plain_outputs))
        }

    def header(self) -> str:
        template = resources.files(__package__).joinpath("header.h.in").read_text(encoding="utf-8")
        return string.Template(template).substitute(
            mark=c_header.MARK,
            version=__version__,
            metadata=c_header.metadata_comment(self._program.graph.metadata),
            prefix=self._prefix,
            PREFIX=self._prefix.upper(),
            arena_bytes=self._program.plan.arena_bytes,
            input_count=len(self._ports["input"]),
            output_count=len(self._ports["output"]),
            inner_count=len(self._program.traced),
            accessors="\n\n".join(self._accessors()),
        )

    def _accessors(self) -> Iterator[str]:
        for role, ports in self._ports.items():
            for index, (name, x, scale, zero_point) in enumerate(ports):
                kind = f"{'const ' * (role == 'output')}{syntax.type_of(x.dtype)} *"
                meaning = f", in which q stands for ({syntax.plus('q', -zero_point)}) * {scale:.9g}" * bool(scale)
                lines = (
                    syntax.comment(f"{name}: {x.type}{meaning}"),
                    f"static inline {kind}{self._prefix}_{role}_{index}(void *arena)",
                )
                yield "\n".join(
                    [*lines, "{", f"    return ({kind})(void *)((char *)arena + {self._program.plan[x].offset});", "}"]
                )

    def source(self, header_name: str) -> Iterator[str]:
        code = "\n\n".join("\n".join(lines) for lines in (*self._program.functions, *self._entry_points()))
        kinds = " ".join(
            table.kind or "WORD_ALIGNED" * _is_read_in_words(name, table)
            for table, name in self._program.tables.items()
        )
        kernels = "\n\n".join(library.needed_by(f"{kinds} {code}"))
        has_floats = any(table.values.dtype.kind == "f" for table in self._program.tables)
        has_floats |= not {"float", "double"}.isdisjoint(library.identifiers(kernels + code))
        yield f"/* {c_header.MARK} {__version__}. Convert the model again rather than edit this file. */\n"
        yield f'#include "{header_name}"\n'
        yield from ["#include <math.h>"] * has_floats
        yield "#include <string.h>\n"
        yield f"{kernels}\n"
        for table, name in self._program.tables.items():
            yield from _array(name, table)
        for role, ports in self._ports.items():
            yield from self._descriptions(f"{role}s", ports)
            yield ""
        yield f"#ifdef {self._prefix.upper()}_TRACE"
        yield from self._descriptions("inner", list(self._program.traced.values()))
        yield _TRACE.format(prefix=self._prefix)
        yield f"\n{code}"

    def _entry_points(self) -> Iterator[list[str]]:
        init, run = self._program.init or ["(void)arena;"], self._program.run
        status = ["int status;"] * ("status" in library.identifiers("\n".join(run)))
        yield [f"void {self._prefix}_init(void *arena)", "{", *syntax.indented(init), "}"]
        yield [
            f"int {self._prefix}_run(void *arena)",
            "{",
            *syntax.indented([*status, *(run or ["(void)arena;"]), "return 0;"]),
            "}",
        ]

    def _descriptions(self, role: str, tensors: Sequence[Described]) -> list[str]:
        """C has no empty array, so one without tensors has a blank."""
        rows = []
        for name, x, scale, zero_point in tensors:
            shape = f"(const int32_t[]){{{', '.join(map(str, x.sizes))}}}" if x.rank else "NULL"
            place = self._program.plan[x].offset, bytes_of(x)
            fields = (
                syntax.string(name),
                f'"{x.dtype}"',
                *place,
                x.rank,
                shape,
                syntax.literal(scale, dtypes.FLOAT32),
                zero_point,
            )
            rows += syntax.wrapped("{", map(str, fields), "},")
        rows = rows or ["{NULL, NULL, 0, 0, 0, NULL, 0, 0},"]
        return [f"const {self._prefix}_tensor {self._prefix}_{role}[] = {{", *syntax.indented(rows), "};"]


def _is_read_in_words(name: str, table: Table) -> bool:
    return name.startswith("weights") and table.values.dtype.itemsize < 4


def _array(name: str, table: Table) -> Iterator[str]:
    values, alignment = table.values, " WORD_ALIGNED" * _is_read_in_words(name, table)
    yield f"static const {table.kind or syntax.type_of(values.dtype)} {name}[{max(values.shape[0], 1)}]{alignment} = {{"
    if table.kind:
        rows = (f"{{{', '.join(syntax.literals(row))}}}" for row in values.array())
        yield from syntax.indented(line.lstrip() for line in syntax.wrapped("", rows, ","))
    else:
        yield from syntax.array_lines(values.array()) if values.size else ["    0,"]
    yield "};\n"
    values.release()
