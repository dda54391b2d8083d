"""A classifier's probabilities as a tensor, for a target that has no maps from classes to them."""

import json
from collections.abc import Sequence

import numpy as np

from nnport.backends.target import Target
from nnport.errors import NnportError, log
from nnport.ir import Array, Builder, OperationInfo, TensorInfo, UGraph
from nnport.ir.analysis.traversal import source_of

CLASSES_KEY = "nnport.classes"  # In JSON: for each such output, by the source's name, the class of each column.
_ZIP_MAP = "ai.onnx.ml.ZipMap"
_MOST_SHOWN = 20

Classes = Sequence[int] | Sequence[str]


def zip_maps(graph: UGraph) -> dict[TensorInfo, OperationInfo]:
    """The outputs that are such maps, with the operations that make them."""
    return {y: op for y in graph.plain_outputs if (op := source_of(y, ["Identity"]).made_by(_ZIP_MAP))}


def unzip(graph: UGraph, target: Target) -> dict[str, Classes]:
    """Give each such output a row for each sample and a column for each class. Returns their classes, by name."""
    found: dict[str, Classes] = {}
    maps = {} if target.has_maps else zip_maps(graph)
    for y, op in maps.items() if maps and not target.writes(_ZIP_MAP) else ():
        classes = found[y.name] = _classes_of(op)
        x = op.input(0)
        rows = Builder(graph, op.origin).Unsqueeze(x, [0]) if len(x.shape or ()) == 1 else x
        graph.redirect(y, rows, spare=y.consumers)  # Only as an output.
        shown = ", ".join([*map(repr, classes[:_MOST_SHOWN]), *["..."] * (len(classes) > _MOST_SHOWN)])
        log.warning(
            "%s output has no maps, so %s is a tensor with a column for each class, in this order: %s. "
            "The metadata entry %s lists them.",
            *(target.name, y.label, shown, CLASSES_KEY),
        )
    if found:
        graph.metadata[CLASSES_KEY] = json.dumps(found)
        graph.prune()
    return found


def _classes_of(op: OperationInfo) -> Classes:
    classes: Classes = op.attrs.get("classlabels_strings") or op.attrs.get("classlabels_int64s") or ()
    if not isinstance(classes, tuple) or {*map(type, classes)} not in ({int}, {str}) or len({*classes}) < len(classes):
        raise NnportError(f"{op.label} must name its classes, and each of them once.")
    if (shape := op.input(0).shape) and isinstance(shape[-1], int) and shape[-1] != len(classes):
        raise NnportError(f"{op.label} has {len(classes)} classes for {shape[-1]} probabilities.")
    return classes


def in_columns(values: Array, classes: Classes) -> Array:
    """A runtime's maps, whose values come in the order of their keys, as `unzip` gives them."""
    by_key = sorted(range(len(classes)), key=classes.__getitem__)
    return values.reshape(-1, len(classes))[:, np.argsort(by_key)]
