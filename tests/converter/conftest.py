import pytest

from nnport.backends.registry import TARGETS
from nnport.frontends.registry import lowerings
from nnport.transforms.registry import TRANSFORMS


@pytest.fixture
def planting(monkeypatch):
    """What a test registers is gone after it."""
    for registry in (TARGETS, TRANSFORMS, *map(lowerings, ("onnx", "tensorflow", "tflite"))):
        monkeypatch.setattr(registry, "_entries", dict(registry))
    for target in TARGETS.values():
        monkeypatch.setattr(target, "plugin_mappings", {})
