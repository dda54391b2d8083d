"""The mappings from core operators to kernels. They fill on first use."""

from collections.abc import Callable
from typing import Any

from nnport.registry import Registry

MAPPINGS: Registry[Callable[..., Any]] = Registry("mapping", ["nnport.backends.c.mappings"])
# These build core operators, which are simplified afterwards: they leave transposes and reshapes that may cancel.
EARLY_MAPPINGS: Registry[Callable[..., Any]] = Registry("mapping", ["nnport.backends.c.mappings"])
maps, maps_early = MAPPINGS.register, EARLY_MAPPINGS.register
