"""The passes without autograd, as flash_attn_2_cuda offers them. Arguments are positional."""

from __future__ import annotations

import torch
from torch import Tensor

from . import _dispatch, _passes, _storage
from ._attention import longest
from ._dispatch import is_dtensor, observed
from ._library import ArgumentError
from ._passes import Results, draw_rng_state, with_spare_rows
from ._problem import Options, Tensors, given, locate_rows


def fwd(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor | None, alibi_slopes: Tensor | None,
    dropout_p: float, softmax_scale: float | None, causal: bool,
    window_left: int, window_right: int, softcap: float,
    return_softmax: bool, generator: torch.Generator | None,
) -> Results:  # fmt: skip
    """Returns out, lse, S_dmask and rng_state."""
    options = Options(dropout_p, softmax_scale, causal, window_left, window_right, softcap)
    inputs = given(q=q, k=k, v=v, out=out, alibi_slopes=alibi_slopes)
    return forward(options, inputs, return_softmax, generator)


def varlen_fwd(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor | None, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor,
    seqused_k: Tensor | None, leftpad_k: Tensor | None, block_table: Tensor | None,
    alibi_slopes: Tensor | None, max_seqlen_q: int | Tensor, max_seqlen_k: int | Tensor,
    dropout_p: float, softmax_scale: float | None, zero_tensors: bool, causal: bool,
    window_left: int, window_right: int, softcap: float,
    return_softmax: bool, generator: torch.Generator | None,
) -> Results:  # fmt: skip
    """As fwd. Rows of a given `out` that are in no sequence are zeroed only by `zero_tensors`."""
    options = Options(
        dropout_p, softmax_scale, causal, window_left, window_right, softcap, False,
        longest(max_seqlen_q, q), longest(max_seqlen_k, k, block_table),
    )  # fmt: skip
    inputs = given(
        q=q, k=k, v=v, cu_seqlens_q=cu_seqlens_q, cu_seqlens_k=cu_seqlens_k, seqused_k=seqused_k,
        leftpad_k=leftpad_k, block_table=block_table, alibi_slopes=alibi_slopes, out=out,
    )  # fmt: skip
    options = with_spare_rows(options, inputs, zero_tensors)
    return forward(options, inputs, return_softmax, generator)


def bwd(
    dout: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, softmax_lse: Tensor,
    dq: Tensor | None, dk: Tensor | None, dv: Tensor | None, alibi_slopes: Tensor | None,
    dropout_p: float, softmax_scale: float | None, causal: bool,
    window_left: int, window_right: int, softcap: float, deterministic: bool,
    generator: torch.Generator | None, rng_state: Tensor | None,
) -> Results:  # fmt: skip
    """Fills or makes dq, dk and dv, and returns them with softmax_d."""
    options = Options(
        dropout_p, softmax_scale, causal, window_left, window_right, softcap, deterministic
    )
    inputs = given(
        q=q, k=k, v=v, out=out, lse=softmax_lse, dout=dout, dq=dq, dk=dk, dv=dv,
        alibi_slopes=alibi_slopes,
    )  # fmt: skip
    return backward(options, inputs, generator, rng_state)


def varlen_bwd(
    dout: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, softmax_lse: Tensor,
    dq: Tensor | None, dk: Tensor | None, dv: Tensor | None,
    cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, alibi_slopes: Tensor | None,
    max_seqlen_q: int | Tensor, max_seqlen_k: int | Tensor,
    dropout_p: float, softmax_scale: float | None, zero_tensors: bool, causal: bool,
    window_left: int, window_right: int, softcap: float, deterministic: bool,
    generator: torch.Generator | None, rng_state: Tensor | None,
) -> Results:  # fmt: skip
    """As bwd. Rows of given gradients that are in no sequence are zeroed only by `zero_tensors`."""
    options = Options(
        dropout_p, softmax_scale, causal, window_left, window_right, softcap, deterministic,
        longest(max_seqlen_q, q), longest(max_seqlen_k, k),
    )  # fmt: skip
    inputs = given(
        q=q, k=k, v=v, out=out, lse=softmax_lse, dout=dout, dq=dq, dk=dk, dv=dv,
        cu_seqlens_q=cu_seqlens_q, cu_seqlens_k=cu_seqlens_k, alibi_slopes=alibi_slopes,
    )  # fmt: skip
    return backward(with_spare_rows(options, inputs, zero_tensors), inputs, generator, rng_state)


