#!/usr/bin/env bash
# Set up .venv, then check the style and the types and run the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")"

[ -d .venv ] || python3 -m venv .venv
.venv/bin/python -m pip install --quiet --editable '.[test]'
.venv/bin/ruff check
.venv/bin/ruff format --check
.venv/bin/mypy
.venv/bin/pytest --quiet --numprocesses auto --dist worksteal "$@"
