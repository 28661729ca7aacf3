#!/bin/sh
# Rewrite the lock files from pyproject.toml. Pass --upgrade to move the pins.
set -eu
cd "$(dirname "$0")/.."
compile() {
    uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-annotate \
        --custom-compile-command "sh scripts/lock.sh" --all-extras pyproject.toml "$@"
}
compile --output-file requirements.lock "$@"
compile --output-file requirements-dev.lock --group dev --constraints requirements.lock "$@"
