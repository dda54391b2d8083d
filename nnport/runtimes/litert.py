"""LiteRT, which runs TFLite files."""

from pathlib import Path
from typing import Any

from nnport.runtimes.runtime import Feed, Interface, Port, Runtime, real, stored

_WITHOUT_DELEGATES = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"


class LiteRT(Runtime):
    title, module, package = "LiteRT", "ai_edge_litert", "ai-edge-litert"

    def load(self, path: Path) -> None:
        from nnport.frontends.tflite import TFLiteParser
        from nnport.runtimes import tflite_edits

        content = path.read_bytes()
        own = TFLiteParser(self.job.signature).parse_object(content)
        self._detectors = [(op.attrs, [t.name for t in op.outputs]) for op in own.find("TFLite_Detection_PostProcess")]
        self._inner = dict.fromkeys(tflite_edits.computed(own))
        content, self._fed, self._fetched = tflite_edits.cut(content, own, self.job)
        self._lite = self.interpreter(content)

    def interpreter(self, content: bytes) -> Any:
        """A source runs in whatever way it can: the default delegate fails on some, and only it has MediaPipe's
        custom operators. Any other model has to run as users will run it."""
        first, second = ("BUILTIN_REF", "BUILTIN") if self.job.other_kernels else ("BUILTIN", _WITHOUT_DELEGATES)
        try:
            return self._allocated(content, first)
        except RuntimeError:
            if not (self.job.is_source or self.job.is_plain):
                raise
            return self._allocated(content, second)

    def _allocated(self, content: bytes, kernels: str) -> Any:
        """For the first feed's sizes. Those that the file gives its dynamic dimensions need not fit the model."""
        lite = interpreter_for(content, kernels)
        is_dynamic = any(min(each["shape_signature"], default=0) < 0 for each in lite.get_input_details())
        if self.job.feeds or not is_dynamic:
            self._resize(lite, next(iter(self.job.feeds), {}))
            lite.allocate_tensors()
        return lite

    def _resize(self, lite: Any, feed: Feed) -> None:
        for name, details in zip(self._fed, lite.get_input_details()):
            if name in feed and tuple(details["shape"]) != feed[name].shape:
                lite.resize_tensor_input(details["index"], feed[name].shape)

    def run(self, feed: Feed) -> Feed:
        lite = self._lite
        self._resize(lite, feed)
        lite.allocate_tensors()  # It does nothing unless a size has changed.
        for name, details in zip(self._fed, lite.get_input_details()):
            if name in feed:
                qparams = details["quantization"] if self._is_real(name) else (0, 0)
                lite.set_tensor(details["index"], stored(feed[name], qparams[0], qparams[1], details["dtype"]))
        lite.invoke()
        results = dict(zip(self._fetched, map(self._result, self._fetched, lite.get_output_details())))
        for attrs, (*lists, count) in self._detectors:  # Behind the detections, it leaves what its memory held.
            rows = 1 if attrs.get("use_regular_nms") else attrs.get("max_classes_per_detection", 1)
            for name in results.keys() & lists if count in results else ():
                results[name][:, rows * int(results[count].item()) :] = 0
        return results

    def _result(self, name: str, details: Any) -> Any:
        import numpy as np

        if 0 in details["shape"] and (self.job.is_source or name in self._inner):  # It may not hand such a one out.
            value = np.empty(details["shape"], details["dtype"])
        else:
            value = self._lite.get_tensor(details["index"])
        return real(value, *details["quantization"]) if self._is_real(name) else value

    def _is_real(self, name: str) -> bool:
        """A converted model's inner tensors are given as the numbers that they stand for, as a source has them."""
        return not self.job.is_source and name in self._inner

    def interface(self) -> Interface:
        inputs, outputs = self._lite.get_input_details(), self._lite.get_output_details()
        ports = list(map(_port, self._fed, inputs)), list(map(_port, self._fetched, outputs))
        return Interface(*ports, inner=list(self._inner))


def interpreter_for(content: bytes, kernels: str) -> Any:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    return Interpreter(model_content=content, experimental_op_resolver_type=OpResolverType[kernels])


def _port(name: str, details: Any) -> Port:
    import numpy as np

    shape = tuple(None if size < 0 else int(size) for size in details["shape_signature"])
    return Port((name,), np.dtype(details["dtype"]), shape)
