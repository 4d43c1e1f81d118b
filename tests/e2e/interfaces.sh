#!/usr/bin/env bash
# Which of our wheels a manifest and its lock lead to, and under which versions.
# shellcheck source=tests/support/real_projects.sh
. "$(dirname "$0")/../support/real_projects.sh"
# shellcheck source=tests/support/project.sh
. "$ROOT/tests/support/project.sh"

# Two kernels, and one file for each added interface.
tiny_project() {
    fetched_project
    shared_tiny_sources
    rm -rf data/kernels/python/fa[34]
    mkdir -p data/kernels/python/fa3 data/kernels/python/fa4/flash_attn/cute
    touch data/kernels/python/{fa3/flash_attn_interface.py,fa4/flash_attn/cute/__init__.py}
}

# wheelhouse_for REQUIREMENT: fetches it from files/, and builds.
wheelhouse_for() {
    # shellcheck disable=SC2016 # jq's variable
    edit_manifest --arg line "$1" \
        '.python = {version: "3.12", mode: "wheelhouse", find_links: "files", requirements: ["--no-index", $line]}'
    python_lock >fabuild.lock
    expect 0 fabuild build --format dir
}

ours() {
    find dist -maxdepth 1 -name '*.whl' -printf '%f\n' | cut -d- -f1,2 | sed 's/fabuild.*//' | sort | xargs
}

test_each_listed_interface_is_a_wheel_over_the_one_library() {
    tiny_project
    edit_manifest '.kernels.interfaces = ["fa4", "FA3"]'
    expect 0 fabuild build --format dir
    same "$(ours)" "flash_attn-2.8.3+ flash_attn_3-3.0.0+ flash_attn_4-4.0.0b19+"
    same "$(jq -c .kernels.interfaces dist/small/bundle.json)" '["fa2","fa3","fa4"]'
    has dist/small/sbom.cdx.json '"flash-attn-3"' '"flash-attn-4"'
    expect 0 python3 -m pip install --no-index --find-links dist --target site dist/flash_attn_[34]-*.whl
    for site in site dist/small/python/site-packages; do
        same "$(find "$site" -name libfabattn.so -o -name 'fa[34]')" "$site/flash_attn/libfabattn.so"
        ls "$site/flash_attn/cute/__init__.py"
        PYTHONPATH=$site expect 0 python3 -c '
from importlib.metadata import metadata, packages_distributions
owners = packages_distributions()
print(owners["flash_attn_interface"], sorted(owners["flash_attn"]), metadata("flash_attn_3")["Summary"])'
        has "$OUT" "['flash-attn-3'] ['flash-attn', 'flash-attn-4'] An independent implementation"
    done

    edit_manifest 'del(.kernels.interfaces) | .kernels.plain_version = true'
    expect 0 fabuild build --format dir
    same "$(ours)" flash_attn-2.8.3
    ls dist/flash_attn-2.8.3-0fabuild_*_sm80_fp16_d64-py3-*.whl
    same "$(find dist/small -name cute -o -name 'fa[34]' -o -name 'flash_attn_3*')" ""
}

test_a_requirement_direct_or_not_turns_an_interface_on() {
    tiny_project
    wheel any torch 2.6.0
    wheel any einops 0.8
    wheel any compiler 1.0
    wheel any flash_attn_4 4.0.0b43 compiler
    wheel any engine 1.0 'flash-attn-4>=4.0.0b20'
    wheelhouse_for engine
    has "$ERR" "flash-attn-4 is met by the wheel"
    same "$(locked '.wheels[]')" "einops=0.8 engine=1.0 torch=2.6.0"
    same "$(ours)" "flash_attn-2.8.3+ flash_attn_4-4.0.0b19+"
    has dist/small/wheels/requirements.txt flash-attn-4==4.0.0b19+fabuild

    wheelhouse_for 'flash_attn_3==3.0.0b1'
    same "$(ours)" "flash_attn-2.8.3+ flash_attn_3-3.0.0+"

    # As fabuild locked it before it had that interface.
    jq '.python |= (del(.interfaces) | .wheels[0].name = "flash-attn-3")' fabuild.lock >old.lock
    mv old.lock fabuild.lock
    expect 0 fabuild build --format dir
    has "$ERR" "takes the place of the interface fa3" "fetch --update"
    same "$(ours)" "flash_attn-2.8.3+"
}

