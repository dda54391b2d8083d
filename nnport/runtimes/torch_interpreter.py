"""An exported program, run node by node on torch's own kernels.

`torch.export.load` would open the archive's pickles and evaluate its expressions and guards, so it is not used.
"""

import contextlib
import importlib
from collections.abc import Container, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import torch

from nnport.frontends.pytorch import aliasing
from nnport.frontends.pytorch.operands import lowering_of
from nnport.frontends.pytorch.operators.numbers import IN_PYTHON
from nnport.frontends.pytorch.program import Enumerated, Graph, Node, Program, Value, values_in
from nnport.runtimes.runtime import Feed

_LAYOUTS = {7: torch.strided}
_MEMORY_FORMATS = {
    1: torch.contiguous_format,
    2: torch.channels_last,
    3: torch.channels_last_3d,
    4: torch.preserve_format,
}
_DEFINED_IN = {
    "quantized_decomposed": "torch.ao.quantization.fx._decomposed",
    "torchvision": "torchvision",
    "transformers": "transformers.integrations.moe",
}

Values = dict[Value, Any]


def to_torch(value: Any) -> Any:
    """torch takes no array of the types that numpy itself lacks, but it takes their bytes."""
    array = np.array(value, order="C")
    bits = array.view(f"i{array.itemsize}") if hasattr(ml_dtypes, array.dtype.name) else array
    return torch.from_numpy(bits).view(getattr(torch, array.dtype.name))


def to_numpy(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return np.array(value, np.float32 if isinstance(value, float) else None)
    if narrow := getattr(ml_dtypes, str(value.dtype).removeprefix("torch."), None):
        return value.float().numpy().astype(narrow)
    return value.numpy(force=True).copy()


class Interpreter:
    """The buffers keep what a call writes to them."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._weights: Values = {}
        self._feed: Feed = {}
        self._found: Feed = {}
        self._wanted: Container[str] = ()
        storages = {}
        for value, (storage, dtype, layout) in program.weights.items():
            if storage not in storages:
                stored = np.frombuffer(storage.file.data, np.uint8, storage.length, storage.start)
                storages[storage] = torch.from_numpy(stored.copy()).untyped_storage()
                storage.file.release(storage.start, storage.length)
            empty = torch.empty(0, dtype=getattr(torch, dtype.name))
            self._weights[value] = empty.set_(storages[storage], layout.offset, layout.dims, layout.strides)

    def run(self, feed: Feed, wanted: Container[str]) -> Feed:
        """Both may name inner tensors."""
        program, graph = self._program, self._program.graph
        if problem := program.limits.misfit({name: np.shape(value) for name, value in feed.items()}):
            raise ValueError(problem)
        self._feed, self._wanted, self._found = feed, wanted, {}
        values: Values = {}
        self._keep(values, [*graph.inputs, *self._weights], [*[None] * len(graph.inputs), *self._weights.values()])
        with torch.no_grad():
            self._run(graph, values)
            for name, result in zip(program.output_names, graph.outputs):
                if name in wanted:
                    self._found[name] = to_numpy(self._argument(result, values))
            for target, value in program.updates.items():
                values[target].copy_(values[value])
        return self._found

    def _run(self, graph: Graph, values: Values) -> None:
        reads = [list(values_in(list(node.arguments.values()))) for node in graph.nodes]
        last_reader = {value: node for node, read in zip(graph.nodes, reads) for value in read}
        kept = {*values_in(graph.outputs), *self._program.updates, *self._program.updates.values()}
        for node, read in zip(graph.nodes, reads):
            has_inputs = all(value in values for value in read)  # Before a cut, it may not.
            self._keep(values, node.results, self._call(node, values) if has_inputs else [None] * len(node.results))
            for value in read:
                if last_reader[value] is node and value not in kept:
                    values.pop(value, None)

    def _keep(self, values: Values, defined: Sequence[Value | None], results: Sequence[Any]) -> None:
        for value, result in zip(defined, results):
            if value and value.name in self._feed:
                fed = self._feed[value.name]
                values[value] = fed.item() if value.is_number else _laid_out(to_torch(fed), value)
            elif value and result is not None:
                values[value] = result
            if value in values and value.name in self._wanted:
                self._found[value.name] = to_numpy(values[value])  # Now, since it may be overwritten.

    def _call(self, node: Node, values: Values) -> list[Any]:
        arguments = {name: self._argument(each, values, name) for name, each in node.arguments.items()}
        if node.is_check:
            _check(node, arguments)
            return []
        if function := IN_PYTHON.get(node.operator) or _CONTROL_FLOW.get(node.operator):
            results = function(*arguments.values())
        else:
            with (
                torch.autocast("cpu", getattr(torch, node.autocast.name)) if node.autocast else contextlib.nullcontext()
            ):
                results = _kernel(node)(**arguments)
        return list(results) if isinstance(results, list | tuple) else [results]

    def _argument(self, argument: Any, values: Values, name: str = "") -> Any:
        def body(*operands: Any) -> list[Any]:
            self._run(argument, inner := dict(zip(argument.inputs, operands)))
            return [self._argument(each, inner) for each in argument.outputs if each is not None]

        match argument:
            case list():
                return [self._argument(each, values) for each in argument]
            case Value():
                return values[argument]
            case Graph():
                return body
            case Enumerated():
                return (_LAYOUTS if name == "layout" else _MEMORY_FORMATS)[argument]
            case np.dtype():
                return getattr(torch, argument.name)
        return torch.device("cpu") if name == "device" and argument else argument


def _laid_out(x: Any, value: Value) -> Any:
    """With its axes in the order in memory that the export saw, on which the program's views rely."""
    order = value.layout.order
    return x.permute(order).contiguous().permute(np.argsort(order).tolist()) if x.ndim == len(order) > 1 else x


def _kernel(node: Node) -> Any:
    """Only an operator that nnport can convert is called. Among torch's others, some read and write files."""
    if lowering_of(aliasing.functional(node.operator), node.overload) is None:
        raise ValueError(f"nnport does not know what {node.operator} does, so it was not run")
    library, _, name = node.operator.partition(".")
    if library in _DEFINED_IN:
        importlib.import_module(_DEFINED_IN[library])
    return getattr(getattr(getattr(torch.ops, library), name), node.overload)


def _check(node: Node, arguments: dict[str, Any]) -> None:
    if node.operator in ("aten._assert_scalar", "aten._assert_async") and not next(iter(arguments.values())):
        raise ValueError(arguments.get("assert_msg", "an assertion of the model fails"))


def _while_loop(condition: Any, body: Any, carried: Sequence[Any], fixed: Sequence[Any]) -> Sequence[Any]:
    while condition(*carried, *fixed)[0]:
        carried = body(*carried, *fixed)
    return carried


def _scan(body: Any, carried: Sequence[Any], sequences: Sequence[Any], fixed: Sequence[Any]) -> list[Any]:
    steps = []
    for rows in zip(*sequences):
        results = body(*carried, *rows, *fixed)
        carried = results[: len(carried)]
        steps.append(results[len(carried) :])
    return [*carried, *map(torch.stack, zip(*steps))]


_CONTROL_FLOW: dict[str, Any] = {
    "higher_order.cond": lambda condition, then, otherwise, operands: (then if condition else otherwise)(*operands),
    "higher_order.while_loop": _while_loop,
    "higher_order.scan": _scan,
    "higher_order.map_impl": lambda body, sequences, fixed: _scan(body, [], sequences, fixed),
}
