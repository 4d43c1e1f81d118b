#!/usr/bin/env bash
# fabuild compile, with the real pinned toolchain.
# shellcheck source=tests/support/e2e.sh
. "$(dirname "$0")/../support/e2e.sh"
# shellcheck source=tests/support/project.sh
. "$ROOT/tests/support/project.sh"

test_a_second_compile_builds_nothing() {
    fetched_project
    tiny_sources
    expect 0 fabuild compile --json -j 2
    same "$(field '[.units[].name]')" \
        '["fabuild","combine.fp16.sm_80","finish.fp16.sm_80","libfabattn"]'
    same "$(field '.units[1] | .registers > 0 and .cpu_seconds > 0 and .peak_bytes > 1e7')" true
    has "$(field '.units[1].log')" "-DFAB_VARIANT=combine" "ptxas info"
    expect 0 fabuild compile --json
    same "$(field '[.built, .cached, .units[1].registers > 0]')" '[0,4,true]'

    echo damage >>"$FABUILD_CACHE/objects/v1/$(field '.units[1].key')"
    expect 0 fabuild compile --json
    has "$ERR" "is damaged"
    same "$(field '[.units[] | select(.cached | not) | .name]')" '["combine.fp16.sm_80"]'
}

test_the_users_environment_does_not_reach_the_compilers() {
    fetched_project
    tiny_sources
    mkdir -p stray/bin
    echo '#error stray header' | tee stray/stdint.h >stray/stddef.h
    printf '#!/bin/sh\nexit 1\n' | tee stray/bin/{nvcc,gcc,g++,as,ld,ptxas} >/dev/null
    chmod +x stray/bin/*
    expect 0 env CPATH="$PWD/stray" PATH="$PWD/stray/bin:$PATH" CUDA_HOME="$PWD/stray" CC=false \
        NVCC_APPEND_FLAGS=--bad-flag LD_RUN_PATH=/stray TMPDIR=/absent fabuild compile --json
    readelf -d "$(field .library)" >dynamic
    has dynamic "soname: [libfabattn.so]"
    lacks dynamic PATH
}

test_arch_replaces_the_target_and_pack_follows() {
    fetched_project
    shared_tiny_sources
    expect 0 fabuild compile --arch sm_89 --arch 9.0a
    expect 0 fabuild pack --format dir
    same "$(jq -c .target.sm dist/small/bundle.json)" '["8.9","9.0"]'
    expect 0 fabuild audit --json dist/small/lib
    same "$(field '.files[0].sm')" '["8.9","9.0"]'
    expect 2 fabuild compile --arch 12.0
    has "$ERR" "12.8"
}

test_a_compile_error_is_shown_and_nothing_is_packed() {
    fetched_project
    shared_tiny_sources
    expect 0 fabuild compile
    echo 'int broken = undeclared_name;' >>data/kernels/device/common/combine.cu
    expect 1 fabuild compile
    has "$ERR" "cannot compile combine.fp16.sm_80" undeclared_name "logs/combine.fp16.sm_80.log"
    expect 1 fabuild pack
    has "$ERR" "run: fabuild compile"
}

# Prints the first process of that name that works under this test's folder.
await_compiler() {
    local pid
    for _ in {1..3000}; do
        for pid in $(pgrep -x "$1" || true); do
            [[ $(readlink "/proc/$pid/cwd") != "$PWD"/* ]] || { echo "$pid" && return; }
        done
        sleep 0.02
    done
    fail "no $1 ran"
}

test_a_compiler_that_the_kernel_kills_is_retried() {
    fetched_project
    tiny_sources
    fabuild compile --json -j 2 >"$OUT" 2>"$ERR" &
    kill -KILL "$(await_compiler cicc)"
    wait $!
    has "$ERR" "trying it again alone"
    same "$(field '[.units[] | select(.retried)] | length')" 1
}

test_a_killed_build_goes_on() {
    fetched_project
    tiny_sources
    fabuild compile -q -j 1 &
    until [[ -f .fabuild/small/logs/finish.fp16.sm_80.log ]]; do
        kill -0 $!
        sleep 0.02
    done
    kill -KILL $!
    wait $! || true
    expect 0 fabuild compile --json
    same "$(field '[.units[1].cached, .units[3].cached]')" '[true,false]'
}

test_a_memory_limit_is_named() {
    [[ $BUILD != */sanitize ]] || skip "ASan cannot start under a limit on address space"
    fetched_project
    tiny_sources
    expect 0 fabuild compile
    echo >>data/kernels/variants.def
    expect 1 prlimit --as=$((80 << 20)) fabuild compile
    has "$ERR" "ran out of memory" srun
}

