"""The functions of flash-attn 2.8.3, with its argument names, order and defaults.

Callers inspect these signatures to learn which options exist, so each one is spelled out.
"""

from __future__ import annotations

from typing import Any

from torch import Tensor

from . import _raw as flash_attn_gpu
from ._attention import attend, attend_to_cache, longest
from ._problem import Options, Tensors, given


def _with_slopes(inputs: Tensors, alibi_slopes: Tensor | None) -> Tensors:
    if alibi_slopes is not None:
        inputs["alibi_slopes"] = alibi_slopes
    return inputs


def flash_attn_func(
    q: Tensor, k: Tensor, v: Tensor,
    dropout_p: float = 0.0, softmax_scale: float | None = None, causal: bool = False,
    window_size: tuple[int, int] = (-1, -1), softcap: float = 0.0,
    alibi_slopes: Tensor | None = None, deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:  # fmt: skip
    """Attention of q (batch, seqlen_q, heads, d) over k and v (batch, seqlen_k, kv_heads, d).

    Query i stands at position p = i + seqlen_k - seqlen_q. A query that sees no key gives zeros.
    v's head dim may differ from d, and is that of the result.

    Args:
        dropout_p: the chance that a probability is dropped.
        softmax_scale: multiplies q.k; None is d ** -0.5.
        causal: keeps keys j <= p.
        window_size: (left, right) keeps keys p - left <= j <= p + right; -1 is unbounded.
        softcap: if positive, a score s becomes softcap * tanh(s / softcap).
        alibi_slopes: fp32 (heads,) or (batch, heads); adds -slope * |p - j| to the score.
        deterministic: the same gradient bits in every run.
        return_attn_probs: return (out, lse, S_dmask) in place of out. lse is fp32
            (batch, heads, seqlen_q); S_dmask is empty without dropout.
    """
    left, right = window_size
    options = Options(dropout_p, softmax_scale, causal, left, right, softcap, deterministic)
    return attend(options, _with_slopes({"q": q, "k": k, "v": v}, alibi_slopes), return_attn_probs)


def flash_attn_kvpacked_func(
    q: Tensor, kv: Tensor,
    dropout_p: float = 0.0, softmax_scale: float | None = None, causal: bool = False,
    window_size: tuple[int, int] = (-1, -1), softcap: float = 0.0,
    alibi_slopes: Tensor | None = None, deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:  # fmt: skip
    """As flash_attn_func, with kv (batch, seqlen_k, 2, kv_heads, d)."""
    left, right = window_size
    options = Options(dropout_p, softmax_scale, causal, left, right, softcap, deterministic)
    return attend(options, _with_slopes({"q": q, "kv": kv}, alibi_slopes), return_attn_probs)


def flash_attn_qkvpacked_func(
    qkv: Tensor,
    dropout_p: float = 0.0, softmax_scale: float | None = None, causal: bool = False,
    window_size: tuple[int, int] = (-1, -1), softcap: float = 0.0,
    alibi_slopes: Tensor | None = None, deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:  # fmt: skip
    """As flash_attn_func, with qkv (batch, seqlen, 3, heads, d)."""
    left, right = window_size
    options = Options(dropout_p, softmax_scale, causal, left, right, softcap, deterministic)
    return attend(options, _with_slopes({"qkv": qkv}, alibi_slopes), return_attn_probs)


def flash_attn_varlen_func(
    q: Tensor, k: Tensor, v: Tensor,
    cu_seqlens_q: Tensor, cu_seqlens_k: Tensor,
    max_seqlen_q: int | Tensor, max_seqlen_k: int | Tensor,
    dropout_p: float = 0.0, softmax_scale: float | None = None, causal: bool = False,
    window_size: tuple[int, int] = (-1, -1), softcap: float = 0.0,
    alibi_slopes: Tensor | None = None, deterministic: bool = False,
    return_attn_probs: bool = False, block_table: Tensor | None = None,
) -> Any:  # fmt: skip
    """As flash_attn_func, for sequences packed into (total, heads, d) tensors.

    Sequence b is rows cu_seqlens[b] to cu_seqlens[b + 1] (int32), and lse is (heads, total_q).
    cu_seqlens may be padded at its end, with its last entry or any smaller number. Rows that are
    in no sequence give zeros, and zero gradients.
    With `block_table`, k and v are (pages, page_size, kv_heads, d) and there is no backward pass.
    """
    left, right = window_size
    options = Options(
        dropout_p, softmax_scale, causal, left, right, softcap, deterministic,
        longest(max_seqlen_q, q), longest(max_seqlen_k, k, block_table),
    )  # fmt: skip
    extras = given(
        cu_seqlens_q=cu_seqlens_q, cu_seqlens_k=cu_seqlens_k,
        alibi_slopes=alibi_slopes, block_table=block_table,
    )  # fmt: skip
    return attend(options, {"q": q, "k": k, "v": v, **extras}, return_attn_probs)


def flash_attn_varlen_kvpacked_func(
    q: Tensor, kv: Tensor,
    cu_seqlens_q: Tensor, cu_seqlens_k: Tensor,
    max_seqlen_q: int | Tensor, max_seqlen_k: int | Tensor,
    dropout_p: float = 0.0, softmax_scale: float | None = None, causal: bool = False,
    window_size: tuple[int, int] = (-1, -1), softcap: float = 0.0,
    alibi_slopes: Tensor | None = None, deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:  # fmt: skip
    """As flash_attn_varlen_func, with kv (total_k, 2, kv_heads, d)."""
    left, right = window_size
    options = Options(
        dropout_p, softmax_scale, causal, left, right, softcap, deterministic,
        longest(max_seqlen_q, q), longest(max_seqlen_k, kv),
    )  # fmt: skip
    extras = given(cu_seqlens_q=cu_seqlens_q, cu_seqlens_k=cu_seqlens_k, alibi_slopes=alibi_slopes)
    return attend(options, {"q": q, "kv": kv, **extras}, return_attn_probs)


def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor, cu_seqlens: Tensor, max_seqlen: int | Tensor,
    dropout_p: float = 0.0, softmax_scale: float | None = None, causal: bool = False,
    window_size: tuple[int, int] = (-1, -1), softcap: float = 0.0,
    alibi_slopes: Tensor | None = None, deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:  # fmt: skip
    """As flash_attn_varlen_func, with qkv (total, 3, heads, d)."""
    rows = longest(max_seqlen, qkv)
    left, right = window_size
    options = Options(
        dropout_p, softmax_scale, causal, left, right, softcap, deterministic, rows, rows
    )
    extras = given(cu_seqlens_q=cu_seqlens, cu_seqlens_k=cu_seqlens, alibi_slopes=alibi_slopes)
    return attend(options, {"qkv": qkv, **extras}, return_attn_probs)


def flash_attn_with_kvcache(
    q: Tensor, k_cache: Tensor, v_cache: Tensor, k: Tensor | None = None, v: Tensor | None = None,
    rotary_cos: Tensor | None = None, rotary_sin: Tensor | None = None,
    cache_seqlens: int | Tensor | None = None, cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None, block_table: Tensor | None = None,
    softmax_scale: float | None = None, causal: bool = False,
    window_size: tuple[int, int] = (-1, -1), softcap: float = 0.0, rotary_interleaved: bool = True,
    alibi_slopes: Tensor | None = None, num_splits: int = 0, return_softmax_lse: bool = False,
) -> Any:  # fmt: skip
    """Appends k and v to a cache in place, then attends to it. There is no backward pass.

    Args:
        k_cache, v_cache: (entries, rows, kv_heads, d), of which the sequences take the first; or
            with `block_table` (pages, page_size, kv_heads, d). A multiple of 16 rows is fastest.
        k, v: (batch, seqlen_new, kv_heads, d), written at row `cache_seqlens`.
        rotary_cos, rotary_sin: (positions, rotary_dim / 2). New keys are turned at their positions;
            queries at theirs when causal or windowed, and otherwise all at `cache_seqlens`.
        cache_seqlens: rows in use before the append; an int, or int32 (batch,).
        cache_batch_idx: int32 (batch,), each sequence's entry in the cache.
        cache_leftpad: int32 (batch,), each sequence's first row.
        block_table: int32 (batch, pages per sequence).
        rotary_interleaved: pair columns (0, 1), (2, 3)... rather than the two halves.
        num_splits: parts to cut the keys into; 0 chooses.
        return_softmax_lse: return (out, lse) in place of out.
    """
    left, right = window_size
    options = Options(
        0.0, softmax_scale, causal, left, right, softcap,
        num_splits=num_splits, rotary_interleaved=rotary_interleaved, cache=True,
    )  # fmt: skip
    inputs = given(
        q=q, k=k_cache, v=v_cache, k_new=k, v_new=v, rotary_cos=rotary_cos, rotary_sin=rotary_sin,
        cache_batch_idx=cache_batch_idx, leftpad_k=cache_leftpad, block_table=block_table,
        alibi_slopes=alibi_slopes,
    )  # fmt: skip
    return attend_to_cache(options, inputs, cache_seqlens, return_softmax_lse)


def _flash_attn_forward(
    q: Tensor, k: Tensor, v: Tensor,
    dropout_p: float, softmax_scale: float | None, causal: bool,
    window_size_left: int, window_size_right: int, softcap: float, alibi_slopes: Tensor | None,
    return_softmax: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:  # fmt: skip
    """Returns out, lse, S_dmask and rng_state, outside autograd."""
    return flash_attn_gpu.fwd(
        q, k, v, None, alibi_slopes, dropout_p, softmax_scale, causal,
        window_size_left, window_size_right, softcap, return_softmax, None,
    )  # fmt: skip


def _flash_attn_backward(
    dout: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, softmax_lse: Tensor,
    dq: Tensor | None, dk: Tensor | None, dv: Tensor | None,
    dropout_p: float, softmax_scale: float | None, causal: bool,
    window_size_left: int, window_size_right: int, softcap: float, alibi_slopes: Tensor | None,
    deterministic: bool, rng_state: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """Fills dq, dk and dv, and returns softmax_d."""
    return flash_attn_gpu.bwd(
        dout, q, k, v, out, softmax_lse, dq, dk, dv, alibi_slopes, dropout_p, softmax_scale, causal,
        window_size_left, window_size_right, softcap, deterministic, None, rng_state,
    )[3]  # fmt: skip


def _flash_attn_varlen_forward(
    q: Tensor, k: Tensor, v: Tensor,
    cu_seqlens_q: Tensor, cu_seqlens_k: Tensor,
    max_seqlen_q: int | Tensor, max_seqlen_k: int | Tensor,
    dropout_p: float, softmax_scale: float | None, causal: bool,
    window_size_left: int = -1, window_size_right: int = -1, softcap: float = 0.0,
    alibi_slopes: Tensor | None = None, return_softmax: bool = False,
    block_table: Tensor | None = None, leftpad_k: Tensor | None = None,
    seqused_k: Tensor | None = None, zero_tensors: bool = False,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:  # fmt: skip
    """As _flash_attn_forward, for packed sequences."""
    return flash_attn_gpu.varlen_fwd(
        q, k, v, None, cu_seqlens_q, cu_seqlens_k, seqused_k, leftpad_k, block_table, alibi_slopes,
        max_seqlen_q, max_seqlen_k, dropout_p, softmax_scale, zero_tensors, causal,
        window_size_left, window_size_right, softcap, return_softmax, None,
    )  # fmt: skip


def _flash_attn_varlen_backward(
    dout: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, softmax_lse: Tensor,
    dq: Tensor | None, dk: Tensor | None, dv: Tensor | None,
    cu_seqlens_q: Tensor, cu_seqlens_k: Tensor,
    max_seqlen_q: int | Tensor, max_seqlen_k: int | Tensor,
    dropout_p: float, softmax_scale: float | None, causal: bool,
    window_size_left: int, window_size_right: int, softcap: float, alibi_slopes: Tensor | None,
    deterministic: bool, rng_state: Tensor | None = None, zero_tensors: bool = False,
) -> Tensor:  # fmt: skip
    """As _flash_attn_backward, for packed sequences."""
    return flash_attn_gpu.varlen_bwd(
        dout, q, k, v, out, softmax_lse, dq, dk, dv, cu_seqlens_q, cu_seqlens_k, alibi_slopes,
        max_seqlen_q, max_seqlen_k, dropout_p, softmax_scale, zero_tensors, causal,
        window_size_left, window_size_right, softcap, deterministic, None, rng_state,
    )[3]  # fmt: skip


# The functions above can be traced as they are.
_wrapped_flash_attn_forward = _flash_attn_forward
_wrapped_flash_attn_backward = _flash_attn_backward
_wrapped_flash_attn_varlen_forward = _flash_attn_varlen_forward
_wrapped_flash_attn_varlen_backward = _flash_attn_varlen_backward
