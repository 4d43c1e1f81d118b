#!/usr/bin/env bash
# The command line itself, and init and check.
# shellcheck source=tests/support/e2e.sh
. "$(dirname "$0")/../support/e2e.sh"

test_every_command_and_option_is_in_the_manual() {
    local command option
    expect 0 fabuild --help
    has "$OUT" "  init " "  fetch "
    while read -r command; do
        has "$ROOT/docs/commands.md" "## $command"
        fabuild "$command" --help >help.txt
        while read -r option; do
            grep -qF -- "$option" "$ROOT"/docs/*.md || fail "no page has $command $option"
        done < <(sed -n 's/^  \(-., \|    \)\(--[a-z0-9-]*\).*/\2/p' help.txt)
    done < <(sed -n 's/^  \([a-z]\+\) .*/\1/p' "$OUT")
}

test_the_readme_lists_every_page_and_no_link_is_dead() {
    local page link
    for page in "$ROOT"/docs/*.md; do
        has "$ROOT/README.md" "(docs/${page##*/})"
    done
    for page in "$ROOT"/README.md "$ROOT"/docs/*.md; do
        while read -r link; do
            [[ -e ${page%/*}/$link ]] || fail "${page##*/} links to $link, which is not there"
        done < <(grep -oP '\]\(\K(?!https?:)[^)#]+' "$page" || true)
    done
}

test_bad_calls_exit_2_and_say_what_was_meant() {
    expect 2 fabuild
    has "$ERR" "fabuild --help"
    expect 2 fabuild fecth
    has "$ERR" 'did you mean "fetch"?'
    expect 2 fabuild $'\e[2J'
    has "$ERR" 'unknown command "?[2J"'
    expect 2 fabuild init --arhc 8.0
    has "$ERR" "did you mean --arch?"
    expect 2 fabuild init --arch
    has "$ERR" "--arch needs a value"
    expect 2 fabuild check --json=yes
    expect 2 fabuild check extra
    has "$ERR" 'unexpected argument "extra"'
    expect 2 fabuild check
    has "$ERR" "fabuild.json" "fabuild init"
    same "$(cat "$OUT")" ""
}

test_flags_are_read_in_every_usual_form() {
    expect 0 fabuild -q -m "a b/m.json" init --arch=9.0 --arch "8.0;8.6"
    same "$(cat "$ERR")" ""
    mv "a b/m.json" "a b/fabuild.json"
    expect 0 fabuild check "-ma b" --json
    has "$OUT" '"sm": ["8.0", "8.6", "9.0"]'
}

test_a_result_that_cannot_be_written_is_a_failure() {
    expect 1 sh -c 'fabuild --version >/dev/full'
    has "$ERR" "cannot write to standard output"
}

test_init_writes_what_check_prints() {
    expect 0 fabuild init --gpu "NVIDIA A800-SXM4-80GB" --glibc 2.28
    expect 0 fabuild check --json
    cmp "$OUT" fabuild.json
    fabuild check --json -m "$ROOT/manifests/a800.json" | cmp - fabuild.json
}

test_init_takes_requirements_and_the_projects_python() {
    chosen() {
        expect 0 fabuild init --gpu a100 --force "$@"
        jq -c '.python | [.version, .requirements]' fabuild.json
    }
    echo einops >requirements.txt
    same "$(chosen)" '[null,null]'
    has "$ERR" "--requirements requirements.txt"
    same "$(chosen --requirements "$PWD/requirements.txt")" '["3.12",["requirements.txt"]]'
    printf '[project]\r\nrequires-python = ">= 3.10, <3.12"\r\n' >pyproject.toml
    same "$(chosen --requirements requirements.txt)" '["3.11",["requirements.txt"]]'
    printf '\xef\xbb\xbf# pinned\r\n3.10.14\r\n' >.python-version
    cp requirements.txt needs
    same "$(chosen --requirements needs)" '["3.10.14",["./needs"]]'
    expect 2 fabuild init --gpu a100 --force --requirements absent
    rm .python-version
    same "$(chosen --requirements pyproject.toml)" '["3.11",["pyproject.toml"]]'
    printf 'version = 1\nrequires-python = "==3.10.*"\n[[package]]\nname = "a"\n' >uv.lock
    same "$(chosen --requirements uv.lock)" '["3.10",["uv.lock"]]'
    printf 'lock-version = "1.0"\nrequires-python = "==3.13.2"\n' >pylock.gpu.toml
    same "$(chosen --requirements pylock.gpu.toml)" '["3.13.2",["pylock.gpu.toml"]]'
    same "$(chosen)" '[null,null]'
    has "$ERR" "has uv.lock, requirements.txt, pyproject.toml" "--requirements uv.lock"
    printf 'dependencies:\n- python=3.10\n' >environment.yml
    same "$(chosen --requirements environment.yml)" '["3.10",["environment.yml"]]'
}

test_init_keeps_a_manifest_unless_forced() {
    echo mine >fabuild.json
    expect 2 fabuild init --arch 8.0
    has "$ERR" "already exists" --force
    expect 2 fabuild init --force --arch 12.0 --cuda 12.4
    same "$(cat fabuild.json)" mine
    expect 0 fabuild init --force --arch 12.0
    has fabuild.json '"cuda": "12.8"'
}

node() {
    printf '{"node": "%s", "cpu": "%s", "glibc": %s, "driver": %s, "gpus": [%s]}' "$@"
}

