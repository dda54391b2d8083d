#!/usr/bin/env bash
# Set up .venv, then check the style and the types and run the tests. Arguments go to pytest, and leave out
# the run in the oldest runtimes.
set -euo pipefail
cd "$(dirname "$0")"

[ -d .venv ] || python3 -m venv .venv
.venv/bin/python -m pip install --quiet --editable '.[test]'
.venv/bin/python -m compileall -q nnport  # Where Python is told to keep no bytecode, each process would compile it.
{ [ $# -gt 0 ] || tests/oldest.sh; } &  # The checks leave a core free.
.venv/bin/ruff check
.venv/bin/ruff format --check
.venv/bin/mypy
wait $!
.venv/bin/pytest --quiet --numprocesses auto --dist worksteal "$@"
