"""Keeps the runtimes quiet and offline, and the C compiler strict. This runs before any of them is imported."""

import os
import sys

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_OFFLINE"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
os.environ["CC"] = f"{os.environ.get('CC', 'cc')} -pedantic -Wall -Wextra -Werror"
sys.modules["openvino_telemetry"] = None

pytest.register_assert_rewrite("tests.harness")


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder, and gives its exit status and what it printed."""
    from tests.commands import in_this_process

    monkeypatch.chdir(tmp_path)
    return lambda *arguments: in_this_process(capsys, *arguments)
