"""Fused cross-entropy as a module."""

from __future__ import annotations

import torch.distributed as dist
from torch import Tensor, nn

from .._loss import REDUCTIONS
from ..ops.triton.cross_entropy import _ModuleLoss, cross_entropy_loss

__all__ = ["CrossEntropyLoss", "cross_entropy_loss"]


class CrossEntropyLoss(nn.Module):
    """cross_entropy_loss, reduced. The mean is over the rows whose label is not `ignore_index`.

    With `return_z_loss` it also gives the z-loss, reduced alike, which has no gradient.
    """

    def __init__(
        self,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
        logit_scale: float = 1.0,
        lse_square_scale: float = 0.0,
        inplace_backward: bool = False,
        process_group: dist.ProcessGroup | None = None,
        return_z_loss: bool = False,
    ) -> None:
        super().__init__()
        if reduction not in REDUCTIONS:
            raise NotImplementedError(f"reduction is {reduction!r}; use 'mean', 'sum' or 'none'")
        self.ignore_index = ignore_index
        self.reduction = reduction
        self.label_smoothing = label_smoothing
        self.logit_scale = logit_scale
        self.lse_square_scale = lse_square_scale
        self.inplace_backward = inplace_backward
        self.process_group = process_group
        self.return_z_loss = return_z_loss

    def _reduce(self, losses: Tensor, target: Tensor) -> Tensor:
        if self.reduction == "mean":
            return losses.sum() / (target != self.ignore_index).sum()
        return losses.sum() if self.reduction == "sum" else losses

    def forward(
        self, input: Tensor, target: Tensor, precomputed_lse: Tensor | None = None
    ) -> Tensor | tuple[Tensor, Tensor]:
        group = self.process_group
        sharded = group is not None and dist.get_world_size(group) > 1
        settings = (
            self.label_smoothing,
            self.logit_scale,
            self.lse_square_scale,
            self.ignore_index,
            self.inplace_backward,
            group,
            "none" if sharded else self.reduction,
            bool(self.return_z_loss),
        )
        results: Tensor | tuple[Tensor, Tensor]
        results = _ModuleLoss.apply(input, target, precomputed_lse, settings)
        if not sharded:
            return results
        # The library sees one shard, so the joined losses are reduced here.
        if isinstance(results, Tensor):
            return self._reduce(results, target)
        return self._reduce(results[0], target), self._reduce(results[1], target)
