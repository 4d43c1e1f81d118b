#!/usr/bin/env bash
# verify and bench, on a bundle made of the stand-ins in tests/standin. tests/gpu/bundle.sh runs the
# real library on a real GPU.
# shellcheck source=tests/support/e2e.sh
. "$(dirname "$0")/../support/e2e.sh"
# shellcheck source=tests/support/standin.sh
. "$ROOT/tests/support/standin.sh"

test_passes_on_every_gpu_from_a_moved_read_only_folder() {
    bundle 's/"9.0"/"8.0", "9.0"/'
    mv b 'a b'
    chmod -R a-w 'a b'
    STANDIN_GPUS='90 86' expect 0 'a b/bin/fabuild' verify
    has "$OUT" '16 on 2 GPUs agree' '9.0 (Stand-in 0), 8.6 (Stand-in 1)' 'b passed on'
    lacks "$OUT" skipped
}

test_finds_its_bundle_when_started_through_the_loader() {
    bundle
    expect 0 "$(readelf -p .interp b/bin/fabuild | grep -o '/.*')" b/bin/fabuild verify --no-gpu
}

# Reads lines of a fault, the kernel that has it, and what verify must say.
each_fault_fails() {
    local fault kernel text
    while read -r fault kernel text; do
        STANDIN_ONLY="$kernel bf16" STANDIN_FAULT=$fault expect 1 b/bin/fabuild verify
        has "$ERR" "standin_${kernel}_general_24 bf16" "$text"
    done
}

test_each_kind_of_wrong_kernel_fails() {
    slow
    bundle
    each_fault_fails <<'EOF'
row        fwd out is wrong in 2 of 406 rows: sequence 0, row 200
nan        fwd column 5 is nan
unwritten  fwd row 202, head 0, column 0 is -nan
lse        fwd lse is wrong
last-key   fwd case "unmasked"
overrun    fwd wrote outside its outputs
group      fwd case "window"
window     fwd case "window"
softcap    fwd case "softcap"
alibi      bwd case "ALiBi"
split      fwd case "split keys"
rotary     fwd case "cache", head dim 24: k is wrong
pattern    bwd case "dropout"
dq         bwd dq is wrong in 2 of 406 rows
dk         bwd dk is wrong in 4 of 730 rows
dv         bwd dv is wrong in 4 of 730 rows
refuse     fwd the stand-in library refused
other      fwd would run standin_any in its place
EOF
}

# The first release had these faults, and its bundles must pass as they did.
test_each_fault_on_hard_inputs_fails_unless_the_library_made_no_promise() {
    slow
    bundle
    local fault kernel dtype text
    while read -r fault kernel dtype text; do
        export STANDIN_ONLY="$kernel $dtype" STANDIN_FAULT=$fault
        expect 1 b/bin/fabuild verify
        has "$ERR" "standin_${kernel}_general_24 $dtype" "$text"
        STANDIN_VERSION=0.1.0 expect 0 b/bin/fabuild verify
    done <<'EOF'
rounded-p    bwd fp16 "attention sink", head dim 24: dk is wrong
one-exponent fwd bf16 "outlier channels", head dim 24: out is wrong
flushed      bwd fp16 "tiny scores", head dim 24: dk is wrong
huge         fwd bf16 "huge scores", head dim 24: out is wrong
huge-split   fwd bf16 "huge scores, split keys", head dim 24: out is wrong
huge-lse     bwd bf16 "huge scores", head dim 24: dv is wrong
unseen       fwd bf16 "NaN in unused rows", head dim 24: out is wrong
blind-dout   bwd bf16 "NaN in unused rows", head dim 24: dv is wrong
evicted      fwd bf16 "evicted pages"
no-key       fwd bf16 "no key, beside infinities", head dim 24: out is wrong in 212 of 233 rows
padding      bwd bf16 "padded cu_seqlens"
spare-zeroed bwd bf16 "spare rows, left alone", head dim 24: it wrote outside
spare-left   bwd bf16 "spare rows, zeroed", head dim 24: dv is wrong in 266 of 367 rows
spare-split  fwd bf16 "spare rows, split keys"
wide-out     fwd bf16 "narrower v", head dim 24: it wrote outside
wide-append  fwd bf16 "narrower v, cache", head dim 24: it wrote outside
ragged       fwd bf16 "ragged decoding"
EOF
}

