#!/usr/bin/env bash
# pack --since, and update.
# shellcheck source=tests/support/e2e.sh
. "$(dirname "$0")/../support/e2e.sh"
# shellcheck source=tests/support/standin.sh
. "$ROOT/tests/support/standin.sh"
# shellcheck source=tests/support/project.sh
. "$ROOT/tests/support/project.sh"
# shellcheck source=tests/support/inputs.sh
. "$ROOT/tests/support/inputs.sh"

# The bundles old and new, which differ in every way that two can; b.update; and b, a copy of old.
two_bundles() {
    bundle ''
    rm -r b/python
    mkdir -p b/gone/deep b/folder b/python/__pycache__
    local name
    for name in edited gone/deep/file folder/file file tool left right python/__pycache__/a.pyc; do
        echo "$name" >"b/$name"
    done
    head -c 300000 /dev/urandom >b/weights
    cp "$ROOT/src/pack/files/activate" b
    seal
    cp -r b old
    (
        cd b
        rm -r gone folder file
        mkdir file moved
        echo 'was a file' >file/inside
        echo 'was a folder' | tee folder >edited
        chmod +x tool
        mv weights 'moved/the weights'
        cp ../old/left right
        cp ../old/right left
        : >empty
    )
    seal
    mv b new
    cp -r old b
    update_tool write old new b.update
}

listing() {
    (cd "$1" && find . -printf '%p %y %m\n' | sort)
}

# is_like GOT WANT: in names, contents and modes.
is_like() {
    diff -r "$1" "$2"
    diff <(listing "$1") <(listing "$2")
}

# is_refused FILE TEXT: in place and with -o.
is_refused() {
    rm -rf before
    cp -a b before
    expect 1 fabuild update "$1" b
    has "$ERR" "$2"
    diff -r --no-dereference before b
    [[ ${3-} != in-place ]] || return 0
    expect 1 fabuild update "$1" b -o out/b
    has "$ERR" "$2"
    same "$(find . -path './out/*')" ''
}

# with_checksum FILE: writes its last line again.
with_checksum() {
    head -c -65 "$1" >body
    cat body <(sha256sum <body | cut -c 1-64) >"$1"
}

test_pack_writes_an_update_from_any_form_of_the_old_bundle() {
    project_of_inputs wheelhouse
    edit_manifest 'del(.python)'
    expect 0 fabuild build
    fabuild pack -q --format zip >/dev/null
    tar xf dist/small.tar.gz
    set_recipe 1
    expect 0 fabuild build --since dist/small.tar.gz --json
    same "$(field '[.format, .bytes < 50000]')" '["update",true]'
    mv dist/small.update first.update
    local old
    for old in small small/SHA256SUMS dist/small.zip; do
        expect 0 fabuild pack --since "$old"
        cmp first.update dist/small.update
    done
    expect 0 small/bin/fabuild update dist/small.update
    has small/opt/lib/word 'recipe 1'

    set_kernels 1
    expect 0 fabuild build --since dist/small.update
    expect 0 small/bin/fabuild update dist/small.update
    expect 0 fabuild pack --format dir
    is_like small dist/small
    expect 0 small/bin/fabuild verify --no-gpu
}

test_what_is_no_earlier_bundle_stops_a_build_at_once() {
    echo text >plain
    sha256sum plain >b.tar.gz.sha256
    tar czf other.tar.gz b.tar.gz.sha256
    local old
    for old in absent . b.tar.gz.sha256 other.tar.gz plain; do
        expect 2 fabuild build --since "$old"
        has "$ERR" "earlier bundle from $old" 'give --since'
    done
    expect 2 fabuild pack --since . --format zip
    has "$ERR" 'no --format'
}

test_the_folder_gets_exactly_the_new_files_and_moved_ones_do_not_travel() {
    two_bundles
    (($(stat -c %s b.update) < 3000))
    touch b/python/__pycache__/b.pyc
    expect 0 b/bin/fabuild update b.update --json
    same "$(field '[.written, .removed, .kept]')" '[8,5,6]'
    is_like b new
    expect 0 fabuild update b.update b
    has "$OUT" '0 files written'
    is_like b new
    expect 2 fabuild update b.update
    expect 1 fabuild unpack b.update
    has "$ERR" 'is an update'
}

test_an_update_for_another_bundle_is_refused() {
    two_bundles
    echo other >b/edited
    seal
    is_refused b.update 'for another bundle'
}

