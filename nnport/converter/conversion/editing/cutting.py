"""Choosing a graph's inputs and outputs, and freezing inputs. This works on any format's operators."""

import ast
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from nnport.converter.conversion.naming import Names
from nnport.converter.conversion.options import Options
from nnport.errors import NnportError, UsageError
from nnport.ir import Constant, Dim, DType, Shape, TensorInfo, TensorType, UGraph, dtypes, shapes

_SHAPE, _TYPE = r"\[[^\[\]]*\]", r"\{\s*\w+\s*\}"
_TYPE_NAMES = {"boolean": "bool", "float": "float32", "bf16": "bfloat16", "int": "int32"}
_KINDS = {"f": "float", "fp": "float", "i": "int", "u": "uint"}


def cut(graph: UGraph, options: Options, type_of: Callable[[TensorInfo], TensorType]) -> None:
    """`type_of` works out an inner tensor's type from the operations before it."""
    if options.cuts:
        _choose(graph, options, type_of)
    if options.freeze_defaults:
        freeze_defaults(graph)


def freeze_defaults(graph: UGraph) -> None:
    """Replace each optional input with the constant that it defaults to."""
    for tensor in graph.optional_inputs:
        graph.inputs.remove(tensor)
        default = graph.defaults.pop(tensor.name)
        graph.redirect(tensor, TensorInfo(tensor.name, constant=default, description=tensor.description))


def _choose(graph: UGraph, options: Options, type_of: Callable[[TensorInfo], TensorType]) -> None:
    names, results = (Names(graph.tensors(), "tensor", ports) for ports in (graph.inputs, graph.outputs))
    inputs = [(names.find(n, "--inputs"), d) for n, d in names.items(options.inputs, f"(?:{_SHAPE})?(?:{_TYPE})?")]
    outputs = [results.find(name, "--outputs") for name, _ in results.items(options.outputs)]
    frozen = [(names.find(name, "--freeze"), value) for name, value in names.items(options.freeze, "=.*")]
    _refuse_repeats([tensor for tensor, _ in inputs + frozen], "--inputs and --freeze")
    _refuse_repeats(outputs, "--outputs")

    declared = [_declared(tensor, details, type_of) for tensor, details in inputs]
    values = [_frozen(tensor, value, type_of) for tensor, value in frozen]
    if outputs:
        graph.set_outputs([*outputs, *[state.output for state in graph.states]])
    replaced = [tensor for tensor, _ in inputs + frozen]
    if any(state.input in replaced for state in graph.states):
        raise NnportError("A state of the model cannot be chosen with --inputs or frozen.")
    graph.inputs = [*declared, *[tensor for tensor in graph.inputs if tensor not in replaced]]
    for old, new in zip(replaced, declared + values):
        graph.defaults.pop(old.name, None)
        new.description = old.description
        graph.redirect(old, new)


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


def _frozen(tensor: TensorInfo, value: Any, type_of: Callable[[TensorInfo], TensorType]) -> TensorInfo:
    kind = type_of(tensor) if tensor.dtype == dtypes.UNKNOWN else tensor.type
    given = _literal(value, tensor) if isinstance(value, str) else np.asarray(value)
    with np.errstate(invalid="ignore"):
        array = given if kind.dtype == dtypes.UNKNOWN else given.astype(kind.dtype)
    fits = dtypes.is_float(array.dtype) or np.array_equal(array, given)
    if shapes.is_static(kind.shape) and array.size in (1, shapes.product(kind.shape)) and array.ndim <= 1:
        array = np.resize(array, kind.shape)
    if kind.shape is not None:
        sizes_fit = all(size == dim for size, dim in zip(array.shape, kind.shape) if isinstance(dim, int))
        fits = fits and array.ndim == len(kind.shape) and sizes_fit
    if not fits:
        raise NnportError(f"--freeze: {tensor.label} is {kind}, so it cannot hold {given.tolist()}.")
    return TensorInfo(tensor.name, constant=Constant.of(array))


def _literal(text: str, tensor: TensorInfo) -> dtypes.Array:
    spelled = re.sub(r"\b(true|false)\b", lambda word: word[0].title(), text.lower().removeprefix("=").strip())
    try:
        array = np.asarray(ast.literal_eval(re.sub(r"(?<=[\w.\]])\s+(?=[\w.\[-])", ",", spelled)))
    except (SyntaxError, ValueError):
        array = None
    if array is None or array.dtype.kind not in "biuf":
        raise UsageError(f"--freeze needs a value for {tensor.label}, as in name=false, name=0.5 or name=[1,2].")
    return array
