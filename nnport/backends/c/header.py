"""The text of the header."""

import string
from importlib import resources

from nnport.backends.c import syntax
from nnport.backends.c.steps import Described, Program
from nnport.formats import c_header


def header_text(program: Program, prefix: str) -> str:
    template = resources.files(__package__).joinpath("header.h.in").read_text(encoding="utf-8")
    accessors = (
        _accessor(f"{prefix}_{role}_{index}", port, is_const=role == "output")
        for role, ports in program.ports.items()
        for index, port in enumerate(ports)
    )
    return string.Template(template).substitute(
        notice=c_header.NOTICE,
        metadata=c_header.metadata_comment(program.graph.metadata),
        prefix=prefix,
        PREFIX=prefix.upper(),
        arena_bytes=program.plan.arena_bytes,
        input_count=len(program.ports["input"]),
        output_count=len(program.ports["output"]),
        inner_count=len(program.traced),
        accessors="\n\n".join(accessors),
    )


def _accessor(function: str, port: Described, is_const: bool) -> str:
    kind = f"{'const ' * is_const}{syntax.type_of(port.tensor.dtype)} *"
    meaning = f", in which q stands for ({syntax.plus('q', -port.zero_point)}) * {port.scale:.9g}" * bool(port.scale)
    body = [f"return ({kind})(void *)((char *)arena + {port.offset});"]
    lines = syntax.function(f"static inline {kind}{function}(void *arena)", body)
    return "\n".join([syntax.comment(f"{port.name}: {port.tensor.type}{meaning}"), *lines])
