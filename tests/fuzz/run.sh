#!/usr/bin/env bash
# Runs each fuzzer from its seeds: for $FUZZ_SECONDS if that is set, else for a fixed number of
# inputs from a fixed seed. Arguments choose tests, such as test_elf. An input that fails is kept
# in build/fuzz/failures; give it to its fuzzer to see the failure again.
# shellcheck source=tests/support/e2e.sh
. "$(dirname "$0")/../support/e2e.sh"
# shellcheck source=tests/support/project.sh
. "$ROOT/tests/support/project.sh"
# shellcheck source=tests/support/diagnose.sh
. "$ROOT/tests/support/diagnose.sh"

SEEDS=$ROOT/tests/fuzz/seeds

# fuzz NAME INPUTS SEED...: a seeded run takes no hints from comparisons, which hold addresses.
fuzz() {
    local name=$1 length=(-seed=1 -runs="$2" -use_cmp=0 -reload=0)
    [[ -z ${FUZZ_SECONDS:-} ]] || length=(-max_total_time="$FUZZ_SECONDS")
    mkdir -p corpus "$BUILD/fuzz/failures"
    cp --backup=numbered "${@:3}" corpus
    "$BUILD/fuzz/bin/fuzz_$name" corpus "${length[@]}" -timeout=60 -close_fd_mask=2 -print_funcs=0 \
        -artifact_prefix="$BUILD/fuzz/failures/$name-" </dev/null >log 2>&1 || fail "$(tail -n 60 log)"
    echo "      $name: $(grep '^Done' log), $(grep -o 'cov: [0-9]*' log | tail -n 1)" >&3
}

test_manifest() {
    iconv -t UTF-16 "$SEEDS/manifest/everything" >wide
    fuzz manifest 8000 "$SEEDS"/manifest/* "$ROOT"/manifests/*.json wide
}

test_lock() {
    jq '.toolchain |= .[:2]' "$ROOT/tests/fixtures/format-1/fabuild.lock" >short
    jq '(.. | arrays) |= .[:1]' "$ROOT/tests/fixtures/format-1-python/fabuild.lock" >python
    fuzz lock 2000 short python "$ROOT"/tests/fixtures/*/*.lock
}

test_requirements() {
    fuzz requirements 3000 "$SEEDS"/requirements/*
}

test_environment() {
    fuzz environment 10000 "$SEEDS"/environment/*
}

test_versions() {
    fuzz versions 10000 "$SEEDS"/versions/*
}

test_elf() {
    pinned_toolchain
    "${NVCC[@]}" -cubin -arch sm_90a
    "${NVCC[@]}" -c -arch sm_80
    shared host.so f getrandom -s -Wl,-z,noseparate-code,-z,norelro,-rpath,/lib -lc
    fuzz elf 20000 k.cubin k.o host.so
}

test_json() {
    fuzz json 10000 "$ROOT"/manifests/*.json
}

test_sinfo() {
    fuzz sinfo 3000 "$SEEDS"/sinfo/*
}

test_log() {
    split -l 8 "$ROOT/tests/data/explain-logs.txt" part-
    printf '\e[1m\e]0;a\aKilled\e(B\r\nptxas info    : Used 32 registers\n' | tee escapes |
        iconv -t UTF-16 >wide
    fuzz log 1500 part-* escapes wide
}

run_tests "$@" 3>&1
