"""One signature of a SavedModel, TF1 or TF2, as a graph whose variables carry their saved values."""

import functools
import re
from pathlib import Path
from typing import Any

from nnport.errors import NnportError, UsageError, did_you_mean, log
from nnport.frontends.tensorflow import files, sniffing
from nnport.frontends.tensorflow.checkpoint import Checkpoint
from nnport.frontends.tensorflow.decoding import dtype_of, shape_of
from nnport.frontends.tensorflow.ends import find_ends
from nnport.frontends.tensorflow.graph_def import GraphReader, Scope, expecting_sound_nodes
from nnport.frontends.tensorflow.structure import editing, functions, guards, tables, variables
from nnport.ir import Constant, TensorInfo, UGraph

_DEFAULT_SIGNATURES = ("serving_default", "default")  # TF Serving's and TF Hub's.
_INITIALIZER = "__saved_model_init_op"
_INITIALIZER_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")


def read_saved_model(path: Path, signature: str | None) -> UGraph:
    file = sniffing.saved_model_in(path) if path.is_dir() else path
    if file is None:
        raise NnportError("this folder is not a SavedModel: it has no saved_model.pb.")
    saved, mapped = files.load("SavedModel", file)
    if not saved.meta_graphs:
        raise NnportError("this is not a SavedModel, or it is one without a graph.")
    meta_graph = min(saved.meta_graphs, key=lambda each: _preference(each.meta_info_def.tags))
    reader = GraphReader(meta_graph.graph_def, mapped)
    name = file.absolute().parent.name
    with expecting_sound_nodes():
        if meta_graph.signature_def or signature is not None:
            graph = _entry_point(reader, _choose(meta_graph, signature), name)
        else:  # Only TF1 writes none at all, and there the graph is the model.
            graph = reader.read(name).graph
            find_ends(graph)
        if graph.find(*variables.VARIABLES, *tables.TABLES):
            _load(graph, reader, meta_graph, Checkpoint(file))
        if graph.find(*editing.CALLS) and not graph.find(*guards.OPERATORS):
            functions.flatten(graph)  # A TF2 model is one call, and users cut at the tensors inside it.
    return graph


def _preference(tags: Any) -> tuple[bool, int]:
    """The graph for serving, and of those the one for no special device."""
    return "serve" not in tags, len(tags)


def _choose(meta_graph: Any, wanted: str | None) -> Any:
    signatures = {entry.key: entry.value for entry in meta_graph.signature_def if not entry.key.startswith("__")}
    names = sorted(signatures)
    if not names:
        raise NnportError(
            "the SavedModel has no signature. Save it with one: tf.saved_model.save(..., signatures=...)."
        )
    if wanted is None:
        wanted = names[0] if len(names) == 1 else next((name for name in _DEFAULT_SIGNATURES if name in names), None)
        if wanted is None:
            raise NnportError(f"the SavedModel has several signatures. Choose with --signature: {', '.join(names)}.")
    elif wanted not in signatures:
        raise UsageError(
            f"There is no signature {wanted!r}.{did_you_mean(wanted, names)} There are: {', '.join(names)}."
        )
    return signatures[wanted]


def _ports(entries: Any) -> dict[str, Any]:
    """By key. A signature has no order, so it is that of the keys, with output_10 after output_9."""
    for entry in entries:
        if not entry.value.name:
            raise NnportError(f"the signature's {entry.key!r} is a sparse or composite tensor, which is not supported.")
    padded = sorted(entries, key=lambda entry: re.sub(r"\d+", lambda digits: digits[0].zfill(20), entry.key))
    return {entry.key: entry.value for entry in padded}


def _entry_point(reader: GraphReader, signature: Any, name: str) -> UGraph:
    inputs, outputs = _ports(signature.inputs), _ports(signature.outputs)
    scope = reader.read(name, reader.needed_by([each.name for each in (*inputs.values(), *outputs.values())]))
    graph, others = scope.graph, list(scope.graph.inputs)
    sources = {key: scope.tensor(port.name, f"the signature's {key}") for key, port in outputs.items()}
    results = [TensorInfo(f"{key}_output" if key in inputs else key) for key in outputs]
    for result, source in zip(results, sources.values()):
        editing.alias(graph, result, source)
    for key in sorted(inputs.keys() & outputs.keys()):
        log.warning(f"{key!r} names both an input and an output, so the output is called '{key}_output'.")
    graph.set_outputs(results)
    fed = {key: _feed(scope, key, port) for key, port in inputs.items()}
    graph.inputs = [*fed.values(), *[tensor for tensor in others if tensor.uses]]
    return graph


def _feed(scope: Scope, key: str, port: Any) -> TensorInfo:
    """An input in the place of a tensor, which need not be a placeholder."""
    tensor = scope.tensor(port.name, f"the signature's {key}")
    shape = tensor.shape
    if shape is None and port.HasField("tensor_shape"):
        shape = shape_of(port.tensor_shape)
    fed = TensorInfo(key, dtype_of(port.dtype) if port.dtype else tensor.dtype, shape)
    scope.graph.redirect(tensor, fed)
    return fed


def _load(graph: UGraph, reader: GraphReader, meta_graph: Any, checkpoint: Checkpoint) -> None:
    """Give each variable and table what TensorFlow would put into it on loading the model."""
    value_of = functools.partial(_loaded_value, checkpoint)
    assigned: dict[tuple[str, str], TensorInfo] = {}
    for roots in ([meta_graph.saver_def.restore_op_name], _initializers(meta_graph)):
        loading = reader.read(nodes=reader.needed_by(roots)).graph
        functions.flatten(loading)
        tables.fill(graph.find(*tables.TABLES), loading, value_of)
        for assignment in loading.find(*variables.ASSIGNMENTS):
            if variable := editing.made_by(editing.origin(assignment.input(0)), *variables.VARIABLES):
                assigned[variables.identity_of(variable)] = assignment.input(1)
    for variable in graph.find(*variables.VARIABLES):
        if source := assigned.get(variables.identity_of(variable)):
            variable.attrs["value"] = value_of(source)
        elif not meta_graph.saver_def.restore_op_name:  # As in TF Hub's modules, where the names are the keys.
            variable.attrs["value"] = checkpoint.value(variable.name)


def _initializers(meta_graph: Any) -> list[str]:
    signatures = [entry.value for entry in meta_graph.signature_def if entry.key == _INITIALIZER]
    collections = [entry.value for entry in meta_graph.collection_def if entry.key in _INITIALIZER_COLLECTIONS]
    names = [entry.value.name for signature in signatures for entry in signature.outputs]
    return names + [name for collection in collections for name in collection.node_list.value]


def _loaded_value(checkpoint: Checkpoint, tensor: TensorInfo) -> Constant | None:
    """The value of a constant, or of what is read from the checkpoint."""
    tensor = editing.origin(tensor)
    restore = editing.made_by(tensor, "RestoreV2")
    if restore is None:
        return editing.constant_of(tensor)
    index = restore.outputs.index(tensor)
    names, parts = editing.constant_value(restore.input(1)), editing.constant_value(restore.input(2))
    if names is None or parts is None or index >= min(names.size, parts.size):
        return None
    return checkpoint.value(str(names.flat[index]), str(parts.flat[index]))
