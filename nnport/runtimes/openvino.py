"""OpenVINO's CPU plugin."""

import sys
from pathlib import Path
from typing import Any

from nnport.runtimes.runtime import Feed, Interface, Port, Runtime


class OpenVino(Runtime):
    title, module, package = "OpenVINO", "openvino", "openvino"

    def load(self, path: Path) -> None:
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        import openvino as ov

        self._core = ov.Core()
        self._model = self._core.read_model(path)
        self._requests: dict[tuple[int, ...], Any] = {}  # By the inputs' ranks, which the plugin has to know.

    def compile(self, ranks: tuple[int, ...] = ()) -> Any:
        import openvino as ov

        ranked = self._model.clone()
        for each, rank in zip(ranked.inputs, ranks):
            if each.partial_shape.rank.is_dynamic:
                ranked.reshape({each: ov.PartialShape([-1] * rank)})
        # Left alone, the plugin computes every model in bfloat16 where the processor can.
        return self._core.compile_model(ranked, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})

    def run(self, feed: Feed) -> Feed:
        inputs, outputs = self.interface()
        values = [next(feed[name] for name in port.names if name in feed) for port in inputs]
        if (ranks := tuple(value.ndim for value in values)) not in self._requests:
            self._requests[ranks] = self.compile(ranks).create_infer_request()
        results = self._requests[ranks].infer(dict(enumerate(values))).to_tuple()
        return {name: value for port, value in zip(outputs, results) for name in port.names}

    def interface(self) -> Interface:
        def port(number: int, each: Any) -> Port:
            shape = each.partial_shape
            dims = None if shape.rank.is_dynamic else tuple(d.get_length() if d.is_static else None for d in shape)
            return Port(tuple(sorted(each.get_names())) or (f"#{number}",), each.element_type.to_dtype(), dims)

        sides = self._model.inputs, self._model.outputs
        return Interface(*[[port(*each) for each in enumerate(side)] for side in sides])
