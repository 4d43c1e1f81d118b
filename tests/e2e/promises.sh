#!/usr/bin/env bash
# What was written for a release, or by one, keeps working. The release is built from git history.
# shellcheck source=tests/support/fetch.sh
. "$(dirname "$0")/../support/fetch.sh"
# shellcheck source=tests/support/standin.sh
. "$ROOT/tests/support/standin.sh"

RELEASE=b989137129cbe36e7f70ea634e191c79ca396c15
OLD=$BUILD/release-${RELEASE::7}

# two_kernels SOURCES: leaves one attention kernel for each pass. The host code names the latent one.
two_kernels() {
    sed -i -E '/^VARIANT\(sm/{/sm80_(for|back)ward_general_d64,|_latent,/!d}' "$1/kernels/variants.def"
}

build_release() {
    [[ ! -f $OLD/built ]] || return 0
    mkdir -p "$OLD"
    git -C "$ROOT" archive $RELEASE | tar -C "$OLD" -x
    two_kernels "$OLD"
    env -u MAKEFLAGS -u BUILD make -s -C "$OLD" -j"$(nproc)" CFLAGS=-O0
    touch "$OLD/built"
}

need_release() {
    slow
    git -C "$ROOT" cat-file -e $RELEASE 2>/dev/null || skip "no commit ${RELEASE::7} here: run git fetch --unshallow"
    build_release
}

old() {
    env -u FABUILD_DATA "$OLD/build/bin/fabuild" "$@"
}

# keeps_keys OLD NEW: the second JSON report has every key of the first, with the same type.
keeps_keys() {
    # shellcheck disable=SC2016 # jq's variables
    local keys='paths as $p | select(getpath($p) != null)
        | ($p | map(if type == "number" then "[]" else . end) | join(".")) + " " + (getpath($p) | type)'
    [[ -s $1 ]] || fail "no report in $1"
    same "$(comm -23 <(jq -r "$keys" "$1" | sort -u) <(jq -r "$keys" "$2" | sort -u))" ""
}

# both ARGUMENT...: this version gives the release's exit status, 0, and the keys of its report.
both() {
    old "$@" --json >old.json
    expect 0 fabuild "$@" --json
    keeps_keys old.json "$OUT"
}

# Sets $TOOLS to the pinned toolchain, and writes a manifest that takes it as the system's.
system_project() {
    mkdir pinned
    (cd pinned && write_manifest '' && real_lock >fabuild.lock)
    TOOLS=$(fabuild fetch -m pinned --json | jq -r '.toolchain.nvcc | rtrimstr("/bin/nvcc")')
    export CUDA_HOME=$TOOLS CC=$TOOLS/bin/x86_64-conda-linux-gnu-gcc CXX=$TOOLS/bin/x86_64-conda-linux-gnu-g++
    export FABUILD_CACHE=$PWD/cache
    jq '.name = "small" | .toolchain.from = "system" | .kernels = {head_dims: [64], dtypes: ["fp16"]}' \
        pinned/fabuild.json >fabuild.json
}

# Leaves the release's bundle in dist/, as a tar.gz and a folder, and its report in compiled.json.
released_bundle() {
    need_release
    system_project
    expect 0 old fetch
    old compile --json >compiled.json
    expect 0 old pack
    expect 0 old pack --format dir
}

# Builds driver/libcuda.so.1, the fake driver, on NVIDIA's own declarations.
driver_from_cuda_h() {
    mkdir driver
    cc -shared -fPIC -DSTANDIN_NVIDIA_HEADER -I"$TOOLS/targets/x86_64-linux/include" \
        "$ROOT"/tests/standin/cuda*.c -o driver/libcuda.so.1
}

test_every_command_and_flag_remains() {
    need_release
    local command
    for command in '' $(old --help | sed -n '/^commands:/,/^$/s/^  \([a-z]*\) .*/\1/p'); do
        old ${command:+"$command"} --help | grep -oP -- '^  \K(-., |    )--\S+( [A-Z]+\b)?' >flags
        mapfile -t flags <flags
        expect 0 fabuild ${command:+"$command"} --help
        has "$OUT" "${flags[@]}"
    done
}

