"""OpenVINO on an IR that is the source of a conversion, whose tensors go by the names that nnport gives them."""

from typing import Any, ClassVar

from nnport.runtimes.openvino import OpenVino, layer_factory
from nnport.runtimes.runtime import Port


class OpenVinoSource(OpenVino):
    # By default it rounds to 8 bits a cache, and the float activations that meet quantized weights. The file does not.
    settings: ClassVar = {**OpenVino.settings, "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0", "KV_CACHE_PRECISION": "f32"}

    def _find_ports(self) -> None:
        from nnport.frontends.openvino.parser import read_model

        graph, self._caches = read_model(self.job.path), {}
        self._names = {(op.name, index): x.name for op in graph.operations for index, x in enumerate(op.outputs)}
        self._inputs, self._outputs = ([Port((x.name,)) for x in side] for side in (graph.inputs, graph.outputs))
        if self.job.feeds:
            self._cut()

    def _name(self, tensor: Any, place: int) -> str:
        layer = tensor.get_node().get_friendly_name()
        return self._names.get((layer, tensor.get_index())) or super()._name(tensor, place)

    def _cut(self) -> None:
        """Make the model take what is fed, in any shape of that rank, and give what is asked for."""
        import openvino as ov

        job, model, ops = self.job, self._model, layer_factory()
        tensors = {self._name(x, at): x for at, layer in enumerate(model.get_ordered_ops()) for x in layer.outputs()}
        ports = {port.names[0]: each.input_value(0) for port, each in zip(self._outputs, model.get_results())}
        ports |= {port.names[0]: each for port, each in zip(self._inputs, model.inputs)}
        tensors |= ports

        def shown(name: str) -> Any:
            """A port of float16 would round what the layers compute in float32."""
            is_half = name not in ports and tensors[name].get_element_type() == ov.Type.f16
            return ops.convert(tensors[name], "f32") if is_half else tensors[name]

        wanted = [*job.outputs, *(self._inner() if job.other_kernels else ())]
        results = {name: ops.result(shown(name)) for name in wanted if name in tensors}
        parameters = []
        for name, value in job.feeds[0].items():
            shape = tensors[name].get_partial_shape()
            shape = shape if shape.compatible(ov.PartialShape(value.shape)) else ov.PartialShape([-1] * value.ndim)
            parameters.append(ops.parameter(shape, tensors[name].get_element_type()))
            for reader in tensors[name].get_target_inputs():
                reader.replace_source_output(parameters[-1].output(0))
        self._model = ov.Model(list(results.values()), model.get_sinks(), parameters)
        self._model.validate_nodes_and_infer_types()
        self._inputs, self._outputs = ([Port((name,)) for name in side] for side in (job.inputs, results))
