"""Tells tensors whose values lie at their address from the many kinds that only look so."""

from __future__ import annotations

import torch
from torch import Tensor

from ._library import ArgumentError
from ._problem import Tensors, is_compiling, label

# A tensor without storage has 0 for an address, or its offset. Real memory is seldom this low.
LOW_ADDRESS = 2**36


def is_collective(tensor: Tensor) -> bool:
    """By name, since the class's module is slow to import."""
    return type(tensor).__name__ == "AsyncCollectiveTensor"


def has_storage(tensor: Tensor) -> bool:
    if tensor.is_nested or tensor.layout is not torch.strided:
        return False
    if torch._is_functional_tensor(tensor) or isinstance(tensor, torch._subclasses.FakeTensor):
        return False
    try:
        # A view of memory that is not there has its offset for an address.
        first = tensor.data_ptr() - tensor.storage_offset() * tensor.element_size()
    except RuntimeError:
        return False
    return first != 0 or tensor.numel() == 0


def address(name: str, tensor: Tensor) -> int:
    """Refuses a tensor that only looks as if it had memory."""
    try:
        first = tensor.data_ptr()
    except RuntimeError:
        first = 0
    if first < LOW_ADDRESS and not has_storage(tensor):
        raise refusal(name, tensor)
    return first


def check_strided(tensors: Tensors) -> None:
    """Refuses what no operator of ours could take, whoever dispatches it."""
    for name, tensor in tensors.items():
        if not isinstance(tensor, Tensor):
            raise ArgumentError(f"{label(name)} must be a tensor, not {type(tensor).__name__}")
        if tensor.is_nested or tensor.layout is not torch.strided:
            raise refusal(name, tensor)
        if not is_compiling() and _has_escaped_vmap(tensor):
            raise refusal(name, tensor)


def _has_escaped_vmap(tensor: Tensor) -> bool:
    batched = torch._C._functorch.is_batchedtensor(tensor)
    return batched and not torch._C._are_functorch_transforms_active()


def readable(name: str, tensor: Tensor, written: bool) -> Tensor:
    """`tensor` if the library can use its memory, or else a plain tensor with its values."""
    if is_collective(tensor):
        waited = tensor.trigger_wait()  # type: ignore[attr-defined]
        tensor = waited.elem if is_collective(waited) else waited  # torch 2.1 returns the wrapper
    if tensor._is_zerotensor() and not written:
        return torch.zeros(tensor.shape, dtype=tensor.dtype, device=tensor.device)
    if not has_storage(tensor):
        raise refusal(name, tensor)
    return tensor


def refusal(name: str, tensor: Tensor) -> ArgumentError:
    kind = type(tensor).__name__
    if tensor.is_nested:
        kind, fix = f"nested {kind}", "pass its values and offsets to flash_attn_varlen_func"
    elif tensor.layout is not torch.strided:
        kind, fix = f"{kind} with the layout {tensor.layout}", "call to_dense() first"
    elif torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        kind, fix = f"{kind} wrapped by torch.func", "it cannot be used outside its transform"
    elif tensor._is_zerotensor():
        kind, fix = f"read-only zero {kind}", "pass torch.zeros"
    else:
        kind, fix = f"{kind} without storage on {tensor.device}", "pass a plain tensor"
    return ArgumentError(f"{label(name)} is a {kind}: {fix}")
