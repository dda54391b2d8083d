"""Choosing a graph's inputs and outputs, and freezing inputs. This works on any format's operators."""

import ast
import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nnport.converter.conversion.editing import filling, open_sizes
from nnport.converter.conversion.naming import Names
from nnport.converter.conversion.options import Options
from nnport.errors import NnportError, UsageError
from nnport.ir import Array, Constant, Dim, DType, Shape, TensorInfo, TensorType, UGraph, dtypes, shapes

_SHAPE, _TYPE = r"\[[^\[\]]*\]", r"\{\s*\w+\s*\}"
_TYPE_NAMES = {"boolean": "bool", "float": "float32", "bf16": "bfloat16", "int": "int32"}
_KINDS = {"f": "float", "fp": "float", "i": "int", "u": "uint"}

Legalized = Callable[[UGraph], UGraph]


def cut(graph: UGraph, options: Options, legalized: Legalized) -> None:
    """`legalized` gives the core graph of a graph, which stays as it is."""
    if options.cuts:
        _choose(graph, options, legalized)
    if options.freeze_defaults:
        freeze_defaults(graph)


def freeze_defaults(graph: UGraph) -> None:
    """Replace each optional input with the constant that it defaults to."""
    for tensor in graph.optional_inputs:
        graph.inputs.remove(tensor)
        default = graph.defaults.pop(tensor.name)
        graph.redirect(tensor, TensorInfo(tensor.name, constant=default, description=tensor.description))


def frozen_items(names: Names, options: Options) -> Iterator[tuple[str, str, Any]]:
    """The name, the shape's text if there is one, and the value in each `name[shape]=value`."""
    for subject, value in names.items(options.freeze, "=.*"):
        for name, shape in names.items(subject, _SHAPE) if subject else [("", "")]:
            yield name, shape, value


def _choose(graph: UGraph, options: Options, legalized: Legalized) -> None:
    def type_of(tensor: TensorInfo) -> TensorType:
        return _type_after_legalizing(graph, tensor, legalized)

    names, results = (Names(graph.tensors(), "tensor", ports) for ports in (graph.inputs, graph.outputs))
    inputs = [(names.find(n, "--inputs"), d) for n, d in names.items(options.inputs, f"(?:{_SHAPE})?(?:{_TYPE})?")]
    outputs = [results.find(name, "--outputs") for name, _ in results.items(options.outputs)]
    frozen = [(names.find(name, "--freeze"), shape, value) for name, shape, value in frozen_items(names, options)]
    replaced = [tensor for tensor, _ in inputs] + [tensor for tensor, _, _ in frozen]
    _refuse_repeats(replaced, "--inputs and --freeze")
    _refuse_repeats(outputs, "--outputs")

    declared = [_declared(tensor, details, type_of) for tensor, details in inputs]
    values = dict(_frozen(*item, type_of) for item in frozen)
    if outputs:
        graph.set_outputs([*outputs, *[state.output for state in graph.states]])
    if any(state.input in replaced for state in graph.states):
        raise NnportError("A state of the model cannot be chosen with --inputs or frozen.")
    unsized = [tensor for tensor in values if tensor.constant is None]
    graph.inputs = [*declared, *unsized, *[tensor for tensor in graph.inputs if tensor not in replaced]]
    for old, new in zip(replaced, [*declared, *values]):
        graph.defaults.pop(old.name, None)
        new.description = old.description
        graph.redirect(old, new)
    if unsized:
        sizes = open_sizes.Sizes(graph, unsized, {new: old.shape for old, new in zip(replaced, declared)}, legalized)
        for tensor, givers in [(tensor, sizes.of(tensor)) for tensor in unsized]:
            filling.freeze(graph, tensor, values[tensor], givers)


def _type_after_legalizing(graph: UGraph, tensor: TensorInfo, legalized: Legalized) -> TensorType:
    """An inner tensor's, from the operations before it. That they are unsupported is often the reason for the cut."""
    upstream = graph.copy()
    upstream.initial_states = []
    upstream.set_outputs([upstream.tensors()[tensor.name]])
    with contextlib.suppress(NnportError):
        return legalized(upstream).outputs[0].type
    return tensor.type


def _refuse_repeats(tensors: list[TensorInfo], options: str) -> None:
    for index, tensor in enumerate(tensors):
        if tensor in tensors[:index]:
            raise UsageError(f"{tensor.label} is named twice in {options}.")


