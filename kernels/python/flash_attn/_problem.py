"""A call's options and tensors, and the shape that each tensor must have."""

from __future__ import annotations

import math
from collections.abc import Container
from typing import NamedTuple

import torch
from torch import Tensor

from ._library import ArgumentError, Params, View

# A call's tensors, each under the name of its field in fabattn_params. Until `unpacked` has seen
# them, "qkv" or "kv" may stand for several.
Tensors = dict[str, Tensor]

DEVICE_TYPE = "cuda"
FP8 = torch.float8_e4m3fn
DTYPES = (torch.float16, torch.bfloat16, FP8)  # indexed by fabattn_dtype
SCORES = ("batch", "heads", "seqlen_q", "seqlen_k")
PER_SCORE = ("bias", "mask", "dbias")  # these have the dimensions SCORES, or 1 for any of them
VIEWS = frozenset(field[0] for field in Params._fields_ if field[1] is View) - {*PER_SCORE}
DESCALES = ("q_descale", "k_descale", "v_descale")
FORWARD_ONLY = ("leftpad_k", "cache_batch_idx", "block_table", "qv")
FORWARD_RESULTS = ("out", "lse", "probabilities", "rng_state")
BACKWARD_RESULTS = ("dq", "dk", "dv", "softmax_d")

# torch.compiler has it from torch 2.3.
is_compiling = getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling

# What the Python interface calls a field, where that differs.
_LABELS = {
    "k_new": "the new k",
    "v_new": "the new v",
    "lse": "softmax_lse",
    "seqused_k": "cache_seqlens (seqused_k)",
    "leftpad_k": "cache_leftpad (leftpad_k)",
    "sinks": "learnable_sink",
    "cu_seqlens_new": "cu_seqlens_k_new",
    "rotary_start": "rotary_seqlens",
}


class Options(NamedTuple):
    """A call's scalars."""

    dropout_p: float
    scale: float | None
    causal: bool
    window_left: int
    window_right: int
    softcap: float
    deterministic: bool = False
    max_seqlen_q: int = 0
    max_seqlen_k: int = 0
    num_splits: int = 0
    rotary_interleaved: bool = False
    chunk: int = 0
    # Whose rules hold: FlashAttention-2's, -3's or -4's. From 3, a query that sees no key has an
    # lse of -inf, and queries and keys are each packed or not. 3 has FP8, and 4 a gradient for lse.
    # fabattn.attention follows 4.
    interface: int = 2
    cache: bool = False  # k and v may have more batch entries than q
    keep_spare_rows: bool = False  # results' rows that are in no sequence are not zeroed


def label(name: str) -> str:
    return _LABELS.get(name, name)


def given(**tensors: Tensor | None) -> Tensors:
    return {name: tensor for name, tensor in tensors.items() if tensor is not None}


def unpack(name: str, packed: Tensor) -> tuple[Tensor, ...]:
    """The parts of "qkv" or "kv"."""
    if packed.dim() < 4 or packed.shape[-3] != len(name):
        raise ArgumentError(
            f"{name} must end in ({len(name)}, heads, head_dim); it is {tuple(packed.shape)}"
        )
    try:
        return packed.unbind(-3)
    except RuntimeError as cause:  # its storage has been freed in place, for one
        raise ArgumentError(f"{name} cannot be split into its parts: {cause}") from cause


def unpacked(tensors: Tensors) -> Tensors:
    """A copy, with q, k and v apart."""
    apart = dict(tensors)
    if "v" not in apart:
        name = "kv" if "q" in apart else "qkv"
        apart.update(zip(list(name), unpack(name, apart.pop(name))))
    return apart


def dtypes_of(options: Options) -> tuple[torch.dtype, ...]:
    return DTYPES if options.interface == 3 else DTYPES[:2]


def blind_lse(options: Options) -> float:
    """That of a query that sees no key and no sink."""
    return math.inf if options.interface == 2 else -math.inf


def scale_of(options: Options, tensors: Tensors) -> float:
    if options.scale is not None:
        return options.scale
    columns = tensors["q"].shape[-1] + (tensors["qv"].shape[-1] if "qv" in tensors else 0)
    scale: float = columns**-0.5
    return scale


