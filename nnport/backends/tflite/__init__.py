"""TensorFlow Lite (LiteRT) flatbuffers of builtin operators. What writes them is imported on use."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from nnport.backends.target import INTEGER_ONLY, Destination, Target
from nnport.backends.tflite.tables import MAPPINGS, WORKAROUNDS
from nnport.runtimes.litert import LiteRT

if TYPE_CHECKING:
    from nnport.ir import UGraph


def _lower(graph: UGraph, destination: Destination) -> UGraph:
    from nnport.backends.tflite.lowering import lower

    return lower(graph, destination)


def _write(graph: UGraph, path: Path) -> None:
    """TensorFlow Lite, for LiteRT, TFLite Micro and the compilers of NPUs."""
    from nnport.backends.tflite.flatbuffer import write

    write(graph, path)


TARGET = Target(
    "tflite",
    (".tflite",),
    _write,
    operators=MAPPINGS,
    channels_last=True,
    quantization=INTEGER_ONLY,
    workarounds=WORKAROUNDS,
    runtime=LiteRT,
    lower=_lower,
)
