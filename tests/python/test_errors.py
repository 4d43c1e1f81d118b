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
}  # fmt: skip
WIDE = half(1, 1, 1, 264)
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
        ({"v": half(2, 32, 2, 264)}, "v's head dim must be from 1 to 256, not 264"),
        ({"v": half()}, "v must be (batch, seqlen_k, kv_heads, head_dim_v); it is ()"),
        ({"q": Q[:1]}, "k must have shape (1, 32, 2, 16), not (2, 32, 2, 16)"),
        ({"alibi_slopes": [0.5] * 4}, "alibi_slopes must be a tensor, not list"),
        ({"q": Q[:, :, :3]}, "q's 3 heads are not a multiple of k's 2"),
        ({"q": WIDE, "k": WIDE, "v": WIDE}, "head_dim must be from 1 to 256, not 264"),
        ({"k": K[:, :1].expand(2, 2**31, 2, 16)}, "k has a dimension longer than 2147483647"),
        ({"alibi_slopes": half(4)}, "alibi_slopes must be torch.float32"),
        ({"alibi_slopes": torch.zeros(1, 4)}, "alibi_slopes must have shape (2, 4)"),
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
