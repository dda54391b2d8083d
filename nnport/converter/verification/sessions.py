"""Each runtime behind one interface. Only the worker process imports this, so a runtime's crash stays there."""

import functools
import json
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nnport.converter.verification.runtimes import Interface, Job, Port
from nnport.converter.verification.side_effects import disarm

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


class Session(NamedTuple):
    interface: Interface
    run: Callable[[dict[str, Any]], dict[str, Any]]  # It gives those of the job's outputs that the model has.


def _fed(job: Job) -> list[str]:
    return list(job.feeds[0]) if job.feeds else []


def open_onnx(job: Job) -> Session:
    import onnx
    import onnxruntime as ort

    from nnport.converter.verification.surgery import cut_onnx

    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(job.path.parent))
    if job.other_kernels:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    is_text = job.path.suffix in (".onnxtxt", ".onnxtext", ".onnxjson")
    model = onnx.load(job.path, None if is_text else "protobuf", load_external_data=False)
    states = _onnx_states(model)
    untouched = model.SerializeToString()
    if job.feeds:
        cut_onnx(model, job.feeds[0], [*job.outputs, *states.values()], job.is_source)
    edited = model.SerializeToString()
    whole = edited == untouched and not is_text
    session = ort.InferenceSession(job.path if whole else edited, options, providers=["CPUExecutionProvider"])
    accepted = {port.name for port in (*session.get_inputs(), *session.get_overridable_initializers())}
    names = [port.name for port in session.get_outputs()]
    carried: dict[str, Any] = {}

    def run(feed: dict[str, Any]) -> dict[str, Any]:
        results = dict(zip(names, session.run(None, {n: v for n, v in (carried | feed).items() if n in accepted})))
        carried.update({state: results[output] for state, output in states.items()})
        return results

    def port(value: Any) -> Port:
        tensor = value.type.tensor_type
        dims = [dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type) if tensor.elem_type else None
        return Port((value.name,), dtype, tuple(dims) if tensor.HasField("shape") else None)

    required = {each.name for each in session.get_inputs()}
    inputs = [port(value) for value in model.graph.input if value.name in required]
    outputs = [port(value) for value in model.graph.output if value.name not in states.values()]
    return Session(Interface(inputs, outputs), run)


def _onnx_states(model: Any) -> dict[str, str]:
    """The output that gives each state's next value."""
    from nnport.formats.onnx_metadata import STATES_KEY

    return dict(next((json.loads(entry.value) for entry in model.metadata_props if entry.key == STATES_KEY), ()))


def open_openvino(job: Job) -> Session:
    import openvino as ov

    core = ov.Core()
    model = core.read_model(job.path)

    def port(each: Any) -> Port:
        shape = each.partial_shape
        dims = None if shape.rank.is_dynamic else tuple(dim.get_length() if dim.is_static else None for dim in shape)
        return Port(tuple(sorted(each.get_names())), each.element_type.to_dtype(), dims)

    interface = Interface(list(map(port, model.inputs)), list(map(port, model.outputs)))

    @functools.cache
    def request_for(*ranks: int) -> Any:
        """The CPU plugin needs every rank."""
        ranked = model.clone()
        for each, rank in zip(ranked.inputs, ranks):
            if each.partial_shape.rank.is_dynamic:
                ranked.reshape({each: ov.PartialShape([-1] * rank)})
        # Left alone, the plugin computes every model in bfloat16 where the processor can.
        return core.compile_model(ranked, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}).create_infer_request()

    def run(feed: dict[str, Any]) -> dict[str, Any]:
        values = [next(feed[name] for name in each.names if name in feed) for each in interface.inputs]
        request = request_for(*[value.ndim for value in values])
        results = request.infer(dict(enumerate(values))).to_tuple()
        return {name: np.array(value) for each, value in zip(interface.outputs, results) for name in each.names}

    return Session(interface, run)


