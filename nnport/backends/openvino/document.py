"""Writing a graph of layers as the .xml, and its constants as the .bin."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from nnport.backends.openvino import markup
from nnport.backends.openvino.markup import element, escape
from nnport.backends.openvino.outputs import passes_through, value_of
from nnport.backends.openvino.weights import Weights
from nnport.formats.openvino_ir import opset_of
from nnport.formats.openvino_state import CACHES_KEY
from nnport.ir import Constant, OperationInfo, TensorInfo, UGraph
from nnport.ir.precision import may_round_data


def _runtime_options(graph: UGraph) -> str:
    """By default, the runtime rounds to 8 bits a cache, and the float activations that meet quantized weights."""
    options = {} if may_round_data(graph) else {"DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"}
    options |= {"KV_CACHE_PRECISION": "f32"} if CACHES_KEY in graph.metadata else {}
    entries = [element(name, {"value": value}) for name, value in options.items()]
    return f"<runtime_options>{''.join(entries)}</runtime_options>"


def write_document(graph: UGraph, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as xml, path.with_suffix(".bin").open("wb") as binary:
        xml.write(f'<?xml version="1.0"?>\n<net name="{escape(graph.name or "model")}" version="11">\n')
        _Network(graph, graph.inputs, xml.write, Weights(binary)).write()
        entries = [element("info", {"name": name, "value": value}) + "\n" for name, value in graph.metadata.items()]
        metadata = f"<nnport>\n{''.join(entries)}</nnport>\n" if entries else ""
        xml.write(f"<rt_info>\n{_runtime_options(graph)}\n{metadata}</rt_info>\n</net>\n")


class _Network:
    """The layers and edges of the model or of one body.

    The parameters are the first layers, so each one's id is its position.
    """

    def __init__(
        self, graph: UGraph, parameters: Sequence[TensorInfo], emit: Callable[[str], object], weights: Weights
    ) -> None:
        self._graph, self._parameters, self._emit, self._weights = graph, parameters, emit, weights
        self._count = 0
        self._edges: list[str] = []
        self._ports: dict[TensorInfo | Constant, str] = {}  # Where each value leaves its layer, as an edge says it.
        self._layer_names: set[str] = set()
        self._interface: dict[TensorInfo | Constant, list[str]] = defaultdict(list)
        if graph.parent is None:
            for tensor in (*graph.inputs, *graph.outputs):
                self._interface[value_of(tensor)] += [tensor.name] if tensor.name else []
        self._tensor_names = {tensor.name for tensor in (*graph.inputs, *graph.outputs)}

    def write(self) -> list[int]:
        """Returns the ids of the results' layers."""
        self._emit("<layers>\n")
        for tensor in self._parameters:
            self._layer("Parameter", tensor.name, {"shape": tensor.type, "element_type": tensor.dtype}, [], [tensor])
        for op in self._graph.topological_order():
            if op.subgraphs:
                self._control_flow(op)
            elif op.kind != "Identity":
                self._layer(op.op_type, op.name or op.output.name, op.attrs, op.reads(), op.outputs)
        results = [self._result(tensor) for tensor in self._graph.outputs]
        self._emit(f"</layers>\n<edges>\n{''.join(self._edges)}</edges>\n")
        return results

    def _result(self, tensor: TensorInfo) -> int:
        named = self._graph.parent is None and tensor.name and not passes_through(tensor)
        extra = f' output_names="{markup.name_list([tensor.name])}"' if named else ""
        number = self._open("Result", f"{tensor.name}/result", {}, [tensor], [], extra)
        self._emit("</layer>\n")
        return number

    def _layer(
        self, kind: str, name: str, attrs: Mapping[str, Any], ins: Sequence[TensorInfo], outs: Sequence[TensorInfo]
    ) -> None:
        self._open(kind, name, attrs, ins, outs)
        self._emit("</layer>\n")

    def _open(
        self,
        kind: str,
        name: str,
        attrs: Mapping[str, Any],
        inputs: Sequence[TensorInfo],
        outputs: Sequence[TensorInfo],
        extra: str = "",
    ) -> int:
        """Write a layer up to its end tag, after any constant that it is the first to read. Returns its id."""
        # The CPU plugin takes a bias into a convolution only if no other layer reads its Const.
        sources = [self._source(tensor, apart=kind == "Add" and bool(tensor.shape)) for tensor in inputs]
        number, self._count = self._count, self._count + 1
        name = name or f"{kind}_{number}"
        while name in self._layer_names:
            name += f"_{number}"
        self._layer_names.add(name)
        version = f"opset{opset_of(kind, attrs)}"
        text = f'<layer id="{number}" name="{escape(name)}" type="{kind}" version="{version}"{extra}>'
        if attrs:
            text += element("data", attrs)
        if inputs:
            text += f"<input>{markup.input_ports(len(inputs))}</input>"
        if outputs:
            ports = [self._output_port(number, *each) for each in enumerate(outputs, len(inputs))]
            text += f"<output>{''.join(ports)}</output>"
        self._edges += [f'<edge {each} to-layer="{number}" to-port="{i}"/>\n' for i, each in enumerate(sources)]
        self._emit(text)
        return number

    def _source(self, tensor: TensorInfo, apart: bool) -> str:
        value = value_of(tensor)
        if isinstance(value, Constant) and (value not in self._ports or (apart and value not in self._interface)):
            offset, size = self._weights.place(value)
            stored = TensorInfo(constant=value)
            attrs = {"element_type": value.dtype, "shape": stored.type, "offset": offset, "size": size}
            self._layer("Const", "", attrs, [], [stored])
        return self._ports[value]

    def _output_port(self, layer: int, index: int, tensor: TensorInfo) -> str:
        value = value_of(tensor)
        self._ports[value] = f'from-layer="{layer}" from-port="{index}"'
        names = self._interface.get(value, [])
        if not names and tensor.name and tensor.name not in self._tensor_names and self._graph.parent is None:
            names = [tensor.name]
            self._tensor_names.add(tensor.name)
        return markup.output_port(index, tensor, markup.name_list(names))

    def _control_flow(self, op: OperationInfo) -> None:
        """What a body captures becomes an input of the layer, and a parameter after the body's own."""
        captures = {body: body.captures() for body in op.subgraphs}
        inputs = [tensor for tensor in op.inputs if tensor is not None]
        captured = dict.fromkeys(tensor for each in captures.values() for tensor in each)
        ports = {tensor: index for index, tensor in enumerate(captured, len(inputs))}
        inputs += captured
        self._open(op.op_type, op.name or op.output.name, {}, inputs, op.outputs)
        for tag, body in op.attrs.items():
            if isinstance(body, UGraph):
                self._emit(f"\n<{tag}>\n")
                results = _Network(body, [*body.inputs, *captures[body]], self._emit, self._weights).write()
                self._emit(f"</{tag}>\n")
                links = [_link("input", ports[each], i) for i, each in enumerate(captures[body], len(body.inputs))]
                if op.op_type == "If":
                    links += [_link("output", *each) for each in enumerate(results, len(inputs))]
                else:
                    links += _loop_links(op, results, len(inputs))
                    self._emit(_back_edges(op, results))
                port_map = tag.replace("body", "port_map")
                self._emit(f"<{port_map}>{''.join(links)}</{port_map}>\n")
        self._emit("</layer>\n")


def _link(direction: str, port: int, layer: int, **more: Any) -> str:
    return element(direction, {"external_port_id": port, "internal_layer_id": layer, **more})


def _loop_links(loop: OperationInfo, results: list[int], first_output: int) -> list[str]:
    """The body takes the iteration and the carried values, and gives a condition, those, and slices to join."""
    carried = len(loop.inputs) - 2
    links = [_link("input", -1, 0, purpose="current_iteration")]
    links += [_link("input", 2 + index, 1 + index) for index in range(carried)]
    for index, result in enumerate(results[1:]):
        joined = {"axis": 0, "start": 0, "end": -1, "stride": 1, "part_size": 1} if index >= carried else {}
        links.append(_link("output", first_output + index, result, **joined))
    return [*links, _link("output", -1, results[0], purpose="execution_condition")]


def _back_edges(loop: OperationInfo, results: list[int]) -> str:
    edges = [element("edge", {"from-layer": results[i], "to-layer": i}) for i in range(1, len(loop.inputs) - 1)]
    return f"<back_edges>{''.join(edges)}</back_edges>\n"
