"""Small ONNX files, and damaging them."""

import contextlib

import onnx
from onnx.numpy_helper import from_array, to_array

from tests.harness import onnx_model


def saved(text, name="source.onnx", **constants):
    onnx.save(onnx_model(text, **constants), name)
    return name


@contextlib.contextmanager
def edited(path, result="damaged.onnx"):
    """A file's graph, which is then saved under another name."""
    model = onnx.load(path)
    yield model.graph
    onnx.save(model, result)


def with_changed_weights(path, shape, change):
    """The first constant of this shape, in any order of its axes, and in whichever subgraph."""
    with edited(path) as graph:
        graphs = [graph, *[each.g for node in graph.node for each in node.attribute if each.HasField("g")]]
        tensor = next(t for each in graphs for t in each.initializer if sorted(t.dims) == sorted(shape))
        tensor.CopyFrom(from_array(change(to_array(tensor)), tensor.name))
    return "damaged.onnx"


def swapping(size, first=0):
    """A change in which two neighbours along the axis of this size trade places."""

    def change(weights):
        order = [*range(first), first + 1, first, *range(first + 2, size)]
        return weights.take(order, weights.shape.index(size))

    return change
