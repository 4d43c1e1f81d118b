#!/usr/bin/env bash
# The user's conda settings, with this machine's client and a tiny channel on loopback.
# shellcheck source=tests/support/fetch.sh
. "$(dirname "$0")/../support/fetch.sh"

# Serves a toolchain of empty packages at $CHANNEL, to a user with a new home and no other route.
site() {
    local spec name version file records=()
    mkdir -p www/conda-forge/{linux-64,noarch} home
    for spec in gxx_impl_linux-64=12.4.0 sysroot_linux-64=2.17 cuda-version=12.4 cuda-nvcc-impl=12.4.131 libgcc=1; do
        name=${spec%=*} version=${spec#*=}
        file=www/conda-forge/linux-64/$name-$version-0.tar.bz2
        mkdir -p "$name/info"
        jq -n --arg name "$name" --arg version "$version" '{$name, $version, build: "0", build_number: 0,
            subdir: "linux-64", depends: [select($name | startswith("gxx")) | "libgcc"]}' >"$name/info/index.json"
        echo '{"paths": [], "paths_version": 1}' >"$name/info/paths.json"
        tar -C "$name" -cjf "$file" info
        records+=("$(jq "{\"${file##*/}\": (.sha256 = \"$(sha256_of "$file")\" | .size = $(stat -c %s "$file"))}" \
            "$name/info/index.json")")
    done
    jq -s '{info: {subdir: "linux-64"}, packages: add}' <<<"${records[*]}" >www/conda-forge/linux-64/repodata.json
    echo '{"info": {"subdir": "noarch"}, "packages": {}}' >www/conda-forge/noarch/repodata.json
    start_server
    CHANNEL=$URL/ok/conda-forge
    unset CONDARC MAMBARC CONDA_PKGS_DIRS MAMBA_ROOT_PREFIX XDG_CONFIG_HOME
    export HOME=$PWD/home FABUILD_CACHE=$PWD/cache https_proxy=$URL
    write_manifest ''
}

fetches_all() {
    expect 0 fabuild fetch
    has "$OUT" '5 of 5 files downloaded'
}

test_a_mirror_among_the_channels_is_used() {
    site
    printf 'channels:\n  - defaults\n  - "%s/"  # ours\n' "$CHANNEL" >~/.condarc
    fetches_all
    lacks fabuild.lock 127.0.0.1
}

test_the_users_package_cache_and_solver_settings_change_nothing() {
    site
    printf 'channel_alias: %s\nmirrored_channels: {conda-forge: [%s]}\npkgs_dirs:\n- %s\n' \
        "${CHANNEL%/*}" "$CHANNEL" "$PWD/pkgs" >~/.condarc
    expect 0 "$(type -P micromamba mamba conda | head -n 1)" create -y -p "$PWD/theirs" \
        --override-channels -c conda-forge sysroot_linux-64
    find pkgs -name 'sysroot*.tar.bz2' -print -delete | grep -q . # as `conda clean` does
    printf 'pinned_packages: [libgcc=2]\nplatform: osx-64\n' >>~/.condarc
    CONDA_DEPS_MODIFIER=no_deps MAMBA_PLATFORM=osx-64 CONDA_DRY_RUN=1 TMPDIR=$PWD/gone fetches_all
}

test_without_a_client_pip_gets_one_and_the_lock_is_the_same() {
    slow
    site
    unset https_proxy
    printf 'channels: ["%s"]\n' "$CHANNEL" >~/.condarc
    fetches_all
    mv fabuild.lock with-a-client
    rm -r cache
    mkdir bin
    ln -s "$(python3 -c 'import sys; print(sys.executable)')" bin/python3
    expect 0 without_client "$(type -P env)" PATH="$BUILD/bin:$PWD/bin" fabuild fetch
    has "$ERR" "with py-rattler"
    has "$OUT" '5 of 5 files downloaded'
    cmp fabuild.lock with-a-client
}

run_tests "$@"
