"""What libfabattn offers beyond flash-attn's interface: biases, masks and a choice of kernels."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple, overload

import torch
from torch import Tensor

from . import _bias, _launch, _library
from ._attention import attend, in_fp32
from ._launch import Plan
from ._library import ArgumentError
from ._problem import DTYPES, Options, given

__all__ = [
    "ArgumentError", "Kernel", "Plan", "attention", "kernels", "record_plans", "use_kernel",
    "version",
]  # fmt: skip


@overload
def attention(
    q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = ..., mask: Tensor | None = ...,
    *, dropout_p: float = ..., softmax_scale: float | None = ..., causal: bool = ...,
    window_size: tuple[int, int] = ..., softcap: float = ..., alibi_slopes: Tensor | None = ...,
    learnable_sink: Tensor | None = ..., num_splits: int = ..., deterministic: bool = ...,
    return_lse: Literal[False] = ...,
) -> Tensor: ...  # fmt: skip
@overload
def attention(
    q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = ..., mask: Tensor | None = ...,
    *, dropout_p: float = ..., softmax_scale: float | None = ..., causal: bool = ...,
    window_size: tuple[int, int] = ..., softcap: float = ..., alibi_slopes: Tensor | None = ...,
    learnable_sink: Tensor | None = ..., num_splits: int = ..., deterministic: bool = ...,
    return_lse: Literal[True],
) -> tuple[Tensor, Tensor]: ...  # fmt: skip
def attention(
    q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = None, mask: Tensor | None = None,
    *, dropout_p: float = 0.0, softmax_scale: float | None = None, causal: bool = False,
    window_size: tuple[int, int] = (-1, -1), softcap: float = 0.0,
    alibi_slopes: Tensor | None = None, learnable_sink: Tensor | None = None, num_splits: int = 0,
    deterministic: bool = False, return_lse: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:  # fmt: skip
    """As flash_attn_func, with a bias and a mask that broadcast to (batch, heads, seqlen_q,
    seqlen_k). A query whose keys are all hidden gives zeros, and zero gradients.

    Args:
        bias: rounded to q's dtype, and added to the score last. -inf hides a key, and so does
            bf16's lowest value. It has a gradient, unless there is a softcap.
        mask: bool; False hides a key.
        learnable_sink: (heads,), one more score for every query of a head, whose value is zero.
        num_splits: parts to cut the keys into; 0 chooses.
        return_lse: return (out, lse). lse is fp32 (batch, heads, seqlen_q), has a gradient, and is
            -inf for a query that sees no key and no sink.
    """
    inputs = given(q=q, k=k, v=v, alibi_slopes=alibi_slopes, sinks=in_fp32(learnable_sink))
    if bias is not None:
        inputs["bias"] = _bias.with_every_dimension("bias", bias)
        if softcap > 0 and bias.requires_grad and torch.is_grad_enabled():
            raise ArgumentError("with a softcap, bias has no gradient: pass bias.detach()")
    if mask is not None:
        inputs["mask"] = _bias.with_every_dimension("mask", mask)
    left, right = window_size
    options = Options(
        dropout_p, softmax_scale, causal, left, right, softcap, deterministic,
        num_splits=num_splits, interface=4,
    )  # fmt: skip
    results: tuple[Tensor, ...] = attend(options, inputs, True)
    return (results[0], results[1]) if return_lse else results[0]


class Kernel(NamedTuple):
    """One compiled attention kernel."""

    name: str
    backward: bool
    dtype: torch.dtype
    sm: int
    min_head_dim: int
    max_head_dim: int
    features: frozenset[str]
    shared_memory: int
    ptx: bool
    max_head_dim_v: int = 0  # not max_head_dim in a kernel for a narrow v, or a latent one


def version() -> str:
    """The version of libfabattn."""
    return str(_library.load().fabattn_version().decode())


def kernels(device: int | None = None) -> list[Kernel]:
    """The kernels that can run on GPU `device`; with None, all of them, and no GPU is needed."""
    ordinal = _library.ANY_DEVICE if device is None else device
    info = _library.KernelInfo(size=ctypes.sizeof(_library.KernelInfo))
    found = []
    for index in itertools.count():
        status = _library.load().fabattn_get_kernel(ordinal, index, info)
        if status == _library.ERROR_INVALID:
            break
        if status:
            raise _library.failure(status)
        features = (name for bit, name in enumerate(_library.FEATURES) if info.features >> bit & 1)
        found.append(
            Kernel(
                info.name.decode(),
                getattr(info, "pass") == _library.BACKWARD,
                DTYPES[info.dtype],
                info.sm,
                info.min_head_dim,
                info.max_head_dim,
                frozenset(features),
                info.shared_memory,
                bool(info.ptx),
                info.max_head_dim_v or info.max_head_dim,  # a 0.1 library leaves it 0
            )
        )
    return found


@contextmanager
def use_kernel(prefix: str | None) -> Iterator[None]:
    """Considers only kernels whose name starts with `prefix`; None restores the default.

    It holds for every pass that starts inside the block, on any thread, autograd's included.
    """
    previous = _launch.kernel_prefix
    _launch.kernel_prefix = None if prefix is None else prefix.encode()
    try:
        yield
    finally:
        _launch.kernel_prefix = previous


@contextmanager
def record_plans() -> Iterator[list[Plan]]:
    """Gives a list that gains the Plan of every pass launched inside the block, on any thread."""
    plans: list[Plan] = []
    _launch.recorders = [*_launch.recorders, plans]
    try:
        yield plans
    finally:
        _launch.recorders = [other for other in _launch.recorders if other is not plans]
