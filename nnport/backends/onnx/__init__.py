"""ONNX files, at any opset from 11 on. What writes them is imported on use."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from nnport.backends.onnx.tables import OPERATORS, WORKAROUNDS
from nnport.backends.target import Destination, Option, Requirement, Target
from nnport.runtimes.onnxruntime import OnnxRuntime

if TYPE_CHECKING:
    from nnport.ir import OperationInfo, UGraph


def _lower(graph: UGraph, destination: Destination) -> UGraph:
    from nnport.backends.onnx.lowering import lower

    return lower(graph, destination)


def _write(graph: UGraph, path: Path, *, external_data: bool = False) -> None:
    """ONNX, for onnxruntime and many others."""
    from nnport.backends.onnx import files, messages

    files.write(*messages.to_model(graph), path, external_data)


def _owns(model: Path, file: Path) -> bool:
    from nnport.backends.onnx.files import refers_to

    return refers_to(model, file)


def _requirements(graph: UGraph) -> Iterable[Requirement]:
    from nnport.backends.onnx.releases import requirements

    return requirements(graph)


def _is_a_node(op: OperationInfo) -> bool:
    from nnport.backends.names import is_passed_through

    return not is_passed_through(op)


TARGET = Target(
    "onnx",
    (".onnx",),
    _write,
    options=[
        Option("opset", "from 11 on; the default is an ONNX source's own, else 18", int),
        Option("external_data", "put the weights in a file beside the model, even below 2 GB"),
        Option("standard_operators", "write 4-bit weights without onnxruntime's MatMulNBits, for other runtimes"),
    ],
    operators=OPERATORS,
    workarounds=WORKAROUNDS,
    runtime=OnnxRuntime,
    has_defaults=True,
    has_maps=True,
    owns=_owns,
    lower=_lower,
    requirements=_requirements,
    is_counted=_is_a_node,
)
