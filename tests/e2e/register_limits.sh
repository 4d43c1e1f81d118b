#!/usr/bin/env bash
# The check of SASS that kernel_report.sh relies on, on listings of a few lines.
# shellcheck source=tests/support/e2e.sh
. "$(dirname "$0")/../support/e2e.sh"

KEEP_24='USETMAXREG.DEALLOC.CTAPOOL 0x18'
TAKE_240='USETMAXREG.TRY_ALLOC.CTAPOOL UP0, 0xf0'

# check STATUS LINE...: lays out those labels and instructions as nvdisasm does, and checks them.
check() {
    local line address=0
    for line in "${@:2}"; do
        if [[ $line == *: ]]; then
            echo "$line"
        else
            printf '        /*%04x*/    %s ;\n' $((16 * address++)) "$line"
        fi
    done >k.sass
    expect "$1" python3 "$ROOT/tests/support/register_limits.py" k.sass
}

# to LABEL: the operand that names it.
to() {
    echo "\`($1)"
}

test_a_limit_leaves_all_but_its_last_two_registers() {
    check 0 'MOV R99, RZ' "$KEEP_24" 'MOV R21, UR40' EXIT
    check 1 "$KEEP_24" 'MOV R22, RZ' EXIT
    same "$(<"$ERR")" 'k.sass: MOV at 0x0010 uses R22, but setmaxnreg 24 leaves R0 to R21'
    check 1 "$KEEP_24" 'STG.E desc[UR4][R22.64], R0' EXIT
    has "$ERR" 'uses R22'
}

test_a_wide_operand_counts_to_its_end() {
    check 0 "$KEEP_24" 'LDS.128 R16, [R21+0x10]' EXIT
    check 1 "$KEEP_24" 'STS.128 [R0], R20' EXIT
    has "$ERR" 'uses R23'
    check 1 "$KEEP_24" 'LDSM.16.M88.4 R20, [R0]' EXIT
    has "$ERR" 'uses R23'
    check 0 "$TAKE_240" 'HGMMA.64x128x16.F32.BF16 R168, R232, gdesc[UR16], R168' EXIT
    check 1 "$TAKE_240" 'HGMMA.64x128x16.F32.BF16 R176, gdesc[UR16], RZ, !UPT' EXIT
    has "$ERR" 'uses R239'
}

test_each_limit_governs_only_its_own_code() {
    check 0 "@P0 BRA $(to .L_x_0)" "$KEEP_24" "BRA $(to .L_x_1)" \
        .L_x_0: "$TAKE_240" 'MOV R200, RZ' .L_x_1: EXIT 'MOV R250, RZ'
    check 0 "$KEEP_24" "$TAKE_240" 'MOV R200, RZ' EXIT
    check 1 "$TAKE_240" "$KEEP_24" 'MOV R200, RZ' EXIT
    has "$ERR" 'setmaxnreg 24'
}

test_a_condition_leads_both_ways() {
    local branch
    for branch in '@!P0 BRA' 'BRA P1,' 'BRA.DIV UR4,'; do
        check 1 .L_x_0: 'MOV R30, RZ' EXIT "$KEEP_24" "$branch $(to .L_x_0)" EXIT
        has "$ERR" 'uses R30'
        check 1 "$KEEP_24" "$branch $(to .L_x_0)" 'MOV R31, RZ' .L_x_0: EXIT
        has "$ERR" 'uses R31'
    done
    check 1 "$KEEP_24" '@P0 EXIT' 'MOV R32, RZ' EXIT
    has "$ERR" 'uses R32'
}

test_jump_tables_and_calls_are_followed() {
    check 1 "$KEEP_24" 'BRXU UR4 -0x20  (*"BRANCH_TARGETS .L_x_0,.L_x_1"*)' 'MOV R99, RZ' \
        .L_x_0: EXIT .L_x_1: 'MOV R34, RZ' EXIT
    has "$ERR" 'uses R34'
    check 1 "$KEEP_24" "CALL.REL.NOINC $(to divide)" EXIT \
        divide: 'MOV R35, RZ' "RET.REL.NODEC R4 $(to kernel)" 'MOV R99, RZ'
    has "$ERR" 'uses R35'
}

test_what_cannot_be_checked_fails() {
    check 1 'MOV R0, RZ' EXIT
    has "$ERR" 'no setmaxnreg'
    check 1 "$KEEP_24" 'BRX R4 -0x20' EXIT
    has "$ERR" 'cannot follow BRX at 0x0010'
    check 1 "$KEEP_24" 'MOV R0, RZ'
    has "$ERR" 'ends before'
}

run_tests "$@"
