#!/usr/bin/env bash
# What ptxas says of the kernels that carry the speed: those with _plain_ in their names. The two
# dtypes differ only in their instructions' names, so each family is compiled in one.
# shellcheck source=tests/support/e2e.sh
. "$(dirname "$0")/../support/e2e.sh"
# shellcheck source=tests/support/project.sh
. "$ROOT/tests/support/project.sh"
# shellcheck source=tests/support/matrix.sh
. "$ROOT/tests/support/matrix.sh"

# check_kernels REGEX: reads the report in $OUT.
check_kernels() {
    local plain="[.units[] | select(.name | test(\"$1\"))]"
    (($(field "$plain | map(select(.registers > 0)) | length") >= 6)) || fail "too few kernels"
    same "$(field "$plain | map(select(.spill_store_bytes + .spill_load_bytes > 0) | .name)")" '[]'
    same "$(field "$plain | map(.warnings[])")" '[]'
    same "$(field '[.units[] | select(.peak_bytes > 1e9) | .name]')" '[]'
    check_kernels_fit
}

test_sm80_kernels_do_not_spill_up_to_head_dim_128() {
    fetched_project
    write_manifest 8.0 '"dtypes": ["fp16"]'
    expect 0 fabuild compile --json
    check_kernels '^sm80_.*_plain_.*d(64|96|128)[._]'
}

test_sm90_kernels_neither_spill_nor_serialise_wgmma() {
    fetched_project
    write_manifest 9.0 '"dtypes": ["bf16"]'
    own_sources
    sed -i '/^VARIANT(sm80_/{/FAB_DECODES/!d}' data/kernels/variants.def
    expect 0 fabuild compile --json
    check_kernels '^sm90_.*_plain_'
}

# Before 12.4, ptxas can overlook setmaxnreg, in some rows of a source and not in others.
test_cuda_12_1_keeps_hopper_kernels_within_their_registers() {
    shared_tiny_sources
    grep -E '^VARIANT\(sm90_|FAB_DECODES' "$ROOT/kernels/variants.def" >data/kernels/variants.def
    MATRIX_DTYPES=bf16 compile_and_check 12.1 9.0
    same "$(field '[.units[] | select(.name | endswith(".sm_90a"))] | length')" \
        "$(grep -c '^VARIANT(sm90_' data/kernels/variants.def)"
}

# `make test-matrix` compiles every kernel with every toolkit.
test_turing_ptx_and_blackwell_kernels_compile_and_fit() {
    tiny_sources
    grep -E '^VARIANT\(sm(75|80)_forward_general_d64,' "$ROOT/kernels/variants.def" >data/kernels/variants.def
    compile_and_check 12.4 "7.5 8.6+PTX"
    has "$(field .library)" ".target sm_86"
    compile_and_check 13.0 "10.0 10.3 12.0 12.1"
    same "$(field '[.units[] | select(.threads).name | split(".")[2]] | unique')" '["sm_100","sm_120"]'
}

test_the_report_shows_a_spill() {
    fetched_project
    tiny_sources
    cat >data/kernels/device/common/combine.cu <<'END'
extern "C" __global__ void __launch_bounds__(1024, 2) crowded(volatile float *x)
{
    float held[100];
#pragma unroll
    for (int i = 0; i < 100; i++)
        held[i] = x[i];
#pragma unroll
    for (int i = 0; i < 100; i++)
        x[i] = held[99 - i];
}
END
    expect 0 fabuild compile --json
    same "$(field '.units[1] | [.registers, .spill_store_bytes > 0]')" '[32,true]'
}

run_tests "$@"
