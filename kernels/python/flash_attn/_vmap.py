"""torch.func.vmap of either pass: as one larger call where that is the same, or else as a loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ._library import ArgumentError
from ._problem import Options, Tensors, axis, check_rank, dimensions, label

Pass = Callable[[Tensors], Sequence[Tensor]]


def apply(
    run: Pass, results: Sequence[str], options: Options, tensors: Tensors,
    in_dims: Sequence[int | None], count: int,
) -> tuple[tuple[Tensor, ...], tuple[int | None, ...]]:  # fmt: skip
    """The `results` of `run` for `count` samples, and the dimension that each has them in."""
    mapped = {
        name: tensor.movedim(dim, 0)
        for (name, tensor), dim in zip(tensors.items(), in_dims)
        if dim is not None
    }
    if "k_new" in tensors:
        for name in ("k", "v"):
            if name not in mapped:
                raise ArgumentError(
                    f"every sample of vmap would append to the same {label(name)}_cache: map it too"
                )
    every = {
        name: mapped[name] if name in mapped else tensor.expand(count, *tensor.shape)
        for name, tensor in tensors.items()
    }
    slopes = every.get("alibi_slopes")
    table = dimensions(tensors, False, slopes is not None and slopes.dim() > 2)
    for name, tensor in every.items():
        check_rank(name, tensor.shape[1:], table[name])
    # Packed samples share their sequences, so they are laid side by side as further heads.
    along = "heads" if "cu_seqlens_q" in tensors or "cu_seqlens_k" in tensors else "batch"
    if slopes is not None and slopes.dim() == 2 and along == "batch":
        every["alibi_slopes"] = slopes[:, None].expand(-1, every["q"].shape[1], -1)
        table["alibi_slopes"] = ("batch", "heads")
    axes = {name: axis(names, along) for name, names in table.items()}

    # Dropout's pattern depends on the batch entry and the head. A cache must not be copied, nor a
    # bias or a mask for each entry that it is broadcast over.
    apart = options.dropout_p > 0 or options.cache or "bias" in tensors or "mask" in tensors
    if apart or any(axes[name] is None for name in mapped):
        samples = [run({name: t[i] for name, t in every.items()}) for i in range(count)]
        return tuple(map(torch.stack, zip(*samples))), (0,) * len(results)

    folded = dict(tensors)
    for name, tensor in every.items():
        if (at := axes[name]) is not None:
            folded[name] = tensor.movedim(0, at).flatten(at, at + 1)
    outputs, out_dims = list(run(folded)), []
    for index, name in enumerate(results):
        at = None if name == "probabilities" else axes[name]  # empty without dropout
        if at is not None:
            outputs[index] = outputs[index].unflatten(at, (count, -1)).movedim(at, 0).contiguous()
        out_dims.append(None if at is None else 0)
    return tuple(outputs), tuple(out_dims)
