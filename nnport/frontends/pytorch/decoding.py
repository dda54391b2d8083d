"""From an archive's JSON to a program. Its expressions and guards are read as data, where torch would evaluate them."""

import contextlib
import itertools
import struct
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from nnport.errors import NnportError
from nnport.frontends.pytorch import sizes, trees
from nnport.frontends.pytorch.archive import Archive
from nnport.frontends.pytorch.program import Enumerated, Graph, Layout, Node, Program, Stored, Value, values_in
from nnport.frontends.pytorch.weights import extent
from nnport.ir import DType, MappedFile, dtypes

_TYPES: dict[int, Any] = {
    1: np.uint8, 2: np.int8, 3: np.int16, 4: np.int32, 5: np.int64, 6: np.float16, 7: np.float32, 8: np.float64,
    10: np.complex64, 11: np.complex128, 12: np.bool_, 13: ml_dtypes.bfloat16, 28: np.uint16,
    29: ml_dtypes.float8_e4m3fn, 30: ml_dtypes.float8_e5m2, 31: ml_dtypes.float8_e4m3fnuz,
    32: ml_dtypes.float8_e5m2fnuz, 33: ml_dtypes.float8_e8m0fnu, 34: np.uint32, 35: np.uint64,
}  # fmt: skip
_DTYPES: dict[int, DType] = {code: np.dtype(each) for code, each in _TYPES.items()}
_NUMBERS = {"as_sym_int": dtypes.INT64, "as_sym_float": dtypes.FLOAT64, "as_sym_bool": dtypes.BOOL}
_PLAIN = {"as_int": int, "as_float": float, "as_bool": bool, "as_string": str, "as_operator": str}
_LISTS = {f"{kind}s": kind for kind in (*_PLAIN, *_NUMBERS, "as_tensor", "as_optional_tensor")}
_LISTS |= {"as_int_lists": "as_ints", "as_float_lists": "as_floats", "as_nested_tensors": "as_tensors"}
_WEIGHTS = {"parameter": "parameter_name", "buffer": "buffer_name", "tensor_constant": "tensor_constant_name"}
_WRAPPERS = ("higher_order.wrap_with_set_grad_enabled", "higher_order.wrap_with_autocast")
_STRIDED = 7
_DEEPEST = 64

Json = Mapping[str, Any]


def read_file(path: Path, signature: str | None = None) -> Program:
    return read_program(MappedFile(path), signature)


def read_program(file: MappedFile, signature: str | None = None) -> Program:
    return _Reader(Archive(file), signature).program()