test_each_fault_with_a_bias_or_a_mask_fails() {
    slow
    bundle
    each_fault_fails <<'EOF'
bias-scaled fwd "bias", head dim 24: out is wrong
bias-lowest fwd "bias that hides keys", head dim 24: out is wrong
dbias-set   bwd "bias", head dim 24: dbias is wrong
dbias-lost  bwd entries: sequence 0, row 100, head 0
mask-group  fwd "mask", head dim 24: out is wrong
mask-bit    bwd "mask", head dim 24: dv is wrong
mask-tile   bwd "mask in blocks", head dim 24: dv is wrong
EOF
}

test_only_the_wrong_kernel_is_blamed() {
    bundle
    STANDIN_FAULT=dq expect 1 b/bin/fabuild verify
    has "$ERR" '1 of 8 kernels did not pass' 'standin_bwd_general_24 bf16'
    lacks "$ERR" _plain_
}

test_the_widest_kernels_bounds_notice_a_rounded_p() {
    slow
    bundle
    export STANDIN_HEAD_DIMS=256 STANDIN_ONLY='bwd fp16'
    expect 0 b/bin/fabuild verify
    STANDIN_FAULT=rounded-p expect 1 b/bin/fabuild verify
    has "$ERR" '"attention sink", head dim 256: dk is wrong'
}

test_a_kernel_for_a_narrow_v_gets_no_wider_one() {
    bundle
    STANDIN_HEAD_DIMS=40/16 expect 0 b/bin/fabuild verify
}

test_cross_entropy_is_checked_where_the_library_has_it() {
    bundle
    export STANDIN_ONLY='fwd fp16'
    cc -O1 -shared -fPIC -DON_STANDIN_DRIVER -I"$ROOT"/{src,tests,kernels/include} -o b/lib/libfabattn.so \
        "$ROOT"/tests/{standin/fabattn.c,fixtures/loss_library.c} "$STANDIN/libcuda.so.1" -lm
    seal
    expect 0 b/bin/fabuild verify
    has "$OUT" 'cross-entropy agrees'
    local fault text
    while read -r fault text; do
        LOSS_FAULT=$fault expect 1 b/bin/fabuild verify
        has "$ERR" "GPU 0, cross-entropy in fp16: $text"
    done <<'EOF'
last-class lse is wrong in row 0
z-loss     dlogits is wrong in row 0
overrun    it wrote between the rows
EOF
    LOSS_FAULT=count expect 1 b/bin/fabuild verify
    has "$ERR" 'GPU 0, cross-entropy in fp16, averaged: loss is'
}

test_dropout_that_drops_nothing_fails() {
    bundle
    STANDIN_FAULT=no-dropout expect 1 b/bin/fabuild verify
    has "$ERR" 'dropout with p = 0.25 dropped 0 of'
}

test_a_crash_is_blamed_on_one_kernel_and_the_other_gpu_goes_on() {
    bundle
    STANDIN_GPUS='90 90' STANDIN_FAULT=crash expect 1 b/bin/fabuild verify --json
    has "$ERR" '8 of 16 kernels did not pass' 'illegal memory access' 'GPU 0, standin_fwd_general'
    same "$(grep -c '^  GPU' "$ERR")" 1
    same "$(grep -c '"ok": true' "$OUT")" 8
    has "$OUT" 'an earlier kernel stopped the GPU'
}

test_no_gpu_is_a_failure_unless_asked_for() {
    bundle
    STANDIN_GPUS='' expect 1 b/bin/fabuild verify
    has "$ERR" 'shows this process no GPU' '--no-gpu'
    STANDIN_GPUS='' expect 1 b/bin/fabuild bench
    STANDIN_GPUS='' expect 0 b/bin/fabuild verify --no-gpu
    has "$OUT" 'kernels  skipped' 'no GPU was checked'
}

test_a_driver_that_does_not_load_is_named() {
    bundle
    cc -shared -fPIC -x c - -o b/lib/libfabattn.so <<<'int fabattn_get_plan, fabattn_forward,
        fabattn_backward, fabattn_last_error; int fabattn_get_kernel(int d, int i) { return i; }
        const char *fabattn_version(void) { return "0.1.0"; }'
    seal
    echo junk >libcuda.so.1
    LD_LIBRARY_PATH=$PWD expect 1 b/bin/fabuild verify
    has "$ERR" 'no working NVIDIA driver' libcuda.so.1 '--no-gpu'
}

