"""OpenVINO's CPU plugin."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from nnport.formats.openvino_state import BEAM_INPUT, CACHES_KEY
from nnport.runtimes.runtime import Feed, Interface, Port, Runtime

_UNOPTIMIZED = {"LP_TRANSFORMS_MODE": False, "SNIPPETS_MODE": "DISABLE"}


class OpenVino(Runtime):
    title, module, package = "OpenVINO", "openvino", "openvino"

    # Left alone, the plugin computes every model in bfloat16 where the processor can.
    settings: ClassVar[Mapping[str, Any]] = {"INFERENCE_PRECISION_HINT": "f32"}

    def load(self, path: Path) -> None:
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        import openvino as ov

        self._core = ov.Core()
        self._model = self._core.read_model(path)
        self._requests: dict[tuple[int, ...], Any] = {}  # By the inputs' ranks, which the plugin has to know.
        self._find_ports()

    def _find_ports(self) -> None:
        self._inputs, self._outputs = _ports(self._model.inputs), _ports(self._model.outputs)
        place = ["nnport", CACHES_KEY]
        has_caches = self._model.has_rt_info(place)
        self._caches = json.loads(self._model.get_rt_info(place).astype(str)) if has_caches else {}
        if self.job.feeds:
            self._open_up()

    def _open_up(self) -> None:
        """Add the inner tensors that the job names to the ports. The plugin fuses no layers across an output."""
        ops, inner = layer_factory(), self._inner()
        results = [name for name in (inner if self.job.other_kernels else self.job.outputs) if name in inner]
        for name in filter(inner.__contains__, self.job.inputs):
            parameter = ops.parameter(inner[name].get_partial_shape(), inner[name].get_element_type())
            for reader in inner[name].get_target_inputs():
                reader.replace_source_output(parameter.output(0))
            self._model.add_parameters([parameter])
            self._inputs.append(Port((name,)))
        self._model.add_results([ops.result(inner[name]) for name in results])
        self._outputs += [Port((name,)) for name in results]

    def _inner(self) -> dict[str, Any]:
        """The tensors that depend on the inputs, by their names, or else by their layers' places."""
        varying, found = set[int](), {}
        for place, layer in enumerate(self._model.get_ordered_ops()):
            kind, sources = layer.get_type_name(), {each.get_node().get_instance_id() for each in layer.input_values()}
            if kind in ("Parameter", "RandomUniform", "ReadValue") or varying & sources:
                varying.add(layer.get_instance_id())
                for each in () if kind in ("Assign", "Parameter", "ReadValue", "Result") else layer.outputs():
                    readers = {reader.get_node().get_type_name() for reader in each.get_target_inputs()}
                    if readers and not readers & {"Assign", "Result"} and _can_be_a_port(each):
                        found[self._name(each, place)] = each
        return found

    def _name(self, tensor: Any, place: int) -> str:
        return min(tensor.get_names(), default=f"#{place}:{tensor.get_index()}")

    def compile(self, ranks: tuple[int, ...] = ()) -> Any:
        import openvino as ov

        ranked = self._model.clone()
        for each, rank in zip(ranked.inputs, ranks):
            if each.partial_shape.rank.is_dynamic:
                ranked.reshape({each: ov.PartialShape([-1] * rank)})
        return self._core.compile_model(ranked, "CPU", {**self.settings, **(_UNOPTIMIZED if self.job.is_plain else {})})

    def run(self, feed: Feed) -> Feed:
        """A cache that is kept as state may be fed as in the source, and is then given back as there."""
        import numpy as np
        import openvino as ov

        pasts = {name: feed[name] for name in self._caches if name in feed}
        if batches := [past.shape[self._caches[name][1]] for name, past in pasts.items()]:
            feed = feed | {BEAM_INPUT: np.arange(batches[0], dtype=np.int32)}
        values = [next(feed[name] for name in port.names if name in feed) for port in self._inputs]
        if (ranks := tuple(value.ndim for value in values)) not in self._requests:
            self._requests[ranks] = self.compile(ranks).create_infer_request()
        request = self._requests[ranks]
        states = [state for state in request.query_state() if state.name in pasts] if pasts else []
        for state in states:
            state.reset()
            if pasts[state.name].size:
                state.state = ov.Tensor(pasts[state.name].copy())
        results = request.infer(dict(enumerate(values))).to_tuple()
        presents = {self._caches[state.name][0]: state.state.data.copy() for state in states}
        return {name: value for port, value in zip(self._outputs, results) for name in port.names} | presents

    def interface(self) -> Interface:
        """A cache that is kept as state is listed as the source has it."""
        inputs = [port for port in self._inputs if not (self._caches and BEAM_INPUT in port.names)]
        inputs += [Port((past,)) for past in self._caches]
        outputs = self._outputs + [Port((present,)) for present, _ in self._caches.values()]
        return Interface(inputs, outputs, None, len(self._model.get_sinks()) - len(self._caches), list(self._inner()))


def layer_factory() -> Any:
    """The module whose functions make layers. It moved in release 2025."""
    import openvino as ov

    return ov.opset13 if hasattr(ov, "opset13") else ov.runtime.opset13


def _can_be_a_port(tensor: Any) -> bool:
    """The plugin fails on 16-bit integers as the result of some layers."""
    return tensor.get_partial_shape().rank.is_static and tensor.get_element_type().get_type_name() not in ("i16", "u16")


def _ports(side: list[Any]) -> list[Port]:
    def port(number: int, each: Any) -> Port:
        shape = each.partial_shape
        dims = None if shape.rank.is_dynamic else tuple(d.get_length() if d.is_static else None for d in shape)
        return Port(tuple(sorted(each.get_names())) or (f"#{number}",), each.element_type.to_dtype(), dims)

    return [port(*each) for each in enumerate(side)]
