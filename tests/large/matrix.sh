#!/usr/bin/env bash
# Every kernel, with each toolkit, for each SM that it knows. MATRIX_DTYPES="fp16 bf16" doubles it.
# CUDA 12.0 and 12.2 are here for SM 9.0 alone: ptxas before 12.4 can overlook setmaxnreg.
# shellcheck source=tests/support/e2e.sh
. "$(dirname "$0")/../support/e2e.sh"
# shellcheck source=tests/support/project.sh
. "$ROOT/tests/support/project.sh"
# shellcheck source=tests/support/matrix.sh
. "$ROOT/tests/support/matrix.sh"

# each_sm CUDA SM...: one at a time, so that no SM is served by another's cubin.
each_sm() {
    local cuda=$1 sm
    for sm in "${@:2}"; do
        compile_and_check "$cuda" "$sm"
    done
}

test_cuda_12_0() { each_sm 12.0 9.0; }
test_cuda_12_1() { each_sm 12.1 7.5 8.0 8.6 8.9 9.0+PTX; }
test_cuda_12_2() { each_sm 12.2 9.0; }
test_cuda_12_4() { each_sm 12.4 7.5 8.0 8.6 8.9 9.0+PTX; }
test_cuda_12_8() { each_sm 12.8 7.5 8.0 8.6 8.9 9.0 10.0 12.0+PTX; }
test_cuda_13_0() { each_sm 13.0 7.5 8.0 8.6 8.9 9.0 10.0 10.3 12.0 12.1+PTX; }

run_tests "$@"
