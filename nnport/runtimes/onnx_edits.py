"""Changes to an ONNX model's message that a job asks for. They go by names alone, apart from nnport's own graph."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from nnport.runtimes.runtime import UNFED, Feed

# Where the integer products have their data's zero point, their weights, and the weights' zero point.
_INTEGER_PRODUCTS = dict.fromkeys(["QGemm", "QLinearConv", "QLinearMatMul"], (2, 3, 5))
_INTEGER_PRODUCTS |= dict.fromkeys(["ConvInteger", "MatMulInteger"], (2, 1, 3)) | {"MatMulIntegerToFloat": (4, 1, 5)}


def computed(graph: Any, inputs: Iterable[str]) -> Iterator[str]:
    """The tensors that depend on the inputs."""
    varying = set(inputs)
    for node in graph.node:
        if varying & _reads(node) or node.op_type.startswith("Random"):
            results = list(filter(None, node.output))
            varying.update(results)
            yield from results


def cut(model: Any, feed: Feed, outputs: Sequence[str], is_source: bool) -> bool:
    """Keep only what leads from the fed tensors to those of the outputs that exist."""
    graph = model.graph
    produced = {name for node in graph.node for name in node.output}
    declared = {value.name: value for value in graph.output}
    wanted = [name for name in dict.fromkeys(outputs) if name in produced or name in declared]
    if wanted == list(declared) and not produced & feed.keys():
        return False
    needed, kept = set(wanted) - (feed.keys() if is_source else set()), []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            kept.append(node)
            needed |= _reads(node) - feed.keys()
            node.output[:] = [name + UNFED * (name in feed) for name in node.output]
    inputs = [value for value in graph.input if value.name in needed or value.name in feed or model.ir_version < 4]
    for name in filter(produced.__contains__, feed):
        dtype = helper.np_dtype_to_tensor_dtype(feed[name].dtype)
        inputs.append(helper.make_tensor_value_info(name, dtype, [None] * feed[name].ndim))
    wanted = [name + UNFED * (name in feed and name in produced and not is_source) for name in wanted]
    results = [declared.get(name) or helper.make_empty_tensor_value_info(name) for name in wanted]
    for field, entries in ((graph.node, kept[::-1]), (graph.input, inputs), (graph.output, results)):
        del field[:]
        field.extend(entries)
    return True


def open_shapes(graph: Any, feed: Feed) -> bool:
    """Forget the declared shapes if the feed has others."""
    if not any(_misfits(value, feed[value.name]) for value in graph.input if value.name in feed):
        return False
    del graph.value_info[:]
    for value in (*[each for each in graph.input if each.name in feed], *graph.output):
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    return True


def _misfits(value: Any, array: Any) -> bool:
    return any(0 < dim.dim_value != size for dim, size in zip(value.type.tensor_type.shape.dim, array.shape))


def _reads(node: Any) -> set[str]:
    graphs = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
    inner = [_reads(each) for graph in graphs for each in graph.node]
    return set(node.input).union(*inner, *[{value.name for value in graph.output} for graph in graphs])


def overflowing(graph: Any) -> Iterator[tuple[Any, int, int]]:
    """The products of uint8 data and int8 weights, which x86 without VNNI gets wrong, with those weights' places."""
    signed = {tensor.name for tensor in graph.initializer if tensor.data_type == TensorProto.INT8}
    for node in graph.node:
        if places := _INTEGER_PRODUCTS.get(node.op_type):
            data_zero, weights, zero = ("".join(node.input[at : at + 1]) for at in places)
            if weights in signed and (not zero or zero in signed) and data_zero and data_zero not in signed:
                yield node, *places[1:]


def make_weights_unsigned(graph: Any, folder: Path) -> None:
    """Weights and zero points move by 128, which leaves each product as it is defined."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for number, (node, *places) in enumerate(list(overflowing(graph))):
        node.input.extend([""] * (max(places) + 1 - len(node.input)))
        for at in places:
            signed = numpy_helper.to_array(stored[node.input[at]], str(folder)) if node.input[at] else np.int8(0)
            node.input[at] += f"/unsigned {number}"
            graph.initializer.append(numpy_helper.from_array(np.asarray(signed.view(np.uint8) ^ 128), node.input[at]))
