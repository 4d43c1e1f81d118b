# shellcheck shell=bash
# Whether kernels fit their GPUs, by the compiler's report and by their SASS. Source it after
# project.sh.
# shellcheck source=tests/support/conda_tool.sh
. "$ROOT/tests/support/conda_tool.sh"

# Reads the report in $OUT, and takes each Hopper unit's cubin from the cache. With no such unit,
# it fails.
check_register_limits() {
    local nvdisasm folder name key
    nvdisasm=$(conda_tool cuda-nvdisasm nvdisasm)
    folder=$(mktemp -d sass.XXXXXX)
    while read -r name key; do
        # In an object, the output follows the first zero byte.
        sed -z 1d "$FABUILD_CACHE/objects/v1/$key" >"$folder/$name.cubin"
        "$nvdisasm" -c "$folder/$name.cubin" >"$folder/$name.sass" 2>"$ERR" || fail "$(<"$ERR")"
    done < <(field '.units[] | select(.name | endswith(".sm_90a")) | "\(.name) \(.key)"')
    python3 "$ROOT/tests/support/register_limits.py" "$folder"/*.sass
    rm -r "$folder"
}

# Reads the report in $OUT. The limits are NVIDIA's, written here apart from fabuild's own table.
check_kernels_fit() {
    # shellcheck disable=SC2016 # jq's variables
    local misfits='
        {"75": 64, "80": 163, "86": 99, "89": 99, "90": 227, "100": 227, "103": 227, "120": 99,
         "121": 99} as $kib
        | [.units[] | select(.name | test("[.]sm_")) | (.name | capture("[.]sm_(?<n>[0-9]+)").n) as $sm
        | select((.registers > 0 and .registers <= 255
            and (.registers / 8 | ceil) * 8 * .threads <= 65536
            and .shared_bytes <= $kib[$sm] * 1024) | not) | .name]'
    (($(field '[.units[] | select(.threads)] | length') > 0)) || fail "no kernel was compiled"
    same "$(field "$misfits")" '[]'
    [[ $(field .sm) != *9.0* ]] || check_register_limits
}

# compile_and_check CUDA SMS: in $MATRIX_DTYPES, or fp16, and for SM 9.0 in fp8 too. Leaves the
# report in $OUT.
compile_and_check() {
    local dtypes=${MATRIX_DTYPES:-fp16}
    slow
    [[ $2 != *9.0* ]] || dtypes+=" fp8"
    jq -n --arg cuda "$1" --arg sm "$2" --arg dtypes "$dtypes" '{
        name: "matrix", target: {$sm, glibc: "2.17"}, toolchain: {$cuda, gcc: "12"},
        kernels: {dtypes: ($dtypes | split(" "))}}' >fabuild.json
    expect 0 fabuild fetch
    expect 0 fabuild compile --json
    check_kernels_fit
}
