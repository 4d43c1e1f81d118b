"""The functions of FlashAttention-3, with its argument names, order and defaults.

Callers inspect these signatures to learn which options exist, so each one is spelled out.
`pack_gqa`, `sm_margin` and `scheduler_metadata` tune another implementation, and change nothing.
"""

# ruff: noqa: ARG001

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from flash_attn._attention import attend, attend_to_cache, later_options
from flash_attn._library import ArgumentError
from flash_attn._problem import Options, Tensors, given

from . import _C


def _attend(options: Options, inputs: Tensors, return_lse: bool) -> Any:
    results = attend(options, inputs, return_lse)
    return results[:2] if return_lse else results


def flash_attn_func(
    q: Tensor, k: Tensor, v: Tensor,
    softmax_scale: float | None = None, causal: bool = False, qv: Tensor | None = None,
    q_descale: Tensor | None = None, k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    window_size: tuple[int, int] = (-1, -1), attention_chunk: int = 0, softcap: float = 0.0,
    num_splits: int = 1, pack_gqa: bool | None = None, deterministic: bool = False,
    sm_margin: int = 0, return_attn_probs: bool = False,
) -> Any:  # fmt: skip
    """As flash_attn.flash_attn_func, but a query that sees no key has an lse of -inf.

    q, k and v may be float8_e4m3fn, and the result is then bf16. That, `qv` and `attention_chunk`
    have no backward pass.

    Args:
        qv: shaped as the result; the score becomes scale * (q.k + qv.v), and the default scale
            (d + d_v) ** -0.5.
        q_descale, k_descale, v_descale: fp32 (batch, kv_heads), which multiply FP8 inputs.
        attention_chunk: if positive, keeps keys j with j // chunk == p // chunk.
        num_splits: parts to cut the keys into; 0 chooses.
        return_attn_probs: return (out, lse) in place of out.
    """
    inputs = given(
        q=q, k=k, v=v, qv=qv, q_descale=q_descale, k_descale=k_descale, v_descale=v_descale
    )
    options = later_options(
        3, inputs, softmax_scale, causal, window_size, softcap, deterministic=deterministic,
        num_splits=num_splits, chunk=attention_chunk,
    )  # fmt: skip
    return _attend(options, inputs, return_attn_probs)


def flash_attn_varlen_func(
    q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor | None, cu_seqlens_k: Tensor | None,
    max_seqlen_q: int | Tensor | None, max_seqlen_k: int | Tensor | None,
    seqused_q: Tensor | None = None, seqused_k: Tensor | None = None,
    softmax_scale: float | None = None, causal: bool = False, qv: Tensor | None = None,
    q_descale: Tensor | None = None, k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    window_size: tuple[int, int] = (-1, -1), attention_chunk: int = 0, softcap: float = 0.0,
    num_splits: int = 1, pack_gqa: bool | None = None, deterministic: bool = False,
    sm_margin: int = 0, return_attn_probs: bool = False,
) -> Any:  # fmt: skip
    """As flash_attn_func. A side that has cu_seqlens is packed into (total, heads, d).

    seqused_q and seqused_k, int32 (batch,), keep only so many of each sequence's first rows. The
    other rows give zeros, and zero gradients.
    """
    inputs = given(
        q=q, k=k, v=v, cu_seqlens_q=cu_seqlens_q, cu_seqlens_k=cu_seqlens_k, seqused_q=seqused_q,
        seqused_k=seqused_k, qv=qv, q_descale=q_descale, k_descale=k_descale, v_descale=v_descale,
    )  # fmt: skip
    options = later_options(
        3, inputs, softmax_scale, causal, window_size, softcap, max_seqlen_q, max_seqlen_k,
        deterministic=deterministic, num_splits=num_splits, chunk=attention_chunk,
    )  # fmt: skip
    return _attend(options, inputs, return_attn_probs)


