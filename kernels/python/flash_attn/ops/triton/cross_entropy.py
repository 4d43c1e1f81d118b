"""Fused cross-entropy. It has flash-attn's module name, and is a kernel of libfabattn."""

from __future__ import annotations

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from ... import _loss, _problem
from ..._library import ArgumentError

_INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


def _check(logits: Tensor, labels: Tensor, lse: Tensor | None) -> None:
    shape, device = logits.shape, logits.device
    if len(shape) != 2 or logits.dtype not in _loss.DTYPES:
        raise ArgumentError(
            "logits must be (rows, classes) in float16, bfloat16 or float32, "
            f"not {tuple(shape)} in {logits.dtype}"
        )
    if device.type != _problem.DEVICE_TYPE and not logits.is_meta:
        raise ArgumentError(f"logits must be on a CUDA device, not on {device}")
    if labels.dtype not in _INTEGERS:
        raise ArgumentError(f"labels must be class indices, not {labels.dtype}")
    for name, tensor in (("labels", labels), ("precomputed_lse", lse)):
        if tensor is not None and (tensor.shape != (shape[0],) or tensor.device != device):
            raise ArgumentError(
                f"{name} must be ({shape[0]},) on {device}, "
                f"not {tuple(tensor.shape)} on {tensor.device}"
            )


def _join_shards(
    own: Tensor, kept: Tensor, lse_square_scale: float, group: dist.ProcessGroup
) -> tuple[Tensor, Tensor, Tensor]:
    """The whole rows' lse, losses and z_losses, from each rank's lse and terms of the losses."""
    shards = [torch.empty_like(own) for _ in range(dist.get_world_size(group))]
    dist.all_gather(shards, own, group=group)
    lses, terms = torch.stack(shards).unbind(1)
    lse = torch.where(kept, lses.logsumexp(0), 0.0)
    z_losses = lse_square_scale * lse.square()
    return lse, lse + terms.sum(0) + z_losses, z_losses


def _forward(
    ctx: Any, logits: Tensor, labels: Tensor, lse: Tensor | None, settings: tuple[Any, ...]
) -> Any:
    """Returns the loss, or with `want_z_loss` it and the z-loss. A shard takes no reduction."""
    smoothing, scale, z_scale, ignore_index, in_place, group, reduction, want_z_loss = settings
    _check(logits, labels, lse)
    if labels.dtype != torch.int64:
        labels = labels.long()
    classes, reduction = logits.shape[1], _loss.REDUCTIONS.index(reduction)
    first, total = 0, classes
    if group is not None:
        first, total = dist.get_rank(group) * classes, dist.get_world_size(group) * classes
    if smoothing != 0 or scale != 1:
        lse = None
    ctx.options = (smoothing, scale, z_scale, ignore_index, first, total, reduction, want_z_loss)
    state, *results = _loss.call("cross_entropy_forward", (logits, labels, lse), ctx.options)
    if group is not None and total > classes:
        kept = (labels != ignore_index) & (labels >= 0) & (labels < total)
        state, *results = _join_shards(torch.stack((state, results[0])), kept, z_scale, group)
    ctx.save_for_backward(logits, labels, state)
    ctx.in_place = in_place and not _problem.is_compiling() and _loss.has_plain_rows(logits)
    ctx.overwritten = False
    if not want_z_loss:
        return results[0]
    ctx.mark_non_differentiable(results[1])
    if not _problem.is_compiling():
        ctx.set_materialize_grads(False)
    return results[0], results[1]


def _backward(ctx: Any, dloss: Tensor | None) -> Tensor | None:
    logits, labels, state = ctx.saved_tensors
    if torch.is_grad_enabled() and not _problem.is_compiling():
        raise RuntimeError("cross_entropy_loss has no second derivative; leave create_graph off")
    if ctx.overwritten:
        raise RuntimeError("inplace_backward has overwritten the logits, so it runs only once")
    if dloss is None:
        return None
    dlogits: Tensor
    if ctx.in_place:
        ctx.overwritten, dlogits = True, logits.detach()
        _loss.call("cross_entropy_backward_", (dlogits, labels, state, dloss), ctx.options)
    else:
        dlogits = _loss.call("cross_entropy_backward", (logits, labels, state, dloss), ctx.options)
    return dlogits


class _ModuleLoss(torch.autograd.Function):
    """The module's whole call. CrossEntropyLoss keeps flash-attn's arguments, so cannot reduce."""

    forward = staticmethod(_forward)

    @staticmethod
    def backward(ctx: Any, dloss: Tensor | None, *_: Tensor | None) -> tuple[Tensor | None, ...]:
        return _backward(ctx, dloss), None, None, None


class CrossEntropyLoss(torch.autograd.Function):
    """`apply` takes the arguments of cross_entropy_loss."""

    @staticmethod
    def forward(
        ctx: Any,
        logits: Tensor,
        labels: Tensor,
        precomputed_lse: Tensor | None = None,
        smoothing: float = 0.0,
        logit_scale: float = 1.0,
        lse_square_scale: float = 0.0,
        ignore_index: int = -100,
        inplace_backward: bool = False,
        process_group: dist.ProcessGroup | None = None,
    ) -> tuple[Tensor, Tensor]:
        settings = (
            smoothing, logit_scale, lse_square_scale, ignore_index, inplace_backward, process_group,
            "none", True,
        )  # fmt: skip
        results: tuple[Tensor, Tensor] = _forward(ctx, logits, labels, precomputed_lse, settings)
        return results

    @staticmethod
    def backward(
        ctx: Any, dlosses: Tensor | None, _dz_losses: Tensor | None
    ) -> tuple[Tensor | None, ...]:
        return _backward(ctx, dlosses), *[None] * 8


def cross_entropy_loss(
    logits: Tensor,
    labels: Tensor,
    precomputed_lse: Tensor | None = None,
    label_smoothing: float = 0.0,
    logit_scale: float = 1.0,
    lse_square_scale: float = 0.0,
    ignore_index: int = -100,
    inplace_backward: bool = False,
    process_group: dist.ProcessGroup | None = None,
) -> tuple[Tensor, Tensor]:
    """Each row's loss, and the part of it that is `lse_square_scale * lse**2`; both in float32.

    A row whose label is `ignore_index`, or no class, gives 0. `precomputed_lse` is used only
    without smoothing and scale. `inplace_backward` writes the gradient over the logits. With a
    `process_group`, each rank has an equal share of the classes, in the order of the ranks.
    """
    results: tuple[Tensor, Tensor] = CrossEntropyLoss.apply(
        logits,
        labels,
        precomputed_lse,
        label_smoothing,
        logit_scale,
        lse_square_scale,
        ignore_index,
        inplace_backward,
        process_group,
    )
    return results