test_another_sm_is_refused_with_the_command_that_mends_it() {
    bundle 's/"9.0"/"8.0"/'
    expect 1 b/bin/fabuild verify
    has "$ERR" 'SM 8.0 only' 'is SM 9.0' 'fabuild compile --arch 8.0,9.0 && fabuild pack'
    expect 1 b/bin/fabuild bench
    has "$ERR" 'is SM 9.0'
    STANDIN_GPUS=120 expect 1 b/bin/fabuild verify
    has "$ERR" '"toolchain.cuda" to "12.8"' '--arch 8.0,12.0'
    STANDIN_GPUS=70 expect 1 b/bin/fabuild verify
    has "$ERR" 'cannot build for this GPU'
}

test_ptx_serves_a_later_gpu_only_if_the_driver_can_compile_it() {
    bundle 's/"9.0"/"8.0+PTX"/'
    STANDIN_GPUS='86 90' expect 0 b/bin/fabuild verify
    has "$OUT" '8.6 (Stand-in 0), 9.0 (Stand-in 1) through PTX'
    STANDIN_GPUS=86 STANDIN_CUDA=12020 expect 0 b/bin/fabuild verify
    STANDIN_CUDA=12020 expect 1 b/bin/fabuild verify
    has "$ERR" 'is from CUDA 12.4' 'only up to CUDA 12.2' '--arch 8.0+PTX,9.0'
    STANDIN_CUDA=12020 expect 1 b/bin/fabuild bench
    STANDIN_CUDA=13000 expect 0 b/bin/fabuild verify
    STANDIN_GPUS=75 expect 1 b/bin/fabuild verify
    lacks "$ERR" 'would serve'
}

test_an_older_driver_is_refused() {
    bundle
    STANDIN_CUDA=11080 expect 1 b/bin/fabuild verify
    has "$ERR" 'needs NVIDIA driver 525.60.13' 'CUDA 11.8'
    cp "$STANDIN/libcuda.so.1" libcuda.so.525.9
    ln -s libcuda.so.525.9 libcuda.so.1
    LD_LIBRARY_PATH=$PWD expect 1 b/bin/fabuild verify
    has "$ERR" 'this node has 525.9'
}

test_other_misfits_and_bad_descriptions_are_refused() {
    local edit text
    while IFS='|' read -r edit text; do
        bundle "$edit"
        expect 1 b/bin/fabuild verify --no-gpu
        has "$ERR" "$text"
    done <<'EOF'
s/2.17/2.999/|for glibc 2.999 or newer
s/"cpu": "[^"]*"/"cpu": "vax"/|for vax CPUs
s/linux/windows/|is for windows, but this machine runs linux
s/"format": 1/"format": 2/|has format 2
s/min_driver/other/|"min_driver" is missing
s/"9.0"//|"target.sm" is missing
$s/}$//|bundle.json is damaged
EOF
}

test_one_flipped_byte_fails_and_names_the_file() {
    bundle
    local file at
    for file in bin/fabuild bundle.json lib/libfabattn.so 'read me'; do
        flip "b/$file" 3
        expect 1 fabuild verify --no-gpu b
        has "$ERR" "changed: $file" '1 file differs'
        flip "b/$file" 3
    done
    for ((at = $(head -n 1 b/SHA256SUMS | wc -c) - 1; at >= 0; at--)); do
        flip b/SHA256SUMS $at
        expect 1 b/bin/fabuild verify --no-gpu
        has "$ERR" SHA256SUMS
        flip b/SHA256SUMS $at
    done
    expect 0 fabuild verify --no-gpu b
}

test_missing_added_and_replaced_files_are_named() {
    bundle
    mkdir b/python/site-packages/__pycache__
    touch b/python/site-packages/__pycache__/x.cpython-312.pyc
    expect 0 b/bin/fabuild verify --no-gpu
    rm b/bundle.json 'b/read me'
    mkfifo 'b/read me'
    touch b/lib/extra b/zz
    expect 1 b/bin/fabuild verify --json
    has "$ERR" 'missing: bundle.json' 'changed: read me' 'added: lib/extra' 'added: zz'
    has "$OUT" '"ok": false' '"lib/extra"'
    expect 1 fabuild verify b/lib
    has "$ERR" 'not a whole bundle'
}

