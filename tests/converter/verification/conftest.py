import contextlib

import pytest

from nnport.converter.verification import verify
from nnport.runtimes.workers import Workers


@pytest.fixture(scope="session")
def shared_workers():
    with Workers() as workers:
        yield workers


@pytest.fixture(autouse=True)
def warm_runtimes(shared_workers, monkeypatch):
    """TensorFlow takes seconds to start, so the tests share their worker processes."""
    monkeypatch.setattr(verify, "Workers", lambda: contextlib.nullcontext(shared_workers))
