"""The functions of FlashAttention-4, with its argument names, order and defaults.

Callers inspect these signatures to learn which options exist, so each one is spelled out. Those
that need kernels compiled at run time raise. Those that only tune another implementation's kernels
change nothing.
"""

# ruff: noqa: ARG001

from __future__ import annotations

from typing import Optional

import torch
from torch import Tensor

from flash_attn import _raw
from flash_attn._attention import attend, in_fp32, later_options
from flash_attn._library import MAX_HEAD_DIM, ArgumentError
from flash_attn._passes import sinks_gradient, with_spare_rows
from flash_attn._problem import Options, Tensors, given

Window = tuple[Optional[int], Optional[int]]

_MAX_HEAD_DIM_ON_TURING = 256


def _refuse(**unserved: object) -> None:
    for name, value in unserved.items():
        if value is not None:
            raise ArgumentError(
                f"{name} is not served by fabuild's implementation of flash-attn-4: leave it None"
            )


def _heads_last(lse: Tensor, inputs: Tensors) -> Tensor:
    return lse.mT.contiguous() if "qv" in inputs else lse


def _tracked(*tensors: Tensor | None) -> bool:
    return any([isinstance(tensor, Tensor) and tensor.requires_grad for tensor in tensors])


def _attend(options: Options, inputs: Tensors, return_lse: bool) -> tuple[Tensor, Tensor | None]:
    if not (return_lse or (torch.is_grad_enabled() and _tracked(*inputs.values()))):
        return attend(options, inputs, False), None
    out, lse, _ = attend(options, inputs, True)
    return out, _heads_last(lse, inputs)


def flash_attn_func(
    q: Tensor, k: Tensor, v: Tensor, qv: Tensor | None = None, gather_kv_indices: None = None,
    softmax_scale: float | None = None, causal: bool = False, window_size: Window = (None, None),
    learnable_sink: Tensor | None = None, softcap: float | None = 0.0, num_splits: int = 1,
    pack_gqa: bool | None = None, deterministic: bool = False,
    score_mod: None = None, score_mod_bwd: None = None, mask_mod: None = None,
    *, aux_tensors: None = None, aux_scalars: None = None, block_sparse_tensors: None = None,
    block_sparse_tensors_bwd: None = None, return_lse: bool = False,
    gather_bwd_recompute_p: bool = False, gather_bwd_token_chunk: int | None = None,
    config: object = None, scales: None = None,
) -> tuple[Tensor, Tensor | None]:  # fmt: skip
    """As flash_attn.flash_attn_func, but returns (out, lse), and both have a gradient.

    lse is None unless `return_lse` is set or a gradient is needed. It is -inf for a query that sees
    no key and no sink.

    Args:
        qv: shaped as out; the score becomes scale * (q.k + qv.v), and the default scale
            (d + d_v) ** -0.5. lse then has its heads last, and there is no backward pass.
        window_size: a side that is None or negative is unbounded.
        learnable_sink: (heads,), one more score for every query of a head, whose value is zero.
        num_splits: parts to cut the keys into; 0 chooses.
    """
    _refuse(
        gather_kv_indices=gather_kv_indices, score_mod=score_mod, score_mod_bwd=score_mod_bwd,
        mask_mod=mask_mod, aux_tensors=aux_tensors, aux_scalars=aux_scalars, scales=scales,
        block_sparse_tensors=block_sparse_tensors,
        block_sparse_tensors_bwd=block_sparse_tensors_bwd,
    )  # fmt: skip
    inputs = given(q=q, k=k, v=v, qv=qv, sinks=in_fp32(learnable_sink))
    options = later_options(
        4, inputs, softmax_scale, causal, window_size, softcap, deterministic=deterministic,
        num_splits=num_splits,
    )  # fmt: skip
    return _attend(options, inputs, return_lse)


