"""What the public functions share: autocast, dropout's seed, and the cheapest route that is right.

An observed call goes through the dispatcher, an eager call that needs gradients through an
autograd.Function, and any other straight to the library.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from . import _dispatch, _passes, _storage
from ._dispatch import observed
from ._launch import launch
from ._library import BACKWARD, FORWARD, ArgumentError
from ._passes import Gradients, draw_rng_state, empty_like, empty_lse, empty_out, sinks_gradient
from ._problem import FP8, Options, Tensors, dtypes_of, is_compiling, unpack, unpacked

_OPERANDS = ("q", "k", "v", "kv", "qkv")
_LATER_OPERANDS = ("sinks", "qv", "bias")


def longest(max_seqlen: int | Tensor, tensor: Tensor, block_table: Tensor | None = None) -> int:
    """A bound on a packed sequence's length that does not wait for the GPU."""
    if not isinstance(max_seqlen, Tensor):
        return max_seqlen
    readable = max_seqlen.is_cpu and not is_compiling()
    if readable and (_storage.has_storage(max_seqlen) or _storage.is_collective(max_seqlen)):
        return int(max_seqlen)
    return _bound(tensor, block_table)


def _bound(tensor: Tensor, block_table: Tensor | None = None) -> int:
    return tensor.size(0) if block_table is None else tensor.size(1) * block_table.size(-1)


def in_fp32(sinks: Tensor | None) -> Tensor | None:
    return sinks.float() if isinstance(sinks, Tensor) and sinks.is_floating_point() else sinks


def later_options(
    interface: int, inputs: Tensors, scale: float | None, causal: bool,
    window: Sequence[int | None], softcap: float | None,
    max_seqlen_q: int | Tensor | None = None, max_seqlen_k: int | Tensor | None = None,
    *, deterministic: bool = False, num_splits: int = 0, chunk: int = 0,
    rotary_interleaved: bool = False, cache: bool = False,
) -> Options:  # fmt: skip
    """From the arguments of FlashAttention-3 or -4, where None is "unbounded" or "not known"."""
    left, right = window
    rows = keys = 0
    if "cu_seqlens_q" in inputs:
        q = inputs["q"]
        rows = _bound(q) if max_seqlen_q is None else longest(max_seqlen_q, q)
    if "cu_seqlens_k" in inputs:
        k, table = inputs["k"], inputs.get("block_table")
        keys = _bound(k, table) if max_seqlen_k is None else longest(max_seqlen_k, k, table)
    return Options(
        0.0, scale, causal, -1 if left is None else left, -1 if right is None else right,
        softcap or 0.0, deterministic, rows, keys, max(num_splits, 0), rotary_interleaved, chunk,
        interface, cache,
    )  # fmt: skip


def attend(options: Options, inputs: Tensors, return_probs: bool) -> Any:
    """Returns out, or with `return_probs` out, lse and S_dmask. Takes `inputs` over.

    A bias or a mask needs `return_probs`: the other routes go round `_passes`, which lays them out.
    """
    if dispatched := observed(inputs.values()):
        _storage.check_strided(inputs)
    if torch.is_autocast_enabled():
        _autocast(options, inputs)
    if options.dropout_p > 0:
        inputs["rng_state"] = draw_rng_state(next(iter(inputs.values())))
    if dispatched:
        results = _dispatch.forward(options, inputs, return_probs)
        return results[:3] if return_probs else results[0]
    if torch.is_grad_enabled():
        for tensor in inputs.values():
            if tensor.requires_grad:
                operands = {name: inputs.pop(name) for name in _OPERANDS if name in inputs}
                if options.interface > 2:  # these stay among the inputs too
                    operands.update({n: inputs[n] for n in _LATER_OPERANDS if n in inputs})
                return _Attention.apply(options, inputs, return_probs, *operands.values())
    if "v" not in inputs:
        inputs = unpacked(inputs)
    if return_probs:
        return _passes.forward(options, inputs, True)
    inputs["out"] = out = empty_out(inputs["q"], inputs["v"])
    launch(FORWARD, options, inputs)
    return out


def attend_to_cache(
    options: Options, inputs: Tensors, cache_seqlens: int | Tensor | None, return_lse: bool
) -> Any:
    """Returns out, or out and lse; never with a gradient. Takes `inputs` over."""
    if isinstance(cache_seqlens, Tensor):
        inputs["seqused_k"] = cache_seqlens
    if dispatched := observed(inputs.values()):
        _storage.check_strided(inputs)
    if cache_seqlens is not None and not isinstance(cache_seqlens, Tensor):
        inputs["seqused_k"] = _same_lengths(cache_seqlens, inputs)
    if torch.is_autocast_enabled() and inputs["k"].dtype is not FP8:
        for name in ("q", "qv", "k_new", "v_new", "rotary_cos", "rotary_sin"):
            if name in inputs:
                inputs[name] = inputs[name].to(inputs["k"].dtype)
    if dispatched:
        with torch.no_grad():
            out, lse, _, _ = _dispatch.forward(options, inputs, False)
        return (out, lse) if return_lse else out
    q = inputs["q"]
    inputs["out"] = out = empty_out(q, inputs["v"])
    if return_lse:
        inputs["lse"] = empty_lse(q)
    launch(FORWARD, options, inputs)
    return (out, inputs["lse"]) if return_lse else out


