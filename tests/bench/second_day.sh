#!/usr/bin/env bash
# A first build beside uv, pack and unpack beside conda-pack, and then small changes.
#
#     tests/bench/second_day.sh [MANIFEST]
#
# The manifest must stand alone, with its requirements as a list. Each tool starts with an empty
# cache. It exits 1 if a figure is over its limit. $TMPDIR needs room for five times the environment.
set -euo pipefail
export LC_NUMERIC=C

root=$(cd "$(dirname "$0")/../.." && pwd)
BUILD=${BUILD:-$root/build}
PATH=$BUILD/bin:$PATH
manifest=$(realpath "${1:-$root/tests/bench/second_day.json}")
name=$(jq -r .name "$manifest")
SMALL_PACKAGE=six
# shellcheck source=tests/support/conda_tool.sh
. "$root/tests/support/conda_tool.sh"
conda_pack=$(conda_tool conda-pack conda-pack)
uv=$(conda_tool uv uv "python=$(jq -r .python.version "$manifest")")

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export FABUILD_CACHE=$work/cache UV_CACHE_DIR=$work/uv/cache UV_SYSTEM_CERTS=1 TERM=xterm

received() {
    awk -F '[: ]+' 'NR > 2 && $2 != "lo" { sum += $3 } END { printf "%.0f", sum }' /proc/net/dev
}

# Of the folders together, with each hard link counted once.
disk() {
    { du -scB1 "$@" 2>/dev/null || true; } | tail -n 1 | cut -f 1
}

# measure NAME COMMAND: on a terminal, with the disk idle at the start. Sets $seconds[NAME] and so on.
declare -A seconds megabytes downloaded
measure() {
    local before wall user system peak
    sync
    before=$(received)
    script -qe -T "$1.timing" -c "/usr/bin/time -o times.txt -f '%e %U %S %M' sh -ec ${2@Q}" log >/dev/null ||
        { cat log && exit 1; }
    read -r wall user system peak <times.txt
    seconds[$1]=$wall megabytes[$1]=$((peak / 1000)) downloaded[$1]=$(($(received) - before))
    printf '%-28s %6.1f s %6.1f CPU-s %5d MB of memory %5d MB received\n' "$1" "$wall" \
        "$(awk "BEGIN { print $user + $system }")" "${megabytes[$1]}" $((downloaded[$1] / 1000000))
}

# limit WHAT EXPRESSION LIMIT
results=()
limit() {
    results+=("$(awk -v what="$1" -v limit="$3" "BEGIN { value = $2
        printf \"%-52s %8.3f, at most %-4s %s\", what, value, limit, (value > limit ? \"MISSED\" : \"\") }")")
}

first_build() {
    jq -r '.python.requirements[]' "$manifest" >requirements.txt
    measure 'uv' "${uv@Q} venv -q -p ${uv%/*}/python uv/env
        ${uv@Q} pip install -q -p uv/env --compile-bytecode -r requirements.txt"
    rm -rf uv
    # In two parts, since uv is given its Python, and needs no compiler and builds no kernels.
    jq 'del(.python.requirements)' "$manifest" >fabuild.json
    measure 'fabuild tools and kernels' 'fabuild fetch; fabuild compile'
    rm -r .fabuild
    cp "$manifest" fabuild.json
    measure 'fabuild environment' 'fabuild build --format dir'
    measure 'fabuild nothing to do' 'fabuild build --format dir'
    echo "$(find dist -type f | wc -l) files, $(disk "dist/$name" | numfmt --to=si)B, $(nproc) cores"
    limit 'the environment / uv' "${seconds[fabuild environment]} / ${seconds[uv]}" 1.5
    limit 'the same with tools and kernels / uv' \
        "(${seconds[fabuild environment]} + ${seconds[fabuild tools and kernels]}) / ${seconds[uv]}" 1.5
    limit 'received / locked files' \
        "(${downloaded[fabuild environment]} + ${downloaded[fabuild tools and kernels]}) / $(disk cache/store)" 1.1
    limit 'disk beyond the downloads and the output / bundle' \
        "($(disk cache .fabuild) - $(disk cache/store)) / $(disk "dist/$name")" 1.2
    limit 'nothing to do, seconds' "${seconds[fabuild nothing to do]}" 3
}

# Both use gzip at level 6 on all cores. For zstd, conda-pack ignores the level and the thread count.
packing() {
    rm -rf "dist/$name" ".fabuild/$name/packed"
    measure 'fabuild pack' 'fabuild pack'
    measure 'fabuild unpack' "fabuild unpack dist/$name.tar.gz node"
    # conda-pack takes any folder with a conda-meta.
    cp -al "node/$name/python" env
    mkdir env/conda-meta unpacked && touch env/conda-meta/history
    measure 'conda-pack pack' "${conda_pack@Q} -q -p env -o peer.tar.gz --compress-level 6 -j -1"
    measure 'conda-pack unpack' 'tar -C unpacked -xf peer.tar.gz; unpacked/bin/python3 unpacked/bin/conda-unpack'
    stat -c '%n: %s bytes' "dist/$name.tar.gz" peer.tar.gz
    rm -rf env unpacked peer.tar.gz
    limit 'pack and unpack / conda-pack' "(${seconds[fabuild pack]} + ${seconds[fabuild unpack]}) / \
        (${seconds[conda-pack pack]} + ${seconds[conda-pack unpack]})" 0.5
    limit 'memory of pack, MB' "${megabytes[fabuild pack]}" 200
    limit 'memory of unpack, MB' "${megabytes[fabuild unpack]}" 200
}

small_change() {
    jq ".python.requirements += [\"$SMALL_PACKAGE\"]" "$manifest" >fabuild.json
    measure 'fabuild build --since' "fabuild build --since dist/$name.tar.gz"
    measure 'fabuild update' "node/$name/bin/fabuild update dist/$name.update"
    "node/$name/bin/python" -c "import $SMALL_PACKAGE"
    stat -c '%n: %s bytes' "dist/$name.update"
    limit 'from manifest to updated bundle, seconds' \
        "${seconds[fabuild build --since]} + ${seconds[fabuild update]}" 30
    limit 'update / archive, per cent' \
        "100 * $(stat -c %s "dist/$name.update") / $(stat -c %s "dist/$name.tar.gz")" 1
    measure 'fabuild pack again' 'fabuild pack'
}

edit_own_code() {
    mkdir mine && touch mine/mine.py
    echo 'import setuptools; setuptools.setup(name="mine", version="1", py_modules=["mine"])' >mine/setup.py
    jq '.python.requirements += ["./mine"]' "$manifest" >fabuild.json
    fabuild build -q --since "node/$name" >/dev/null
    echo 'EDITED = True' >mine/mine.py
    measure 'fabuild after an edit' "fabuild build --since node/$name"
}

first_build
packing
small_change
edit_own_code
limit 'longest silence, seconds' "$(sort -g fabuild*.timing | tail -n 1 | cut -d ' ' -f 1)" 5
printf '%s\n' "${results[@]}"
[[ ${results[*]} != *MISSED* ]]
