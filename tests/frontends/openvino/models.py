"""Small IRs, which OpenVINO itself writes and runs."""

import importlib
import tempfile
from pathlib import Path

import numpy as np
import openvino as ov
from openvino.utils.node_factory import NodeFactory

from nnport.runtimes.openvino_source import OpenVinoSource
from tests.harness import check

op = importlib.import_module("openvino.opset16")


def layer(kind, *inputs, opset=16, **attrs):
    """Any layer, of any opset. Python's floats are float32."""

    def port(value):
        if isinstance(value, ov.Node | ov.Output):
            return value.output(0) if isinstance(value, ov.Node) else value
        array = np.asarray(value)
        is_literal = array.dtype == float and not isinstance(value, np.ndarray)
        return ov.op.Constant(array.astype(np.float32) if is_literal else array).output(0)

    return NodeFactory(f"opset{opset}").create(kind, list(map(port, inputs)), attrs)


def parameter(like, name="", dynamic=False):
    """`dynamic` is True to leave every size open, or the axes to leave open."""
    axes = range(like.ndim) if dynamic is True else dynamic or ()
    node = op.parameter([-1 if axis in axes else size for axis, size in enumerate(like.shape)], like.dtype, name)
    node.output(0).set_names({name} if name else set())
    return node


def saved(folder, function, *arrays, dynamic=False, half=False):
    """The IR of a function on inputs x0, x1, ... like the arrays. It gives a layer, or a list of layers and ports."""
    parameters = [parameter(np.asarray(each), f"x{index}", dynamic) for index, each in enumerate(arrays)]
    given = function(*parameters)
    nodes = given if isinstance(given, list) else [given]
    sinks = [each for each in nodes if isinstance(each, ov.Node) and each.get_type_name() == "Assign"]
    ports = [port for each in nodes if each not in sinks for port in getattr(each, "outputs", lambda e=each: [e])()]
    path = Path(folder, "source.xml")
    ov.save_model(ov.Model([op.result(port) for port in ports], sinks, parameters), path, compress_to_fp16=half)
    return path


def computed(path, feeds):
    """What OpenVINO gives, call after call."""
    request = ov.Core().compile_model(path, "CPU", dict(OpenVinoSource.settings)).create_infer_request()
    return [[each.copy() for each in request.infer(list(map(np.asarray, feed))).to_tuple()] for feed in feeds]


def check_ir(function, *arrays, dynamic=False, half=False, then=(), targets=("onnx",), **keywords):
    """`check` for the IR of a function, on these arrays and `then` on other feeds."""
    with tempfile.TemporaryDirectory() as folder:
        path, feeds = saved(folder, function, *arrays, dynamic=dynamic, half=half), [arrays, *then]
        return check(path, *feeds, want=computed(path, feeds), targets=targets, **keywords)
