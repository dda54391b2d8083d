"""The shared check: run a model in its own runtime, convert it, and compare what the targets' runtimes compute.

check("g (float[2] x) => (float[2] y) { y = Relu(x) }")
check(tflite_bytes, [x], atol=1)
check_tf(tf.math.floordiv, ints(3), ints(3, low=1), dynamic=True)
"""

import re
import tempfile
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import onnx

import nnport
from nnport.backends.registry import target_for
from nnport.ir import shapes
from nnport.runtimes.litert import LiteRT
from nnport.runtimes.onnxruntime import OnnxRuntime
from nnport.runtimes.openvino import OpenVino
from nnport.runtimes.runtime import Job
from nnport.runtimes.tensorflow import TensorFlow
from tests import judge

WITH_OPEN_SIZES = ("onnx", "openvino", "tflite")
TARGETS = (*WITH_OPEN_SIZES, "c")
SUFFIXES = {"onnx": ".onnx", "openvino": ".xml", "tflite": ".tflite", "c": ".c"}
# The reasons for which a target's page says that a model is refused.
LIMITS = {
    "tflite": r"float64|uint64|string|no (sequence|optional|map|sparse) values",
    "c": r"generated C has no|only known at run time|must be a constant|random numbers|different shapes|their shapes",
}
# LiteRT's kernel sets: the default, in which XNNPACK takes what it can, and the one without a delegate.
DEFAULT, PLAIN = "BUILTIN", "BUILTIN_WITHOUT_DEFAULT_DELEGATES"


def _random(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def floats(*shape, low=-1.0, high=1.0, seed=0, dtype=np.float32):
    """Seeded values. The same arguments give the same array, so vary `seed` for a second one."""
    return np.asarray(_random(shape, seed).uniform(low, high, shape), dtype)


def ints(*shape, low=-9, high=9, seed=0, dtype=np.int32):
    return np.asarray(_random(shape, seed).integers(low, high, shape, endpoint=True), dtype)


def ops(graph):
    """How often each operator occurs, in subgraphs too."""
    return Counter(operation.op_type for operation in graph.walk())


# The runtimes, in this process. Each loader gives a function from inputs by name to the list of outputs.


def load(path):
    """A converted file in its target's runtime. The function keeps the model's state from call to call."""
    return _listing(target_for(Path(path)).runtime(Job(Path(path))))


def run_converted(done, feeds):
    """A conversion's outputs for each feed: from the judge if there is one, unless the file needs a newer runtime."""
    path = Path(done.files[0])
    if not judge.PYTHON or done.needs or path.suffix not in judge.RUNTIMES:
        return list(map(load(path), feeds))
    names = [port.names[0] for port in target_for(path).runtime(Job(path)).interface().outputs]
    return [list(map(results.get, names)) for results in judge.run(path, feeds)]


def _listing(runtime):
    names = [port.names[0] for port in runtime.interface().outputs]
    return lambda feed: list(map(runtime.run(feed).get, names))


def _loaded(runtime, model, **job):
    """`model` is a path, a proto or a file's bytes."""
    if isinstance(model, str | Path):
        return runtime(Job(Path(model), **job))
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(model.SerializeToString() if hasattr(model, "SerializeToString") else model)
        return runtime(Job(Path(file.name), **job))


def load_onnx(model, optimize=True):
    """The function ignores inputs that the model does not have, and gives the state's next values too."""
    runtime = _loaded(OnnxRuntime, model, other_kernels=not optimize)
    return lambda feed: list(runtime.run(feed).values())


def load_tensorflow(graph_def, outputs):
    names = [name if ":" in name else f"{name}:0" for name in outputs]
    runtime = _loaded(TensorFlow, graph_def, outputs=names, other_kernels=True)
    return lambda feed: list(map(runtime.run(feed).__getitem__, names))


def load_litert(model, kernels=DEFAULT):
    class WithKernels(LiteRT):
        def interpreter(self, content):
            return self._allocated(content, kernels)

    return _listing(_loaded(WithKernels, bytes(model)))


def executed_layers(path):
    """What OpenVINO says of each kernel that it runs for an IR."""
    return [node.get_rt_info() for node in OpenVino(Job(path)).compile().get_runtime_model().get_ops()]


def executed_nodes(path):
    """Those that onnxruntime runs, once it has optimized the model."""
    import onnxruntime as ort

    settings = ort.SessionOptions()
    settings.optimized_model_filepath, settings.log_severity_level = str(path.with_suffix(".optimized.onnx")), 4
    ort.InferenceSession(path, settings)
    return onnx.load(settings.optimized_model_filepath).graph.node


def convolution_kernels(path):
    """How many convolutions a runtime computes on integers and on floats, once it has optimized the model."""
    if path.suffix == ".onnx":
        nodes = executed_nodes(path)
        found = [node.op_type == "QLinearConv" for node in nodes if node.op_type.endswith("Conv")]
    else:
        layers = [each for each in executed_layers(path) if each["layerType"] == "Convolution"]
        found = [each["runtimePrecision"] in ("u8", "i8") for each in layers]
    return Counter("integer" if each else "float" for each in found)


# Building sources


def onnx_model(text, opset=18, **constants):
    """A model from ONNX's text syntax, in which the header is optional and each keyword is an initializer."""
    header = "" if text.lstrip().startswith("<") else f'<ir_version: 10, opset_import: ["": {opset}]>'
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items())
    return model