test_an_archive_is_tied_to_its_digest_and_leaves_nothing_behind() {
    bundle
    tar czf b.tar.gz b
    mkdir tmp
    export TMPDIR=$PWD/tmp
    local digest
    digest=$(sha256sum b.tar.gz | tee b.tar.gz.sha256 | cut -c -64)
    expect 0 fabuild verify --no-gpu b.tar.gz --sha256 "$digest"
    expect 1 fabuild verify --no-gpu b.tar.gz --sha256 "$(sha256sum </dev/null | cut -c -64)"
    has "$ERR" "$digest"
    expect 2 fabuild verify b.tar.gz --sha256 abc
    expect 2 fabuild verify b --sha256 "$digest"
    expect 2 b/bin/fabuild verify b.tar.gz
    has "$ERR" 'tar xf'
    flip b.tar.gz 4 # the time stamp, which nothing inside the archive guards
    expect 1 fabuild verify --no-gpu b.tar.gz
    has "$ERR" 'b.tar.gz is damaged'
    same "$(ls -A tmp)" ''
}

test_the_full_program_defaults_to_the_manifests_bundle() {
    expect 2 fabuild verify --no-gpu
    expect 0 fabuild init --name b --arch 9.0 --glibc 2.17
    expect 1 fabuild verify --no-gpu
    has "$ERR" dist/b.tar.gz
    bundle
    mkdir dist
    tar czf dist/b.tar.gz b
    expect 0 fabuild verify --no-gpu
}

test_python_runs_the_bundles_own_self_test() {
    command -v python3 >/dev/null || skip 'no python3'
    bundle
    cat >b/python/site-packages/flash_attn/_selftest.py <<'EOF'
import os, sys
print("noise\nran with", sys.argv[1:], os.environ.get("FABATTN_LIBRARY"))
sys.exit("--no-gpu" not in sys.argv)
EOF
    touch b/python/site-packages/flash_attn/__init__.py
    seal
    FABATTN_LIBRARY=other expect 0 b/bin/fabuild verify --no-gpu --python python3
    has "$OUT" "python   ok       ran with ['--no-gpu'] None"
    expect 1 b/bin/fabuild verify --python python3
    has "$OUT" 'python   failed' 'kernels  ok'
    has "$ERR" 'ran with []'
    expect 1 b/bin/fabuild verify --no-gpu --python true
    expect 1 b/bin/fabuild verify --no-gpu --python ./absent
}

# with_contents MEMBERS: makes the bundle b with those members in its bundle.json, and a bin/python
# that prints its arguments, and fails if one of them is $FAIL_ON.
with_contents() {
    bundle "s|\"format\": 1,|& $1,|"
    rm -r b/python
    cat >b/bin/python <<'END'
#!/bin/sh
echo "own python: $*" | tr '\n' ' '
for word; do [ "$word" != "${FAIL_ON-}" ] || { echo Traceback >&2 && exit 3; }; done
END
    chmod +x b/bin/python
    seal
}

test_a_bundles_own_python_is_checked_as_far_as_its_packages_allow() {
    with_contents '"python": {"mode": "environment", "torch": "2.6.0"}'
    expect 0 b/bin/fabuild verify --no-gpu
    has "$OUT" 'own python: -m flash_attn._selftest --no-gpu'
    FAIL_ON=-m expect 1 b/bin/fabuild verify --no-gpu
    has "$ERR" "flash_attn in the bundle's Python failed with status 3" Traceback

    with_contents '"recipes": ["other"], "python": {"mode": "environment", "torch": "2.6.0"}'
    rm b/lib/libfabattn.so
    seal
    expect 0 b/bin/fabuild verify
    has "$OUT" 'import sys, torch' 'sm       ok'
    lacks "$OUT" kernels
    expect 1 b/bin/fabuild bench
    has "$ERR" 'no attention kernels'

    with_contents '"python": {"mode": "environment"}'
    command -v python3 >/dev/null || skip 'no python3'
    printf '#!/bin/sh\nexec python3 "$@"\n' >b/bin/python
    seal
    expect 0 b/bin/fabuild verify --no-gpu
    has "$OUT" "python   ok       $(python3 --version) starts"
}

