#!/usr/bin/env bash
# Which version of our wheel a manifest and its lock lead to.
# shellcheck source=tests/support/e2e.sh
. "$(dirname "$0")/../support/e2e.sh"
# shellcheck source=tests/support/project.sh
. "$ROOT/tests/support/project.sh"
# shellcheck source=tests/support/python.sh
. "$ROOT/tests/support/python.sh"

tiny_project() {
    fetched_project
    shared_tiny_sources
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

test_the_manifest_may_ask_for_a_plain_version() {
    tiny_project
    expect 0 fabuild build --format dir
    same "$(ours)" flash_attn-2.8.3+
    edit_manifest '.kernels.plain_version = true'
    expect 0 fabuild build --format dir
    same "$(ours)" flash_attn-2.8.3
    expect 0 python3 -m pip install --no-index --target site dist/flash_attn-2.8.3-0fabuild_*_sm80_fp16_d64-py3-*.whl
    has site/flash_attn-2.8.3.dist-info/METADATA "Version: 2.8.3" "built by fabuild"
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