# The fetched nvcc stands in for a site's. Its GCC is given a specs file as Spack would give it.
test_a_system_toolchain_leaves_no_rpath() {
    fetched_project
    tiny_sources
    expect 0 fabuild fetch --json
    local nvcc
    nvcc=$(field .toolchain.nvcc)
    export CUDA_HOME=${nvcc%/bin/nvcc} CC=$PWD/site-gcc CXX
    CXX=$(field .toolchain.cxx)
    printf '*link:\n+ -rpath /opt/site/lib\n' >site.specs
    printf '#!/bin/sh\nexec "%s" -specs="%s" "$@"\n' "$(field .toolchain.cc)" "$PWD/site.specs" >"$CC"
    chmod +x "$CC"
    echo 'int main(void) { return 0; }' | "$CC" -x c -
    has a.out /opt/site/lib

    sed -i 's/"gcc": "12"/&, "from": "system"/' fabuild.json
    expect 0 fabuild build --format dir
    readelf -d dist/small/{bin/fabuild,lib/libfabattn.so} >dynamic
    lacks dynamic PATH
    has dist/small/sbom.cdx.json '"nvcc"'
}

# cross_project FILTER: one kernel, with the real host code, which names the latent one.
cross_project() {
    slow
    write_manifest 8.0 "$FEW_KERNELS"
    edit_manifest "$1"
    own_sources
    sed -i -E '/^VARIANT\(sm/{/sm80_forward_general_d64|_latent,/!d}' data/kernels/variants.def
    expect 0 fabuild build --format dir
}

test_arm_is_cross_linked() {
    cross_project '.target.cpu = "aarch64"'
    readelf -h dist/small/{bin/fabuild,lib/libfabattn.so} >headers
    same "$(grep -c 'Machine: *AArch64' headers)" 2
}

test_windows_is_cross_linked() {
    cross_project '.target.os = "windows" | del(.target.glibc)'
    objdump -p dist/small/bin/{fabuild.exe,fabattn.dll} >headers
    has headers pei-x86-64 fabattn_forward
    lacks headers fab_images
    same "$(grep 'DLL Name' headers | grep -viE 'kernel32|advapi32|ntdll|api-ms-win' || true)" ""

    expect 0 fabuild pack
    expect 0 fabuild unpack dist/small.zip unzipped
    has unzipped/small/activate.bat 'set "PATH=%FABUILD_BUNDLE%\bin;%PATH%"'
    expect 0 fabuild audit --arch 8.0 dist/*-py3-none-win_amd64.whl
    has "$OUT" :flash_attn/fabattn.dll KERNEL32.dll
    expect 2 fabuild pack --format sif
}

test_a_slurm_dry_run_prints_the_script_and_changes_nothing() {
    fetched_project
    tiny_sources
    expect 0 fabuild build --slurm --dry-run -j 2 --partition cpu -- --qos=low
    has "$OUT" "--cpus-per-task=2" "--mem=2048M" "--partition=cpu" "--qos=low" scratch/queue
    [[ ! -e .fabuild/small/out && ! -e dist ]]
}

test_bad_calls() {
    write_manifest 8.0 "$FEW_KERNELS"
    expect 1 fabuild compile
    has "$ERR" "fabuild fetch"
    expect 2 fabuild compile -j 0
    expect 2 fabuild compile --partition cpu
    expect 2 env MAX_JOBS=many fabuild compile
    expect 2 fabuild build --format rar
    [[ ! -e fabuild.lock ]]
}

run_tests "$@"
