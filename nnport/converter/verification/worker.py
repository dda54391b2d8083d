"""The process in which a runtime runs: it reads jobs on standard input and answers on standard output."""

import contextlib
import os
import pickle
import sys

from nnport.converter.paths import without_folders
from nnport.converter.verification.runtimes import Answer, Job
from nnport.converter.verification.sessions import OPENERS


def _answer(job: Job) -> Answer:
    try:
        session = OPENERS[job.format](job)
    except Exception as failure:  # Whatever a runtime raises, the model does not load.
        return Answer(problem=f"cannot load it: {_gist(failure, job)}")
    answer = Answer(session.interface, [])
    for feed in job.feeds:
        try:
            answer.results.append(session.run(feed))
        except Exception as failure:
            answer.results.append(_gist(failure, job))
    return answer


def _gist(failure: Exception, job: Job) -> str:
    text = " ".join(without_folders(str(getattr(failure, "message", failure)), job.path.parent).split())
    return text if len(text) <= 300 else f"{text[:100]} ... {text[-200:]}"


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Runtimes print.
    with contextlib.suppress(EOFError):
        while True:
            pickle.dump(_answer(pickle.load(sys.stdin.buffer)), answers)
            answers.flush()


if __name__ == "__main__":
    main()
