#!/usr/bin/env bash
# Models, through the real huggingface_hub, from a hub on loopback.
# shellcheck source=tests/support/fetch.sh
. "$(dirname "$0")/../support/fetch.sh"
# shellcheck source=tests/support/project.sh
. "$ROOT/tests/support/project.sh"

ONE=$(printf '1%.0s' {1..40}) TWO=$(printf '2%.0s' {1..40})

# commit TYPE/ORG/NAME COMMIT: moves main there. Its weights would compress well.
commit() {
    mkdir -p "hub/$1/$2/sub folder"
    echo "$1 $2 $PWD" | tee "hub/$1/$2/config.json" >"hub/$1/$2/sub folder/é.txt"
    yes "$1 $PWD" | head -c 3000000 >"hub/$1/$2/model.safetensors"
    ln -sfn "$2" "hub/$1/main"
}

# hub_project MODELS: its lock has the client, which is solved once for each cache.
hub_project() {
    slow
    unset {http,https,all}_proxy {HTTPS,ALL}_PROXY HF_TOKEN HF_HUB_CACHE
    commit models/lab/tiny "$ONE"
    python3 "$ROOT/tests/standin/hub.py" hub >hub.log &
    eventually test -s hub.log
    HF_ENDPOINT=http://127.0.0.1:$(head -n 1 hub.log)
    export HF_ENDPOINT HF_HOME=$PWD/home
    fetched_project
    alone hub-lock solve_real_lock "$FABUILD_CACHE/tests-hub" 'models: "lab/tiny"'
    python_lock | jq --slurpfile hub "$FABUILD_CACHE/tests-hub/fabuild.lock" \
        '.hub_client = $hub[0].hub_client' >fabuild.lock
    edit_manifest ".models = $1"
}

locked_models() {
    jq -r '[.models[] | .commit[:1], .files[].path] | join(",")' fabuild.lock
}

test_a_model_keeps_its_commit_and_its_weights_travel_once() {
    hub_project '["lab/tiny"]'
    expect 0 env HF_HUB_OFFLINE=1 fabuild build
    same "$(locked_models)" "1,config.json,model.safetensors,sub folder/é.txt"
    same "$(jq -r '.format, .models[0].files[0].sha256' fabuild.lock | xargs)" \
        "2 $(sha256_of hub/models/lab/tiny/main/config.json)"
    same "$(grep -c 'GET .*model.safetensors' hub.log)" 1
    local format
    for format in tar.gz tar.zst zip squashfs; do
        expect 0 fabuild pack --format $format
        expect 0 fabuild unpack dist/small.$format $format
        diff -r hub/models/lab/tiny/main/ "$format/small/models/models--lab--tiny/snapshots/$ONE"
        (($(stat -c %s dist/small.$format) > 3000000)) || fail "$format compressed the weights"
    done
    tar -xf dist/small.tar.zst
    has small/sbom.cdx.json "pkg:huggingface/lab/tiny@$ONE"

    commit models/lab/tiny "$TWO"
    edit_manifest '.models = [{repo: "lab/tiny", include: ["*.json", "*.safetensors"]}]'
    expect 1 fabuild pack
    has "$ERR" "models have changed"
    expect 0 fabuild fetch
    same "$(locked_models)" 1,config.json,model.safetensors
    edit_manifest ".models[0].revision = \"$TWO\""
    expect 0 fabuild build --since small
    (($(stat -c %s dist/small.update) < 100000)) || fail "the weights travelled again"
    expect 0 small/bin/fabuild update dist/small.update
    expect 0 small/bin/fabuild verify --no-gpu
    has "small/models/models--lab--tiny/snapshots/$TWO/config.json" "$TWO"

    rm "$FABUILD_CACHE/store/$(jq -r '.models[0].files[0].sha256' fabuild.lock)"
    echo changed >hub/models/lab/tiny/main/config.json
    expect 1 fabuild fetch
    has "$ERR" "cannot get config.json of lab/tiny as the lock has it"
    edit_manifest 'del(.models)'
    expect 0 fabuild fetch
    same "$(jq -c '[.format, .models, .hub_client]' fabuild.lock)" "[1,null,null]"
}

# refused MODELS TEXT...
refused() {
    edit_manifest ".models = $1"
    expect 1 fabuild fetch
    has "$ERR" "${@:2}"
    cmp fabuild.lock before.lock
}

test_what_the_hub_refuses_is_named_and_the_token_goes_nowhere_else() {
    hub_project '[]'
    cp fabuild.lock before.lock
    refused '"lab/absent"' "has no model lab/absent, or it is private" HF_TOKEN
    refused '{repo: "lab/tiny", revision: "v9"}' "lab/tiny has no revision v9"
    refused '{repo: "lab/tiny", include: "*.bin"}' 'no file of lab/tiny matches "*.bin"'
    echo hf_secret >hub/models/lab/tiny/gated
    refused '"lab/tiny"' "lab/tiny is gated" "accept its terms"
    expect 0 env HF_TOKEN=hf_secret fabuild build -v --format dir
    expect 1 grep -rl hf_secret dist fabuild.lock .fabuild "$ERR"
}

test_python_finds_the_bundles_models_beside_the_users_own() {
    hub_project '["lab/tiny", {repo: "lab/tiny", type: "dataset", include: "*.json"}]'
    commit datasets/lab/tiny "$TWO"
    commit models/lab/other "$ONE"
    edit_manifest '.python = {version: "3.12", requirements: ["huggingface_hub==0.36.0"]}'
    expect 0 fabuild build --format dir
    mv dist/small "moved here"
    cat >use.py <<END
import huggingface_hub as hub, os
print(hub.hf_hub_download("lab/tiny", "config.json"))
print(hub.try_to_load_from_cache("lab/tiny", "model.safetensors", None, "$ONE"))
print(os.listdir(hub.snapshot_download("lab/tiny", repo_type="dataset")))
print(hub.hf_hub_download("lab/tiny", "é.txt", subfolder="sub folder", local_dir="one"))
hub.snapshot_download("lab/tiny", local_dir="all")
assert hub.model_info("lab/tiny").sha == "$ONE"
try:
    hub.list_repo_files("lab/tiny")
except ConnectionError as error:
    print(error)
print(hub.hf_hub_download("lab/other", "config.json"))
END
    : >hub.log
    expect 0 env LC_ALL=C.UTF-8 "moved here/bin/python" use.py
    local snapshot="moved here/models/models--lab--tiny/snapshots/$ONE"
    has "$OUT" "$snapshot/config.json" "$snapshot/model.safetensors" "['config.json']" \
        "one/sub folder/é.txt" "the hub is not asked" "$HF_HOME/hub/models--lab--other/"
    diff -r all "$snapshot"
    lacks hub.log lab/tiny
    expect 0 "moved here/bin/fabuild" verify --no-gpu
}

test_a_wrong_entry_is_named() {
    write_manifest 8.0 ''
    local entry
    for entry in '"datasets/lab/tiny"' '"../tiny"' '"lab/a--b"' '"lab/"' '["a/b", "a/b"]' '{}' \
        '{repo: "a/b", revision: "../x"}' '{repo: "a/b", type: "space"}' '{repo: "a/b", include: ""}'; do
        edit_manifest ".models = $entry"
        expect 2 fabuild check
        has "$ERR" "fabuild.json: models"
    done
    edit_manifest '.models = [" gpt2 ", {repo: "a/b", type: "Dataset", include: "*.csv"}]'
    expect 0 fabuild check --json
    same "$(jq -c '[.models[][]]' "$OUT")" '["gpt2","model","main","a/b","dataset","main",["*.csv"]]'
}

run_tests "$@"
