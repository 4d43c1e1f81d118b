# shellcheck shell=bash
# Whether kernels fit their GPUs, by the compiler's report and by their SASS. Source it after
# project.sh.
# shellcheck source=tests/support/conda_tool.sh
. "$ROOT/tests/support/conda_tool.sh"

# disassemble REGEX: the folder of the SASS of those units of the report in $OUT.
disassemble() {
    local nvdisasm folder name key
    nvdisasm=$(conda_tool cuda-nvdisasm nvdisasm)
    folder=$(mktemp -d sass.XXXXXX)
    while read -r name key; do
        # In an object, the output follows the first zero byte.
        sed -z 1d "$FABUILD_CACHE/objects/v1/$key" >"$folder/$name.cubin"
        "$nvdisasm" -c "$folder/$name.cubin" >"$folder/$name.sass" 2>"$ERR" || fail "$(<"$ERR")"
    done < <(field ".units[] | select(.name | test(\"$1\")) | .name + \" \" + .key")
    echo "$folder"
}

# For two faults of ptxas that its report does not show. It fails if either kind of unit is missing.
check_sm90_code() {
    local hopper decoding
    hopper=$(disassemble '[.]sm_90a$')
    python3 "$ROOT/tests/support/register_limits.py" "$hopper"/*.sass
    # A cp.async with a cache hint is illegal if its descriptor starts at an odd register.
    decoding=$(disassemble '^sm80_forward_(decode|paged)_.*[.]sm_90$')
    grep -qE 'LDGSTS.*desc\[UR[0-9]*[02468]\]' "$decoding"/*.sass
    same "$(grep -lE 'LDGSTS.*desc\[UR[0-9]*[13579]\]' "$decoding"/*.sass)" ''
    rm -r "$hopper" "$decoding"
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
    [[ $(field .sm) != *9.0* ]] || check_sm90_code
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
