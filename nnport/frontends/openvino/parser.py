"""From the .xml to a graph of layers. Their attributes stay text, as the file does not say of what type they are."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from nnport.errors import NnportError
from nnport.formats.openvino_ir import DOMAIN, NEWEST_OPSET
from nnport.frontends.openvino import markup
from nnport.frontends.openvino.bodies import read_links
from nnport.frontends.openvino.weights import Weights
from nnport.ir import DType, TensorInfo, UGraph, dtypes
from nnport.ir.description import Description

_BODIES = ("body", "then_body", "else_body")
_DESCRIBED = ("model_info", "framework")  # The groups of `rt_info` that say something of the model.


def read_model(path: Path) -> UGraph:
    net = markup.load(path)
    if net.tag != "net":
        raise NnportError(f"{path} is XML, but not OpenVINO IR: its root is <{net.tag}>, not <net>.")
    if (version := net.get("version")) not in ("10", "11"):
        raise NnportError(f"{path} is OpenVINO IR of version {version}, and nnport reads versions 10 and 11.")
    weights = Weights(path)
    try:
        graph = _Network(net, weights, set()).graph
    except (LookupError, OverflowError, ValueError) as failure:
        reason = f"it lacks {failure}" if isinstance(failure, KeyError) else failure
        raise NnportError(f"{path} is not valid OpenVINO IR: {reason}.") from None
    if version == "10":
        _give_legacy_types(graph)
    graph.name, graph.metadata, graph.files = net.get("name", path.stem), _metadata(net), weights.files
    return graph


class _Network:
    """The model, or one body. `parameters` and `results` give the position that each such layer's id has."""

    def __init__(self, net: Element, weights: Weights, taken: set[str]) -> None:
        self.graph = UGraph(lib_name=DOMAIN)
        self._weights, self._taken = weights, taken
        layers = {int(layer.attrib["id"]): layer for layer in net.iterfind("layers/layer")}
        self.parameters, self.results = (_positions(layers, kind) for kind in ("Parameter", "Result"))
        self._sources = {_port(edge, "to"): _port(edge, "from") for edge in net.iterfind("edges/edge")}
        self._outputs: dict[tuple[int, int], TensorInfo] = {}
        self._names: dict[TensorInfo, list[str]] = {}  # Those that a tensor may go by, the best first.
        for number, layer in layers.items():
            self._declare(number, layer)

        self.graph.inputs = [x for number in self.parameters for x in self._written(number, layers[number])]
        for tensor in self.graph.inputs:
            self._name_port(tensor, self._names[tensor])
        outputs = [self._result(number, layers[number]) for number in self.results]
        for tensor, names in self._names.items():
            tensor.name = tensor.name or self._claim(names)
        for number, layer in layers.items():
            if layer.attrib["type"] not in ("Const", "Parameter", "Result"):
                self._add(number, layer)
        self.graph.set_outputs(outputs)

    def _declare(self, number: int, layer: Element) -> None:
        kind, name, ports = layer.attrib["type"], layer.get("name", ""), layer.findall("output/port")
        for index, port in enumerate(ports):
            if kind == "Const":
                tensor = TensorInfo(constant=self._weights.constant(_data(layer)))
            elif kind == "Parameter":
                data = _data(layer)
                tensor = TensorInfo("", markup.dtype_of(data["element_type"]), markup.shape_of(data["shape"]))
            else:
                tensor = TensorInfo("", markup.dtype_of(port.get("precision", "")))
            own = f"{name}.{index}" if len(ports) > 1 else name
            self._names[tensor] = _best_first(markup.name_list(port.get("names", "")), name) or [own]
            self._outputs[number, int(port.attrib["id"])] = tensor

    def _claim(self, names: Sequence[str]) -> str:
        name = next((each for each in names if each not in self._taken), names[0])
        while name in self._taken:
            name += f"_{len(self._taken)}"
        self._taken.add(name)
        return name

    def _name_port(self, tensor: TensorInfo, names: Sequence[str]) -> None:
        others = [name for name in names if name not in self._taken]
        tensor.name = self._claim(names)
        tensor.description = Description(aliases=tuple(others[1:]))

    def _read(self, number: int, layer: Element) -> list[TensorInfo]:
        ports = [(number, int(port.attrib["id"])) for port in layer.iterfind("input/port")]
        if not all(self._sources.get(port) in self._outputs for port in ports):
            raise ValueError(f"no edge leads to an input of the layer {layer.get('name')!r}")
        return [self._outputs[self._sources[port]] for port in ports]

    def _written(self, number: int, layer: Element) -> list[TensorInfo]:
        return [self._outputs[number, int(port.attrib["id"])] for port in layer.iterfind("output/port")]

    def _result(self, number: int, layer: Element) -> TensorInfo:
        (tensor,), name = self._read(number, layer), layer.get("name", "")
        names = _best_first(markup.name_list(layer.get("output_names", "")) or self._names[tensor], name)
        if tensor.name:  # It is an input, or another output.
            copy = TensorInfo("", tensor.dtype)
            self.graph.add("Identity", [tensor], [copy], domain=DOMAIN)
            tensor = copy
        self._name_port(tensor, names)
        return tensor

    def _add(self, number: int, layer: Element) -> None:
        attrs: dict[str, Any] = {name.replace("-", "_"): value for name, value in _data(layer).items()}
        for tag in _BODIES:
            if (element := layer.find(tag)) is not None:
                body = _Network(element, self._weights, set(self._taken))
                attrs |= {tag: body.graph, **read_links(layer, tag, body.parameters, body.results)}
        kind, version = layer.attrib["type"], layer.get("version", "")
        if (opset := re.fullmatch(r"opset(\d{1,3})", version)) and int(opset[1]) <= NEWEST_OPSET:
            attrs["opset"] = int(opset[1])
        else:  # An extension's layer may mean anything, whatever it is called.
            kind = f"{version}.{kind}"
        inputs, outputs = self._read(number, layer), self._written(number, layer)
        self.graph.add(kind, inputs, outputs, attrs, domain=DOMAIN, name=layer.get("name", ""))


