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
    if logits.dim() != 2 or logits.dtype not in _loss.DTYPES:
        raise ArgumentError(
            "logits must be (rows, classes) in float16, bfloat16 or float32, "
            f"not {tuple(logits.shape)} in {logits.dtype}"
        )
    if logits.device.type != _problem.DEVICE_TYPE and not logits.is_meta:
        raise ArgumentError(f"logits must be on a CUDA device, not on {logits.device}")
    if labels.dtype not in _INTEGERS:
        raise ArgumentError(f"labels must be class indices, not {labels.dtype}")
    for name, tensor in (("labels", labels), ("precomputed_lse", lse)):
        if tensor is not None and (
            tensor.shape != logits.shape[:1] or tensor.device != logits.device
        ):
            raise ArgumentError(
                f"{name} must be ({logits.shape[0]},) on {logits.device}, "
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
        _check(logits, labels, precomputed_lse)
        labels, classes = labels.long(), logits.shape[1]
        first, total = 0, classes
        if process_group is not None:
            first = dist.get_rank(process_group) * classes
            total = dist.get_world_size(process_group) * classes
        if smoothing != 0 or logit_scale != 1:
            precomputed_lse = None
        ctx.options = (smoothing, logit_scale, lse_square_scale, ignore_index, first, total)
        tensors = (logits, labels, precomputed_lse)
        lse, losses, z_losses = _loss.call("cross_entropy_forward", tensors, ctx.options)
        if process_group is not None and total > classes:
            kept = (labels != ignore_index) & (labels >= 0) & (labels < total)
            own = torch.stack((lse, losses))
            lse, losses, z_losses = _join_shards(own, kept, lse_square_scale, process_group)
        ctx.save_for_backward(logits, labels, lse)
        ctx.mark_non_differentiable(z_losses)
        ctx.in_place = (
            inplace_backward and not _problem.is_compiling() and _loss.has_plain_rows(logits)
        )
        ctx.overwritten = False
        return losses, z_losses

    @staticmethod
    def backward(ctx: Any, dlosses: Tensor, _dz_losses: Tensor) -> tuple[Tensor | None, ...]:
        logits, labels, lse = ctx.saved_tensors
        rows = (labels, lse, dlosses)
        if torch.is_grad_enabled() and not _problem.is_compiling():
            raise RuntimeError(
                "cross_entropy_loss has no second derivative; leave create_graph off"
            )
        if ctx.overwritten:
            raise RuntimeError("inplace_backward has overwritten the logits, so it runs only once")
        if ctx.in_place:
            ctx.overwritten, dlogits = True, logits.detach()
            _loss.call("cross_entropy_backward_", (dlogits, *rows), ctx.options)
        else:
            dlogits = _loss.call("cross_entropy_backward", (logits, *rows), ctx.options)
        return dlogits, *[None] * 8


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
