"""How ONNX's operators changed from opset to opset: upgrades to the core opset, and the way back down."""

from nnport.ir.ops.versions import (  # noqa: F401
    arithmetic,
    containers,
    indexing,
    normalization,
    quantization,
    recurrent,
    reductions,
    sampling,
    shaping,
    signals,
    windows,
)
from nnport.ir.ops.versions.down import decompose, spell, takes
from nnport.ir.ops.versions.rules import Inexpressible, Spelling
from nnport.ir.ops.versions.up import check, is_standard, upgrade

__all__ = ["Inexpressible", "Spelling", "check", "decompose", "is_standard", "spell", "takes", "upgrade"]