def fwd_kvcache(
    q: Tensor, k_cache: Tensor, v_cache: Tensor, k: Tensor | None, v: Tensor | None,
    cache_seqlens: Tensor | None, rotary_cos: Tensor | None, rotary_sin: Tensor | None,
    cache_batch_idx: Tensor | None, cache_leftpad: Tensor | None, block_table: Tensor | None,
    alibi_slopes: Tensor | None, out: Tensor | None, softmax_scale: float | None, causal: bool,
    window_left: int, window_right: int, softcap: float, rotary_interleaved: bool, num_splits: int,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """Appends k and v to the cache, and returns out and lse."""
    options = Options(
        0.0, softmax_scale, causal, window_left, window_right, softcap,
        num_splits=num_splits, rotary_interleaved=rotary_interleaved, cache=True,
    )  # fmt: skip
    inputs = given(
        q=q, k=k_cache, v=v_cache, k_new=k, v_new=v, seqused_k=cache_seqlens,
        rotary_cos=rotary_cos, rotary_sin=rotary_sin, cache_batch_idx=cache_batch_idx,
        leftpad_k=cache_leftpad, block_table=block_table, alibi_slopes=alibi_slopes, out=out,
    )  # fmt: skip
    return forward(options, inputs, False, None)[:2]


def forward(
    options: Options, inputs: Tensors, return_softmax: bool, generator: torch.Generator | None
) -> Results:
    """Returns out, lse, S_dmask and rng_state. `inputs` may hold the caller's own out."""
    if dispatched := observed(inputs.values()):
        _storage.check_strided(inputs)
    if options.dropout_p > 0:
        inputs["rng_state"] = draw_rng_state(inputs["q"], generator)
    if not dispatched:
        out, lse, probabilities = _passes.forward(options, inputs, return_softmax)
        if options.dropout_p > 0:
            return out, lse, probabilities, inputs["rng_state"]
        return out, lse, probabilities, out.new_empty(2, dtype=torch.int64)
    into = inputs.pop("out", None)
    with torch.no_grad():
        out, lse, probabilities, rng_state = _dispatch.forward(
            Options(*options[:-1]), inputs, return_softmax
        )
        keep = inputs["cu_seqlens_q"] if options.keep_spare_rows else None
        return deliver("out", out, into, keep), lse, probabilities, rng_state


def backward(
    options: Options, inputs: Tensors, generator: torch.Generator | None, rng_state: Tensor | None
) -> Results:
    """Returns dq, dk, dv and softmax_d. `inputs` may hold the caller's own gradients."""
    if options.dropout_p > 0:
        # A caller that gives no state has wound the generator back to the forward pass.
        drawn = draw_rng_state(inputs["q"], generator) if rng_state is None else rng_state
        inputs["rng_state"] = drawn
    if not observed(inputs.values()):
        dq, dk, dv, softmax_d = _passes.backward(options, inputs)
        return dq, dk, dv, softmax_d
    _storage.check_strided(inputs)
    into = {name: inputs.pop(name, None) for name in ("dq", "dk", "dv")}
    keep_q = keep_k = None
    if options.keep_spare_rows:
        keep_q, keep_k = inputs["cu_seqlens_q"], inputs.get("cu_seqlens_k")
    with torch.no_grad():
        dq, dk, dv, softmax_d = _dispatch.backward(Options(*options[:-1]), inputs)
        return (
            deliver("dq", dq, into["dq"], keep_q),
            deliver("dk", dk, into["dk"], keep_k),
            deliver("dv", dv, into["dv"], keep_k),
            softmax_d,
        )


def deliver(name: str, result: Tensor, into: Tensor | None, cu_seqlens: Tensor | None) -> Tensor:
    """Copies into a caller's own buffer; with `cu_seqlens`, only the rows of its sequences."""
    if into is None:
        return result
    wanted, found = ((tuple(t.shape), t.dtype, t.device, is_dtensor(t)) for t in (result, into))
    if found != wanted:
        raise ArgumentError(
            f"{name} must be a {'DTensor' if wanted[3] else 'tensor'} of shape {wanted[0]} and "
            f"{result.dtype} on {result.device}; it is a {type(into).__name__} of shape "
            f"{found[0]} and {into.dtype} on {into.device}"
        )
    if cu_seqlens is not None and not is_dtensor(into):
        result = result.where(locate_rows(cu_seqlens, into.shape[0])[2][:, None, None], into)
    into.copy_(result)
    return into
