"""onnxruntime, on the CPU."""

import json
import os
from pathlib import Path
from typing import Any

from nnport.formats.onnx_metadata import STATES_KEY
from nnport.runtimes.runtime import UNFED, Feed, Interface, Port, Runtime


class OnnxRuntime(Runtime):
    title = module = package = "onnxruntime"

    def load(self, path: Path) -> None:
        ort = _imported()
        options = ort.SessionOptions()
        options.log_severity_level = 4
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(path.parent))
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # numpy works between the runs.
        if self.job.is_plain:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._is_text = path.suffix in (".onnxtxt", ".onnxtext", ".onnxjson")
        edited = self._edited() if self._is_text or (self.job.feeds and self._cut(self._outline())) else None
        self.session = ort.InferenceSession(edited or path, options, providers=["CPUExecutionProvider"])
        self._accepted = {port.name for port in self.session.get_inputs() + self.session.get_overridable_initializers()}
        self._states = _states(self.session.get_modelmeta().custom_metadata_map)
        self._carried: Feed = {}

    @classmethod
    def release(cls) -> list[int]:
        """The installed one's numbers. Its package has several names, such as onnxruntime-gpu."""
        return [int(each) for each in _imported().__version__.split(".")[:2]]

    def _outline(self) -> Any:
        """The model without its large tensors."""
        from nnport.frontends.onnx import files

        return files.load(self.job.path)[0]

    def _edited(self) -> bytes:
        import onnx

        from nnport.runtimes import onnx_edits

        model = onnx.load(self.job.path, None if self._is_text else "protobuf", load_external_data=False)
        if self.job.feeds:
            self._cut(model)
            if self.job.is_plain:
                onnx_edits.make_weights_unsigned(model.graph, self.job.path.parent)
        edited: bytes = model.SerializeToString()
        return edited

    def _cut(self, model: Any) -> bool:
        """Give a model the job's inputs and outputs. Returns whether it had others."""
        from nnport.runtimes import onnx_edits

        job, states = self.job, _states({entry.key: entry.value for entry in model.metadata_props})
        is_cut = onnx_edits.cut(model, job.feeds[0], [*job.outputs, *states.values()], job.is_source)
        is_opened = job.is_source and onnx_edits.open_shapes(model.graph, job.feeds[0])
        return is_cut or is_opened or (job.is_plain and any(onnx_edits.overflowing(model.graph)))

    def run(self, feed: Feed) -> Feed:
        values = self.session.run(None, {n: v for n, v in (self._carried | feed).items() if n in self._accepted})
        results = {port.name.removesuffix(UNFED): value for port, value in zip(self.session.get_outputs(), values)}
        self._carried = {state: results[output] for state, output in self._states.items()}
        return results

    def interface(self) -> Interface:
        from onnx import helper

        from nnport.runtimes import onnx_edits

        def port(value: Any) -> Port:
            tensor = value.type.tensor_type
            dims = [dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim]
            dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type) if tensor.elem_type else None
            return Port((value.name,), dtype, tuple(dims) if tensor.HasField("shape") else None)

        graph, required = self._outline().graph, {each.name for each in self.session.get_inputs()}
        inputs = [port(value) for value in graph.input if value.name in required]
        outputs = [port(value) for value in graph.output if value.name not in self._states.values()]
        optional = {each.name for each in self.session.get_overridable_initializers()}
        results = {value.name for value in graph.output}
        states = sum(state in optional and output in results for state, output in self._states.items())
        inner = [name for name in onnx_edits.computed(graph, self._accepted) if name not in results]
        return Interface(inputs, outputs, sorted(optional - self._states.keys()), states, inner)


def _imported() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    return onnxruntime


def _states(metadata: dict[str, str]) -> dict[str, str]:
    """The output that gives each state's next value."""
    return dict(json.loads(metadata.get(STATES_KEY, "[]")))
