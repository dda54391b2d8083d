"""Giving each of the model's outputs a layer of its own. A port that several share keeps only one of their names."""

from nnport.backends.openvino.layers import add_layer, convert, shape_of
from nnport.backends.openvino.narrowing import WIDE_TYPES
from nnport.ir import Builder, Constant, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.traversal import source_of


def value_of(tensor: TensorInfo) -> TensorInfo | Constant:
    """What a tensor holds: the same for an Identity and its input, and for equal constants."""
    tensor = source_of(tensor, ["Identity"])
    return tensor if tensor.constant is None else tensor.constant


def passes_through(output: TensorInfo) -> bool:
    """Whether an output shares the port of a 64-bit input, with all its names: any layer would keep only 32 bits."""
    value = value_of(output)
    return isinstance(value, TensorInfo) and value.producer is None and value.dtype in WIDE_TYPES


def separate_outputs(graph: UGraph) -> None:
    names: dict[TensorInfo | Constant, str] = {tensor: tensor.name for tensor in graph.inputs}
    for output in sorted(graph.outputs, key=lambda tensor: tensor.made_by("Identity") is not None):
        identity, is_shared = output.made_by("Identity"), names.setdefault(value_of(output), output.name) != output.name
        if identity is not None and is_shared and not passes_through(output):
            graph.redirect(output, _copy(Builder(graph, identity.origin), identity.input(0)))
            graph.erase(identity)


def _copy(b: Builder, x: TensorInfo) -> TensorInfo:
    """The runtime removes it, once it has noted the names."""
    if x.dtype != dtypes.STRING:
        return convert(b, x, x.dtype)
    return add_layer(b, "Reshape", [x, shape_of(b, x)], [x.type], {"special_zero": False})[0]
