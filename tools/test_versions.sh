#!/bin/sh
# Builds and tests a copy of the project, in build/versions, on what `make test` does not cover.
# Needs python3.12, python3.13, gcc and clang. Give `oldest` or `newest` to run only that one.
set -eu
cd "$(dirname "$0")/.."

check() (
    name=$1 python=$2 copy=build/versions/$1
    export CC="$3" LDSHARED="$3 -shared"
    shift 3
    rm -rf "$copy/project"
    mkdir -p "$copy/project"
    git ls-files | tar -c -T - | tar -x -C "$copy/project"
    "$python" -m venv "$copy/venv"
    cd "$copy/project"
    # Without PyTorch and the other consumers, whose tests are skipped.
    ../venv/bin/pip install --quiet pytest hypothesis rich matplotlib "$@"
    ../venv/bin/python setup.py --quiet build_ext --inplace
    echo "$name: $("$CC" --version | head -n 1)"
    ../venv/bin/python -c 'import paddle_cy; paddle_cy.show_config()'
    ../venv/bin/python -m pytest --quiet
)

# The floors that pyproject.toml declares, as exact versions.
floors=$(python3 -c '
import re, tomllib
with open("pyproject.toml", "rb") as file:
    settings = tomllib.load(file)
needs = settings["build-system"]["requires"] + settings["project"]["dependencies"]
print(*sorted({re.sub(r">=([\d.]+).*", r"==\1", need) for need in needs if not re.search(";.*[=>]=", need)}))')

if [ "${1-oldest}" = oldest ]; then
    # shellcheck disable=SC2086
    check oldest python3.12 gcc $floors
fi
if [ "${1-newest}" = newest ]; then
    check newest python3.13 clang --upgrade setuptools Cython numpy ml_dtypes safetensors
fi