def flash_attn_varlen_func(
    q: Tensor, k: Tensor, v: Tensor, qv: Tensor | None = None,
    cu_seqlens_q: Tensor | None = None, cu_seqlens_k: Tensor | None = None,
    max_seqlen_q: int | Tensor | None = None, max_seqlen_k: int | Tensor | None = None,
    min_seqlen_k: int | None = None, seqused_q: Tensor | None = None,
    seqused_k: Tensor | None = None, gather_kv_indices: None = None,
    page_table: Tensor | None = None,
    softmax_scale: float | None = None, causal: bool = False, window_size: Window = (None, None),
    learnable_sink: Tensor | None = None, softcap: float | None = 0.0, num_splits: int = 1,
    pack_gqa: bool | None = None, deterministic: bool = False,
    score_mod: None = None, score_mod_bwd: None = None, mask_mod: None = None,
    *, block_sparse_tensors: None = None, aux_tensors: None = None, aux_scalars: None = None,
    return_lse: bool = False, scheduler_metadata: object = None,
    seqlen_k_per_split: int | None = None, disable_scheduler_metadata: bool = False,
    gather_bwd_recompute_p: bool = False, gather_bwd_token_chunk: int | None = None,
    config: object = None, scales: None = None,
) -> tuple[Tensor, Tensor | None]:  # fmt: skip
    """As flash_attn_func. A side that has cu_seqlens is packed into (total, heads, d).

    seqused_q and seqused_k, int32 (batch,), keep only so many of each sequence's first rows. The
    other rows give zeros, and zero gradients.
    With `page_table`, k and v are (pages, page_size, kv_heads, d) and there is no backward pass.
    """
    _refuse(
        gather_kv_indices=gather_kv_indices, score_mod=score_mod, score_mod_bwd=score_mod_bwd,
        mask_mod=mask_mod, aux_tensors=aux_tensors, aux_scalars=aux_scalars, scales=scales,
        block_sparse_tensors=block_sparse_tensors,
    )  # fmt: skip
    inputs = given(
        q=q, k=k, v=v, qv=qv, cu_seqlens_q=cu_seqlens_q, cu_seqlens_k=cu_seqlens_k,
        seqused_q=seqused_q, seqused_k=seqused_k, block_table=page_table,
        sinks=in_fp32(learnable_sink),
    )  # fmt: skip
    options = later_options(
        4, inputs, softmax_scale, causal, window_size, softcap, max_seqlen_q, max_seqlen_k,
        deterministic=deterministic, num_splits=num_splits,
    )  # fmt: skip
    return _attend(options, inputs, return_lse)


def _flash_attn_fwd(
    q: Tensor, k: Tensor, v: Tensor, *, qv: Tensor | None = None,
    cu_seqlens_q: Tensor | None = None, cu_seqlens_k: Tensor | None = None,
    seqused_q: Tensor | None = None, seqused_k: Tensor | None = None,
    max_seqlen_q: int | Tensor | None = None, max_seqlen_k: int | Tensor | None = None,
    min_seqlen_k: int | None = None, page_table: Tensor | None = None,
    softmax_scale: float | None = None, causal: bool = False, softcap: float | None = None,
    window_size_left: int | None = None, window_size_right: int | None = None,
    learnable_sink: Tensor | None = None, num_splits: int = 1, pack_gqa: bool | None = None,
    score_mod: None = None, mask_mod: None = None, block_sparse_tensors: None = None,
    return_lse: bool = False, out: Tensor | None = None, lse: Tensor | None = None,
    aux_tensors: None = None, aux_scalars: None = None, scales: None = None,
    q_descale: None = None, k_descale: None = None, v_descale: None = None,
    gather_kv_indices: None = None,
    tile_mn: tuple[int, int] | None = None, mma_pv_is_rs: bool | None = None,
    intra_wg_overlap: bool | None = None, num_threads: int = 384, _arch: int | None = None,
    scheduler_metadata: object = None, seqlen_k_per_split: int | None = None,
    disable_scheduler_metadata: bool = False, gather_bwd_recompute_p: bool = False,
    config: object = None,
) -> tuple[Tensor, Tensor | None]:  # fmt: skip
    """As flash_attn_varlen_func, outside autograd. It fills an `out` or `lse` that is given."""
    _refuse(
        gather_kv_indices=gather_kv_indices, score_mod=score_mod, mask_mod=mask_mod, scales=scales,
        aux_tensors=aux_tensors, aux_scalars=aux_scalars, block_sparse_tensors=block_sparse_tensors,
        q_descale=q_descale, k_descale=k_descale, v_descale=v_descale,
    )  # fmt: skip
    inputs = given(
        q=q, k=k, v=v, qv=qv, cu_seqlens_q=cu_seqlens_q, cu_seqlens_k=cu_seqlens_k,
        seqused_q=seqused_q, seqused_k=seqused_k, block_table=page_table,
        sinks=in_fp32(learnable_sink), out=out,
    )  # fmt: skip
    options = later_options(
        4, inputs, softmax_scale, causal, (window_size_left, window_size_right), softcap,
        max_seqlen_q, max_seqlen_k, num_splits=num_splits,
    )  # fmt: skip
    out, ours, _, _ = _raw.forward(with_spare_rows(options, inputs, False), inputs, False, None)
    # The caller may be the forward of an autograd.Function, in which gradients are switched off.
    if lse is None and not (return_lse or _tracked(q, k, v, learnable_sink)):
        return out, None
    return out, _raw.deliver("lse", _heads_last(ours, inputs), lse, None)


