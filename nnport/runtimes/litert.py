"""LiteRT, which runs TFLite files."""

from pathlib import Path
from typing import Any

import numpy as np

from nnport.formats.tflite import IDENTIFIER
from nnport.frontends.tflite import TFLiteParser
from nnport.runtimes.runtime import Feed, Interface, Job, Port, Runtime


class LiteRT(Runtime):
    title, module, package = "LiteRT", "ai_edge_litert", "ai-edge-litert"

    def load(self, path: Path) -> None:
        content = path.read_bytes()
        own = TFLiteParser(self.job.signature).parse_object(content)
        self._detectors = [(op.attrs, [t.name for t in op.outputs]) for op in own.find("TFLite_Detection_PostProcess")]
        content, self._fed, self._fetched = _cut(content, own, self.job)
        self._lite = self.interpreter(content)

    def interpreter(self, content: bytes) -> Any:
        try:
            return allocated(content, "BUILTIN_REF" if self.job.other_kernels else "BUILTIN")
        except RuntimeError:  # The default delegate fails on some models, and only it has MediaPipe's custom operators.
            return allocated(content, "BUILTIN" if self.job.other_kernels else "BUILTIN_WITHOUT_DEFAULT_DELEGATES")

    def run(self, feed: Feed) -> Feed:
        lite = self._lite
        details = dict(zip(self._fed, lite.get_input_details()))
        resized = [name for name in details if name in feed and tuple(details[name]["shape"]) != feed[name].shape]
        for name in resized:
            lite.resize_tensor_input(details[name]["index"], feed[name].shape)
        if resized:
            lite.allocate_tensors()
        for name in details.keys() & feed.keys():
            lite.set_tensor(details[name]["index"], feed[name])
        lite.invoke()
        results = {n: lite.get_tensor(each["index"]) for n, each in zip(self._fetched, lite.get_output_details())}
        for attrs, (*lists, count) in self._detectors:  # Behind the detections, it leaves what its memory held.
            rows = 1 if attrs.get("use_regular_nms") else attrs.get("max_classes_per_detection", 1)
            for name in results.keys() & lists if count in results else ():
                results[name][:, rows * int(results[count].item()) :] = 0
        return results

    def interface(self) -> Interface:
        inputs, outputs = self._lite.get_input_details(), self._lite.get_output_details()
        return Interface(list(map(_port, self._fed, inputs)), list(map(_port, self._fetched, outputs)))


def allocated(content: bytes, kernels: str) -> Any:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    lite = Interpreter(model_content=content, experimental_op_resolver_type=OpResolverType[kernels])
    lite.allocate_tensors()
    return lite


def _port(name: str, details: Any) -> Port:
    shape = tuple(None if size < 0 else int(size) for size in details["shape_signature"])
    return Port((name,), np.dtype(details["dtype"]), shape)


def _cut(content: bytes, own: Any, job: Job) -> tuple[bytes, list[str], list[str]]:
    """A model whose first subgraph has the job's inputs and outputs, and their names in order.

    `own` is the parsed graph, which numbers missing and repeated names.
    """
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(content)
    chosen = [s.subgraphIndex for s in model.signatureDefs or () if s.signatureKey.decode() == job.signature]
    graph = model.subgraphs[0] = model.subgraphs[chosen[0] if chosen else 0]
    names = list(enumerate((tensor.name or b"").decode(errors="replace") for tensor in graph.tensors))
    index = {f"{name}#{at}": at for at, name in names} | {name: at for at, name in reversed(names)}
    own_inputs = dict(zip([tensor.name for tensor in own.plain_inputs], map(int, graph.inputs)))
    own_outputs = dict(zip([tensor.name for tensor in own.plain_outputs], map(int, graph.outputs)))
    index |= own_inputs | own_outputs
    fed = list(own_inputs | {name: index[name] for name in job.inputs})
    fetched = [name for name in job.outputs if name in index] or list(own_outputs)
    if not any(chosen) and fed == list(own_inputs) and fetched == list(own_outputs):
        return content, fed, fetched

    graph.inputs, graph.outputs = [index[name] for name in fed], [index[name] for name in fetched]
    needed, kept = set(graph.outputs) - set(graph.inputs), []
    for operator in reversed(graph.operators):
        results = [] if operator.outputs is None else list(operator.outputs)
        if not results or needed.intersection(results):
            kept.append(operator)
            needed |= set(() if operator.inputs is None else operator.inputs) - set(graph.inputs)
    graph.operators, model.signatureDefs = kept[::-1], None
    builder = flatbuffers.Builder(len(content))
    builder.Finish(model.Pack(builder), file_identifier=IDENTIFIER)
    return bytes(builder.Output()), fed, fetched
