"""A wrong argument is named before anything is launched."""

import re

import pytest
import torch

from flash_attn import (
    fabattn,
    flash_attn_func,
    flash_attn_kvpacked_func,
    flash_attn_qkvpacked_func,
    flash_attn_varlen_func,
    flash_attn_with_kvcache,
)
from interfaces import fa3, fa4


def half(*shape):
    return torch.zeros(shape, dtype=torch.float16)


def ints(*shape):
    return torch.zeros(shape, dtype=torch.int32)


Q, K, NEW = half(2, 3, 4, 16), half(2, 32, 2, 16), half(2, 1, 2, 16)
GOOD = {
    flash_attn_func: {"q": Q, "k": K, "v": K},
    flash_attn_kvpacked_func: {"q": Q, "kv": half(2, 5, 2, 2, 16)},
    flash_attn_qkvpacked_func: {"qkv": half(2, 5, 3, 2, 16)},
    flash_attn_varlen_func: {
        "q": Q[0], "k": K[0], "v": K[0], "cu_seqlens_q": ints(3), "cu_seqlens_k": ints(3),
        "max_seqlen_q": 3, "max_seqlen_k": 5,
    },
    flash_attn_with_kvcache: {
        "q": Q, "k_cache": K, "v_cache": K, "k": NEW, "v": NEW, "cache_seqlens": ints(2),
    },
    fa3.flash_attn_func: {"q": Q, "k": K, "v": K},
    fa3.flash_attn_qkvpacked_func: {"qkv": Q, "num_heads_q": 2},
    fa3.flash_attn_with_kvcache: {
        "q": Q[0], "k_cache": K, "v_cache": K, "k": NEW[0], "v": NEW[0], "cache_seqlens": ints(2),
        "cu_seqlens_q": ints(3), "cu_seqlens_k_new": ints(3),
    },
    fa4.flash_attn_func: {"q": Q, "k": K, "v": K, "learnable_sink": half(4)},
    fa4.flash_attn_varlen_func: {"q": Q, "k": K, "v": K, "seqused_q": ints(2)},
    fa4._flash_attn_fwd: {"q": Q, "k": K, "v": K, "tile_mn": (64, 64)},
}  # fmt: skip
FP8 = {name: t.to(torch.float8_e4m3fn) for name, t in GOOD[flash_attn_func].items()}
UNSERVED = (
    "gather_kv_indices", "score_mod", "score_mod_bwd", "mask_mod", "aux_tensors", "aux_scalars",
    "block_sparse_tensors", "scales",
)  # fmt: skip
WIDE = half(1, 1, 1, 520)
MISTAKES = {
    flash_attn_func: [
        ({"q": Q.float()}, "q must be fp16 or bf16, not torch.float32"),
        ({"k": K.bfloat16()}, "k must be torch.float16, not torch.bfloat16"),
        ({"v": K.to("meta")}, "v is on meta, but q is on cpu"),
        ({"q": Q[0]}, "q must be (batch, seqlen_q, heads, head_dim); it is (3, 4, 16)"),
        ({"q": Q[0, 0], "return_attn_probs": True}, "q must end in (rows, heads, head_dim)"),
        ({"k": K[:1], "v": K[:1]}, "k must have shape (2, 32, 2, 16), not (1, 32, 2, 16)"),
        ({"v": K[:, 1:]}, "v must have shape (2, 32, 2, 16)"),
        ({"k": K[..., :8]}, "k must have shape (2, 32, 2, 16)"),
        ({"v": half(2, 32, 2, 520)}, "v's head dim must be from 1 to 512, not 520"),
        ({"v": half()}, "v must be (batch, seqlen_k, kv_heads, head_dim_v); it is ()"),
        ({"q": Q[:1]}, "k must have shape (1, 32, 2, 16), not (2, 32, 2, 16)"),
        ({"alibi_slopes": [0.5] * 4}, "alibi_slopes must be a tensor, not list"),
        ({"q": Q[:, :, :3]}, "q's 3 heads are not a multiple of k's 2"),
        ({"q": WIDE, "k": WIDE, "v": WIDE}, "head_dim must be from 1 to 512, not 520"),
        ({"k": K[:, :1].expand(2, 2**31, 2, 16)}, "k has a dimension longer than 2147483647"),
        ({"alibi_slopes": half(4)}, "alibi_slopes must be torch.float32"),
        ({"alibi_slopes": torch.zeros(1, 4)}, "alibi_slopes must have shape (2, 4)"),
        (FP8, "q must be fp16 or bf16, not torch.float8_e4m3fn"),
        ({"dropout_p": 1.0}, "dropout_p must be in [0, 1)"),
    ],
    flash_attn_kvpacked_func: [({"kv": K}, "kv must end in (2, heads, head_dim)")],
    flash_attn_qkvpacked_func: [({"qkv": K}, "qkv must end in (3, heads, head_dim)")],
    flash_attn_varlen_func: [
        ({"q": Q}, "q must be (total_q, heads, head_dim)"),
        ({"cu_seqlens_q": ints(3).long()}, "cu_seqlens_q must be torch.int32, not torch.int64"),
        ({"cu_seqlens_k": ints(4)}, "cu_seqlens_k must have shape (3,), not (4,)"),
        ({"cu_seqlens_k": None}, "cu_seqlens_q needs cu_seqlens_k"),
        ({"cu_seqlens_q": ints(0), "cu_seqlens_k": ints(0)}, "cu_seqlens_q must have shape (1,)"),
        ({"alibi_slopes": torch.zeros(3, 4)}, "alibi_slopes must have shape (2, 4), not (3, 4)"),
        ({"max_seqlen_k": -1}, "max_seqlen_q and max_seqlen_k must be"),
        ({"max_seqlen_k": None}, "max_seqlen_q and max_seqlen_k must be"),
        ({"block_table": ints(2, 1)}, "k must be (pages, page_size, kv_heads, head_dim)"),
    ],
    flash_attn_with_kvcache: [
        ({"k_cache": K[:1], "v_cache": K[:1]}, "q has 2 sequences, but the cache has only 1"),
        ({"v": NEW[..., :8]}, "the new v must have shape (2, 1, 2, 16)"),
        ({"v": None}, "the new k needs the new v"),
        ({"cache_seqlens": None}, "the new k needs cache_seqlens"),
        ({"cache_seqlens": 32}, "cache_seqlens (32) and 1 new rows do not fit a cache of 32"),
        ({"cache_seqlens": ints(1)}, "cache_seqlens (seqused_k) must have shape (2,)"),
        ({"k": NEW[:, :, :1]}, "the new k must have shape (2, 1, 2, 16)"),
        ({"rotary_cos": half(32, 4)}, "rotary_cos needs rotary_sin"),
        ({"rotary_cos": half(32, 9), "rotary_sin": half(32, 9)}, "rotary_dim (18) exceeds"),
        ({"rotary_cos": half(32, 4), "rotary_sin": half(31, 4)}, "rotary_sin must have shape"),
        ({"block_table": ints(3, 1)}, "block_table must have shape (2, 1)"),
        ({"cache_batch_idx": ints(3)}, "cache_batch_idx must have shape (2,)"),
    ],
    fa3.flash_attn_func: [
        ({"q": Q.float()}, "q must be fp16, bf16 or float8_e4m3fn, not torch.float32"),
        ({"q": FP8["q"]}, "k must be torch.float8_e4m3fn, not torch.float16"),
        ({"k_descale": torch.ones(2, 2)}, "k_descale is for float8_e4m3fn, but q is torch.float16"),
        ({**FP8, "q_descale": torch.ones(2, 4)}, "q_descale must have shape (2, 2), not (2, 4)"),
        ({**FP8, "v_descale": torch.ones(())}, "v_descale must be (batch, kv_heads); it is ()"),
        ({**FP8, "v_descale": 0.5}, "v_descale must be a tensor, not float"),
        ({"qv": Q[..., :8]}, "qv must have shape (2, 3, 4, 16)"),
        ({"attention_chunk": -1}, "attention_chunk must be positive, or 0 for none; it is -1"),
    ],
    fa3.flash_attn_qkvpacked_func: [
        ({"num_heads_q": heads}, f"even number of qkv's 4 heads for k and v; it is {heads}")
        for heads in (None, -2, 3, 4)
    ],
    fa3.flash_attn_with_kvcache: [
        ({"cu_seqlens_k_new": ints(4)}, "cu_seqlens_k_new must have shape (3,), not (4,)"),
        ({"cu_seqlens_k_new": None}, "the new k must be (batch, seqlen_new, kv_heads, head_dim)"),
        ({"k": None, "v": None}, "cu_seqlens_k_new needs the new k"),
        ({"k_cache": K[:1], "v_cache": K[:1]}, "q has 2 sequences, but the cache has only 1"),
        ({"rotary_seqlens": ints(1)}, "rotary_seqlens must have shape (2,)"),
        ({"page_table": ints(2, 1).long()}, "block_table must be torch.int32"),
        ({"cache_seqlens": 33}, "cache_seqlens (33) and 0 new rows do not fit a cache of 32"),
    ],
    fa4.flash_attn_func: [
        ({"learnable_sink": half(2)}, "learnable_sink must have shape (4,), not (2,)"),
        ({"learnable_sink": ints(4)}, "learnable_sink must be torch.float32, not torch.int32"),
        (FP8, "q must be fp16 or bf16, not torch.float8_e4m3fn"),
        *(({name: len}, f"{name} is not served") for name in UNSERVED),
        ({"block_sparse_tensors_bwd": len}, "block_sparse_tensors_bwd is not served"),
    ],
    fa4.flash_attn_varlen_func: [
        ({"seqused_q": ints(3)}, "seqused_q must have shape (2,), not (3,)"),
        ({"cu_seqlens_k": ints(3)}, "k must be (total_k, kv_heads, head_dim)"),
        ({"k": K[0], "v": K[0], "cu_seqlens_k": ints(4)}, "q must have shape (3, 3, 4, 16)"),
        *(({name: len}, f"{name} is not served") for name in UNSERVED),
    ],
    fa4._flash_attn_fwd: [
        ({name: len}, f"{name} is not served")
        for name in (*UNSERVED, "q_descale", "k_descale", "v_descale")
        if name != "score_mod_bwd"
    ],
}
ROWS = [(function, *mistake) for function, rows in MISTAKES.items() for mistake in rows]


@pytest.mark.parametrize(("function", "change", "message"), ROWS, ids=[row[2] for row in ROWS])
def test_mistake(function, change, message, library):
    function(**GOOD[function])  # so that a kept plan could wrongly answer for the bad call
    with pytest.raises(fabattn.ArgumentError, match=re.escape(message)):
        function(**{**GOOD[function], **change})
    assert len(library.calls) == 1


def test_host_tensors_are_refused_without_loading_the_library():
    with pytest.raises(RuntimeError, match="q must be on a CUDA device, not on cpu"):
        flash_attn_func(Q, K, K)
