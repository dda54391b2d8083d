"""The code of a planned graph: a function for each kernel, and the statements that call them."""

import itertools
import json
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nnport.backends.c import library, syntax
from nnport.backends.c.kernel import ALIAS, CONV_POOL, QPARAMS, Table, Turns, bytes_of, kernel_of, storage
from nnport.backends.c.memory.placement import Buffer
from nnport.backends.c.memory.plan import Plan
from nnport.backends.c.memory.stages import Stage
from nnport.ir import Array, Constant, OperationInfo, TensorInfo, UGraph
from nnport.ir.analysis.costs import elements
from nnport.ir.analysis.traversal import uses_through


class Described(NamedTuple):
    """A tensor as the program sees it."""

    name: str
    tensor: TensorInfo
    offset: int
    scale: float = 0.0
    zero_point: int = 0


def _at(buffer: Buffer) -> str:
    return f"arena_at(arena, {buffer.offset})"


class Program:
    def __init__(self, graph: UGraph, plan: Plan) -> None:
        self.graph, self.plan = graph, plan
        self.qparams = json.loads(graph.metadata.pop(QPARAMS))
        self.tables: dict[Table, str] = {}
        self.functions: list[list[str]] = []
        self.traced: dict[str, Described] = {}
        self._loops = itertools.count(1)
        self._port_names = {x.name for x in (*graph.inputs, *graph.outputs)}
        self.ports = {
            role: [self._described(x, x.name or f"{role}_{index}") for index, x in enumerate(tensors)]
            for role, tensors in (("input", graph.plain_inputs), ("output", graph.plain_outputs))
        }
        self.init = [line for state in graph.states for line in self._filled(plan[state.input], state.initial)]
        self.run = list(self._statements(graph))

    def table(self, role: str, table: Table) -> str:
        return self.tables.setdefault(table, f"{role}_{len(self.tables) + 1}")

    def address(self, x: TensorInfo, role: str = "constant") -> str:
        values = storage(x).constant
        return _at(self.plan[x]) if values is None else self.table(role, Table(values.reshaped([values.size])))

    def _described(self, x: TensorInfo, name: str) -> Described:
        return Described(name, x, self.plan[x].offset, *self.qparams.get(x.name, ()))

    def trace(self, y: TensorInfo, data: str, part: str = "0", parts: int = 1) -> list[str]:
        """Shows a result to a program that asks for it, unless it is an output or inside control flow."""
        aliases = [y, *[op.output for op, _ in uses_through(y, lambda op, _: op.kind == ALIAS) if op.kind == ALIAS]]
        if y.producer is None or y.producer.graph is not self.graph or not elements(y):
            return []
        if any(each.is_output and each in self.graph.plain_outputs for each in aliases):
            return []
        named = min(aliases, key=lambda each: (each.name not in self.qparams, not each.name))
        is_fit = named.name.isprintable() and 0 < len(named.name) < 1000
        is_free = named.name not in self.traced and named.name not in self._port_names
        name = named.name if is_fit and is_free else f"#{len(self.traced)}"
        self.traced[name] = self._described(named, name)
        return [f"TRACE({len(self.traced) - 1}, {data}, {part}, {parts});"]

    def _filled(self, buffer: Buffer, values: Constant) -> list[str]:
        distinct = set(values.array().tobytes())
        if len(distinct) > 1:
            return self._copied(_at(buffer), TensorInfo(constant=values))
        return [f"memset({_at(buffer)}, {byte}, {buffer.size});" for byte in distinct]

    def _copied(self, destination: str, x: TensorInfo) -> list[str]:
        return [f"memcpy({destination}, {self.address(x)}, {bytes_of(x)});"] if bytes_of(x) else []

    def _value(self, x: TensorInfo) -> str:
        if x.constant is not None:
            return syntax.literal(x.value.item(), x.dtype)
        return f"*(const {syntax.type_of(x.dtype)} *){self.address(x)}"

    def _statements(self, graph: UGraph) -> Iterator[str]:
        for stage in self.plan.stages[graph]:
            op = stage.ops[0]
            if stage.schedule:
                yield from self._in_turns(stage)
            elif not op.subgraphs:
                yield self._step(_Site(self, op, stage, None), "")
            else:
                yield syntax.comment(_title(op))
                yield from self._loop(op) if op.op_type == "Loop" else self._branches(op)
                yield from (line for y in op.outputs for line in self.trace(y, self.address(y)))
        for result, buffer, _ in self.plan.copies[graph]:
            yield from self._copied(_at(buffer), result)

    def _step(self, site: "_Site", row: str) -> str:
        """Defines a kernel's function, and gives the statement that calls it."""
        name, code = f"step_{len(self.functions) + 1}", site.code()
        used = library.identifiers("\n".join(code))
        may_fail = "status" in used
        code = ["int status = 0;", *code, "return status;"] if may_fail else code
        code = [f"(void){each};" for each in ("arena", "row")[: 1 + bool(row)] if each not in used] + code
        head = f"static NEVER_INLINE {'int' if may_fail else 'void'} {name}(void *arena{', int32_t row' * bool(row)})"
        self.functions.append([syntax.comment(_title(site.op)), *syntax.function(head, code)])
        call = f"{name}(arena{row and f', {row}'})"
        return f"if ((status = {call}) != 0) return status;" if may_fail else f"{call};"

    def _in_turns(self, stage: Stage) -> list[str]:
        first, schedule = len(self.functions) + 1, Table(Constant.of(stage.schedule, np.uint8))
        cases = [
            f"case {at}: {self._step(_Site(self, op, stage, turns), f'rows[{at}]++')} break;"
            for at, (op, turns) in enumerate(zip(stage.ops, stage.turns))
        ]
        switch = [f"switch ({self.table('schedule', schedule)}[turn]) {{", *cases, "}"]
        head = f"for (int32_t turn = 0, rows[{len(cases)}] = {{0}}; turn < {len(stage.schedule)}; turn++)"
        return [
            f"/* The steps {first} to {len(self.functions)} take turns, a row at a time. */",
            *syntax.block(head, switch),
        ]

    def _branches(self, op: OperationInfo) -> list[str]:
        then, otherwise = (list(self._statements(op.attrs[name])) for name in ("then_branch", "else_branch"))
        return syntax.block(f"if ({self._value(op.input(0))})", then)[:-1] + syntax.block("} else", otherwise)

    def _loop(self, op: OperationInfo) -> list[str]:
        body: UGraph = op.attrs["body"]
        count, *initial = op.reads()[: len(op.inputs)]
        counter = f"iteration_{next(self._loops)}"
        setup = [line for x, y in zip(initial, op.outputs) for line in self._copied(self.address(y), x)]
        lines = [f"*(int64_t *){self.address(body.inputs[0])} = {counter};"] * bool(body.inputs[0].uses)
        lines += self._statements(body)
        for row, stack in list(zip(body.outputs, op.outputs))[len(initial) :]:
            place = f"arena_at(arena, {self.plan[stack].offset} + (size_t){counter} * {bytes_of(row)})"
            lines += self._copied(place, row)
        test = f"{counter} < {self._value(count)}" + (f" && {self._value(op.output)}" if op.attrs["may_stop"] else "")
        return setup + syntax.block(f"for (int64_t {counter} = 0; {test}; {counter}++)", lines)