test_init_fits_every_gpu_node_of_a_probe() {
    cat >nodes.json <<END
{"format": 1, "nodes": [
  $(node login x86_64 '"2.17"' null ''),
  $(node a x86_64 '"2.34"' '"535.104.05"' '{"sm": "8.0"}, {"sm": "8.0"}'),
  $(node h x86_64 '"2.28"' '"550.54"' '{"sm": "9.0"}'),
  $(node v x86_64 '"2.17"' '"470.1"' '{"sm": "7.0"}'),
  $(node grace aarch64 '"2.26"' '"570.86"' '{"sm": "10.0"}')]}
END
    expect 0 fabuild init --probe nodes.json
    same "$(jq -c '.target | [.sm, .glibc, .driver]' fabuild.json)" '[["8.0","9.0"],"2.28","535.104.05"]'
    has "$ERR" "of v: its SM is below 7.5" "of grace: its CPU is not x86_64"
    expect 0 fabuild init --force --probe nodes.json --glibc 2.17 --gpu l40s
    same "$(jq -c '.target | [.sm, .glibc, .driver]' fabuild.json)" '[["8.9"],"2.17","535.104.05"]'
    expect 0 fabuild init --force --probe nodes.json --cpu aarch64
    same "$(jq -c '.target | [.sm, .glibc, .cpu]' fabuild.json)" '[["10.0"],"2.26","aarch64"]'
}

test_init_knows_arm_and_windows() {
    expect 0 fabuild init --gpu gh200
    same "$(jq -r .target.cpu fabuild.json)" aarch64
    expect 2 fabuild init --force --gpu gh200,a100
    has "$ERR" "a bundle is for one CPU"
    expect 0 fabuild init --force --gpu "RTX 3090" --os Windows
    same "$(jq -c .target fabuild.json)" '{"sm":["8.6"],"cpu":"x86_64","os":"windows"}'
    same "$(cat "$ERR")" "next: fabuild fetch"
}

test_ptx_is_held_against_the_driver() {
    expect 0 fabuild init --arch 8.0+PTX --cuda 12.8 --driver 550.54
    has "$ERR" "driver 550.54 is too old for the PTX" "needs driver 570.26"
    expect 0 fabuild init -q --force --arch 8.0+PTX --cuda 12.8 --driver 570
    same "$(cat "$ERR")" ""
}

test_init_names_each_gpu_that_it_leaves_out() {
    echo '{"format": 1, "nodes": [{"gpus": [{"name": "a100l", "sm": "8.0"}]},
        {"gpus": [{"name": "mi210", "sm": null}], "slurm": {"names": ["amd1", "amd2"]}},
        {"gpus": [{"name": "v100s", "sm": "7.0"}], "node": "old1"}]}' >nodes.json
    expect 0 fabuild init --probe nodes.json
    has "$ERR" 'GPU mi210 of amd1, amd2: its SM is not known' 'GPU v100s of old1: its SM is below 7.5, so it is too old'
    for gpu in tesla-k80 v100s; do
        expect 2 fabuild init --force --gpu $gpu
        has "$ERR" 'too old'
    done
    expect 2 fabuild init --force --gpu quadro
    has "$ERR" 'unknown GPU "quadro"' --arch
}

test_init_says_what_a_probe_lacks() {
    echo "{\"format\": 1, \"nodes\": [$(node login x86_64 '"2.34"' null '')]}" >login.json
    expect 2 fabuild init --probe login.json
    has "$ERR" "has no GPU" "probe --slurm"
    echo "{\"format\": 1, \"nodes\": [$(node a x86_64 '"2.34"' null '{"sm": "8.0"}'),
        $(node b x86_64 null null '{"sm": "8.6", "guessed": true}')]}" >guess.json
    expect 0 fabuild init --probe guess.json
    has "$ERR" "is a guess" "not measured"
    has fabuild.json '"glibc": "2.17"'
    expect 2 fabuild init --force --probe fabuild.json
    has "$ERR" "not what probe writes"
    echo '{"format": 2}' >new.json
    expect 2 fabuild init --force --probe new.json
    has "$ERR" "has format 2"
}

# init_beside_torch STATUS VERSION CUDA
init_beside_torch() {
    mkdir -p site/torch
    : >site/torch/__init__.py
    printf "__version__ = '%s'\ncuda = %s\n" "$2" "$3" >site/torch/version.py
    rm -rf site/torch/__pycache__
    PYTHONPATH=$PWD/site expect "$1" fabuild init --force --arch 8.0 --python python3
}

test_init_matches_an_installed_torch() {
    local fields='[.toolchain.cuda, .toolchain.from, .target.glibc, .python.requirements[]?] | join(" ")'
    init_beside_torch 0 2.8.0+cu128 "'12.8'"
    same "$(jq -r "$fields" fabuild.json)" "12.8 conda-forge 2.28 torch==2.8.0"
    same "Python $(jq -r .python.version fabuild.json)" "$(python3 -V | cut -d . -f 1,2)"
    init_beside_torch 0 2.6.0+cu118 "'11.8'"
    same "$(jq -r "$fields" fabuild.json)" "11.8 nvidia 2.17 torch==2.6.0+cu118"
    has "$ERR" "is not on PyPI"
    init_beside_torch 0 2.6.0a0+ecf3bae "'12.6'"
    same "$(jq -r "$fields" fabuild.json)" "12.6 conda-forge 2.28"
    init_beside_torch 2 2.6.0+cpu None
    has "$ERR" "not built for CUDA"
}

test_the_example_manifests_pass_without_a_warning() {
    for manifest in "$ROOT"/manifests/*.json; do
        expect 0 fabuild check -m "$manifest"
        same "$(cat "$ERR")" ""
    done
}

run_tests "$@"
