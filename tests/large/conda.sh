#!/usr/bin/env bash
# Real packages of conda-forge, in a bundle. It downloads 1 GB.
# shellcheck source=tests/support/real_projects.sh
. "$(dirname "$0")/../support/real_projects.sh"

# on_node COMMAND...: with $bundle mounted read-only, no network, and an empty environment.
on_node() {
    # shellcheck disable=SC2016 # for the inner shell
    expect 0 unshare -rnm sh -c 'ip link set lo up && mount --bind -o ro "$0" "$0" && exec env -i "$@"' \
        "$bundle" PATH=/usr/bin:/bin HOME="$PWD/out" "$@"
}

test_ffmpeg_and_open_mpi_run_from_a_moved_read_only_bundle() {
    unshare -rnm true || skip "this machine gives no namespaces"
    cat >environment.yml <<'END'
dependencies:
  - python=3.12
  - ffmpeg
  - mpi4py
  - numpy=1.26
  - tqdm
  - pip:
      - imageio
END
    project '"glibc": "2.28"' '"requirements": "environment.yml", "conda": "openmpi"' \
        '"kernels": {"head_dims": [64], "dtypes": ["fp16"]}'
    expect 0 fabuild build --format dir
    same "$(jq -r '.python.wheels[].name' fabuild.lock | xargs)" "imageio pillow"
    local bundle="$PWD/moved here"
    mv dist/t "$bundle"
    rm -rf .fabuild
    mkdir out

    on_node "$bundle/bin/ffmpeg" -f lavfi -i testsrc=duration=1:rate=5 -vf drawtext=text=a out/a.mp4
    lacks "$ERR" "Fontconfig error"
    on_node "$bundle/bin/ffprobe" -v error -show_entries stream=nb_frames -of csv=p=0 out/a.mp4
    same "$(<"$OUT")" 5
    on_node "$bundle/bin/mpirun" --allow-run-as-root --oversubscribe -n 3 python -c \
        'from mpi4py.MPI import COMM_WORLD as world; print(world.allreduce(world.rank + 1))'
    same "$(xargs <"$OUT")" "6 6 6"
    on_node "$bundle/bin/python" -c \
        'import ctypes, imageio, numpy; ctypes.CDLL("libavcodec.so"); print(numpy.__version__[:4])'
    same "$(<"$OUT")" 1.26
    on_node "$bundle/bin/tqdm" --version
    on_node "$bundle/bin/fabuild" verify --no-gpu
}

test_condas_torch_is_met_by_the_wheel() {
    wheel any torch 2.6.0
    wheel any einops 0.8
    local python='"requirements": "--no-index", "find_links": "files", "conda":'
    project '"glibc": "2.28"' "$python [\"pytorch=2.6\", \"pytorch-cuda=12.4\", \"flash-attn\"]"
    expect 0 fabuild fetch
    has "$ERR" "conda's pytorch, pytorch-cuda, flash-attn: met by wheels"
    same "$(locked '.wheels[]')" "einops=0.8 torch=2.6.0"

    project '"glibc": "2.28"' "$python \"torchmetrics\""
    expect 0 fabuild fetch
    has "$ERR" "the conda packages need torch: met by wheels"
    same "$(locked '.wheels[]')" "torch=2.6.0"
    same "$(jq -r '.python.interpreter[].name | select(test("torch|mkl"))' fabuild.lock)" torchmetrics

    project '"glibc": "2.28"' "$python \"pytorch_scatter\""
    expect 2 fabuild fetch
    has "$ERR" "pytorch_scatter is built against conda's torch"
}

test_a_conflict_names_its_lines_and_leaves_the_lock() {
    printf 'dependencies:\n- tqdm\n- numpy<1.26\n- scipy>=1.16\n' >environment.yml
    project '"glibc": "2.28"' '"requirements": "environment.yml"'
    cp fabuild.lock before
    expect 1 fabuild fetch
    has "$ERR" "numpy<1.26 (environment.yml:3)"
    lacks "$ERR" environment.yml:2

    wheel any top 1.0 'six>=1.17'
    wheel any six 1.17.0
    printf 'dependencies:\n- six=1.16\n- pip: [--no-index, -f files, top]\n' >environment.yml
    expect 1 fabuild fetch
    has "$ERR" "six=1.16 (environment.yml:2)" "top (environment.yml:3)"
    cmp fabuild.lock before
}

test_py_rattler_makes_the_same_lock_as_a_client() {
    project '"glibc": "2.28"' '"conda": "openmpi", "compiler": true'
    expect 0 fabuild fetch --update
    mv fabuild.lock with-a-client
    mkdir bin
    ln -s "$(python3 -c 'import sys; print(sys.executable)')" bin/python3
    expect 0 without_client "$(type -P env)" PATH="$BUILD/bin:$PWD/bin" fabuild fetch
    has "$ERR" "with py-rattler"
    cmp fabuild.lock with-a-client
}

run_tests "$@"