def open_litert(job: Job) -> Session:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    from nnport.converter.verification.surgery import cut_tflite

    content, fed, fetched = cut_tflite(job.path.read_bytes(), _fed(job), job.outputs, job.signature)

    def allocated(kernels: str) -> Any:
        lite = Interpreter(model_content=content, experimental_op_resolver_type=OpResolverType[kernels])
        lite.allocate_tensors()
        return lite

    try:
        lite = allocated("BUILTIN_REF" if job.other_kernels else "BUILTIN")
    except RuntimeError:  # The default delegate fails on some models, and only it has MediaPipe's custom operators.
        lite = allocated("BUILTIN" if job.other_kernels else "BUILTIN_WITHOUT_DEFAULT_DELEGATES")

    def run(feed: dict[str, Any]) -> dict[str, Any]:
        details = dict(zip(fed, lite.get_input_details()))
        resized = [name for name in details if name in feed and tuple(details[name]["shape"]) != feed[name].shape]
        for name in resized:
            lite.resize_tensor_input(details[name]["index"], feed[name].shape)
        if resized:
            lite.allocate_tensors()
        for name in details.keys() & feed.keys():
            lite.set_tensor(details[name]["index"], feed[name])
        lite.invoke()
        return {name: lite.get_tensor(each["index"]) for name, each in zip(fetched, lite.get_output_details())}

    def ports(names: Sequence[str], details: Sequence[Any]) -> list[Port]:
        dims = [tuple(None if size < 0 else int(size) for size in each["shape_signature"]) for each in details]
        return [Port((name,), np.dtype(each["dtype"]), shape) for name, each, shape in zip(names, details, dims)]

    return Session(Interface(ports(fed, lite.get_input_details()), ports(fetched, lite.get_output_details())), run)


def _tensorflow_session(job: Job, load: Callable[[Any], dict[str, dict[str, str]]]) -> Session:
    """`load` fills a session's graph, and gives the tensors' names for a signature's "inputs" and "outputs"."""
    import tensorflow as tf

    config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
    config.graph_options.rewrite_options.disable_meta_optimizer = not job.other_kernels
    session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
    with session.graph.as_default():
        keys = load(session)

    def tensor(name: str, side: str) -> Any:
        try:
            return session.graph.get_tensor_by_name(keys[side].get(name, name))
        except (KeyError, ValueError):
            return None

    found = {name: tensor(name, "outputs") for name in job.outputs}
    fetches = {n: t for n, t in found.items() if t is not None and t.dtype.is_numpy_compatible}
    return Session(
        Interface([], []),
        lambda feed: session.run(fetches, {tensor(name, "inputs"): value for name, value in feed.items()}),
    )


def open_graphdef(job: Job) -> Session:
    import tensorflow as tf
    from google.protobuf import message, text_format

    graph_def = tf.compat.v1.GraphDef()
    try:
        graph_def.ParseFromString(job.path.read_bytes())
    except message.DecodeError:
        text_format.Parse(job.path.read_text(encoding="utf-8-sig"), graph_def := tf.compat.v1.GraphDef())
    disarm(graph_def)
    fed = {name.rpartition(":")[0] for name in _fed(job)}
    for node in graph_def.node:  # The options may have given an input another shape.
        node.attr.pop("_output_shapes", None)
        if node.op == "Placeholder" and node.name in fed:
            node.attr.pop("shape", None)

    def load(_: Any) -> dict[str, dict[str, str]]:
        tf.import_graph_def(graph_def, name="")
        return {"inputs": {}, "outputs": {}}

    return _tensorflow_session(job, load)


def open_saved_model(job: Job) -> Session:
    from tensorflow.python.saved_model import loader_impl

    folder = str(job.path if job.path.is_dir() else job.path.parent)
    loader = loader_impl.SavedModelLoader(folder)
    graphs = loader.saved_model.meta_graphs
    meta = next((each for each in graphs if "serve" in each.meta_info_def.tags), graphs[0])
    disarm(meta.graph_def)

    def load(session: Any) -> dict[str, dict[str, str]]:
        signatures = loader.load(session, meta.meta_info_def.tags).signature_def
        public = sorted(name for name in signatures if not name.startswith("__"))
        signature = signatures[job.signature or ("serving_default" if "serving_default" in public else public[0])]
        return {side: {k: v.name for k, v in getattr(signature, side).items()} for side in ("inputs", "outputs")}

    return _tensorflow_session(job, load)


def open_keras(job: Job) -> Session:
    import tensorflow as tf

    from nnport.frontends.tensorflow import keras_files

    model = keras_files.load_model(job.path)

    def run(feed: dict[str, Any]) -> dict[str, Any]:
        values = [feed[name] for name in keras_files.input_names(model)] if len(feed) > 1 else next(iter(feed.values()))
        results = model(values, training=False)
        named = results if isinstance(results, dict) else dict(zip(job.outputs, tf.nest.flatten(results)))
        return {name: np.asarray(value) for name, value in named.items()}

    return Session(Interface([], []), run)


OPENERS: dict[str, Callable[[Job], Session]] = {
    "graphdef": open_graphdef,
    "keras": open_keras,
    "onnx": open_onnx,
    "openvino": open_openvino,
    "saved_model": open_saved_model,
    "tflite": open_litert,
}