test_a_users_changes_are_not_lost_and_a_missing_file_is_named() {
    two_bundles
    echo mine >b/edited
    is_refused b.update 'edited was changed'
    cp old/edited b
    echo mine >b/empty
    is_refused b.update 'empty was added' in-place
    rm b/empty
    ln -s ../old b/moved
    is_refused b.update 'moved was added' in-place
    rm b/moved b/weights
    is_refused b.update 'moved/the weights is missing'
}

test_a_damaged_update_is_refused() {
    two_bundles
    local size offset
    size=$(stat -c %s b.update)
    for offset in 0 15 20 100 $((size / 2)) $((size - 70)) $((size - 1)); do
        cp b.update bad.update
        flip bad.update "$offset"
        is_refused bad.update damaged in-place
        head -c "$offset" b.update >bad.update
        is_refused bad.update damaged in-place
    done
    sed 's/was a file/was a fake/' b.update >bad.update
    with_checksum bad.update
    is_refused bad.update 'wrong content for file/inside'
}

test_a_path_that_no_bundle_has_is_refused() {
    two_bundles
    local edit
    # Each keeps the list's length and order.
    for edit in 's|  activate$|  ../above|' 's|  activate$|  /a/bcdef|' 's|  activate$|  a/./bcde|' \
        's|  moved/the weights$|  left/of the files|'; do
        sed "$edit" b.update >bad.update
        with_checksum bad.update
        is_refused bad.update damaged
    done
}

test_output_shares_unchanged_files_and_leaves_the_old_bundle() {
    two_bundles
    chmod -R a-w b
    cp -a b before
    expect 0 b/bin/fabuild update b.update -o next
    is_like b before
    diff -r next new
    [[ b/lib/libfabattn.so -ef next/lib/libfabattn.so && -x next/tool && ! -x b/tool ]]
    expect 0 b/bin/fabuild update b.update -o next
    expect 1 b/bin/fabuild update b.update -o old
    has "$ERR" 'in the way'
    expect 2 b/bin/fabuild update b.update -o b/inner
    is_like b before
}

test_many_at_once_all_succeed() {
    two_bundles
    seq 8 | xargs -P 8 -I {} fabuild update -q b.update b
    is_like b new
}

is_old_or_new() {
    cmp -s "$1/SHA256SUMS" old/SHA256SUMS || cmp "$1/SHA256SUMS" new/SHA256SUMS
}

# Counts in $mixed the times that it has files of both.
is_whole_or_says_so() {
    if fabuild verify -q --no-gpu b >"$OUT" 2>"$ERR"; then
        is_old_or_new b
    else
        has "$ERR" 'was interrupted'
    fi
    if ! (cd b && sha256sum --status -c SHA256SUMS 2>/dev/null); then
        expect 1 bash -c '. b/activate'
        has "$ERR" 'was interrupted'
        mixed=$((mixed + 1))
    fi
}

# And then makes it old again.
is_finished_by_another_run() {
    expect 0 b/bin/fabuild update b.update
    is_like b new
    rm -r b
    cp -r old b
}

test_a_kill_at_each_change_leaves_a_whole_bundle_or_says_so() {
    slow
    two_bundles
    local at=0 mixed=0
    until update_tool die $((++at)) b.update b; do
        same $? 137
        is_whole_or_says_so
        update_tool die $((at / 2 + 1)) b.update b || same $? 137
        is_finished_by_another_run
    done
    ((mixed > 10))
}

# The longest wait follows what an update takes on this machine.
test_so_does_a_kill_at_100_random_moments() {
    slow
    two_bundles
    local kills=0 mixed=0 longest_us=20000
    RANDOM=1
    while ((kills < 100)); do
        if timeout -s KILL "$((1 + RANDOM * longest_us / 32768))e-6" b/bin/fabuild update -q b.update >/dev/null; then
            longest_us=$((longest_us * 4 / 5))
        else
            same $? 137
            kills=$((kills + 1)) longest_us=$((longest_us * 21 / 20))
        fi
        is_whole_or_says_so
        is_finished_by_another_run
    done
    ((mixed > 0))
}

test_a_kill_with_output_leaves_the_old_bundle_and_no_half_of_the_new() {
    slow
    two_bundles
    local at=0
    until update_tool die $((at += 3)) b.update b next; do
        same $? 137
        is_like b old
        [[ ! -e next ]] || { is_like next new && rm -r next; }
    done
    ((at > 30))
    is_like next new
}

run_tests "$@"
