#!/usr/bin/env bash
# Project files, folders and repositories, with the real uv, git and pip. tests/large has more.
# shellcheck source=tests/support/real_projects.sh
. "$(dirname "$0")/../support/real_projects.sh"

test_a_pyproject_with_its_extras_groups_and_indexes() {
    wheel any torch 2.6.0
    wheel any einops 0.8
    wheel any lib 1.0
    sdist lib 2.0
    wheel manylinux_2_28_x86_64 lib 2.0
    wheel any plots 1.0
    wheel any tests 1.0
    wheel any special 1.0
    publish own special sha256
    wheel any special 2.0
    pyproject . app '"lib", "special", "flash-attn==2.7.4", "absent; sys_platform == '\''win32'\''"' <<END
[project.optional-dependencies]
Nice_Plots = ["plots"]
other = ["absent"]
[dependency-groups]
dev = ["absent"]
test = ["tests"]
[tool.uv.sources]
special = {index = "own"}
[[tool.uv.index]]
name = "own"
url = "file://$PWD/www/own"
explicit = true
END
    mkdir www/empty
    real_project '"requirements": "pyproject.toml", "find_links": "files", "extras": "nice-plots", "groups": ["test"]'
    PIP_INDEX_URL=file://$PWD/www/empty expect 0 fabuild fetch
    same "$(locked '.wheels[], .sdists[]')" "einops=0.8 lib=1.0 plots=1.0 special=1.0 tests=1.0 torch=2.6.0"
    has "$ERR" "pyproject.toml:6 asks for flash-attn==2.7.4; that is met by"
    lacks fabuild.lock "://"
    [[ ! -e uv.lock && ! -e ran ]]

    sed -i 's/$/\r/' pyproject.toml
    expect 0 fabuild fetch --locked --offline
    sed -i 's/"lib"/"lib<2"/' pyproject.toml
    expect 1 fabuild fetch --locked
}

test_a_uv_lock_is_kept_exactly_or_refused_by_name() {
    wheel any top 1.0 lib flash-attn
    wheel manylinux_2_28_x86_64 flash_attn 2.7.4
    publish site flash_attn sha256
    wheel any lib 1.0
    wheel manylinux_2_28_x86_64 fast 1.0
    publish site top sha256
    publish site lib sha256
    publish site fast sha256
    pyproject . app '"top"' <<END
[project.optional-dependencies]
fast = ["fast"]
[[tool.uv.index]]
url = "file://$PWD/www/site"
default = true
END
    real_project '"requirements": "uv.lock"'
    uv lock
    wheel any lib 2.0
    publish site lib sha256
    expect 0 fabuild fetch
    same "$(locked '.wheels[]')" "lib=1.0 top=1.0"
    same "$(grep -c "uv.lock asks for flash-attn==2.7.4; that is met by" "$ERR")" 1

    cp fabuild.lock before
    real_project '"requirements": "uv.lock", "extras": "fast"'
    expect 2 fabuild fetch
    has "$ERR" "uv.lock has packages that cannot run" "fast 1.0" manylinux_2_28
    cmp fabuild.lock before
}

test_a_folder_and_a_repository_are_built_offline_and_again_when_they_change() {
    mkdir -p ../remote/part
    echo "VALUE = 'from the submodule'" >../remote/part/part.py
    commit ../remote/part
    setup_py ../remote/dep dep "packages=['part']"
    git -C ../remote/dep init -q -b main
    git -C ../remote/dep submodule -q add "file://$SCRATCH/remote/part"
    first=$(commit ../remote/dep)
    setup_py . mine
    real_project "\"requirements\": [\"-e .\", \"git+file://$SCRATCH/remote/dep@main\"]"
    expect 0 fabuild fetch
    same "$(jq -r '.python.sdists[] | .git.commit // .folder' fabuild.lock | xargs)" "$first ."

    rm -rf ../remote
    expect 0 fabuild compile
    same "$(built dep part/part.py)" "VALUE = 'from the submodule'"
    same "$(built mine mine.py)" "VALUE = 'first'"
    echo "VALUE = 'second'" >mine.py
    git init -q && git check-ignore -q .fabuild/t/out
    expect 1 fabuild pack
    has "$ERR" "out of date"
    expect 0 fabuild compile
    has "$ERR" "building mine"
    lacks "$ERR" "building dep"
    same "$(built mine mine.py)" "VALUE = 'second'"
    echo '# it may need more now' >>setup.py
    expect 1 fabuild compile
    has "$ERR" "project files of mine" "fabuild fetch"
}

run_tests "$@"
