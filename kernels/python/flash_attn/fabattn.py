"""What libfabattn offers beyond flash-attn's interface: to see and to choose its kernels."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch

from . import _launch, _library
from ._launch import Plan
from ._library import ArgumentError
from ._problem import DTYPES

__all__ = ["ArgumentError", "Kernel", "Plan", "kernels", "record_plans", "use_kernel", "version"]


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
