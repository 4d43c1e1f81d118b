#!/usr/bin/env bash
# The commands in examples/finetune/README.md, with a real CUDA torch. It downloads 3 GB.
# shellcheck source=tests/support/e2e.sh
. "$(dirname "$0")/../support/e2e.sh"
# shellcheck source=tests/support/project.sh
. "$ROOT/tests/support/project.sh"

test_three_commands_give_a_bundle_that_trains_offline() {
    unshare -rn true || skip "this machine gives no network namespace"
    cp -r "$ROOT/examples/finetune/." .
    mapfile -t commands < <(grep -E "^(fabuild|dist/)" README.md)
    same "${#commands[@]}" 3
    expect 0 sh -c "${commands[0]}"
    edit_manifest '.kernels = {head_dims: [64], dtypes: ["bf16"]}' # the others take long
    expect 0 sh -c "${commands[1]}"
    rm -r src .fabuild
    expect 0 unshare -rn sh -c "${commands[2]}"
    sed -n '1p;$p' "$OUT" | tee "$BUILD/finetune.log" | awk '{ loss[NR] = $4 } END { exit !(loss[2] < loss[1] - 0.3) }'
    [[ -s adapter/adapter_model.safetensors ]]
}

run_tests "$@"
