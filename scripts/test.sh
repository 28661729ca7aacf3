#!/bin/sh
# Install what the tests need, then lint, check types and imports, and run the tests.
# Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."
sh scripts/setup.sh
PATH=$PWD/.venv/bin:$PATH

ruff check synapse tests benchmarks examples action scripts
ruff format --check synapse tests benchmarks examples action scripts
mypy
lint-imports
# The Docker tests need an engine of their own, which only root can start.
if [ -z "${SYNAPSE_TESTS_DOCKER_HOST-}" ] && [ "$(id -u)" = 0 ] && command -v dockerd >/dev/null; then
    exec sh scripts/engine.sh pytest --numprocesses 4 "$@"
fi
pytest --numprocesses 4 "$@"
