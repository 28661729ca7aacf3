#!/bin/sh
# Install what the tests need, then lint, check types and imports, and run the tests.
# Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."
sh scripts/setup.sh
PATH=$PWD/.venv/bin:$PATH

ruff check synapse tests
ruff format --check synapse tests
mypy
lint-imports
pytest --numprocesses 4 "$@"