def _same_lengths(length: int, inputs: Tensors) -> Tensor:
    """An int is the one length that can be checked on the host."""
    q, cache = inputs["q"], inputs["k"]
    room = cache.shape[1] * (inputs["block_table"].shape[-1] if "block_table" in inputs else 1)
    new = inputs["k_new"].shape[1] if "k_new" in inputs and "cu_seqlens_new" not in inputs else 0
    if length < 0 or length + new > room:
        raise ArgumentError(
            f"cache_seqlens ({length}) and {new} new rows do not fit a cache of {room}"
        )
    batch = inputs["cu_seqlens_q"].numel() - 1 if "cu_seqlens_q" in inputs else q.shape[0]
    return q.new_full((batch,), length, dtype=torch.int32)


def _autocast(options: Options, inputs: Tensors) -> None:
    """Casts the operands to autocast's dtype, unless they will do as they are."""
    names = [name for name in (*_OPERANDS, "qv") if name in inputs]
    dtype = inputs[names[0]].dtype
    if dtype in dtypes_of(options) and all(inputs[name].dtype == dtype for name in names):
        return
    if hasattr(torch, "get_autocast_dtype"):
        dtype = torch.get_autocast_dtype("cuda")
    else:
        dtype = torch.get_autocast_gpu_dtype()
    for name in names:
        inputs[name] = inputs[name].to(dtype)


def _unpack(operands: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """q, k and v, from (q, k, v, ...), (q, kv) or (qkv,)."""
    if len(operands) >= 3:
        return operands[:3]
    return (*operands[:-1], *unpack("qkv"[len(operands) - 1 :], operands[-1]))


def _gradients_by(
    backward: Callable[[Options, Tensors, bool], Gradients], ctx: Any, tensors: Tensors, count: int
) -> list[Tensor | None]:
    """Those of _Attention's `count` operands, from a pass that allocates its results."""
    want_dbias = "bias" in tensors and ctx.needs_input_grad[-1]
    results = backward(ctx.options, tensors, want_dbias)
    if count < 3:
        return [*results[: count - 1], torch.stack(results[count - 1 : 3], -3)]
    parts: list[Tensor | None] = [*results[:3]]
    if "sinks" in tensors:
        parts.append(sinks_gradient(tensors["sinks"], tensors["lse"], results[3]))
    if "bias" in tensors:
        parts.append(results[4] if want_dbias else None)
    return parts


class _Attention(torch.autograd.Function):
    """Takes packed operands whole, so that their gradients are written into one buffer."""

    @staticmethod
    def forward(
        ctx: Any, options: Options, extras: Tensors, return_probs: bool, *operands: Tensor
    ) -> Any:
        q, k, v = _unpack(operands)
        inputs = {"q": q, "k": k, "v": v, **extras}
        if return_probs:
            out, lse, probabilities = _passes.forward(options, inputs, True)
            ctx.mark_non_differentiable(probabilities, *[lse] * (options.interface != 4))
            ctx.set_materialize_grads(False)
        else:
            inputs["out"] = out = empty_out(q, v)
            inputs["lse"] = lse = empty_lse(q)
            launch(FORWARD, options, inputs)
        ctx.options, ctx.names = options, ("out", "lse", *extras)
        ctx.save_for_backward(out, lse, *extras.values(), *operands)
        return (out, lse, probabilities) if return_probs else out

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, dout: Tensor | None, dlse: Tensor | None = None, _: None = None
    ) -> tuple[Tensor | None, ...]:
        saved, names = ctx.saved_tensors, ctx.names
        operands = saved[len(names) :]
        if dout is None:
            if dlse is None:
                return (None,) * (3 + len(operands))
            dout = torch.zeros_like(saved[0])
        q, k, v = _unpack(operands)
        tensors = dict(zip(names, saved), q=q, k=k, v=v, dout=dout)
        if dlse is not None:
            tensors["dlse"] = dlse
        if observed(tensors.values()):  # a saved-tensor hook may have wrapped any of them
            _storage.check_strided(tensors)
            return None, None, None, *_gradients_by(_dispatch.backward, ctx, tensors, len(operands))
        if "bias" in tensors or "mask" in tensors:
            return None, None, None, *_gradients_by(_passes.backward, ctx, tensors, len(operands))
        gradients = tuple(map(empty_like, operands))
        tensors["dq"], tensors["dk"], tensors["dv"] = _unpack(gradients)
        if "sinks" in tensors:
            tensors["dsinks"], tensors["softmax_d"] = gradients[3], empty_lse(q)
        launch(BACKWARD, ctx.options, tensors)
        return None, None, None, *gradients
