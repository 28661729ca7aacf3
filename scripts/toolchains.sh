#!/bin/sh
# Install real toolchains on Debian, and run tests/toolchains with them. Arguments go to pytest.
# Run scripts/setup.sh first. What Debian does not install is kept in SYNAPSE_TESTS_TOOLCHAINS.
set -eu
cd "$(dirname "$0")/.."
. scripts/system.sh
folder=${SYNAPSE_TESTS_TOOLCHAINS:-${XDG_CACHE_HOME:-$HOME/.cache}/synapse-toolchains}

from_debian() {
    missing=
    for package in "$@"; do
        dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing="$missing $package"
    done
    [ -z "$missing" ] || run_installer apt-get "$missing"
}

from_conda_forge() {
    for package in "$@"; do
        [ -d "$folder/$package/bin" ] ||
            micromamba create --quiet --yes --prefix "$folder/$package" --channel conda-forge \
                "$package" >/dev/null
        PATH=$folder/$package/bin:$PATH
    done
}

# Each gets a virtual environment of its own and a link on PATH, as pipx would give it.
from_pypi() {
    mkdir -p "$folder/bin"
    for package in "$@"; do
        if [ ! -x "$folder/$package/bin/$package" ]; then
            /usr/bin/python3 -m venv "$folder/$package"
            "$folder/$package/bin/pip" install --quiet "$package"
        fi
        ln -sf "$folder/$package/bin/$package" "$folder/bin/$package"
    done
    PATH=$folder/bin:$PATH
}

# Debian's Java libraries are the repository that Maven and Gradle download from.
from_debian bubblewrap ca-certificates git gcc libc6-dev make python3-venv postgresql junit4 \
    libmaven-compiler-plugin-java libmaven-resources-plugin-java libsurefire-java

# conda-forge has the current releases. Without micromamba, Debian's older ones are tested.
if command -v micromamba >/dev/null; then
    from_conda_forge cmake go gradle maven nodejs rust
else
    from_debian cargo cmake default-jdk-headless golang-go gradle maven npm
fi

from_pypi poetry uv
[ -x "$folder/pnpm/bin/pnpm" ] ||
    npm install --silent --global --ignore-scripts --prefix "$folder/pnpm" pnpm@10
PATH=$folder/pnpm/bin:$PATH

exec .venv/bin/pytest tests/toolchains/check_projects.py "$@"