test_each_recipes_check_runs_and_one_that_cannot_is_no_pass() {
    with_contents '"python": {"mode": "wheelhouse"}, "recipes": ["attention", "made"],\
        "checks": {"conv.1d": ["python", "-c", "a b"], "made": ["opt/made/check", "x"],\
        "by-name": ["own"], "three": ["python3", "-c", "c d"]}'
    mkdir -p b/opt/made/{bin,lib,python/site-packages}
    # shellcheck disable=SC2016 # the check expands them
    printf '#!/bin/sh\necho "$LD_LIBRARY_PATH $PYTHONPATH"\n' >b/opt/made/bin/own
    # shellcheck disable=SC2016 # the check expands them
    printf '#!/bin/sh\necho "$1 in $FABUILD_BUNDLE with ${PATH%%%%:*}"\n' >b/opt/made/check
    chmod +x b/opt/made/{check,bin/own}
    seal
    expect 1 b/bin/fabuild verify
    has "$OUT" 'python   skipped' 'conv.1d  failed' "made     ok       x in $PWD/b with $PWD/b/bin" \
        'three    failed' "$PWD/b/opt/made/lib:" "$PWD/b/opt/made/python/site-packages"
    has "$ERR" 'needs Python' --python
    FAIL_ON='a b' expect 1 b/bin/fabuild verify --python b/bin/python
    has "$OUT" 'python   ok' 'conv.1d  failed' 'three    ok' 'made     ok' 'kernels  ok'
    has "$ERR" 'the check of conv.1d failed' "python -c 'a b'"
    expect 0 b/bin/fabuild verify --no-gpu
    has "$OUT" 'made     skipped'
}

test_a_full_tmpdir_is_named() {
    unshare -rm true || skip "no mount namespaces"
    bundle
    tar czf b.tar.gz b
    mkdir small
    TMPDIR=$PWD/small expect 1 unshare -rm sh -c 'mount -t tmpfs -o size=16k none small &&
        exec fabuild verify --no-gpu b.tar.gz'
    has "$ERR" 'No space left' 'set TMPDIR'
}

test_a_wheelhouse_with_no_recipe_check_passes_with_a_note() {
    with_contents '"python": {"mode": "wheelhouse"}'
    expect 0 b/bin/fabuild verify
    has "$OUT" 'python   skipped' 'not every check could run'
}

test_a_killed_verify_leaves_no_unpacked_bundle() {
    bundle
    tar czf b.tar.gz b
    mkdir tmp
    # shellcheck disable=SC2016 # the script expands it
    printf '#!/bin/sh\nls tmp >seen && kill -KILL "$PPID"\n' >killer
    chmod +x killer
    # The substitution ends when every process that shares verify's output has.
    same "$(TMPDIR=$PWD/tmp fabuild verify --no-gpu b.tar.gz --python ./killer || echo $?)" 137
    has seen fabuild-
    same "$(ls -A tmp)" ''
}

test_bench_reports_the_work_done_over_the_time_taken() {
    bundle
    STANDIN_HEAD_DIMS='64 96' expect 0 b/bin/fabuild bench --json
    same "$(grep -c '"head_dim"' "$OUT")" 12
    # 4 * 16 * 32 * 1024^2 * 64 operations forward, and 2.5 times that backward.
    same "$(awk '/"seconds"/ { s = $2 + 0 } /"tflops"/ && n++ < 2 { printf "%.3f ", s * $2 }' "$OUT")" \
        '0.137 0.344 '
    expect 0 b/bin/fabuild bench
    has "$OUT" 'Stand-in 0 (SM 9.0), bf16' '16384'
}

test_probe_describes_this_node_with_or_without_a_gpu() {
    bundle
    mkdir local
    SLURM_TMPDIR=$PWD/absent TMPDIR=$PWD/local STANDIN_GPUS='90 86' expect 0 b/bin/fabuild probe
    same "$(jq -r '.nodes[] | [.cpu, "glibc", .glibc, .scratch, .cuda] | join(" ")' "$OUT")" \
        "$(uname -m) $(getconf GNU_LIBC_VERSION) $PWD/local 12.4"
    same "$(jq -c '[.nodes[].gpus[] | .sm, .guessed, .memory_bytes / 1073741824]' "$OUT")" \
        '["9.0",false,80,"8.6",false,80]'
    STANDIN_GPUS='' expect 0 fabuild probe
    has "$OUT" '"gpus": []' 'no GPU can be used'
}

run_tests "$@"
