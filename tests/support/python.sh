# shellcheck shell=bash
# Projects with Python, and tiny packages for them. Source it after e2e.sh.

# project TARGET PYTHON [MORE]
project() {
    cat >fabuild.json <<END
{"name": "t", "target": {"sm": "8.0", $1}, "toolchain": {"cuda": "12.4", "gcc": "12"},
 "python": {"version": "3.12", $2}, ${3:-}}
END
    [[ -f fabuild.lock ]] || python_lock >fabuild.lock
}

# local_project TARGET REQUIREMENTS [MORE]: its packages are in files/.
local_project() {
    project "$1" "\"find_links\": \"files\", \"requirements\": [\"--no-index\", $2]" "${3:-}"
}

# metadata NAME VERSION [REQUIREMENT...]
metadata() {
    printf 'Metadata-Version: 2.1\nName: %s\nVersion: %s\n' "$1" "$2"
    (($# == 2)) || printf 'Requires-Dist: %s\n' "${@:3}"
}

# wheel PLATFORM NAME VERSION [REQUIREMENT...]: it holds the folder NAME, if there is one.
wheel() {
    local info=$2-$3.dist-info contents=()
    slow
    [[ ! -d $2 ]] || contents=("$2")
    mkdir -p files "$info"
    metadata "${@:2}" >"$info/METADATA"
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-%s\n' "$1" >"$info/WHEEL"
    touch "$info/RECORD"
    python3 -m zipfile -c "files/$2-$3-py3-none-$1.whl" "$info" "${contents[@]}"
}

# sdist NAME VERSION: as old setuptools made them, with a setup.py that must never be run.
sdist() {
    mkdir -p files "$1-$2/$1.egg-info"
    metadata "$@" | tee "$1-$2/PKG-INFO" >"$1-$2/$1.egg-info/PKG-INFO"
    printf 'runtime\n\n[docs]\nabsent\n' >"$1-$2/$1.egg-info/requires.txt"
    echo "open('$PWD/ran', 'w')" >"$1-$2/setup.py"
    tar -czf "files/$1-$2.tar.gz" "$1-$2"
}

# publish INDEX NAME [HASH]: moves NAME's files to that index in www/. Links have that kind of hash.
publish() {
    local folder=www/$1/${2//_/-} file
    mkdir -p "$folder"
    for file in files/"$2"-*; do
        echo "<a href='${file#*/}${3:+#$3=$("$3sum" <"$file" | cut -d ' ' -f 1)}'>file</a>" >>"$folder/index.html"
        mv "$file" "$folder"
    done
}

# locked FILTER: the packages there, as "NAME=VERSION ...".
locked() {
    jq -r "[.python | $1 | .name + \"=\" + .version] | join(\" \")" fabuild.lock
}

# require REQUIREMENT...: from files/.
require() {
    project '"glibc": "2.17"' "\"find_links\": \"files\", \"requirements\": $(jq -n '$ARGS.positional' --args -- "$@")" \
        '"kernels": {"head_dims": 64, "dtypes": "fp16"}'
}

# module NAME VERSION [REQUIREMENT...]: a wheel with one module.
module() {
    mkdir -p "$1"
    echo "VERSION = '$2'" >"$1/__init__.py"
    wheel any "$@"
}
