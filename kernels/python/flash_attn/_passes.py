"""The two passes as functions that allocate their results. No autograd, no dispatcher."""

from __future__ import annotations

import torch
from torch import Tensor

from . import _bias
from ._launch import launch
from ._library import BACKWARD, FORWARD, ArgumentError
from ._problem import FP8, Options, Tensors, blind_lse

Results = tuple[Tensor, Tensor, Tensor, Tensor]
Gradients = tuple[Tensor, ...]  # dq, dk, dv, softmax_d and, if it is wanted, dbias

_PROBABILITY_TILE = 128


def draw_rng_state(q: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """Drawn on the device, so it follows torch's generator even inside a CUDA graph."""
    if generator is None:  # torch.compile cannot trace the argument
        return torch.randint(2**62, (2,), dtype=torch.int64, device=q.device)
    return torch.randint(2**62, (2,), dtype=torch.int64, device=q.device, generator=generator)


def empty_like(tensor: Tensor) -> Tensor:
    """Results are contiguous whatever the inputs are, so callers may `view` them."""
    return torch.empty_like(tensor, memory_format=torch.contiguous_format)


def empty_out(q: Tensor, v: Tensor) -> Tensor:
    try:
        if q.shape[-1] != (columns := v.shape[-1]) or q.dtype is FP8:
            dtype = torch.bfloat16 if q.dtype is FP8 else q.dtype
            return q.new_empty((*q.shape[:-1], columns), dtype=dtype)
    except IndexError:
        pass  # the launch says which of them has no dimensions
    return torch.empty_like(q, memory_format=torch.contiguous_format)


def empty_lse(q: Tensor) -> Tensor:
    """(batch, heads, seqlen_q), or (heads, total_q)."""
    if q.dim() < 3:
        raise ArgumentError(f"q must end in (rows, heads, head_dim); it is {tuple(q.shape)}")
    *batch, rows, heads, _ = q.shape
    return q.new_empty((*batch, heads, rows), dtype=torch.float32)


def empty_probabilities(options: Options, inputs: Tensors, wanted: bool) -> Tensor:
    """S_dmask, which has entries only with FlashAttention-2's dropout. Skipped tiles stay zero."""
    q, tile = inputs["q"], _PROBABILITY_TILE
    if not (wanted and options.dropout_p > 0 and options.interface == 2):
        return q.new_empty(0)
    if "cu_seqlens_q" in inputs:
        batch = inputs["cu_seqlens_q"].numel() - 1
        lengths = options.max_seqlen_q, options.max_seqlen_k
    else:
        batch, lengths = q.shape[0], (q.shape[1], inputs["k"].shape[1])
    return q.new_zeros(batch, q.shape[-2], *[(n + tile - 1) // tile * tile for n in lengths])


def forward(
    options: Options, inputs: Tensors, want_probabilities: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns out, lse and S_dmask. `inputs` may hold the caller's own out."""
    q = inputs["q"]
    tensors = {**inputs, "lse": empty_lse(q)}
    if "out" not in inputs:
        tensors["out"] = empty_out(q, inputs["v"])
    elif options.keep_spare_rows:
        tensors["lse"].fill_(blind_lse(options))
    probabilities = empty_probabilities(options, inputs, want_probabilities)
    if probabilities.numel():
        tensors["probabilities"] = probabilities
    if "bias" in inputs or "mask" in inputs:
        tensors = _bias.for_library(options, tensors)
    launch(FORWARD, options, tensors)
    return tensors["out"], tensors["lse"], probabilities


def backward(options: Options, inputs: Tensors, want_dbias: bool = False) -> Gradients:
    """`inputs` may hold the caller's own dq, dk and dv."""
    ours = {f"d{name}": empty_like(inputs[name]) for name in "qkv" if f"d{name}" not in inputs}
    ours["softmax_d"] = empty_lse(inputs["q"])
    if options.keep_spare_rows:
        for result in ours.values():
            result.zero_()
    tensors = {**inputs, **ours}
    if "bias" in inputs or "mask" in inputs:
        tensors = _bias.for_library(options, tensors, want_dbias)
    launch(BACKWARD, options, tensors)
    results = tensors["dq"], tensors["dk"], tensors["dv"], tensors["softmax_d"]
    return (*results, _bias.gradient(inputs["bias"], tensors["dbias"])) if want_dbias else results


def sinks_gradient(sinks: Tensor, lse: Tensor, softmax_d: Tensor) -> Tensor:
    """The library's dsinks in plain torch, which a compiler or a transform can see through."""
    terms = ((sinks[:, None] - lse).exp() * softmax_d).where(lse.isfinite(), 0.0)
    return -terms.sum((0, 2) if lse.dim() == 3 else 1)


def with_spare_rows(options: Options, tensors: Tensors, zero_tensors: bool) -> Options:
    """The rows of a caller's own buffers that are in no sequence are zeroed only on request."""
    results = ("dq", "dk", "dv") if "dout" in tensors else ("out",)
    if zero_tensors or "cu_seqlens_q" not in tensors or not any(n in tensors for n in results):
        return options
    return Options(*options[:-1], True)
