"""The shared check: run a model in its own runtime, convert it, and compare what both targets' runtimes compute.

check("g (float[2] x) => (float[2] y) { y = Relu(x) }")
check(tflite_bytes, [x], atol=1)
check_tf(tf.math.floordiv, ints(3), ints(3, low=1), dynamic=True)
"""

import tempfile
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import onnx

import nnport
from nnport.converter.conversion import core_graph
from nnport.converter.options import Options

TARGETS = ("onnx", "openvino")
SUFFIXES = {"onnx": ".onnx", "openvino": ".xml"}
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


# The runtimes. Each loader gives a function from inputs by name to the list of outputs.


def load_onnx(model, optimize=True):
    """`model` is a path or a ModelProto. The function ignores inputs that the model does not have."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model.SerializeToString() if isinstance(model, onnx.ModelProto) else model, options)
    names = {port.name for port in (*session.get_inputs(), *session.get_overridable_initializers())}
    return lambda feeds: session.run(None, {name: value for name, value in feeds.items() if name in names})


def load_openvino(path):
    """The function keeps the model's state from call to call."""
    import openvino as ov

    core, request = ov.Core(), None
    model = core.read_model(path)
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}

    def run(feeds):
        nonlocal request
        values = [next(feeds[name] for name in port.get_names() if name in feeds) for port in model.inputs]
        if request is None:
            for port, value in zip(model.inputs, values):
                if port.partial_shape.rank.is_dynamic:  # The CPU plugin needs every rank.
                    model.reshape({port: ov.PartialShape([-1] * value.ndim)})
            request = core.compile_model(model, "CPU", settings).create_infer_request()
        return [np.array(each) for each in request.infer(dict(enumerate(values))).to_tuple()]

    return run


def load(path):
    return load_openvino(path) if Path(path).suffix == ".xml" else load_onnx(path)


def load_tensorflow(graph_def, outputs):
    import tensorflow as tf

    config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    session = tf.compat.v1.Session(graph=graph, config=config)
    return lambda feeds: session.run([name if ":" in name else f"{name}:0" for name in outputs], feeds)


def load_litert(model, kernels=DEFAULT):
    """`model` is the file's bytes. The function keeps the model's state from call to call."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    lite = Interpreter(model_content=bytes(model), experimental_op_resolver_type=OpResolverType[kernels])
    allocated = False

    def run(feeds):
        nonlocal allocated
        for detail in lite.get_input_details():
            if tuple(detail["shape"]) != feeds[detail["name"]].shape:
                lite.resize_tensor_input(detail["index"], feeds[detail["name"]].shape)
                allocated = False
        if not allocated:
            lite.allocate_tensors()
            allocated = True
        for detail in lite.get_input_details():
            lite.set_tensor(detail["index"], feeds[detail["name"]])
        lite.invoke()
        return [lite.get_tensor(detail["index"]) for detail in lite.get_output_details()]

    return run


def convolution_kernels(path):
    """How many convolutions a runtime computes on integers and on floats, once it has optimized the model."""
    if path.suffix == ".onnx":
        import onnxruntime as ort

        settings = ort.SessionOptions()
        settings.optimized_model_filepath, settings.log_severity_level = str(path.with_suffix(".optimized.onnx")), 4
        ort.InferenceSession(path, settings)
        nodes = onnx.load(settings.optimized_model_filepath).graph.node
        found = [node.op_type == "QLinearConv" for node in nodes if node.op_type.endswith("Conv")]
    else:
        import openvino as ov

        nodes = [node.get_rt_info() for node in ov.Core().compile_model(path, "CPU").get_runtime_model().get_ops()]
        found = [each["runtimePrecision"] in ("u8", "i8") for each in nodes if each["layerType"] == "Convolution"]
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
    graph = core_graph(source, Options.of(options))
    graph.validate()
    if not all(isinstance(feed, dict) for feed in feeds) or not feeds:
        inputs = (graph if want else nnport.parse(source)).plain_inputs
        feeds = [_by_name(feed, inputs) for feed in feeds or [list(map(_generated, inputs, range(len(inputs))))]]
    references = {"": want}
    if want is None:
        runs = _load_source(source, [tensor.name for tensor in graph.plain_outputs], kernels)
        references = {name: list(map(run, feeds)) for name, run in runs.items()}
    for target in targets:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model" + SUFFIXES[target])
            nnport.save(graph, path, opset=opset if target == "onnx" else None)
            if target == "onnx":
                onnx.checker.check_model(path, full_check=True)
            run, state, results = load(path), {}, []
            for feed in feeds:
                got = run(feed | state)
                if target == "onnx" and graph.states:
                    state = {each.input.name: value for each, value in zip(graph.states, got[-len(graph.states) :])}
                    got = got[: -len(graph.states)]
                results.append(got)
            for name, wanted in references.items():
                assert_close(results, list(map(list, wanted)), rtol, atol, f"{target} {name}")
    return graph


def check_tf(function, *arrays, dynamic=False, **keywords):
    """`check` for a TensorFlow function on these arrays."""
    graph_def, outputs = tf_graph(function, *arrays, dynamic=dynamic)
    return check(graph_def, {f"x{i}:0": np.asarray(a) for i, a in enumerate(arrays)}, outputs=outputs, **keywords)


def _by_name(feed, inputs):
    return feed if isinstance(feed, dict) else {t.name: np.asarray(a) for t, a in zip(inputs, feed, strict=True)}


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
