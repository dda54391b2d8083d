"""How ONNX's operators changed from opset to opset: upgrades to the core opset, and the way back down."""

from nnport.ir.ops.versions.down import decompose, spell, takes
from nnport.ir.ops.versions.rules import Inexpressible, Spelling
from nnport.ir.ops.versions.up import check, is_standard, upgrade
from nnport.registry import import_modules

import_modules(__name__)

__all__ = ["Inexpressible", "Spelling", "check", "decompose", "is_standard", "spell", "takes", "upgrade"]
