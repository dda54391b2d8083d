"""The process in which a runtime runs: it reads jobs on standard input and answers on standard output."""

import contextlib
import os
import pickle
import sys

from nnport import plugins
from nnport.runtimes.runtime import Runtime
from nnport.runtimes.workers import answer

if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Runtimes print.
    for plugin in sys.argv[1:]:
        plugins.load(plugin)
    kept: list[Runtime] = []
    with contextlib.suppress(EOFError):
        while True:
            runtime, job = pickle.load(sys.stdin.buffer)
            pickle.dump(answer(runtime, job, kept), answers)
            answers.flush()