def _positions(layers: dict[int, Element], kind: str) -> dict[int, int]:
    numbers = [number for number, layer in layers.items() if layer.attrib["type"] == kind]
    return {number: position for position, number in enumerate(numbers)}


def _port(edge: Element, end: str) -> tuple[int, int]:
    return int(edge.attrib[f"{end}-layer"]), int(edge.attrib[f"{end}-port"])


def _data(layer: Element) -> dict[str, str]:
    data = layer.find("data")
    return {} if data is None else data.attrib


def _best_first(names: Iterable[str], layer: str) -> list[str]:
    """A port gathers the names of all that was merged into it. Its layer's name tells which one the source gave it."""
    return sorted(names, key=lambda name: (not layer.startswith(name), name.isdigit(), name != layer))


def _give_legacy_types(graph: UGraph) -> None:
    """OpenVINO gives the ports of a version 10 file the types that its first API had."""
    for tensor in graph.inputs:
        tensor.dtype = dtypes.FLOAT32 if tensor.dtype == dtypes.FLOAT16 else tensor.dtype
    for index, tensor in enumerate(graph.outputs):
        if (dtype := _legacy_output_type(tensor.dtype)) != tensor.dtype:
            converted = TensorInfo(tensor.name, dtype, description=tensor.description)
            graph.add("Convert", [tensor], [converted], {"destination_type": dtype}, domain=DOMAIN)
            tensor.name = ""
            graph.sink.set_input(index, converted)


def _legacy_output_type(dtype: DType) -> DType:
    is_wide_integer = dtypes.is_integer(dtype) and dtype.itemsize >= 4
    return dtype if dtype == dtypes.UNKNOWN else dtypes.INT32 if is_wide_integer else dtypes.FLOAT32


def _metadata(net: Element) -> dict[str, str]:
    """nnport's own entries, and what the publisher says of the model, such as its labels."""
    found = {}
    for group, prefix in {"nnport": "", **{name: f"{name}." for name in _DESCRIBED}}.items():
        for entry in net.iterfind(f"rt_info/{group}/*[@value]"):
            found[prefix + entry.get("name", entry.tag)] = entry.attrib["value"]
    return found