def _title(op: OperationInfo) -> str:
    sources = ", ".join(label for label in op.origin if label != CONV_POOL) or op.name
    return f"{op.op_type} to {op.output.type}" + f", for {sources}" * bool(sources)


class _Site:
    def __init__(self, program: Program, op: OperationInfo, stage: Stage, turns: Turns | None) -> None:
        self.op, self.turns = op, turns
        self._program, self._stage = program, stage
        self._pointers: dict[tuple[TensorInfo, object], str] = {}
        self._declarations: list[str] = []

    def code(self) -> list[str]:
        code, y, turns = kernel_of(self.op).code(self), self.op.output, self.turns
        if turns and turns.gives_rows:
            code += self._program.trace(y, self.at_row(y, elements(y) // turns.number), "row", turns.number)
        elif code:
            condition = f"if (row == {turns.number - 1}) " if turns else ""
            code += [condition + line for line in self._program.trace(y, self.pointer(y))]
        return self._declarations + code

    def pointer(self, x: TensorInfo, role: str = "constant") -> str:
        source, kind = storage(x), syntax.type_of(x.dtype)
        if source.constant is not None:
            return self._program.address(x, role)
        if (source, kind) not in self._pointers:
            is_result = x in self.op.outputs
            count = sum(name[0] == "x" for name in self._pointers.values())
            self._pointers[source, kind] = name = "y" if is_result else f"x{count + 1 if count else ''}"
            self._declarations.append(f"{'const ' * (not is_result)}{kind} *{name} = {self._program.address(x)};")
        return self._pointers[source, kind]

    def scratch(self, kind: str) -> str:
        self._declarations.append(f"{kind} *scratch = {_at(self._program.plan.scratch[self.op])};")
        return "scratch"

    def held_rows(self, x: TensorInfo) -> int | None:
        return self._stage.held_rows.get(storage(x))

    def row(self, x: TensorInfo) -> str:
        held = self.held_rows(x)
        return "row" if held is None else "0" if held == 1 else f"row % {held}"

    def at_row(self, x: TensorInfo, size: int) -> str:
        return self.pointer(x) if self.row(x) == "0" else f"{self.pointer(x)} + {self.row(x)} * {size}"

    def table(self, role: str, values: Array, kind: str = "", in_words: bool = False) -> str:
        return self._program.table(role, Table(Constant.of(values if kind else values.reshape(-1)), kind, in_words))
