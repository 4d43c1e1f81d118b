#!/usr/bin/env bash
# The rarer ways with project files, folders and repositories. It downloads little, and takes minutes.
# shellcheck source=tests/support/real_projects.sh
. "$(dirname "$0")/../support/real_projects.sh"

BACKEND='[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"'

test_a_uv_project_with_every_kind_of_source_runs_from_an_export() {
    setup_py ../repo/sub remote
    commit ../repo
    mkdir -p "my project"
    cd "my project"
    pyproject libs/near near '"six"' <<<"$BACKEND"
    echo "VALUE = 'near'" >libs/near/near.py
    pyproject . app '"near", "remote", "termcolor==1.1.0", "python-dateutil==2.9.0.post0"' <<END
$BACKEND
[tool.uv]
override-dependencies = ["six==1.4.1"]
[tool.uv.sources]
near = {path = "libs/near", editable = true}
remote = {git = "file://$SCRATCH/repo", branch = "main", subdirectory = "sub"}
END
    mkdir -p src/app
    echo "VALUE = 'app'" >src/app/__init__.py
    real_project '"requirements": "pyproject.toml"'
    expect 0 fabuild fetch
    same "$(locked '.sdists[]')" "app=1.0 near=1.0 remote=1.0 six=1.4.1 termcolor=1.1.0"
    jq .python.sdists fabuild.lock >../from-pyproject
    uv lock
    real_project '"requirements": ["uv.lock", "idna"]'
    expect 0 fabuild fetch
    jq .python.sdists fabuild.lock | cmp - ../from-pyproject
    has <(locked '.wheels[]') idna=

    expect 0 fabuild cache export files.tar
    cd ..
    mv "my project" elsewhere
    rm -rf ../repo
    cd elsewhere
    export FABUILD_CACHE=$PWD/cache
    expect 0 fabuild cache import files.tar
    expect 0 unshare -rn fabuild build --format dir
    has "$ERR" "requires six>=1.5, but there is 1.4.1"
    same "$(dist/t/bin/python -c 'import app, near, remote, termcolor; print(app.VALUE, near.VALUE, remote.VALUE)')" \
        "app near first"

    # As the manual has it.
    dist/t/bin/python -m venv --system-site-packages ../dev
    expect 0 unshare -rn ../dev/bin/pip install --no-index --no-build-isolation --no-deps -e .
    echo "VALUE = 'edited'" >src/app/__init__.py
    same "$(../dev/bin/python -c 'import app, near; print(app.VALUE, near.VALUE)')" "edited near"
}

test_a_branch_stays_at_its_commit_until_an_update() {
    setup_py ../moving moving
    first=$(commit ../moving)
    pyproject . app "\"moving @ git+file://$SCRATCH/moving@main\"" </dev/null
    for entry in "moving @ git+file://$SCRATCH/moving@main" pyproject.toml; do
        rm -f fabuild.lock
        git -C ../moving reset -q --hard "$first"
        real_project "\"requirements\": [\"$entry\"]"
        expect 0 fabuild fetch
        echo >>../moving/moving.py
        second=$(commit ../moving)
        real_project "\"requirements\": [\"$entry\", \"six\"]"
        expect 0 fabuild fetch
        same "$(jq -r '.python.sdists[0].git | .ref, .commit' fabuild.lock | xargs)" "main $first"
        (forget '.sdists[], .wheels[]' && expect 0 fabuild fetch --locked)
    done
    expect 0 fabuild fetch --update
    has fabuild.lock "$second"
}

test_a_version_from_tags_and_data_that_only_git_names() {
    mkdir -p src/tagged
    echo data >src/tagged/table.csv
    touch src/tagged/__init__.py
    printf '%s\n' '[project]' 'name = "tagged"' 'dynamic = ["version"]' '[tool.setuptools_scm]' \
        "${BACKEND/\"setuptools\"/\"setuptools\", \"setuptools-scm\"}" >pyproject.toml
    printf '%s\n' '*.csv' checkpoints/ 'fabuild.*' >.gitignore
    git init -q -b main
    git add -f src
    commit .
    git tag v2.5
    real_project '"requirements": "."'
    expect 0 fabuild fetch
    expect 0 fabuild compile
    same "$(built tagged tagged/table.csv)" data
    has <(built tagged tagged-2.5.dist-info/METADATA) "Version: 2.5"

    mkdir checkpoints runs
    truncate -s 3G checkpoints/model
    expect 0 fabuild compile
    lacks "$ERR" "building tagged"
    mv checkpoints/model runs
    expect 1 fabuild compile
    has "$ERR" "over the limit" runs/model .gitignore
}

test_no_build_reaches_the_network() {
    unshare -rn true || skip "this machine gives no network namespace"
    mkdir www
    echo weights >www/file
    start_server
    setup_py nosy nosy
    local download="import sys, urllib.request; urllib.request.urlopen('$URL/ok/file')"
    echo "$download" >>nosy/setup.py
    real_project '"requirements": "./nosy"'
    expect 1 fabuild fetch
    has "$ERR" "a build may not download"

    sed -i "\$s/; urllib/; 'bdist_wheel' in sys.argv and urllib/" nosy/setup.py
    expect 0 fabuild fetch
    expect 1 fabuild compile
    has "$ERR" "cannot build nosy" "a build may not download"
    lacks server.log /ok/file
}

