"""The mappings to TFLite's operators, and LiteRT's faults. They fill on first use."""

from collections.abc import Callable
from typing import Any

from nnport.backends.workarounds import Workarounds
from nnport.registry import Registry

MAPPINGS: Registry[Callable[..., Any]] = Registry("mapping", ["nnport.backends.tflite.mappings"])
# These come first, and the graph is simplified after them: they leave transposes and reshapes that may cancel.
EARLY_MAPPINGS: Registry[Callable[..., Any]] = Registry("mapping", ["nnport.backends.tflite.mappings"])
WORKAROUNDS = Workarounds("nnport.backends.tflite.workarounds", versions=["2.4"])