def flash_attn_qkvpacked_func(
    qkv: Tensor, softmax_scale: float | None = None, causal: bool = False,
    q_descale: Tensor | None = None, k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    window_size: tuple[int, int] = (-1, -1), attention_chunk: int = 0, softcap: float = 0.0,
    deterministic: bool = False, num_heads_q: int | None = None, sm_margin: int = 0,
    return_attn_probs: bool = False,
) -> Any:  # fmt: skip
    """As flash_attn_func, with qkv (batch, seqlen, 3, heads, d).

    Or with qkv (batch, seqlen, num_heads_q + 2 * kv_heads, d): Q's heads, then K's, then V's.
    """
    inputs = {"qkv": qkv}
    if qkv.dim() == 4:
        others = qkv.shape[2] - (num_heads_q or 0)
        if not num_heads_q or num_heads_q < 0 or others <= 0 or others % 2:
            raise ArgumentError(
                f"num_heads_q must leave an even number of qkv's {qkv.shape[2]} heads for k and v; "
                f"it is {num_heads_q}"
            )
        inputs = dict(zip(("q", "k", "v"), qkv.split([num_heads_q, others // 2, others // 2], 2)))
    inputs.update(given(q_descale=q_descale, k_descale=k_descale, v_descale=v_descale))
    options = later_options(
        3, inputs, softmax_scale, causal, window_size, softcap, deterministic=deterministic,
        num_splits=1, chunk=attention_chunk,
    )  # fmt: skip
    return _attend(options, inputs, return_attn_probs)


def flash_attn_with_kvcache(
    q: Tensor, k_cache: Tensor, v_cache: Tensor, k: Tensor | None = None, v: Tensor | None = None,
    qv: Tensor | None = None, rotary_cos: Tensor | None = None, rotary_sin: Tensor | None = None,
    cache_seqlens: int | Tensor | None = None, cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None, page_table: Tensor | None = None,
    cu_seqlens_q: Tensor | None = None, cu_seqlens_k_new: Tensor | None = None,
    max_seqlen_q: int | Tensor | None = None, rotary_seqlens: Tensor | None = None,
    q_descale: Tensor | None = None, k_descale: Tensor | None = None,
    v_descale: Tensor | None = None, softmax_scale: float | None = None, causal: bool = False,
    window_size: tuple[int, int] = (-1, -1), attention_chunk: int = 0, softcap: float = 0.0,
    rotary_interleaved: bool = True, scheduler_metadata: Tensor | None = None, num_splits: int = 0,
    pack_gqa: bool | None = None, sm_margin: int = 0, return_softmax_lse: bool = False,
) -> Any:  # fmt: skip
    """As flash_attn.flash_attn_with_kvcache, with the options of flash_attn_func.

    Args:
        page_table: int32 (batch, pages per sequence).
        cu_seqlens_q: packs q and qv into (total_q, heads, d).
        cu_seqlens_k_new: packs k and v into (total_new, kv_heads, d).
        rotary_seqlens: int32 (batch,), the first rotary position in place of `cache_seqlens`.
        return_softmax_lse: return out, lse and two empty tensors in place of out.
    """
    inputs = given(
        q=q, k=k_cache, v=v_cache, k_new=k, v_new=v, qv=qv, rotary_cos=rotary_cos,
        rotary_sin=rotary_sin, cache_batch_idx=cache_batch_idx, leftpad_k=cache_leftpad,
        block_table=page_table, cu_seqlens_q=cu_seqlens_q, cu_seqlens_new=cu_seqlens_k_new,
        rotary_start=rotary_seqlens, q_descale=q_descale, k_descale=k_descale, v_descale=v_descale,
    )  # fmt: skip
    options = later_options(
        3, inputs, softmax_scale, causal, window_size, softcap, max_seqlen_q, num_splits=num_splits,
        chunk=attention_chunk, rotary_interleaved=rotary_interleaved, cache=True,
    )  # fmt: skip
    results = attend_to_cache(options, inputs, cache_seqlens, return_softmax_lse)
    if return_softmax_lse:
        return *results, results[1].new_empty(0), results[1].new_empty(0)
    return results


def flash_attn_combine(
    out_partial: Tensor, lse_partial: Tensor, out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """Merges attention to parts of the keys, fp32 (splits, batch, seqlen, heads[, d]).

    Returns out, and lse as (batch, seqlen, heads).
    """
    return _C.fwd_combine(out_partial, lse_partial, out, out_dtype)


def get_scheduler_metadata(
    batch_size: int, max_seqlen_q: int, max_seqlen_k: int, num_heads_q: int, num_heads_kv: int,
    headdim: int, cache_seqlens: Tensor, qkv_dtype: torch.dtype = torch.bfloat16,
    headdim_v: int | None = None, cu_seqlens_q: Tensor | None = None,
    cu_seqlens_k_new: Tensor | None = None, cache_leftpad: Tensor | None = None,
    page_size: int | None = None, max_seqlen_k_new: int = 0, causal: bool = False,
    window_size: tuple[int, int] = (-1, -1), attention_chunk: int = 0, has_softcap: bool = False,
    num_splits: int = 0, pack_gqa: bool | None = None, sm_margin: int = 0,
) -> Tensor:  # fmt: skip
    """An empty tensor: the kernels schedule each call themselves."""
    return cache_seqlens.new_empty(0, dtype=torch.int32)


def _flash_attn_forward(
    q: Tensor, k: Tensor, v: Tensor, k_new: Tensor | None = None, v_new: Tensor | None = None,
    qv: Tensor | None = None, out_: Tensor | None = None,
    cu_seqlens_q: Tensor | None = None, cu_seqlens_k: Tensor | None = None,
    cu_seqlens_k_new: Tensor | None = None,
    seqused_q: Tensor | None = None, seqused_k: Tensor | None = None,
    max_seqlen_q: int | None = None, max_seqlen_k: int | None = None,
    page_table: Tensor | None = None, kv_batch_idx: Tensor | None = None,
    leftpad_k: Tensor | None = None,
    rotary_cos: Tensor | None = None, rotary_sin: Tensor | None = None,
    seqlens_rotary: Tensor | None = None,
    q_descale: Tensor | None = None, k_descale: Tensor | None = None,
    v_descale: Tensor | None = None, softmax_scale: float | None = None, causal: bool = False,
    window_size_left: int = -1, window_size_right: int = -1, attention_chunk: int = 0,
    softcap: float = 0.0, rotary_interleaved: bool = True, scheduler_metadata: Tensor | None = None,
    num_splits: int = 1, pack_gqa: bool | None = None, sm_margin: int = 0,
    *, window_size: tuple[int, int] | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:  # fmt: skip
    """Returns out, lse and two empty tensors, outside autograd. `window_size` is an older name."""
    left, right = _window(window_size, window_size_left, window_size_right)
    return _C.fwd(
        q, k, v, k_new, v_new, qv, out_, cu_seqlens_q, cu_seqlens_k, cu_seqlens_k_new, seqused_q,
        seqused_k, max_seqlen_q, max_seqlen_k, page_table, kv_batch_idx, leftpad_k, rotary_cos,
        rotary_sin, seqlens_rotary, q_descale, k_descale, v_descale, softmax_scale, causal, left,
        right, attention_chunk, softcap, rotary_interleaved, None, num_splits,
    )  # fmt: skip


def _flash_attn_backward(
    dout: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, softmax_lse: Tensor,
    cu_seqlens_q: Tensor | None = None, cu_seqlens_k: Tensor | None = None,
    sequed_q: Tensor | None = None, sequed_k: Tensor | None = None,
    max_seqlen_q: int | None = None, max_seqlen_k: int | None = None,
    dq: Tensor | None = None, dk: Tensor | None = None, dv: Tensor | None = None,
    softmax_scale: float | None = None, is_causal: bool = False,
    window_size_left: int = -1, window_size_right: int = -1, softcap: float = 0.0,
    deterministic: bool = False, sm_margin: int = 0,
    *, causal: bool = False, window_size: tuple[int, int] | None = None,
) -> Tensor:  # fmt: skip
    """Fills dq, dk and dv, and returns softmax_d. `causal` and `window_size` are older names."""
    left, right = _window(window_size, window_size_left, window_size_right)
    return _C.bwd(
        dout, q, k, v, out, softmax_lse, dq, dk, dv, cu_seqlens_q, cu_seqlens_k, sequed_q, sequed_k,
        max_seqlen_q, max_seqlen_k, softmax_scale, is_causal or causal, left, right, softcap,
        deterministic,
    )[0]  # fmt: skip


def _window(pair: tuple[int, int] | None, left: int, right: int) -> tuple[int, int]:
    """A caller that fills in every name that it finds may leave either form unbounded."""
    return (left, right) if pair is None or max(left, right) >= 0 else pair
