"""The mappings to OpenVINO's layers, and its CPU plugin's faults. Both tables are filled on first use."""

from collections.abc import Callable
from typing import Any

from nnport.backends.workarounds import Workarounds
from nnport.registry import Families

MAPPINGS: Families[Callable[..., Any]] = Families("mapping", "nnport.backends.openvino.mappings")
WORKAROUNDS = Workarounds("nnport.backends.openvino.workarounds", versions=["2026.5"])
