"""Convert TensorFlow, TFLite and ONNX models to ONNX and OpenVINO IR.

The names in `__all__` are the whole public API. They are imported on first use, so that the command line starts fast.
"""

import importlib
from typing import TYPE_CHECKING

from nnport.version import __version__ as __version__

if TYPE_CHECKING:
    from nnport.backends.registry import register_backend
    from nnport.backends.target import Option, QuantizationScheme
    from nnport.converter.api import convert, inspect, legalize, parse, save, verify
    from nnport.errors import NnportError
    from nnport.frontends.registry import Parser, register_frontend, register_legalizer
    from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph
    from nnport.ir.patterns import op
    from nnport.ir.rewriting import rule
    from nnport.runtimes.runtime import Runtime
    from nnport.transforms.pipeline import TransformerPipeline
    from nnport.transforms.registry import Transformer, register_transform

__all__ = [
    "Builder",
    "NnportError",
    "OperationInfo",
    "Option",
    "Parser",
    "QuantizationScheme",
    "Runtime",
    "TensorInfo",
    "Transformer",
    "TransformerPipeline",
    "UGraph",
    "convert",
    "inspect",
    "legalize",
    "op",
    "parse",
    "register_backend",
    "register_frontend",
    "register_legalizer",
    "register_transform",
    "rule",
    "save",
    "verify",
]

_HOMES = {
    "backends.registry": ["register_backend"],
    "backends.target": ["Option", "QuantizationScheme"],
    "converter.api": ["convert", "inspect", "legalize", "parse", "save", "verify"],
    "errors": ["NnportError"],
    "frontends.registry": ["Parser", "register_frontend", "register_legalizer"],
    "ir": ["Builder", "OperationInfo", "TensorInfo", "UGraph"],
    "ir.patterns": ["op"],
    "ir.rewriting": ["rule"],
    "runtimes.runtime": ["Runtime"],
    "transforms.pipeline": ["TransformerPipeline"],
    "transforms.registry": ["Transformer", "register_transform"],
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"nnport.{home}"), name)
        raise AttributeError(f"module 'nnport' has no attribute {name!r}")
