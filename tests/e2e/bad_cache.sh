#!/usr/bin/env bash
# Builds with a cache that is damaged, read-only, full, or on another file system than the project.
# shellcheck source=tests/support/e2e.sh
. "$(dirname "$0")/../support/e2e.sh"
# shellcheck source=tests/support/project.sh
. "$ROOT/tests/support/project.sh"

built_project() {
    fetched_project
    tiny_sources
    expect 0 fabuild build --locked
    mv dist/small.tar.gz good.tar.gz
}

# mounted MOUNTS COMMAND...: runs it where those shell commands have been run, and nowhere else.
mounted() {
    unshare -rm sh -ec "$1"$'\n''exec "$@"' sh "${@:2}"
}

need_namespaces() {
    unshare -rm true || skip "no mount namespaces"
}

# shellcheck disable=SC2016 # for the inner shell
READ_ONLY='mount --bind -o ro "$FABUILD_CACHE" "$FABUILD_CACHE"'

test_damaged_objects_are_built_again() {
    built_project
    echo "/* $PWD */" >>data/kernels/host/images.c
    expect 0 fabuild compile --json
    local key object
    key=$(field '[.units[] | select(.cached | not).key][0]')
    object=$FABUILD_CACHE/objects/v1/$key
    [[ -f $object ]] || fail "no object for $key"
    printf X | dd of="$object" bs=1 seek=$(($(stat -c %s "$object") / 2)) conv=notrunc
    expect 0 fabuild compile --json
    same "$(field ".units[] | select(.key == \"$key\").cached")" false
    truncate -s 10 "$object"
    expect 0 fabuild build --locked
    cmp dist/small.tar.gz good.tar.gz
}

test_a_read_only_cache_serves_what_it_has_and_is_named_otherwise() {
    need_namespaces
    built_project
    expect 0 mounted "$READ_ONLY" fabuild compile
    expect 0 mounted "$READ_ONLY" fabuild pack
    cmp dist/small.tar.gz good.tar.gz
    echo "/* $PWD */" >>data/kernels/host/images.c
    expect 1 mounted "$READ_ONLY" fabuild compile
    has "$ERR" 'Read-only file system' FABUILD_CACHE
}

test_a_full_cache_is_named() {
    need_namespaces
    built_project
    # shellcheck disable=SC2016 # for the inner shell
    expect 1 mounted 'mount -t tmpfs -o size=4k none "$FABUILD_CACHE/objects"' fabuild compile
    has "$ERR" 'No space left on device' FABUILD_CACHE
    local store=$FABUILD_CACHE/store
    mkdir small
    FABUILD_CACHE=$PWD/small expect 1 mounted 'mount -t tmpfs -o size=1m none small' \
        fabuild fetch --mirror "$store"
    has "$ERR" 'no room in the cache' FABUILD_CACHE
}

test_the_project_the_cache_and_the_output_on_three_file_systems() {
    need_namespaces
    built_project
    mkdir project out
    echo "/* $PWD */" >>data/kernels/host/images.c
    expect 0 mounted 'mount -t tmpfs none project; mount -t tmpfs none out; cp fabuild.* project' \
        sh -c 'fabuild build --locked -m project -o out && cmp out/small.tar.gz good.tar.gz'
}

run_tests "$@"