def _flash_attn_bwd(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, dout: Tensor | None, lse: Tensor,
    softmax_scale: float | None = None, causal: bool = False, softcap: float | None = 0.0,
    window_size_left: int | None = None, window_size_right: int | None = None,
    *, pack_gqa: bool = False,
    cu_seqlens_q: Tensor | None = None, cu_seqlens_k: Tensor | None = None,
    seqused_q: Tensor | None = None, seqused_k: Tensor | None = None,
    max_seqlen_q: int | Tensor | None = None, max_seqlen_k: int | Tensor | None = None,
    deterministic: bool = False,
    dq: Tensor | None = None, dk: Tensor | None = None, dv: Tensor | None = None,
    score_mod: None = None, score_mod_bwd: None = None, mask_mod: None = None,
    aux_tensors: None = None, aux_scalars: None = None, block_sparse_tensors: None = None,
    dlse: Tensor | None = None, learnable_sink: Tensor | None = None,
    m_block_size: int = 64, n_block_size: int = 128, num_threads: int = 256,
    num_stages_Q: int = 2, num_stages_dO: int = 2,
    SdP_swapAB: bool = False, dKV_swapAB: bool = False, dQ_swapAB: bool = False,
    AtomLayoutMSdP: int = 2, AtomLayoutNdKV: int = 2, AtomLayoutMdQ: int = 2,
    V_in_regs: bool = False, config: object = None,
) -> tuple[Tensor, ...]:  # fmt: skip
    """Fills or makes dq, dk and dv, and returns them; with a sink, its gradient too."""
    _refuse(
        score_mod=score_mod, score_mod_bwd=score_mod_bwd, mask_mod=mask_mod,
        aux_tensors=aux_tensors, aux_scalars=aux_scalars, block_sparse_tensors=block_sparse_tensors,
    )  # fmt: skip
    inputs = given(
        q=q, k=k, v=v, out=out, lse=lse, dout=torch.zeros_like(out) if dout is None else dout,
        dlse=dlse, dq=dq, dk=dk, dv=dv, cu_seqlens_q=cu_seqlens_q, cu_seqlens_k=cu_seqlens_k,
        seqused_q=seqused_q, seqused_k=seqused_k, sinks=in_fp32(learnable_sink),
    )  # fmt: skip
    options = later_options(
        4, inputs, softmax_scale, causal, (window_size_left, window_size_right), softcap,
        max_seqlen_q, max_seqlen_k, deterministic=deterministic,
    )  # fmt: skip
    options = with_spare_rows(options, inputs, False)
    dq, dk, dv, softmax_d = _raw.backward(options, inputs, None, None)
    if learnable_sink is None:
        return dq, dk, dv
    dsinks = sinks_gradient(inputs["sinks"].detach(), lse.detach(), softmax_d)
    return dq, dk, dv, dsinks.to(learnable_sink.dtype)


def _validate_head_dims(
    head_dim: int, head_dim_v: int, compute_capability: int, alignment: int
) -> None:
    """Raises AssertionError, which callers catch, for head dims that this GPU cannot have."""
    most = MAX_HEAD_DIM if compute_capability >= 8 else _MAX_HEAD_DIM_ON_TURING
    if not (1 <= head_dim <= most and 1 <= head_dim_v <= most):
        raise AssertionError(f"head dims must be from 1 to {most}, not {head_dim} and {head_dim_v}")
