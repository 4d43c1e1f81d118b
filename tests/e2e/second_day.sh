#!/usr/bin/env bash
# A small change: what the lock keeps, what is downloaded, and what is said meanwhile.
# tests/large has what is done again.
# shellcheck source=tests/support/fetch.sh
. "$(dirname "$0")/../support/fetch.sh"
# shellcheck source=tests/support/python.sh
. "$ROOT/tests/support/python.sh"

test_only_what_is_asked_for_moves_and_fetch_says_so() {
    module top 1 base && module base 1 && module aside 1
    require --no-index top aside
    expect 0 fabuild fetch
    module top 2 'base>=2' && module base 2 && module aside 2 && module extra 1
    require --no-index top aside extra
    expect 0 fabuild fetch
    same "$(grep -v ^ready "$OUT")" "added   extra 1"

    expect 0 fabuild fetch --update-package TOP --json
    same "$(jq -c .changes "$OUT")" '[{"name":"base","from":"1","to":"2"},{"name":"top","from":"1","to":"2"}]'
    same "$(locked '.wheels[]')" "aside=1 base=2 extra=1 top=2"
    expect 2 fabuild fetch --update-package asides
    has "$ERR" 'no package or model named "asides"' 'did you mean "aside"'
    expect 2 fabuild fetch --update-package aside --locked

    require --no-index top aside
    expect 0 fabuild fetch --update
    has "$OUT" "moved   aside 1 -> 2" "removed extra 1"
}

# sent NAME: how many times over the index has sent that wheel, to one decimal.
sent() {
    awk -v size="$(cat www/index/"$1"/*.whl | wc -c)" -v name="/$1-1-" \
        'index($1, name) { sum += $2 } END { printf "%.1f", sum / size }' index.log
}

test_no_file_is_downloaded_twice() {
    local name
    for name in ranged plain unhashed later; do
        mkdir $name
        head -c 9000000 /dev/urandom >$name/data
        module $name 1
    done
    publish index ranged sha256 && publish index plain sha256 && publish index later sha256
    publish index unhashed
    python3 "$ROOT/tests/standin/index.py" www >index.log 2>/dev/null &
    eventually test -s index.log
    unset {http,https,all}_proxy {HTTPS,ALL}_PROXY
    local index
    index="\"index_url\": \"http://127.0.0.1:$(head -n 1 index.log)/index\""
    project '"glibc": "2.17"' "$index, \"requirements\": [\"ranged\", \"plain\", \"unhashed\"]"
    expect 0 fabuild fetch
    same "$(sent ranged) $(sent plain) $(sent unhashed)" "1.0 1.0 1.0"
    (($(grep -c /ranged-1 index.log) > 1)) || fail "no range was asked for"
    project '"glibc": "2.17"' "$index, \"requirements\": [\"ranged\", \"plain\", \"later\"]"
    expect 0 fabuild fetch
    same "$(sent ranged) $(sent plain) $(sent later)" "1.0 1.0 1.0"

    echo damaged >"$FABUILD_CACHE/store/$(sha256_of www/index/plain/*.whl)"
    expect 0 fabuild fetch --update-package plain
    same "$(sent ranged) $(sent plain)" "1.0 2.0"
}

test_a_download_that_cannot_fit_is_not_started() {
    tiny_project
    start_server
    jq '.toolchain[0].size = 1e15' fabuild.lock >edited && mv edited fabuild.lock
    expect 1 fabuild fetch --mirror "$URL/ok"
    has "$ERR" "no room in the cache for 2 files" "of disk, and $FABUILD_CACHE has" FABUILD_CACHE
    same "$(requests)" ""
}

test_a_silent_client_does_not_silence_the_terminal() {
    slow
    export FABUILD_CACHE=$PWD/cache
    write_manifest ''
    mkdir bin
    printf '#!/bin/sh\ncase $* in *install*) sleep 5 ;; esac\nexit 1\n' >bin/micromamba
    chmod +x bin/micromamba
    PATH=$PWD/bin:$PATH TERM=xterm expect 1 script -qec 'fabuild fetch' /dev/null
    has "$OUT" "working, 0:03 so far" "working, 0:04 so far"
}

run_tests "$@"
