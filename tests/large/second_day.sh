#!/usr/bin/env bash
# What is done again after a small change. Each test installs Python several times.
# shellcheck source=tests/support/e2e.sh
. "$(dirname "$0")/../support/e2e.sh"
# shellcheck source=tests/support/python.sh
. "$ROOT/tests/support/python.sh"

installed() {
    stat -c '%i %z' ".fabuild/t/bundle/python/lib/python3.12/site-packages/$1"
}

test_a_changed_environment_has_the_bytes_of_a_clean_one() {
    mkdir -p gone/deep/er kept
    echo 'X = 1' >'gone/deep/er/a, "b".py'
    head -c 3000000 /dev/urandom >kept/large
    cc -shared -x c /dev/null -Wl,-soname,libabsent.so -o libabsent.so
    cc -shared -x c /dev/null -Wl,--no-as-needed -L. -labsent -o kept/needy.so
    module kept 1 && module gone 1 && module moved 1 && module added 1
    require --no-index kept gone moved==1
    expect 0 fabuild build --format tar.zst
    local before
    before=$(installed kept/__pycache__/__init__.cpython-312.pyc)
    expect 0 fabuild build --format tar.zst
    has "$ERR" "t.tar.zst is up to date" "kept/needy.so" libabsent.so

    module moved 2
    require --no-index kept moved==2 added
    expect 0 fabuild build --format tar.zst
    has "$ERR" "2 wheels to install, 2 removed" "moved   moved 1 -> 2"
    same "$(installed kept/__pycache__/__init__.cpython-312.pyc)" "$before"
    mv dist/t.tar.zst changed.tar.zst
    find .fabuild/t/bundle/python | sort >changed.txt
    rm -r .fabuild
    expect 0 fabuild build --format tar.zst
    cmp dist/t.tar.zst changed.tar.zst
    find .fabuild/t/bundle/python | sort | diff - changed.txt

    printf x | dd of=dist/t.tar.zst bs=1 seek=5000000 conv=notrunc status=none
    expect 0 fabuild build --format tar.zst
    cmp dist/t.tar.zst changed.tar.zst

    local file=python/lib/python3.12/site-packages/added/__init__.py
    expect 0 fabuild pack --format dir
    [[ dist/t/$file -ef .fabuild/t/bundle/$file ]]
    cp -p dist/t/$file old.py
    echo "VERSION = '9'" >dist/t/$file
    touch -r old.py dist/t/$file
    expect 0 fabuild pack --format dir
    has "$ERR" "added/__init__.py has changed"
    cmp dist/t/$file old.py
}

test_packages_that_share_a_file_are_installed_in_order() {
    local name
    for name in first second; do
        echo "OWNER = '$name'" >both.py
        module $name 1
        python3 -m zipfile -c files/$name-1-py3-none-any.whl $name-1.dist-info both.py
    done
    owned_by second second
    owned_by second first second
    owned_by first first
}

# owned_by PACKAGE REQUIREMENT...
owned_by() {
    require --no-index "${@:2}"
    expect 0 fabuild fetch
    expect 0 fabuild compile
    has .fabuild/t/bundle/python/lib/python3.12/site-packages/both.py "$1"
}

# kit states no need of helper or optional, whose modules have other names.
test_a_source_package_is_rebuilt_only_for_what_its_build_looks_for() {
    mkdir -p files kit-1
    metadata kit 1 >kit-1/PKG-INFO
    cat >kit-1/setup.py <<'END'
import importlib.util, other_name, setuptools
open("kit.py", "w").write(f"{other_name.VERSION}, {bool(importlib.util.find_spec('wanted'))}")
setuptools.setup(name="kit", version="1", py_modules=["kit"])
END
    tar -czf files/kit-1.tar.gz kit-1
    local version
    for version in 1 2; do
        echo "VERSION = $version" >other_name.py
        wheel any helper $version
        python3 -m zipfile -c files/helper-$version-py3-none-any.whl helper-$version.dist-info other_name.py
    done
    module unrelated 1 && module optional 1
    mv optional/__init__.py wanted.py
    python3 -m zipfile -c files/optional-1-py3-none-any.whl optional-1.dist-info wanted.py
    built_with '[false,"1, False"]' helper==1
    built_with '[true,"1, False"]' helper==1 unrelated
    built_with '[false,"2, False"]' helper==2 unrelated
    built_with '[false,"2, True"]' helper==2 optional

    echo '{"name": "kit", "kind": "python", "builds_against": ["Helper"]}' >kit.json
    local recipes='["attention", "kit.json"]'
    built_with '[false,"2, False"]' helper==2
    built_with '[true,"2, False"]' helper==2 optional
    built_with '[false,"1, True"]' helper==1 optional
}

# built_with [CACHED,TEXT] REQUIREMENT...
built_with() {
    require "kit @ file://$PWD/files/kit-1.tar.gz" "${@:2}"
    [[ -z ${recipes:-} ]] || sed -i "s/\"kernels\"/\"recipes\": $recipes, &/" fabuild.json
    expect 0 fabuild fetch
    expect 0 fabuild compile --json
    same "$(jq -c --rawfile text .fabuild/t/bundle/python/lib/python3.12/site-packages/kit.py \
        '[.packages[0].cached, $text]' "$OUT")" "$1"
}

# As with transformers' "kernels", a plugin of light's looks for heavy in every build.
test_a_folder_is_built_without_large_wheels_unless_it_looks_for_one() {
    mkdir heavy mine
    head -c 11000000 /dev/urandom >heavy/data
    mkdir light light-1.dist-info
    printf '[egg_info.writers]\nlight = light.plugin:write\n' >light-1.dist-info/entry_points.txt
    printf 'import importlib.util\nimportlib.util.find_spec("heavy")\ndef write(*_): pass\n' >light/plugin.py
    module heavy 1 && module light 1
    cat >mine/setup.py <<'END'
import importlib.util, setuptools
name = open("wanted").read().strip()
open("mine.py", "w").write(f"{name} {bool(importlib.util.find_spec(name))}")
setuptools.setup(name="mine", version="1", py_modules=["mine"])
END
    echo light >mine/wanted
    require "heavy @ file://$PWD/files/heavy-1-py3-none-any.whl" \
        "light @ file://$PWD/files/light-1-py3-none-any.whl" ./mine
    expect 0 fabuild fetch
    expect 0 fabuild compile
    has .fabuild/t/bundle/python/lib/python3.12/site-packages/mine.py "light True"
    local layers
    layers=$(grep -c "to build with" "$ERR")
    echo heavy >mine/wanted
    expect 0 fabuild compile
    has .fabuild/t/bundle/python/lib/python3.12/site-packages/mine.py "heavy True"
    same "$(grep -c "to build with" "$ERR")" $((layers + 1))
}

# conda_fetch PACKAGES FLAG...
conda_fetch() {
    project '"glibc": "2.17"' "\"conda\": $1"
    expect 0 fabuild fetch "${@:2}"
}

test_conda_packages_keep_their_versions_too() {
    conda_fetch '["make=4.3"]'
    conda_fetch '["make", "tree"]'
    has "$OUT" "added   tree"
    lacks "$OUT" moved
    conda_fetch '["make", "tree"]' --update-package make
    has "$OUT" "moved   make 4.3 -> "
    conda_fetch '["make=4.3"]'
    has "$OUT" "-> 4.3" "removed tree"
}

run_tests "$@"
