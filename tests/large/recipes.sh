#!/usr/bin/env bash
# The shipped recipes, against a real CUDA torch. They take gigabytes, and most of an hour of CPU.
# shellcheck source=tests/support/e2e.sh
. "$(dirname "$0")/../support/e2e.sh"
# shellcheck source=tests/support/project.sh
. "$ROOT/tests/support/project.sh"

# torch_project RECIPES [KERNELS]
torch_project() {
    unshare -rn true || skip "this machine gives no network namespace"
    cat >fabuild.json <<END
{
  "name": "large",
  "target": { "sm": "9.0", "glibc": "2.28" },
  "toolchain": { "cuda": "13.0", "gcc": "12" },
  "python": { "version": "3.12", "requirements": ["torch==2.11.0"] },
  "kernels": { ${2:-} },
  "recipes": [$1]
}
END
    expect 0 fabuild fetch
}

test_causal_conv1d_builds_packs_and_imports() {
    torch_project '"causal-conv1d"'
    expect 0 unshare -rn fabuild compile --json
    same "$(field '[.units[] | select(.tool == "nvcc")] | length')" 3
    expect 0 unshare -rn fabuild pack --format dir
    local module=(dist/large/python/lib/python3.12/site-packages/causal_conv1d_cuda.*.so)
    expect 0 fabuild audit --json "${module[@]}"
    same "$(field '.files[0].sm')" '["9.0"]'
    same "$(grep -lF -e "$SCRATCH" -e "$FABUILD_CACHE" "${module[@]}" || true)" ""

    # The module has a libstdc++ of its own, and its exceptions must still reach Python.
    expect 1 dist/large/bin/python -c '
import causal_conv1d, torch
causal_conv1d.causal_conv1d_fn(torch.ones(1, 8, 8), torch.ones(8, 4))'
    has "$ERR" "RuntimeError: Expected x.is_cuda()"
}

test_deepspeed_and_mamba_build_under_a_path_with_a_space() {
    mkdir "two words" && cd "two words"
    torch_project '"deepspeed", "mamba-ssm"'
    expect 0 unshare -rn fabuild compile
    expect 0 unshare -rn fabuild pack --format dir

    # With no GPU, DeepSpeed would choose its CPU backend, and compile every op anew. The empty
    # PATH leaves it no compiler.
    expect 0 env PATH=/nowhere DS_ACCELERATOR=cuda dist/large/python/bin/python3 -c '
import torch, mamba_ssm, selective_scan_cuda, deepspeed.ops.adam.fused_adam_op
from deepspeed.ops.adam import DeepSpeedCPUAdam
start, grads = torch.randn(1000), torch.randn(3, 1000)
def train(kind):
    x = start.clone().requires_grad_()
    optimizer = kind([x], lr=0.1, weight_decay=0.1)
    for x.grad in grads:
        optimizer.step()
    return x
torch.testing.assert_close(train(DeepSpeedCPUAdam), train(torch.optim.AdamW), rtol=1e-4, atol=1e-4)'

    edit_manifest '.python.requirements += ["tabulate"]'
    expect 0 fabuild fetch
    expect 0 unshare -rn fabuild compile --json
    same "$(field '[.packages[].cached]')" '[true,true]'
}

test_upstream_flash_attn_builds_one_head_dim_into_a_wheel() {
    torch_project '"flash-attn"' '"head_dims": [64], "dtypes": ["bf16"]'
    expect 0 unshare -rn fabuild compile --json
    same "$(field '[.units[] | select(.tool == "nvcc") | .name | test("hdim64_bf16")] | unique')" '[true]'
    expect 0 unshare -rn fabuild pack --format dir
    local module=(dist/large/python/lib/python3.12/site-packages/flash_attn_2_cuda.*.so)
    expect 0 fabuild audit --json "${module[@]}"
    same "$(field '.files[0].sm')" '["9.0"]'
    # Python binds every symbol as it loads a module, so none of those left out is missing.
    expect 0 dist/large/bin/python -c 'import flash_attn'
    grep -qaF "it was built for head dim 64 in bf16" "${module[@]}" || fail "no refusal is built in"
}

# A unit's name ends in the start of its key. An object that is built again has another cost in it.
object_sum() {
    local name=${1%.log}
    head -c 64 "$FABUILD_CACHE/objects/v1/${name##*.}"* 2>/dev/null
}

# kill_after COUNT: compiles until that many of upstream's units have objects, and lists them.
kill_after() {
    local log sum
    unshare -rn fabuild compile -j 1 2>"$ERR" &
    : >listed
    until (($(wc -l <listed) >= $1)); do
        kill -0 $! || fail "$(cat "$ERR")"
        sleep 2
        for log in .fabuild/large/logs/flash-attn.*.cu.*.log; do
            if sum=$(object_sum "$log"); then echo "${log##*/} $sum"; fi
        done >listed
    done
    kill -KILL $!
    wait $! || true
}

test_upstream_flash_attn_goes_on_after_a_kill() {
    torch_project '"flash-attn"'
    kill_after 3
    mv listed before
    rm -r .fabuild/large/logs
    kill_after $(($(wc -l <before) + 1))
    same "$(comm -23 before listed)" ""
}

run_tests "$@"
