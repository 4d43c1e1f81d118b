#!/usr/bin/env bash
# A bundle with a real CUDA torch and transformers. It downloads 3 GB, and needs 20 GB in $TMPDIR.
# shellcheck source=tests/support/e2e.sh
. "$(dirname "$0")/../support/e2e.sh"
# shellcheck source=tests/support/project.sh
. "$ROOT/tests/support/project.sh"

# Leaves the bundle in the test's folder, and neither the work folder nor the cache that made it.
build_offline() {
    fetched_project
    edit_manifest '.python = {version: "3.12", compiler: "cuda",
        requirements: ["torch==2.6.0", "transformers", "flash-attn"]}
        | .models = ["sentence-transformers/all-MiniLM-L6-v2"]'
    expect 0 fabuild fetch
    mkdir cache
    cp -rl "$FABUILD_CACHE/store" cache || cp -r "$FABUILD_CACHE/store" cache
    export FABUILD_CACHE=$PWD/cache
    expect 0 unshare -rn fabuild compile
    expect 0 unshare -rn fabuild pack --format tar.zst -o ..
}

test_torch_and_transformers_work_from_a_moved_read_only_bundle() {
    unshare -rn true || skip "this machine gives no network namespace"
    mkdir build-folder
    (cd build-folder && build_offline)
    rm -rf build-folder
    expect 0 fabuild unpack small.tar.zst first-place
    rm small.tar.zst
    mv first-place/small "moved again"
    chmod -R a-w "moved again"
    expect 1 grep -rlF build-folder "moved again"

    # A site's CUDA module, with a library of the same name that torch's cannot use.
    mkdir site-cuda scratch
    cc -shared -x c /dev/null -Wl,-soname,libnvJitLink.so.12 -o site-cuda/libnvJitLink.so.12
    local on_node=(unshare -rn env -i PATH=/usr/bin:/bin HOME="$PWD" TMPDIR="$PWD/scratch"
        LD_LIBRARY_PATH="$PWD/site-cuda")
    expect 0 "${on_node[@]}" "moved again/bin/python" -c '
import torch, transformers, flash_attn
print(torch.__version__, torch.version.cuda, flash_attn.__version__)'
    has "$OUT" "2.6.0+cu124 12.4 2.8.3"
    expect 0 "${on_node[@]}" "moved again/bin/python" -c '
from transformers import AutoModel, AutoTokenizer
name = "sentence-transformers/all-MiniLM-L6-v2"
words = AutoTokenizer.from_pretrained(name)("a cat", return_tensors="pt")
print(AutoModel.from_pretrained(name)(**words).last_hidden_state.shape)'
    has "$OUT" "[1, 4, 384]"
    expect 0 "${on_node[@]}" "moved again/bin/torchrun" --help
    has "$OUT" nproc-per-node

    # torch.compile splits its compiler's command line at spaces.
    mv "moved again" moved-once-more
    expect 0 "${on_node[@]}" moved-once-more/bin/python -c '
import torch
print(torch.compile(lambda x: (x * 2).sum())(torch.ones(8)))'
    has "$OUT" "tensor(16.)"
    ls scratch/fabuild-*/inductor/*/*.so

    # What a GPU would then run. No compiler of this machine is in reach.
    mkdir tools
    ln -s "$(type -P readlink)" "$(type -P id)" "$(type -P mkdir)" tools
    cat >compile.py <<'END'
import torch, triton, triton.language as tl
from torch.utils.cpp_extension import load_inline
from triton.backends.compiler import GPUTarget
from triton.runtime.build import _build

@triton.jit
def double(x):
    tl.store(x, tl.load(x) * 2)

kernel = triton.compile(triton.compiler.ASTSource(double, {"x": "*fp32"}), GPUTarget("cuda", 80, 32))
assert kernel.asm["cubin"].startswith(b"\x7fELF")
open("stub.c", "w").write("#include <Python.h>")
_build("stub", "stub.c", "scratch", [], [], [])

ext = load_inline("ext", "int run(torch::Tensor x);", functions="run", cuda_sources='''
#include <ATen/cuda/CUDAContext.h>
__global__ void twice(float *x) { *x *= 2; }
int run(torch::Tensor x) { if (x.is_cuda()) twice<<<1, 1>>>(x.data_ptr<float>()); return x.numel(); }''')
print("numel", ext.run(torch.ones(3)))
END
    expect 0 "${on_node[@]}" PATH="$PWD/tools" TORCH_CUDA_ARCH_LIST=8.0 moved-once-more/bin/python compile.py
    has "$OUT" "numel 3"
    ls scratch/fabuild-*/extensions/ext/cuda.cuda.o
    expect 0 "${on_node[@]}" moved-once-more/bin/fabuild verify --no-gpu
}

run_tests "$@"
