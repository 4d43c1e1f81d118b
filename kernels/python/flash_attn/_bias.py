"""A bias, a mask and the bias's gradient, between the caller's form and the library's.

The caller's broadcast to the scores, (batch, heads, seqlen_q, seqlen_k), and have any layout. The
library's have that shape, a stride of 0 where they broadcast, and aligned rows.
"""

from __future__ import annotations

import torch
from torch import Tensor

from . import _storage
from ._library import ArgumentError
from ._problem import SCORES, Options, Tensors, check_rank


def with_every_dimension(name: str, tensor: Tensor) -> Tensor:
    _storage.check_strided({name: tensor})
    return tensor[(None,) * (4 - tensor.dim())] if tensor.dim() < 4 else tensor


def for_library(options: Options, tensors: Tensors, want_dbias: bool = False) -> Tensors:
    """A copy of `tensors` that can be launched. If it is wanted, dbias is among them."""
    q, k, tensors = tensors["q"], tensors["k"], dict(tensors)
    check_rank("q", q.shape, ("batch", "seqlen_q", "heads", "head_dim"))
    check_rank("k", k.shape, ("batch", "seqlen_k", "kv_heads", "head_dim"))
    scores = q.shape[0], q.shape[2], q.shape[1], k.shape[1]
    if want_dbias:
        _check("bias", tensors["bias"], scores)
        # The library would sum over a stride of 0 in no fixed order.
        rows = (scores if options.deterministic else tensors["bias"].shape)[:3]
        tensors["dbias"] = q.new_zeros((*rows, scores[3]), dtype=torch.float32).expand(scores)
    for name, dtype in (("bias", q.dtype), ("mask", torch.bool)):
        if name in tensors:
            _check(name, tensor := tensors.pop(name), scores)
            if 0 not in scores:
                plain = _storage.readable(name, tensor, False).detach().resolve_neg()
                tensors[name] = _aligned(plain, dtype, scores)
    return tensors


def gradient(bias: Tensor, dbias: Tensor) -> Tensor:
    """What the library has added up in `dbias`, in the shape and dtype of the caller's bias."""
    if not dbias.numel():
        return bias.new_zeros(bias.shape)
    return _without_repeats(dbias).sum_to_size(bias.shape).to(bias.dtype)


def _check(name: str, tensor: Tensor, scores: tuple[int, ...]) -> None:
    if name == "bias" and not tensor.is_floating_point():
        fix = ": pass it as mask" * (tensor.dtype is torch.bool)
        raise ArgumentError(f"bias must have a floating-point dtype, not {tensor.dtype}{fix}")
    if name == "mask" and tensor.dtype is not torch.bool:
        fix = "pass it as bias" if tensor.is_floating_point() else "call bool() on it"
        raise ArgumentError(f"mask must be torch.bool, not {tensor.dtype}: {fix}")
    if tensor.dim() != 4 or any(size not in (1, full) for size, full in zip(tensor.shape, scores)):
        raise ArgumentError(
            f"{name} must broadcast to ({', '.join(SCORES)}), which is {scores}; "
            f"it is {tuple(tensor.shape)}"
        )


def _without_repeats(tensor: Tensor) -> Tensor:
    """Undoes an `expand` of any dimension but the keys'."""
    sizes = [size if stride else 1 for size, stride in zip(tensor.shape[:3], tensor.stride())]
    return tensor.as_strided((*sizes, tensor.shape[3]), tensor.stride())


def _aligned(tensor: Tensor, dtype: torch.dtype, scores: tuple[int, ...]) -> Tensor:
    """A view of `tensor` if the library can read it where it is, or else of a padded copy."""
    unit, keys = 16 // dtype.itemsize, scores[3]
    width = -(-keys // unit) * unit
    if tensor.dtype is not dtype or tensor.shape[3] != keys or not _has_rows_of(tensor, width):
        values = _without_repeats(tensor)
        tensor = values.new_empty((*values.shape[:3], width), dtype=dtype)
        tensor[..., :keys] = values
    strides = [stride * (size > 1) for size, stride in zip(tensor.shape[:3], tensor.stride())]
    return tensor.as_strided(scores, (*strides, 1))


def _has_rows_of(tensor: Tensor, width: int) -> bool:
    """Whether each row starts on a 16-byte boundary, with `width` entries of storage from there."""
    item, last_row = tensor.element_size(), int(tensor.storage_offset())
    for size, stride in zip(tensor.shape[:3], tensor.stride()):
        if size > 1 and stride * item % 16:
            return False
        last_row += (size - 1) * stride
    return (
        (tensor.stride(3) == 1 or tensor.shape[3] == 1)
        and tensor.data_ptr() % 16 == 0
        and (last_row + width) * item <= tensor.untyped_storage().nbytes()
    )
