#!/bin/sh
# Install Synapse's wheel and its peers, then measure them where no network can be reached.
# Arguments name the benchmarks to run; with none, all run. Linux only.
set -eu
cd "$(dirname "$0")/.."
. scripts/system.sh
sh scripts/setup.sh
tools=$PWD/.venv/benchmarks
PATH=$tools/conda/bin:$PWD/.venv/bin:$PATH

if [ ! -d "$tools/conda" ] && command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$tools/conda" --channel conda-forge \
        'nodejs>=22' >/dev/null
fi
node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)' ||
    { say "The peers need Node 22 or later. Install it, or micromamba."; exit 1; }
[ -d "$tools/node" ] ||
    npm install --silent --ignore-scripts --no-audit --no-fund --prefix "$tools/node" \
        @openai/codex@0.177.3 @earendil-works/pi-coding-agent@1.10.0
install() {
    [ -d "$tools/$1" ] || .venv/bin/python -m venv --without-pip "$tools/$1"
    uv pip install --quiet --compile-bytecode --python "$tools/$1" "$2" "$3" "$4"
}
install mini --exact -- mini-swe-agent==2.4.6
install synapse --constraints=requirements.lock --reinstall-package=synapse-exec .

# The peers call home by default. This namespace has loopback alone.
PYTHONPATH=tests exec bwrap --dev-bind / / --unshare-net --die-with-parent \
    .venv/bin/python -m benchmarks "$@"
