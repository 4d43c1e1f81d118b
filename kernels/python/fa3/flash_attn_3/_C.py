"""The operators of FlashAttention-3's compiled extension. Importing this registers them.

Each is a composition of torch.ops.flash_attn and plain torch, so tracing needs no more from it.
"""

from __future__ import annotations

import torch
from torch import Tensor

from flash_attn import _raw
from flash_attn._attention import later_options
from flash_attn._library import ArgumentError
from flash_attn._passes import with_spare_rows
from flash_attn._problem import given


def fwd(
    q: Tensor, k: Tensor, v: Tensor, k_new: Tensor | None = None, v_new: Tensor | None = None,
    q_v: Tensor | None = None, out: Tensor | None = None,
    cu_seqlens_q: Tensor | None = None, cu_seqlens_k: Tensor | None = None,
    cu_seqlens_k_new: Tensor | None = None,
    seqused_q: Tensor | None = None, seqused_k: Tensor | None = None,
    max_seqlen_q: int | None = None, max_seqlen_k: int | None = None,
    page_table: Tensor | None = None, kv_batch_idx: Tensor | None = None,
    leftpad_k: Tensor | None = None,
    rotary_cos: Tensor | None = None, rotary_sin: Tensor | None = None,
    seqlens_rotary: Tensor | None = None,
    q_descale: Tensor | None = None, k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    softmax_scale: float | None = None, is_causal: bool = False,
    window_size_left: int = -1, window_size_right: int = -1, attention_chunk: int = 0,
    softcap: float = 0.0, is_rotary_interleaved: bool = False,
    _scheduler_metadata: Tensor | None = None, num_splits: int = 0,
    _pack_gqa: bool | None = None, _sm_margin: int = 0,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:  # fmt: skip
    """Returns out, lse and two empty tensors. The default scale leaves q_v's columns out."""
    inputs = given(
        q=q, k=k, v=v, k_new=k_new, v_new=v_new, qv=q_v, out=out, cu_seqlens_q=cu_seqlens_q,
        cu_seqlens_k=cu_seqlens_k, cu_seqlens_new=cu_seqlens_k_new, seqused_q=seqused_q,
        seqused_k=seqused_k, block_table=page_table, cache_batch_idx=kv_batch_idx,
        leftpad_k=leftpad_k, rotary_cos=rotary_cos, rotary_sin=rotary_sin,
        rotary_start=seqlens_rotary, q_descale=q_descale, k_descale=k_descale, v_descale=v_descale,
    )  # fmt: skip
    if softmax_scale is None and q_v is not None:
        softmax_scale = q.shape[-1] ** -0.5
    options = later_options(
        3, inputs, softmax_scale, is_causal, (window_size_left, window_size_right), softcap,
        max_seqlen_q, max_seqlen_k, num_splits=num_splits, chunk=attention_chunk,
        rotary_interleaved=is_rotary_interleaved, cache=seqused_k is not None,
    )  # fmt: skip
    out, lse, _, _ = _raw.forward(with_spare_rows(options, inputs, False), inputs, False, None)
    return out, lse, lse.new_empty(0), lse.new_empty(0)


def bwd(
    dout: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, softmax_lse: Tensor,
    dq: Tensor | None = None, dk: Tensor | None = None, dv: Tensor | None = None,
    cu_seqlens_q: Tensor | None = None, cu_seqlens_k: Tensor | None = None,
    seqused_q: Tensor | None = None, seqused_k: Tensor | None = None,
    max_seqlen_q: int | None = None, max_seqlen_k: int | None = None,
    softmax_scale: float | None = None, is_causal: bool = False,
    window_size_left: int = -1, window_size_right: int = -1, softcap: float = 0.0,
    deterministic: bool = False, _sm_margin: int = 0,
) -> tuple[Tensor, ...]:  # fmt: skip
    """Fills dq, dk and dv. Returns softmax_d and four empty tensors."""
    if cu_seqlens_q is not None and softmax_lse.dim() == 3:  # xformers gives it a batch of one
        softmax_lse = softmax_lse.squeeze(0)
    inputs = given(
        q=q, k=k, v=v, out=out, lse=softmax_lse, dout=dout, dq=dq, dk=dk, dv=dv,
        cu_seqlens_q=cu_seqlens_q, cu_seqlens_k=cu_seqlens_k, seqused_q=seqused_q,
        seqused_k=seqused_k,
    )  # fmt: skip
    options = later_options(
        3, inputs, softmax_scale, is_causal, (window_size_left, window_size_right), softcap,
        max_seqlen_q, max_seqlen_k, deterministic=deterministic,
    )  # fmt: skip
    softmax_d = _raw.backward(with_spare_rows(options, inputs, False), inputs, None, None)[3]
    return softmax_d, *[softmax_d.new_empty(0) for _ in range(4)]


def fwd_combine(
    out_partial: Tensor, lse_partial: Tensor, out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """Returns out and lse. A part whose lse is -inf may hold anything."""
    if out_partial.dim() != 5 or lse_partial.shape != out_partial.shape[:-1]:
        raise ArgumentError(
            "out_partial must be (splits, batch, seqlen, heads, head_dim), and lse_partial the "
            f"same without head_dim; they are {(*out_partial.shape,)} and {(*lse_partial.shape,)}"
        )
    if out_partial.dtype != torch.float32 or lse_partial.dtype != torch.float32:
        raise ArgumentError(
            f"out_partial and lse_partial must be torch.float32, not {out_partial.dtype} and "
            f"{lse_partial.dtype}"
        )
    lse = lse_partial.logsumexp(0)
    parts = out_partial * (lse_partial - lse).exp()[..., None]
    merged = parts.masked_fill(lse_partial.isneginf()[..., None], 0).sum(0)
    dtype = out_dtype or (merged if out is None else out).dtype
    return _raw.deliver("out", merged.to(dtype), out, None), lse


def _optional(kind: str, names: str) -> str:
    return ", ".join(f"{kind}? {name}=None" for name in names.split())


def _written(names: str) -> str:
    return ", ".join(f"Tensor({name}!)? {name}=None" for name in names.split())


_LONGEST = _optional("int", "max_seqlen_q max_seqlen_k")
_MASK = (
    "float? softmax_scale=None, bool is_causal=False, int window_size_left=-1, "
    "int window_size_right=-1"
)
_LIBRARY = torch.library.Library("flash_attn_3", "FRAGMENT")  # holds the registrations
for _function, _schema in (
    (
        fwd,
        f"(Tensor q, Tensor k, Tensor v, {_written('k_new v_new')}, Tensor? q_v=None, "
        f"{_written('out')}, {_optional('Tensor', 'cu_seqlens_q cu_seqlens_k cu_seqlens_k_new')}, "
        f"{_optional('Tensor', 'seqused_q seqused_k')}, {_LONGEST}, "
        f"{_optional('Tensor', 'page_table kv_batch_idx leftpad_k rotary_cos rotary_sin')}, "
        f"{_optional('Tensor', 'seqlens_rotary q_descale k_descale v_descale')}, {_MASK}, "
        "int attention_chunk=0, float softcap=0., bool is_rotary_interleaved=False, "
        "Tensor? scheduler_metadata=None, int num_splits=0, bool? pack_gqa=None, int sm_margin=0) "
        "-> (Tensor(out!), Tensor, Tensor, Tensor)",
    ),
    (
        bwd,
        "(Tensor dout, Tensor q, Tensor k, Tensor v, Tensor out, Tensor softmax_lse, "
        f"{_written('dq dk dv')}, {_optional('Tensor', 'cu_seqlens_q cu_seqlens_k')}, "
        f"{_optional('Tensor', 'seqused_q seqused_k')}, {_LONGEST}, {_MASK}, float softcap=0., "
        "bool deterministic=False, int sm_margin=0) -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
    ),
    (
        fwd_combine,
        f"(Tensor out_partial, Tensor lse_partial, {_written('out')}, ScalarType? out_dtype=None) "
        "-> (Tensor(out!), Tensor)",
    ),
):
    _LIBRARY.define(_function.__name__ + _schema)
    _LIBRARY.impl(_function.__name__, _function, "CompositeImplicitAutograd")