test_manifests_and_recipes_mean_what_they_did() {
    need_release
    local manifest
    cp "$OLD"/recipes/*.json .
    jq '.recipes = ["./flash-attn.json", "./causal-conv1d.json"]' "$OLD/manifests/h100-torch.json" >own.json
    for manifest in "$OLD"/manifests/*.json own.json; do
        both check -m "$manifest"
        same "$(jq --slurpfile old old.json 'contains($old[0])' "$OUT")" true
    done
    both probe
    both doctor
    echo 'OSError: [Errno 28] No space left on device' >log
    both explain log
}

# The fixtures are the release's locks of real packages. One that is stale is refused sooner.
test_real_locks_are_still_current() {
    local project
    for project in "$ROOT"/tests/fixtures/format-1*; do
        FABUILD_CACHE=$PWD/cache expect 1 fabuild fetch --locked --offline -m "$project"
        has "$ERR" "lacks $(jq '[.. | .sha256? | strings] | unique | length' "$project/fabuild.lock") of the locked files"
    done
}

test_a_lock_a_cache_and_an_export_open_whole() {
    need_release
    tiny_project
    echo data >www/notes.txt
    write_manifest "{\"name\": \"notes\", \"url\": \"file://$PWD/www/notes.txt\", \"sha256\": \"$(sha256_of www/notes.txt)\"}"
    expect 0 old fetch --mirror www
    has "$ERR" "wrote $PWD/fabuild.lock"
    expect 0 old cache export files.tar
    cp fabuild.lock released.lock
    rm -r www

    both cache info
    same "$(jq .store "$OUT")" "$(jq .store old.json)"
    old fetch --json >old.json
    expect 0 without_client fabuild fetch --locked --offline --json
    keeps_keys old.json "$OUT"
    same "$(jq -c '[.files, .downloaded]' "$OUT")" '[3,0]'
    has "$(jq -r .toolchain.nvcc "$OUT" | sed 's/nvcc$/gcc/')" compiler
    lacks "$ERR" warning

    export FABUILD_CACHE=$PWD/second
    rm fabuild.lock
    expect 0 fabuild cache import files.tar
    expect 0 without_client fabuild fetch --offline
    cmp fabuild.lock released.lock
    diff -r "the cache/store" second/store
}

test_a_bundle_opens_whole_and_its_client_runs_on_the_new_library() {
    released_bundle
    local format
    for format in tar.zst zip squashfs; do
        expect 0 old pack --format $format
    done
    for format in tar.gz tar.zst zip squashfs; do
        expect 0 fabuild unpack dist/small.$format $format
        diff -r dist/small $format/small
        both verify --no-gpu dist/small.$format
    done
    both audit dist/small --glibc 2.17 --arch 8.0
    same "$(jq .files "$OUT")" "$(jq .files old.json)"

    # No kernel runs on the fake driver, so all that verify may object to is the results.
    STANDIN_GPUS=80 expect 1 fabuild verify dist/small
    has "$OUT" 'sm       ok'
    has "$ERR" 'sm80_forward_general_d64 fp16' nan

    # Packing over it replaces it, as it does one of our own.
    cp -r dist/small released
    export FABUILD_DATA=$PWD/data
    mkdir data && cp -r "$ROOT"/{kernels,src,LICENSE} data
    two_kernels data
    expect 0 fabuild compile --json
    keeps_keys compiled.json "$OUT"
    expect 0 fabuild pack --format dir
    keeps_keys released/bundle.json dist/small/bundle.json
    same "$(comm -23 <(cd released && ls -d {.,bin,lib,share,modulefiles}/*) <(cd dist/small && ls -d {.,bin,lib,share,modulefiles}/*))" ""

    # A program that was built for the release runs on the new library.
    cc "$ROOT/tests/fixtures/released_client.c" -Ireleased/include -Lreleased/lib -lfabattn -o client
    driver_from_cuda_h
    STANDIN_GPUS=80 LD_LIBRARY_PATH=driver:released/lib ./client >released.txt
    STANDIN_GPUS=80 LD_LIBRARY_PATH=driver:dist/small/lib expect 0 ./client
    diff released.txt "$OUT"
}

# record_layouts FOLDER: the offset and type of each field in that fabattn.h, after its struct's name.
record_layouts() {
    printf '#include <fabattn.h>\nint n[] = {sizeof(fabattn_params), sizeof(fabattn_plan), sizeof(fabattn_kernel_info)};' |
        clang -I"$1" -fsyntax-only -Xclang -fdump-record-layouts -x c - |
        awk '/Dumping/ { getline; name = $NF } /^ *[0-9]+ \|/ { print name, $0 }' | sort -u
}

test_the_header_keeps_every_field_and_constant() {
    need_release
    record_layouts "$OLD/kernels/include" >released
    has released softmax_d
    same "$(record_layouts "$ROOT/kernels/include" | comm -13 - released)" ""
    grep -oP 'FABATTN_[A-Z0-9_]+ = [^,/}]+' "$OLD/kernels/include/fabattn.h" |
        sed -E 's/(.*) = (.*)/_Static_assert(\1 == (\2), "\1");/' >constants.c
    has constants.c FABATTN_FEATURE_SPLIT
    cc -fsyntax-only -include "$ROOT/kernels/include/fabattn.h" constants.c
}

run_tests "$@"
