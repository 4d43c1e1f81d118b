"""What other libraries look for: names, signatures, and an import that needs nothing."""

import importlib
import inspect
import os
import subprocess
import sys

import pytest

import flash_attn
import flash_attn_2_cuda
from flash_attn import flash_attn_interface

OPTS = (
    "dropout_p=0.0, softmax_scale=None, causal=False, window_size=(-1, -1), softcap=0.0, "
    "alibi_slopes=None, deterministic=False, return_attn_probs=False"
)
CORE = (
    "dropout_p, softmax_scale, causal, window_size_left, window_size_right, softcap, alibi_slopes"
)
LENS = "cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k"
BACK = "dout, q, k, v, out, softmax_lse, dq, dk, dv"
SIGNATURES = {
    "flash_attn_func": f"q, k, v, {OPTS}",
    "flash_attn_kvpacked_func": f"q, kv, {OPTS}",
    "flash_attn_qkvpacked_func": f"qkv, {OPTS}",
    "flash_attn_varlen_func": f"q, k, v, {LENS}, {OPTS}, block_table=None",
    "flash_attn_varlen_kvpacked_func": f"q, kv, {LENS}, {OPTS}",
    "flash_attn_varlen_qkvpacked_func": f"qkv, cu_seqlens, max_seqlen, {OPTS}",
    "flash_attn_with_kvcache": (
        "q, k_cache, v_cache, k=None, v=None, rotary_cos=None, rotary_sin=None, "
        "cache_seqlens=None, cache_batch_idx=None, cache_leftpad=None, block_table=None, "
        "softmax_scale=None, causal=False, window_size=(-1, -1), softcap=0.0, "
        "rotary_interleaved=True, alibi_slopes=None, num_splits=0, return_softmax_lse=False"
    ),
    "_flash_attn_forward": f"q, k, v, {CORE}, return_softmax",
    "_flash_attn_backward": f"{BACK}, {CORE}, deterministic, rng_state=None",
    "_flash_attn_varlen_forward": (
        f"q, k, v, {LENS}, dropout_p, softmax_scale, causal, window_size_left=-1, "
        "window_size_right=-1, softcap=0.0, alibi_slopes=None, return_softmax=False, "
        "block_table=None, leftpad_k=None, seqused_k=None, zero_tensors=False"
    ),
    "_flash_attn_varlen_backward": (
        f"{BACK}, {LENS}, {CORE}, deterministic, rng_state=None, zero_tensors=False"
    ),
}


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature(name):
    function = getattr(flash_attn_interface, name)
    parameters = inspect.signature(function).parameters.values()
    spelled = ", ".join(str(p.replace(annotation=p.empty)) for p in parameters)
    assert spelled == SIGNATURES[name]
    if name.startswith("_"):
        assert getattr(flash_attn_interface, f"_wrapped{name}") is function
    else:
        assert getattr(flash_attn, name) is function


def test_the_extension_has_two_names():
    for name in ("fwd", "varlen_fwd", "bwd", "varlen_bwd", "fwd_kvcache"):
        assert getattr(flash_attn_2_cuda, name) is getattr(
            flash_attn_interface.flash_attn_gpu, name
        )


@pytest.mark.parametrize("name", ["cute", "ops.triton.cross_entropy"])
def test_what_frameworks_adopt_on_sight_is_absent(name):
    assert importlib.util.find_spec(f"flash_attn.{name}") is None


def test_selftest_names_a_missing_library(tmp_path):
    missing = tmp_path / "libfabattn.so"
    result = subprocess.run(
        [sys.executable, "-m", "flash_attn._selftest", "--no-gpu"],
        env={**os.environ, "FABATTN_LIBRARY": str(missing)},
        text=True,
        capture_output=True,
    )
    assert result.returncode == 1, result.stderr
    assert result.stdout.splitlines()[-1].startswith(f"cannot load libfabattn: {missing}")