def _declared(tensor: TensorInfo, details: Any, type_of: Callable[[TensorInfo], TensorType]) -> TensorInfo:
    """The input that takes a tensor's place. Its type is the tensor's: `input_types` changes that later."""
    shape, dtype = parse_details(details)
    known = tensor.type
    if tensor.producer is not None and (known.dtype == dtypes.UNKNOWN or (shape is None and known.shape is None)):
        known = type_of(tensor)
    if shape is not None and known.shape is not None and len(shape) != len(known.shape):
        raise NnportError(f"--inputs: {tensor.label} is {known}, so it cannot have the shape {shapes.describe(shape)}.")
    if dtype is None or known.dtype != dtypes.UNKNOWN:
        dtype = known.dtype
    return TensorInfo(tensor.name, dtype, known.shape if shape is None else shape, known.container)


def input_types(graph: UGraph, options: Options) -> dict[TensorInfo, DType]:
    """The element types that `--inputs` asks for, where they differ from the graph's."""
    names = Names({tensor.name: tensor for tensor in graph.inputs}, "input")
    asked = {names.get(n): parse_details(d)[1] for n, d in names.items(options.inputs, f"(?:{_SHAPE})?(?:{_TYPE})?")}
    return {tensor: dtype for tensor, dtype in asked.items() if tensor and dtype is not None and dtype != tensor.dtype}


def parse_details(details: Any) -> tuple[Shape | None, DType | None]:
    """The shape and the type in `[1,?,N]{u8}`; from Python, a shape may be a list."""
    if not isinstance(details, str):
        return None if details is None else tuple([_dim(str(dim)) for dim in details]), None
    shape, dtype = re.search(r"\[(.*)\]", details), re.search(r"\{(.*)\}", details)
    dims = shape and tuple(map(_dim, shape[1].replace(",", " ").split()))
    return dims, dtype and parse_dtype(dtype[1].strip())


def _dim(text: str) -> Dim:
    if text in ("?", "-1", "None"):
        return None
    if text.isdecimal():
        return int(text)
    if not text.isidentifier():
        raise UsageError(f"{text!r} is no dimension. Give a size, a name, or ? for any size.")
    return text


def parse_dtype(text: str) -> DType:
    short = re.fullmatch(r"(fp|f|i|u)(\d+)", text.lower())
    name = _KINDS[short[1]] + short[2] if short else _TYPE_NAMES.get(text.lower(), text.lower())
    if not re.fullmatch(r"bool|bfloat16|float(16|32|64)|u?int(8|16|32|64)", name):
        raise UsageError(f"{text!r} is no element type. Give one such as f32, f16, i64, i32, u8 or bool.")
    return np.dtype(name)


def _frozen(
    tensor: TensorInfo, details: str, value: Any, type_of: Callable[[TensorInfo], TensorType]
) -> tuple[TensorInfo, Array]:
    """What takes a tensor's place, and its value. With one number for open sizes, that is no constant."""
    kind = type_of(tensor) if tensor.dtype == dtypes.UNKNOWN else tensor.type
    if (shape := parse_details(details)[0]) is not None:
        if kind.shape is not None and not _fits(shape, kind.shape):
            raise NnportError(f"--freeze: {tensor.label} is {kind}, so it cannot have the shape {details}.")
        kind = kind._replace(shape=shape)
    given = _literal(value, tensor) if isinstance(value, str) else np.asarray(value)
    with np.errstate(invalid="ignore"):
        array = given if kind.dtype == dtypes.UNKNOWN else given.astype(kind.dtype)
    fits = dtypes.is_float(array.dtype) or np.array_equal(array, given)
    if shapes.is_static(kind.shape) and array.size in (1, shapes.product(kind.shape)) and array.ndim <= 1:
        array = np.resize(array, kind.shape)
    is_unsized = bool(kind.shape) and not array.ndim and not kind.container
    if not fits or not (kind.shape is None or is_unsized or _fits(array.shape, kind.shape)):
        raise NnportError(f"--freeze: {tensor.label} is {kind}, so it cannot hold {given.tolist()}.")
    return TensorInfo(tensor.name, array.dtype, kind.shape, constant=None if is_unsized else Constant.of(array)), array


def _fits(shape: Shape, declared: Shape) -> bool:
    return len(shape) == len(declared) and all(a == b for a, b in zip(shape, declared) if isinstance(b, int))


def _literal(text: str, tensor: TensorInfo) -> Array:
    spelled = re.sub(r"\b(true|false)\b", lambda word: word[0].title(), text.lower().removeprefix("=").strip())
    try:
        array = np.asarray(ast.literal_eval(re.sub(r"(?<=[\w.\]])\s+(?=[\w.\[-])", ",", spelled)))
    except (SyntaxError, ValueError):
        array = None
    if array is None or array.dtype.kind not in "biuf":
        raise UsageError(f"--freeze needs a value for {tensor.label}, as in name=false, name=0.5 or name=[1,2].")
    return array