# added_by FILE: the interfaces that a fetch of that project file notes in the lock.
added_by() {
    real_project "\"requirements\": \"$1\", \"index_url\": \"file://$PWD/www/site\""
    expect 0 fabuild fetch
    jq -r '.python.interfaces // [] | join(" ")' fabuild.lock
}

test_so_does_a_requirement_in_any_project_file() {
    local name
    wheel any torch 2.6.0
    wheel any einops 0.8
    wheel any engine 1.0 'flash-attn-4>=4.0.0b20'
    wheel any engine 0.9
    wheel any on_arm 1.0 "flash-attn-"{3,4}"; platform_machine == 'aarch64'"
    wheel any flash_attn_4 4.0.0b43
    wheel manylinux_2_28_x86_64 flash_attn_3 3.0.0b1
    for name in torch einops engine on_arm flash_attn_4 flash_attn_3; do
        publish site $name sha256
    done
    local index="[[tool.uv.index]]"$'\n'"url = 'file://$PWD/www/site'"$'\n'"default = true"
    pyproject . app '"engine", "flash_attn_3==3.0.0b1", "flash-attn-4>=4.0.0b1"' <<<"$index"
    same "$(added_by pyproject.toml)" "fa3 fa4"
    uv lock
    uv export -q -o pylock.toml
    for name in uv.lock pylock.toml; do
        same "$(added_by $name)" "fa3 fa4"
        same "$(locked '.wheels[], .sdists[]')" engine=1.0
    done
    pyproject . app "'engine', \"flash-attn-3; sys_platform == 'win32'\"" <<<"$index"
    same "$(added_by pyproject.toml)" fa4
    pyproject . app "'on-arm'" <<<"$index"
    same "$(added_by pyproject.toml)" ""
    same "$(locked '.wheels[]')" on-arm=1.0
    pyproject . app "'flash-attn-3'" <<END
$index
[tool.uv.sources]
flash-attn-3 = {git = "file://$PWD/absent", subdirectory = "hopper"}
END
    same "$(added_by pyproject.toml)" fa3

    printf '%s\n' dependencies: '- flash-attn-4' '- pip:' '  - flash-attn-3' >environment.yml
    same "$(added_by environment.yml)" "fa3 fa4"
    same "$(locked '.wheels[], .sdists[]')" "einops=0.8 torch=2.6.0"
}

# FlashAttention-4's files lie in a folder of flash-attn's.
test_adding_or_removing_one_gives_the_bytes_of_a_clean_build() {
    tiny_project
    edit_manifest '.python = {version: "3.12"}'
    python_lock >fabuild.lock
    expect 0 fabuild build --format dir
    cp -r dist/small node
    cp dist/small/SHA256SUMS plain.sums

    edit_manifest '.kernels.interfaces = ["fa3", "fa4"]'
    expect 1 fabuild verify --no-gpu
    has "$ERR" "out of date"
    expect 0 fabuild build --since node
    has "$ERR" "2 wheels to install, 0 removed"
    expect 0 node/bin/fabuild update dist/small.update
    rm -r .fabuild
    expect 0 fabuild build --format dir
    diff -r node dist/small
    ls node/python/lib/python3.12/site-packages/flash_attn/cute/__init__.py

    edit_manifest 'del(.kernels.interfaces)'
    expect 0 fabuild build --since node
    has "$ERR" "0 wheels to install, 2 removed"
    expect 0 node/bin/fabuild update dist/small.update
    cmp node/SHA256SUMS plain.sums
    expect 0 fabuild pack --format dir
    diff -r node dist/small
    same "$(find node .fabuild/small/bundle -name cute)" ""
    same "$(ours)" flash_attn-2.8.3+
}

test_a_consumer_that_refuses_a_local_version_gets_a_plain_one() {
    tiny_project
    wheel any torch 2.6.0
    wheel any einops 0.8
    wheel any transformer_engine 2.14.1 'flash-attn<2.8'
    wheel any transformer_engine 2.15.0
    wheel any flash_attn 2.7.0
    wheelhouse_for 'transformer-engine<2.15'
    has "$ERR" "transformer-engine 2.14.1 refuses"
    same "$(ours)" flash_attn-2.8.3
    same "$(jq .kernels.plain_version dist/small/bundle.json)" true
    wheelhouse_for transformer-engine
    same "$(ours)" flash_attn-2.8.3+
}

run_tests "$@"