def dimensions(
    names: Container[str], cache: bool, slopes_per_batch: bool
) -> dict[str, tuple[str, ...]]:
    """The names of each tensor's dimensions, in a call with the tensors `names`.

    Dimensions of one name have one size, and the first tensor here that has one sets it.
    """
    queries = ("total_q",) if "cu_seqlens_q" in names else ("batch", "seqlen_q")
    new = ("seqlen_new",) if "cu_seqlens_new" in names else ("batch", "seqlen_new")
    keys: tuple[str, ...]
    if "block_table" in names:
        keys = ("pages", "page_size")
    elif "cu_seqlens_k" in names:
        keys = ("total_k",)
    else:
        keys = ("entries" if cache or "cache_batch_idx" in names else "batch", "seqlen_k")
    q, out = (*queries, "heads", "head_dim"), (*queries, "heads", "head_dim_v")
    k, v = (*keys, "kv_heads", "head_dim"), (*keys, "kv_heads", "head_dim_v")
    lse = (*queries[:-1], "heads", queries[-1])
    return {
        "q": q,
        "k": k,
        "v": v,
        "qkv": (*queries, "3", "heads", "head_dim"),
        "kv": (*keys, "2", "kv_heads", "head_dim"),
        "qv": out,
        "out": out,
        "dout": out,
        "dq": q,
        "dk": k,
        "dv": v,
        "lse": lse,
        "dlse": lse,
        "softmax_d": lse,
        "sinks": ("heads",),
        "dsinks": ("heads",),
        "cu_seqlens_q": ("batch + 1",),
        "cu_seqlens_k": ("batch + 1",),
        "cu_seqlens_new": ("batch + 1",),
        "seqused_q": ("batch",),
        "seqused_k": ("batch",),
        "rotary_start": ("batch",),
        "leftpad_k": ("batch",),
        "cache_batch_idx": ("batch",),
        "block_table": ("batch", "pages per sequence"),
        "alibi_slopes": ("batch", "heads") if slopes_per_batch else ("heads",),
        "k_new": (*new, "kv_heads", "head_dim"),
        "v_new": (*new, "kv_heads", "head_dim_v"),
        "rotary_cos": ("positions", "rotary_dim / 2"),
        "rotary_sin": ("positions", "rotary_dim / 2"),
        "q_descale": ("batch", "kv_heads"),
        "k_descale": ("batch", "kv_heads"),
        "v_descale": ("batch", "kv_heads"),
        "rng_state": ("2",),
        "probabilities": ("batch", "heads", "rounded seqlen_q", "rounded seqlen_k"),
        "bias": SCORES,
        "mask": SCORES,
        "dbias": SCORES,
    }


def check_rank(name: str, shape: tuple[int, ...], names: tuple[str, ...]) -> None:
    if len(shape) != len(names):
        raise ArgumentError(f"{label(name)} must be ({', '.join(names)}); it is {tuple(shape)}")


def check_devices(tensors: Tensors) -> None:
    device = tensors["q"].device
    for name, tensor in tensors.items():
        if tensor.device != device:
            raise ArgumentError(f"{label(name)} is on {tensor.device}, but q is on {device}")


def axis(names: tuple[str, ...], along: str) -> int | None:
    """Where among a tensor's dimensions "batch" or "heads" is, under any of its names."""
    other = "entries" if along == "batch" else "kv_heads"
    for index, name in enumerate(names):
        if name in (along, other):
            return index
    return None


def locate_rows(cu_seqlens: Tensor, rows: int) -> tuple[Tensor, Tensor, Tensor]:
    """For each packed row: its sequence, its place in that, and whether it is in one at all."""
    offsets = cu_seqlens.long()
    padding = (offsets < offsets.cummax(0).values).cumsum(0) > 0  # from the first that falls
    offsets = offsets.masked_fill(padding, 0).cummax(0).values
    row = torch.arange(rows, device=offsets.device)
    sequence = torch.bucketize(row, offsets[1:-1], right=True)
    return sequence, row - offsets[sequence], (row >= offsets[0]) & (row < offsets[-1])
