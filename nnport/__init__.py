"""Convert PyTorch, TensorFlow, TFLite, ONNX and OpenVINO models to ONNX, OpenVINO IR, TFLite and C.

The names in `__all__` are the whole public API. They are imported on first use, so that the command line starts fast.
"""

import importlib
from typing import TYPE_CHECKING

from nnport.version import __version__ as __version__

if TYPE_CHECKING:
    from nnport.backends.registry import register_backend as register_backend
    from nnport.backends.target import Option as Option
    from nnport.backends.target import QuantizationScheme as QuantizationScheme
    from nnport.converter.api import convert as convert
    from nnport.converter.api import inspect as inspect
    from nnport.converter.api import legalize as legalize
    from nnport.converter.api import parse as parse
    from nnport.converter.api import save as save
    from nnport.converter.api import verify as verify
    from nnport.errors import NnportError as NnportError
    from nnport.frontends.registry import Parser as Parser
    from nnport.frontends.registry import register_frontend as register_frontend
    from nnport.frontends.registry import register_legalizer as register_legalizer
    from nnport.ir import Builder as Builder
    from nnport.ir import OperationInfo as OperationInfo
    from nnport.ir import TensorInfo as TensorInfo
    from nnport.ir import UGraph as UGraph
    from nnport.ir.patterns import op as op
    from nnport.ir.rewriting import rule as rule
    from nnport.runtimes.runtime import Runtime as Runtime
    from nnport.transforms.pipeline import TransformerPipeline as TransformerPipeline
    from nnport.transforms.registry import Transformer as Transformer
    from nnport.transforms.registry import register_transform as register_transform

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
__all__ = sorted(name for names in _HOMES.values() for name in names)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"nnport.{home}"), name)
        raise AttributeError(f"module 'nnport' has no attribute {name!r}")