# pylock_entry NAME URL: for version 1.0, whose file is in files/.
pylock_entry() {
    local file=$1-1.0-py3-none-any.whl
    printf '[[packages]]\nname = "%s"\nversion = "1.0"\nwheels = [{url = "%s", hashes = {sha256 = "%s"}}]\n' \
        "$1" "$2/$file" "$(sha256_of "files/$file")"
}

test_a_pylock_keeps_its_hashes_and_moves_between_sites() {
    wheel any here 1.0 unlisted
    wheel any there 1.0
    wheel any chosen 1.0
    mkdir www
    start_server
    {
        printf 'lock-version = "1.0"\ncreated-by = "test"\nextras = ["x"]\n'
        pylock_entry here "$URL/ok"
        pylock_entry there file:///another/site
        pylock_entry chosen "$URL/ok"
        echo "marker = \"'x' in extras\""
    } >pylock.toml
    mv files/{here,chosen}* www
    real_project '"requirements": ["pylock.toml", "--no-index"], "find_links": "files"'
    expect 0 fabuild fetch
    same "$(locked '.wheels[]')" "here=1.0 there=1.0"
    real_project '"requirements": ["pylock.toml", "--no-index"], "find_links": "files", "extras": "y"'
    expect 2 fabuild fetch
    has "$ERR" 'no "y" among its extras' "It has: x."
    real_project '"requirements": ["pylock.toml", "--no-index"], "find_links": "files", "extras": "x"'
    cp www/chosen* sound
    echo >>www/chosen-1.0-py3-none-any.whl
    expect 1 fabuild fetch
    has "$ERR" chosen "DO NOT MATCH THE HASHES"
    cp sound www/chosen-1.0-py3-none-any.whl
    expect 0 fabuild fetch
    same "$(locked '.wheels[]')" "chosen=1.0 here=1.0 there=1.0"
}

test_a_projects_faults_name_their_lines() {
    wheel any top 1.0 'base<2'
    wheel any base 1.0
    wheel any base 2.0
    wheel any bystander 1.0
    real_project '"requirements": ["--no-index", "pyproject.toml", "base>=2"], "find_links": "files"'
    cp fabuild.lock before
    pyproject . app $'"bystander",\n"top"' </dev/null
    expect 1 fabuild fetch
    has "$ERR" "top (pyproject.toml:7)" "base>=2 (fabuild.json: python.requirements[2])"
    lacks "$ERR" bystander
    pyproject . app $'"a=1",\n"top",\n"b c"' </dev/null
    expect 2 fabuild fetch
    has "$ERR" pyproject.toml:6 pyproject.toml:8
    pyproject . app '"bystander"' <<<'oops'
    expect 2 fabuild fetch
    has "$ERR" "cannot use pyproject.toml" "line 8"
    pyproject . app '"bystander"' </dev/null
    iconv -t UTF-16 pyproject.toml >wide
    sed -i 's/>=3.10/<3.12/' pyproject.toml
    expect 2 fabuild fetch
    has "$ERR" "requires Python <3.12" python.version
    pyproject . app '"bystander"' <<<$'readme =\xc2\xa0"a"'
    expect 2 fabuild fetch
    has "$ERR" "no-break space"
    cp wide pyproject.toml
    expect 2 fabuild fetch
    has "$ERR" pyproject.toml "not UTF-8"
    cmp fabuild.lock before
    { printf '\xef\xbb\xbf' && iconv -f UTF-16 wide | sed 's/$/\r/'; } >pyproject.toml
    expect 0 fabuild fetch
    same "$(locked '.wheels[]')" "base=2.0 bystander=1.0"
}

test_a_pyproject_may_leave_the_project_to_other_files() {
    wheel any lib 1.0
    printf '[dependency-groups]\nmore = ["lib"]\n' >pyproject.toml
    local python='"requirements": ["--no-index", "pyproject.toml"], "find_links": "files"'
    real_project "$python"
    expect 2 fabuild fetch
    has "$ERR" "has no [project]"
    real_project "$python, \"groups\": \"less\""
    expect 2 fabuild fetch
    has "$ERR" "cannot use pyproject.toml" less
    real_project "$python, \"groups\": \"more\""
    expect 0 fabuild fetch
    same "$(locked '.wheels[]')" lib=1.0

    setup_py . app "install_requires=['six==1.16.0']"
    real_project '"requirements": "pyproject.toml"'
    expect 0 fabuild fetch
    same "$(locked '.wheels[], .sdists[]')" "six=1.16.0 app=1.0"
}

test_a_private_index_takes_its_password_from_uvs_variables() {
    wheel any secret 1.0
    publish own secret sha256
    start_server
    pyproject . app '"secret"' <<END
[[tool.uv.index]]
name = "my-lab"
url = "$URL/private/own"
default = true
END
    real_project '"requirements": "pyproject.toml"'
    expect 1 fabuild fetch
    UV_INDEX_MY_LAB_USERNAME=user UV_INDEX_MY_LAB_PASSWORD=secret expect 0 fabuild fetch
    same "$(locked '.wheels[]')" secret=1.0
}

run_tests "$@"