@contextlib.contextmanager
def blaming_damage() -> Iterator[None]:
    """JSON can hold anything anywhere."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, struct.error) as failure:
        raise NnportError(f"the exported program is damaged ({failure!r}).") from None


def _dtype(code: int) -> DType:
    if code not in _DTYPES:
        raise NnportError(f"it uses torch's element type number {code}, which nnport does not have.")
    return _DTYPES[code]


def _layout(meta: Json) -> Layout:
    if meta["layout"] != _STRIDED:
        raise NnportError("it holds a sparse tensor. Call to_dense() on it before the export.")
    dims, strides = meta["sizes"], meta["strides"]
    if len(dims) != len(strides):
        raise ValueError("a tensor has more sizes than strides, or fewer")
    return Layout(
        tuple(map(sizes.dim_of, dims)), tuple(map(sizes.dim_of, strides)), sizes.dim_of(meta["storage_offset"])
    )


def _only(union: Json) -> tuple[str, Any]:
    [entry] = union.items()
    return entry


class _Names(set[str]):
    def new(self, name: str) -> str:
        numbered = (f"{name}_{number}" for number in itertools.count(1))
        self.add(free := next(each for each in itertools.chain([str(name)], numbered) if each not in self))
        return free


class _Scope:
    """One graph of the file, and what its names stand for."""

    def __init__(self, graph: Json, names: _Names | None, depth: int = 0) -> None:
        if depth > _DEEPEST:
            raise NnportError(f"its graphs are nested more than {_DEEPEST} deep.")
        self.graph, self.names, self.depth = graph, names, depth
        self.values: dict[str, Any] = {}

    def define(self, argument: Json, name: str | None = None) -> list[Value | None]:
        """The values that an input or a result brings into being."""
        kind, content = _only(argument)
        if kind in _LISTS:
            return [value for each in content for value in self.define({_LISTS[kind]: each})]
        if (key := _key(argument)) is None:
            return [None]
        name = (self.names.new(key) if self.names is not None else "") if name is None else name
        if kind == "as_tensor":
            meta = self.graph["tensor_values"][key]
            self.values[key] = Value(name, _dtype(meta["dtype"]), _layout(meta))
        else:
            formula = sizes.dim_of(self.graph["sym_int_values"][key]) if kind == "as_sym_int" else None
            self.values[key] = Value(name, _NUMBERS[kind], is_number=True, formula=formula)
        return [self.values[key]]

    def argument(self, argument: Json) -> Any:
        kind, content = _only(argument)
        if (key := _key(argument)) is not None:
            return self.values[key]
        if kind in _PLAIN:
            return _PLAIN[kind](content)
        if kind in _LISTS:
            return [self.argument({_LISTS[kind]: each}) for each in content]
        match kind:
            case "as_none":
                return None
            case "as_sym_int" | "as_sym_float" | "as_sym_bool" | "as_optional_tensor":
                return self.argument(content)
            case "as_scalar_type":
                return _dtype(content)
            case "as_layout" | "as_memory_format":
                return Enumerated(content)
            case "as_device":
                return "cpu"
            case "as_complex":
                return complex(float(content["real"]), float(content["imag"]))
            case "as_graph":
                return _Scope(content["graph"], None, self.depth + 1).subgraph()
        raise NnportError(f"an operator has an argument of the kind {kind.removeprefix('as_')}, which nnport lacks.")

    def subgraph(self) -> Graph:
        inputs = [self.define(each)[0] or Value("", dtypes.UNKNOWN) for each in self.graph["inputs"]]
        return Graph(inputs, self.nodes(), self.outputs())

    def outputs(self) -> list[Any]:
        return list(map(self.argument, self.graph["outputs"]))

    def nodes(self, autocast: DType | None = None) -> list[Node]:
        nodes = []
        for node in self.graph["nodes"]:
            operator, overload = _operator(node["target"])
            if operator in _WRAPPERS:
                nodes += self._unwrapped(node, autocast)
                continue
            if operator == "higher_order.with_effects":  # A token orders its operator among others with effects.
                _, called, *given = node["inputs"]
                self._bind(node["outputs"][:1], [None])
                node = node | {"inputs": given, "outputs": node["outputs"][1:]}
                operator, overload = _operator(called["arg"]["as_operator"])
            inputs = enumerate(node["inputs"])
            arguments = {str(each["name"] or index): self.argument(each["arg"]) for index, each in inputs}
            results = [value for each in node["outputs"] for value in self.define(each)]
            nodes.append(Node(operator, overload, arguments, results, str(node.get("name") or ""), autocast))
        return nodes

    def _unwrapped(self, node: Json, autocast: DType | None) -> list[Node]:
        """The nodes in a block of `no_grad` or `autocast`. They record the types that autocast chose."""
        arguments = [each["arg"] for each in node["inputs"]]
        at = next(index for index, each in enumerate(arguments) if "as_graph" in each)
        if at > 1:
            _, dtype, is_enabled, *_ = map(self.argument, arguments[:at])
            autocast = dtype if is_enabled else None
        inner = _Scope(arguments[at]["as_graph"]["graph"], self.names, self.depth + 1)
        inner._bind(inner.graph["inputs"], list(map(self.argument, arguments[at + 1 :])))
        nodes = inner.nodes(autocast)
        flat = [{"as_tensor": t} for each in node["outputs"] for t in each.get("as_tensors", ())] or node["outputs"]
        self._bind(flat, inner.outputs())
        return nodes

    def _bind(self, arguments: Sequence[Json], values: Sequence[Any]) -> None:
        self.values |= {key: value for each, value in zip(arguments, values) if (key := _key(each)) is not None}


def _key(argument: Json) -> str | None:
    """The name by which an argument refers to a value."""
    match argument:
        case {"as_tensor": {"name": name}}:
            return str(name)
        case (
            {"as_sym_int": {"as_name": name}} | {"as_sym_float": {"as_name": name}} | {"as_sym_bool": {"as_name": name}}
        ):
            return str(name)
    return None


def _operator(target: str) -> tuple[str, str]:
    """`torch.ops.aten.add.Tensor` is the overload `Tensor` of `aten.add`."""
    match target.split("."):
        case ["torch", "ops", library, name, *overload]:
            return f"{library}.{name}", ".".join(overload)
    return target.removeprefix("_"), ""


class _Reader:
    def __init__(self, archive: Archive, signature: str | None) -> None:
        self.archive = archive
        self.json, self.payloads = archive.program(signature)
        self.module = self.json["graph_module"]
        self.names = _Names()
        self.scope = _Scope(self.module["graph"], self.names)

    def program(self) -> Program:
        specs = [_only(each) for each in self.module["signature"]["input_specs"]]
        if unknown := {kind for kind, _ in specs} - {*_WEIGHTS, "user_input", "constant_input", "token"}:
            raise NnportError(f"it holds a {min(unknown)}, which is a pickled object and no tensor.")
        inputs = self._inputs([spec for kind, spec in specs if kind in ("user_input", "constant_input")])
        output_names = list(map(self.names.new, trees.output_names(self.module)))
        keys = {spec[_WEIGHTS[kind]]: spec["arg"] for kind, spec in specs if kind in _WEIGHTS}
        weights = {key: self._defined({"as_tensor": arg}, key) for key, arg in keys.items()}
        self.scope.values |= {spec["arg"]["name"]: None for kind, spec in specs if kind == "token"}
        nodes = self.scope.nodes()
        results, updates = self._outputs(weights)
        outputs = {name: result for name, result in zip(output_names, results, strict=True) if result is not None}

        read = {value for node in nodes for value in values_in(list(node.arguments.values()))}
        read.update(values_in([*results, *updates, *updates.values()]))
        stored = {value: self._stored(key, value) for key, value in weights.items() if value in read}
        conditions = sizes.conditions_of(self.json, {value.name: value.layout.dims for value in inputs})
        graph = Graph(inputs, nodes, list(outputs.values()))
        return Program(graph, list(outputs), stored, updates, conditions)

    def _defined(self, argument: Json, name: str) -> Value:
        [value] = self.scope.define(argument, self.names.new(name))
        if value is None:
            raise ValueError(f"{name} is no tensor")
        return value

    def _inputs(self, specs: Sequence[Json]) -> list[Value]:
        """An argument that was a number or None has become part of the graph."""
        inputs = []
        for spec, (argument, *path) in zip(specs, trees.input_paths(self.module), strict=True):
            if "arg" in spec and (key := _key(spec["arg"])) is not None:
                name = "_".join(map(str, [argument, *path])) if isinstance(argument, str) else key
                inputs.append(self._defined(spec["arg"], name))
        return inputs

    def _outputs(self, weights: Mapping[str, Value]) -> tuple[list[Any], dict[Value, Value]]:
        results, updates = [], {}
        for spec, result in zip(self.module["signature"]["output_specs"], self.scope.outputs(), strict=True):
            match _only(spec):
                case "user_output" | "loss_output", _:
                    results.append(None if isinstance(result, str) else result)
                case _, {"buffer_name": name} | {"parameter_name": name} if "gradient_to_parameter" not in spec:
                    updates[weights[name]] = result
                case "user_input_mutation", {"user_input_name": name}:
                    updates[self.scope.values[name]] = result
                case kind, _ if kind != "token":
                    raise NnportError("it was exported with its gradients. Export the forward pass alone.")
        return results, updates

    def _stored(self, key: str, value: Value) -> Stored:
        payload = self.payloads[key]
        if payload["use_pickle"]:
            raise NnportError(
                f"its weights {key!r} are a tensor subclass, which is stored as a pickle, and nnport runs none.",
                "Give the model plain tensors before the export, as torchao's unwrap_tensor_subclass does.",
            )
        meta = payload["tensor_meta"]
        stored = Stored(self.archive.storage(payload["path_name"]), _dtype(meta["dtype"]), _layout(meta))
        layout: Any = stored.layout
        if (stored.dtype, layout.dims) != (value.dtype, value.layout.dims):
            raise ValueError(f"{key} is stored with another type or shape than the graph expects")
        is_inside = (
            0 in layout.dims or (layout.offset + extent(stored)) * stored.dtype.itemsize <= stored.storage.length
        )
        if not is_inside and not stored.storage.length:
            raise NnportError(f"it holds no values for {key!r}. Export a model whose weights are loaded.")
        if not is_inside or min(layout.offset, *layout.dims, *layout.strides, 0) < 0:
            raise ValueError(f"{key} lies outside its storage")
        value.layout = layout
        return stored
