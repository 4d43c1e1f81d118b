#!/usr/bin/env bash
# Usage: tests/gpu/bundle.sh ARCHIVE_FOR_9.0 ARCHIVE_FOR_8.0 [TEST...]
# On a node with an SM 9.0 GPU, does what a user does with real bundles. It needs nothing built.
if (($# < 2)) || [[ ! -f $1 || ! -f $2 ]]; then
    echo "usage: $0 ARCHIVE_FOR_9.0 ARCHIVE_FOR_8.0 [TEST...]" >&2
    exit 2
fi
FITTING=$(realpath "$1") OTHER=$(realpath "$2")
shift 2
# shellcheck source=tests/support/e2e.sh
. "$(dirname "$0")/../support/e2e.sh"

LIMIT_MS=10000
exec 3>&1 # for what is worth seeing when a test passes

unpack() {
    mkdir 'the bundle'
    tar xf "$1" -C 'the bundle' --strip-components 1
    chmod -R a-w 'the bundle'
}

test_a_fitting_bundle_passes_in_time() {
    unpack "$FITTING"
    local start elapsed_ms
    start=$(date +%s%N)
    expect 0 'the bundle/bin/fabuild' verify
    elapsed_ms=$((($(date +%s%N) - start) / 1000000))
    cat "$OUT" >&3
    echo "verify took $elapsed_ms ms" >&3
    has "$OUT" 'kernels  ok'
    ((elapsed_ms < LIMIT_MS)) || fail "verify took $elapsed_ms ms, not under $LIMIT_MS"
}

test_a_bundle_for_another_sm_is_refused() {
    unpack "$OTHER"
    expect 1 'the bundle/bin/fabuild' verify
    cat "$ERR" >&3
    has "$ERR" 'SM 8.0' 'SM 9.0' 'fabuild compile --arch 8.0,9.0'
}

test_with_the_gpus_hidden_it_fails() {
    unpack "$FITTING"
    CUDA_VISIBLE_DEVICES='' expect 1 'the bundle/bin/fabuild' verify
    has "$ERR" 'no GPU'
}

test_bench_times_both_passes() {
    unpack "$FITTING"
    expect 0 'the bundle/bin/fabuild' bench
    cat "$OUT" >&3
    # No SM 9.0 GPU passes 1,000 TFLOP/s in 16 bits: more means that work went untimed.
    awk 'NR > 2 && !($4 > 0 && $4 < 1000 && $5 > 0 && $5 < 1000) { bad = 1 }
         END { exit bad || NR < 3 }' "$OUT" || fail "impossible speeds"
}

test_the_c_example_runs() {
    command -v nvcc >/dev/null || skip "there is no nvcc to link the CUDA runtime with"
    unpack "$FITTING"
    expect 0 nvcc "$ROOT/examples/attention.c" -I 'the bundle/include' -L 'the bundle/lib' \
        -lfabattn -o attention
    LD_LIBRARY_PATH='the bundle/lib' expect 0 ./attention
    has "$OUT" 'sm90_forward_' ': 0 of 51200 values are wrong'
}

run_tests "$@"
