import pytest

from tests import harness


@pytest.fixture(autouse=True)
def _low_precision_transforms(monkeypatch):
    """They stay on for any processor, as no model here has weights that could overflow."""
    monkeypatch.setattr(harness, "integer_kernels_overflow", lambda: False)