def tf_graph(function, *arrays, dynamic=False):
    """The GraphDef of `function` on placeholders x0, x1, ... like the arrays, and its outputs' names y0:0, y1:0, ...

    `dynamic` is True to leave every size open, or the axes to leave open.
    """
    import tensorflow as tf

    def shape(array):
        axes = range(array.ndim) if dynamic is True else dynamic or ()
        return [None if axis in axes else size for axis, size in enumerate(array.shape)]

    with tf.Graph().as_default() as graph:
        inputs = [tf.compat.v1.placeholder(a.dtype, shape(a), f"x{i}") for i, a in enumerate(map(np.asarray, arrays))]
        results = tf.nest.flatten(function(*inputs))
        outputs = [tf.identity(result, f"y{index}").name for index, result in enumerate(results)]
    return graph.as_graph_def(), outputs


# Checking


def assert_close(got, want, rtol=1e-4, atol=1e-5, where=""):
    """Types and shapes must be equal. Integers must be too, unless `atol` is at least 1."""
    if isinstance(want, list):
        assert len(got) == len(want), where
        for index, pair in enumerate(zip(got, want)):
            assert_close(*pair, rtol, atol, f"{where} [{index}]")
        return
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), where
    if want.dtype.kind in "OUSb" or (want.dtype.kind in "iu" and atol < 1):
        np.testing.assert_array_equal(got, want, where)
    else:
        rtol = 0 if want.dtype.kind in "iu" else rtol
        np.testing.assert_allclose(got.astype(np.float64), want.astype(np.float64), rtol, atol, err_msg=where)


def transformed(source, **options):
    """The core graph that a conversion gives to its target."""
    with tempfile.TemporaryDirectory() as folder:
        return nnport.parse(nnport.convert(source, Path(folder, "graph.pkl"), **options).files[0])


def check(
    source, *feeds, want=None, targets=TARGETS, kernels=(DEFAULT, PLAIN), rtol=1e-4, atol=1e-5, opset=None, **options
):
    """Convert a source to each target and compare the runtimes on each feed. Returns the transformed core graph.

    The source is ONNX text, a ModelProto, a GraphDef or TFLite bytes. A feed is a list of arrays or a dict by name;
    with none, inputs are generated. For any other source (a path, a UGraph), or where the options change the
    interface, `want` gives the source runtime's outputs for each feed. A TFLite source runs with each of LiteRT's
    `kernels`. Other keywords are those of `nnport.convert`.
    """
    source = onnx_model(source) if isinstance(source, str) else source
    graph = transformed(source, **options)
    if not all(isinstance(feed, dict) for feed in feeds) or not feeds:
        inputs = (graph if want else nnport.parse(source)).plain_inputs
        feeds = [by_name(feed, inputs) for feed in feeds or [generated_feed(inputs)]]
    references = {"": want}
    if want is None:
        runs = _load_source(source, [tensor.name for tensor in graph.plain_outputs], kernels)
        references = {name: list(map(run, feeds)) for name, run in runs.items()}
    for target in targets:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model" + SUFFIXES[target])
            fed = feeds
            try:
                if target == "c" and not all(shapes.is_static(x.shape) for x in graph.plain_inputs):
                    fed = feeds[:1]
                    done = nnport.convert(graph, path, inputs=sizes_of(graph, feeds[0]))
                else:
                    done = nnport.convert(source, path, opset=opset if target == "onnx" else None, **options)
            except nnport.NnportError as refusal:
                if len(targets) > 1 and is_beyond(target, refusal):
                    continue
                raise
            if target == "onnx":
                onnx.checker.check_model(path, full_check=True)
            results = run_converted(done, fed)
            for name, wanted in references.items():
                assert_close(results, list(map(list, wanted[: len(fed)])), rtol, atol, f"{target} {name}")
    return graph


def sizes_of(graph, feed):
    """What --inputs takes, to give a graph the sizes of this feed."""
    return {x.name: list(np.shape(feed[x.name])) for x in graph.plain_inputs}


def is_beyond(target, refusal):
    rows = getattr(refusal, "rows", [[str(refusal)]])
    return target in LIMITS and all(re.search(LIMITS[target], reason) for *_, reason in rows)


def check_tf(function, *arrays, dynamic=False, **keywords):
    """`check` for a TensorFlow function on these arrays. With open sizes, C would only repeat the fixed ones."""
    keywords.setdefault("targets", WITH_OPEN_SIZES if dynamic else TARGETS)
    graph_def, outputs = tf_graph(function, *arrays, dynamic=dynamic)
    return check(graph_def, {f"x{i}:0": np.asarray(a) for i, a in enumerate(arrays)}, outputs=outputs, **keywords)


def by_name(feed, inputs):
    return feed if isinstance(feed, dict) else {t.name: np.asarray(a) for t, a in zip(inputs, feed, strict=True)}


def generated_feed(inputs):
    return [_generated(tensor, seed) for seed, tensor in enumerate(inputs)]


def _generated(tensor, seed):
    shape = [dim if isinstance(dim, int) else 3 for dim in tensor.dims]
    if tensor.dtype.kind == "f":
        return floats(*shape, low=-3, high=3, seed=seed, dtype=tensor.dtype)
    if tensor.dtype.kind == "b":
        return ints(*shape, low=0, high=1, seed=seed, dtype=bool)
    limits = np.iinfo(tensor.dtype)
    low, high = (limits.min, limits.max) if limits.bits <= 16 else (0, 9)
    return ints(*shape, low=low, high=high, seed=seed, dtype=tensor.dtype)


def _load_source(source, outputs, kernels):
    if isinstance(source, bytes):
        return {each: load_litert(source, each) for each in kernels}
    is_onnx = isinstance(source, onnx.ModelProto)
    return {"": load_onnx(source, optimize=False) if is_onnx else load_tensorflow(source, outputs)}
