"""The runtimes of another Python environment, such as older ones, in a process of their own."""

import functools
import os
import pickle
import subprocess
import sys
from pathlib import Path

from nnport.runtimes.onnxruntime import OnnxRuntime
from nnport.runtimes.openvino import OpenVino
from nnport.runtimes.runtime import Job

PYTHON = os.environ.get("NNPORT_JUDGE")
RUNTIMES = {".onnx": OnnxRuntime, ".xml": OpenVino}


@functools.cache
def _process():
    root = Path(__file__).parent.parent
    return subprocess.Popen([PYTHON, "-m", __name__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=root)


def run(path, feeds):
    """For each feed in turn, the outputs by name."""
    pickle.dump((path, feeds), _process().stdin)
    _process().stdin.flush()
    try:
        answer = pickle.load(_process().stdout)
    except EOFError:
        _process.cache_clear()
        answer = "it crashed"
    assert not isinstance(answer, str), f"In {PYTHON}: {answer}"
    return answer


def _serve():
    while sys.stdin.buffer.peek():
        path, feeds = pickle.load(sys.stdin.buffer)
        try:
            answer = list(map(RUNTIMES[path.suffix](Job(path)).run, feeds))
        except Exception as failure:
            answer = str(failure)
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
