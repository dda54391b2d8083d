"""onnxruntime, on the CPU."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nnport.formats.onnx_metadata import STATES_KEY
from nnport.runtimes.runtime import Feed, Interface, Port, Runtime


class OnnxRuntime(Runtime):
    title = module = package = "onnxruntime"

    def load(self, path: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime as ort

        options = ort.SessionOptions()
        options.log_severity_level = 4
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(path.parent))
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # numpy works between the runs.
        if self.job.other_kernels:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._is_text = path.suffix in (".onnxtxt", ".onnxtext", ".onnxjson")
        edited = self._edited() if self._is_text or self.job.feeds else None
        self.session = ort.InferenceSession(edited or path, options, providers=["CPUExecutionProvider"])
        self._accepted = {port.name for port in self.session.get_inputs() + self.session.get_overridable_initializers()}
        self._states = _states(self.session.get_modelmeta().custom_metadata_map)
        self._carried: Feed = {}

    def _proto(self) -> Any:
        import onnx

        return onnx.load(self.job.path, None if self._is_text else "protobuf", load_external_data=False)

    def _edited(self) -> bytes | None:
        """The model with the job's inputs and outputs, unless the file will do as it is."""
        model, job = self._proto(), self.job
        untouched = None if self._is_text else model.SerializeToString()
        if job.feeds:
            states = _states({entry.key: entry.value for entry in model.metadata_props})
            _cut(model, job.feeds[0], [*job.outputs, *states.values()], job.is_source)
        edited: bytes = model.SerializeToString()
        return None if edited == untouched else edited

    def run(self, feed: Feed) -> Feed:
        values = self.session.run(None, {n: v for n, v in (self._carried | feed).items() if n in self._accepted})
        results = {port.name: value for port, value in zip(self.session.get_outputs(), values)}
        self._carried = {state: results[output] for state, output in self._states.items()}
        return results

    def interface(self) -> Interface:
        from onnx import helper

        def port(value: Any) -> Port:
            tensor = value.type.tensor_type
            dims = [dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim]
            dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type) if tensor.elem_type else None
            return Port((value.name,), dtype, tuple(dims) if tensor.HasField("shape") else None)

        graph, required = self._proto().graph, {each.name for each in self.session.get_inputs()}
        inputs = [port(value) for value in graph.input if value.name in required]
        return Interface(inputs, [port(value) for value in graph.output if value.name not in self._states.values()])


def _states(metadata: dict[str, str]) -> dict[str, str]:
    """The output that gives each state's next value."""
    return dict(json.loads(metadata.get(STATES_KEY, "[]")))


def _cut(model: Any, feed: Feed, outputs: Sequence[str], any_shape: bool) -> None:
    """Keep only what leads from the fed tensors to those of the outputs that exist."""
    from onnx import helper

    graph = model.graph
    produced = {name for node in graph.node for name in node.output}
    declared = {value.name: value for value in graph.output}
    wanted = [name for name in dict.fromkeys(outputs) if name in produced or name in declared]
    if wanted != list(declared) or produced & feed.keys():
        needed, kept = set(wanted) - feed.keys(), []
        for node in reversed(graph.node):
            if needed.intersection(node.output):
                kept.append(node)
                needed |= _reads(node) - feed.keys()
                node.output[:] = [f"{name}/cut" if name in feed else name for name in node.output]
        inputs = [value for value in graph.input if value.name in needed | feed.keys() or model.ir_version < 4]
        for name in produced & feed.keys():
            inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(feed[name].dtype), None))
        results = [declared.get(name) or helper.make_empty_tensor_value_info(name) for name in wanted]
        for field, entries in ((graph.node, kept[::-1]), (graph.input, inputs), (graph.output, results)):
            del field[:]
            field.extend(entries)
    if any_shape and any(_misfits(value, feed[value.name]) for value in graph.input if value.name in feed):
        del graph.value_info[:]
        for value in (*graph.input, *graph.output):
            if value.type.HasField("tensor_type") and (value.name in feed or value.name in wanted):
                value.type.tensor_type.ClearField("shape")


def _misfits(value: Any, array: Any) -> bool:
    return any(0 < dim.dim_value != size for dim, size in zip(value.type.tensor_type.shape.dim, array.shape))


def _reads(node: Any) -> set[str]:
    graphs = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
    inner = [_reads(each) for graph in graphs for each in graph.node]
    return set(node.input).union(*inner, *[{value.name for value in graph.output} for graph in graphs])
