"""What other libraries look for: names, signatures, and an import that needs nothing."""

import inspect
import os
import subprocess
import sys

import pytest
import torch

import flash_attn
import flash_attn_2_cuda
from flash_attn import flash_attn_interface
from interfaces import fa3, fa4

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


# In these, a parameter marked ? defaults to None.
DS = "q_descale?, k_descale?, v_descale?"
W = "window_size=(-1, -1), attention_chunk=0, softcap=0.0"
LR = "window_size_left=-1, window_size_right=-1"
T = (
    f"softmax_scale?, causal=False, qv?, {DS}, {W}, num_splits=1, pack_gqa?, deterministic=False, "
    "sm_margin=0, return_attn_probs=False"
)
FA3 = {
    "flash_attn_func": f"q, k, v, {T}",
    "flash_attn_varlen_func": f"q, k, v, {LENS}, seqused_q?, seqused_k?, {T}",
    "flash_attn_qkvpacked_func": (
        f"qkv, softmax_scale?, causal=False, {DS}, {W}, deterministic=False, num_heads_q?, "
        "sm_margin=0, return_attn_probs=False"
    ),
    "flash_attn_with_kvcache": (
        "q, k_cache, v_cache, k?, v?, qv?, rotary_cos?, rotary_sin?, cache_seqlens?, "
        "cache_batch_idx?, cache_leftpad?, page_table?, cu_seqlens_q?, cu_seqlens_k_new?, "
        f"max_seqlen_q?, rotary_seqlens?, {DS}, softmax_scale?, causal=False, {W}, "
        "rotary_interleaved=True, scheduler_metadata?, num_splits=0, pack_gqa?, sm_margin=0, "
        "return_softmax_lse=False"
    ),
    "flash_attn_combine": "out_partial, lse_partial, out?, out_dtype?",
    "_flash_attn_forward": (
        "q, k, v, k_new?, v_new?, qv?, out_?, cu_seqlens_q?, cu_seqlens_k?, cu_seqlens_k_new?, "
        "seqused_q?, seqused_k?, max_seqlen_q?, max_seqlen_k?, page_table?, kv_batch_idx?, "
        f"leftpad_k?, rotary_cos?, rotary_sin?, seqlens_rotary?, {DS}, softmax_scale?, "
        f"causal=False, {LR}, attention_chunk=0, softcap=0.0, rotary_interleaved=True, "
        "scheduler_metadata?, num_splits=1, pack_gqa?, sm_margin=0"
    ),
    "_flash_attn_backward": (
        "dout, q, k, v, out, softmax_lse, cu_seqlens_q?, cu_seqlens_k?, sequed_q?, sequed_k?, "
        f"max_seqlen_q?, max_seqlen_k?, dq?, dk?, dv?, softmax_scale?, is_causal=False, {LR}, "
        "softcap=0.0, deterministic=False, sm_margin=0"
    ),
}
U = (
    "softmax_scale?, causal=False, window_size=(None, None), learnable_sink?, softcap=0.0, "
    "num_splits=1, pack_gqa?, deterministic=False, score_mod?, score_mod_bwd?, mask_mod?"
)
FA4 = {
    "flash_attn_func": f"q, k, v, qv?, gather_kv_indices?, {U}",
    "flash_attn_varlen_func": (
        "q, k, v, qv?, cu_seqlens_q?, cu_seqlens_k?, max_seqlen_q?, max_seqlen_k?, min_seqlen_k?, "
        f"seqused_q?, seqused_k?, gather_kv_indices?, page_table?, {U}"
    ),
    "_validate_head_dims": "head_dim, head_dim_v, compute_capability, alignment",
}


def positional(function):
    parameters = inspect.signature(function).parameters.values()
    assert all(p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) for p in parameters)
    return ", ".join(
        str(p.replace(annotation=p.empty)) for p in parameters if p.kind != p.KEYWORD_ONLY
    )


@pytest.mark.parametrize("name", FA3)
def test_signature_of_fa3(name):
    import flash_attn_3.flash_attn_interface

    assert positional(getattr(fa3, name)) == FA3[name].replace("?", "=None")
    assert getattr(flash_attn_3.flash_attn_interface, name) is getattr(fa3, name)


@pytest.mark.parametrize("name", FA4)
def test_signature_of_fa4(name):
    assert positional(getattr(fa4, name)) == FA4[name].replace("?", "=None")
    assert name.startswith("_") or getattr(flash_attn.cute, name) is getattr(fa4, name)


@pytest.mark.parametrize("name", ["fwd", "bwd", "fwd_combine"])
def test_an_operator_of_fa3_has_the_defaults_of_its_schema(name):
    """The dispatcher leaves out the last arguments if they have those."""
    from flash_attn_3 import _C

    arguments = getattr(torch.ops.flash_attn_3, name).default._schema.arguments
    parameters = inspect.signature(getattr(_C, name)).parameters.values()
    assert [(p.name.lstrip("_"), p.default) for p in parameters] == [
        (a.name, a.default_value if a.has_default_value() else inspect.Parameter.empty)
        for a in arguments
    ]


def test_fa4_says_which_head_dims_it_serves():
    fa4._validate_head_dims(512, 512, 9, 8)
    with pytest.raises(AssertionError, match="from 1 to 512, not 64 and 520"):
        fa4._validate_head_dims(64, 520, 9, 8)
    with pytest.raises(AssertionError, match="from 1 to 256"):
        fa4._validate_head_dims(512, 512, 7, 8)


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature(name):
    function = getattr(flash_attn_interface, name)
    assert positional(function) == SIGNATURES[name]
    assert not inspect.getfullargspec(function).kwonlyargs
    if name.startswith("_"):
        assert getattr(flash_attn_interface, f"_wrapped{name}") is function
    else:
        assert getattr(flash_attn, name) is function


def test_the_extension_has_two_names():
    for name in ("fwd", "varlen_fwd", "bwd", "varlen_bwd", "fwd_kvcache"):
        assert getattr(flash_attn_2_cuda, name) is getattr(
            flash_attn_interface.flash_attn_gpu, name
        )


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
