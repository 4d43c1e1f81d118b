# shellcheck shell=bash
# Projects as researchers have them: project files, folders and repositories.

# shellcheck source=tests/support/fetch.sh
. "$(dirname "${BASH_SOURCE[0]}")/fetch.sh"
# shellcheck source=tests/support/python.sh
. "$ROOT/tests/support/python.sh"

export GIT_{AUTHOR,COMMITTER}_NAME=test GIT_{AUTHOR,COMMITTER}_EMAIL=test@example.org
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=protocol.file.allow GIT_CONFIG_VALUE_0=always

solve_tools() {
    local dir=$FABUILD_CACHE/tests-tools
    [[ ! -f $dir/fetched ]] || return 0
    mkdir -p "$dir"
    python_lock >"$dir/fabuild.lock"
    printf '[project]\nname = "empty"\nversion = "1"\n' >"$dir/pyproject.toml"
    solve_real_lock "$dir" 'python: {version: "3.12", requirements: "pyproject.toml"}'
}

# real_project PYTHON [MORE]: a manifest, and a lock that has uv and git already.
real_project() {
    slow
    alone tools-lock solve_tools >&2
    [[ -f fabuild.lock ]] || cp "$FABUILD_CACHE/tests-tools/fabuild.lock" .
    project '"glibc": "2.17"' "$1" "${2-\"kernels\": {\"head_dims\": [64], \"dtypes\": [\"fp16\"]\}}"
}

# The uv that fabuild has fetched.
uv() {
    local found=("$FABUILD_CACHE"/toolchains/*/bin/uv)
    UV_CACHE_DIR=$SCRATCH/uv UV_PYTHON=${found[0]%uv}python3 UV_SYSTEM_CERTS=1 "${found[0]}" "$@"
}

# pyproject FOLDER NAME DEPENDENCIES: the rest of it is on standard input.
pyproject() {
    mkdir -p "$1"
    printf '[project]\nname = "%s"\nversion = "1.0"\nrequires-python = ">=3.10"\ndependencies = [\n%s\n]\n' \
        "$2" "$3" >"$1/pyproject.toml"
    cat >>"$1/pyproject.toml"
}

# setup_py FOLDER NAME [ARGUMENTS]: a project of one module, whose metadata only its code can tell.
setup_py() {
    mkdir -p "$1"
    echo "VALUE = 'first'" >"$1/$2.py"
    echo "import setuptools; setuptools.setup(name='$2', version='1.0', py_modules=['$2'], ${3-})" >"$1/setup.py"
}

# commit FOLDER: prints the new commit.
commit() {
    [[ -d $1/.git ]] || git -C "$1" init -q -b main
    git -C "$1" add -A
    git -C "$1" commit -q -m change
    git -C "$1" rev-parse HEAD
}

# built NAME FILE: a file of the wheel that compile made.
built() {
    python3 -c 'import sys, zipfile; print(zipfile.ZipFile(sys.argv[1]).read(sys.argv[2]).decode())' \
        .fabuild/t/built/*/"$1"-*.whl "$2"
}

# forget FILTER: takes the locked files there out of a copy of the cache, which is used from then on.
forget() {
    local copy=$PWD/../cache-of-${PWD##*/}
    if [[ ! -d $copy ]]; then
        mkdir "$copy"
        cp -rl "$FABUILD_CACHE/store" "$copy" || cp -r "$FABUILD_CACHE/store" "$copy"
    fi
    export FABUILD_CACHE=$copy
    jq -r ".python | $1 | .sha256" fabuild.lock | xargs -I {} rm "$copy/store/{}"
}
