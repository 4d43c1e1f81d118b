"""Checks a call's tensors against each other and turns them into a fabattn_params.

The library sees only addresses and strides, so every shape, dtype and device is checked here; it
checks the scalar options itself. Lengths change at every step of decoding or of packed training, so
the work has two parts. A Signature does all that needs no size, once. Its `describe` does the rest
on the flat `numbers`: 0, 2, max_seqlen_q, max_seqlen_k, then each tensor's sizes and strides.
"""

from __future__ import annotations

import ctypes
import math
from array import array
from operator import index, itemgetter

import torch
from torch import Tensor

from . import _problem
from ._library import BACKWARD, MAX_HEAD_DIM, ArgumentError, Params
from ._problem import DESCALES, DTYPES, FORWARD_ONLY, FP8, PER_SCORE, VIEWS, Options, Tensors, label

Numbers = tuple[int, ...]

_LEADING = {"absent": 0, "2": 1, "max_seqlen_q": 2, "max_seqlen_k": 3}  # places among the numbers
_SIZES = (
    "batch", "batch + 1", "entries", "seqlen_q", "seqlen_k", "total_q", "total_k", "heads",
    "kv_heads", "head_dim", "head_dim_v", "page_size", "pages per sequence", "seqlen_new",
    "positions", "rotary_dim / 2", "pages",
)  # fmt: skip
_INT32_MAX = 2**31 - 1
_PLACEHOLDER = 256  # planning asks only whether a pointer is set
_TINY_SCALE = 1e-20  # stands for a scale of 0, which the library would read as "the default"
_ROW_STRIDES = {"alibi_slopes": "alibi_batch_stride", "block_table": "block_table_stride"}
_FLOATS = ("lse", "dlse", "softmax_d", "alibi_slopes", "sinks", "dsinks", "dbias", *DESCALES)
_INDICES = (
    "cu_seqlens_q", "cu_seqlens_k", "cu_seqlens_new", "seqused_q", "seqused_k", "leftpad_k",
    "cache_batch_idx", "block_table", "rotary_start",
)  # fmt: skip
_OWN_DTYPES = {
    **dict.fromkeys(_FLOATS, torch.float32),
    **dict.fromkeys(_INDICES, torch.int32),
    "rng_state": torch.int64,
    "mask": torch.bool,
}
_PACKED_ALIKE = (("cu_seqlens_q", "cu_seqlens_k"), ("cu_seqlens_k", "cu_seqlens_q"))
_NEEDS = (
    ("cu_seqlens_new", "k_new"),
    ("k_new", "v_new"),
    ("v_new", "k_new"),
    ("k_new", "seqused_k"),
    ("rotary_cos", "rotary_sin"),
    ("rotary_sin", "rotary_cos"),
    ("rotary_cos", "k_new"),
)


def word(field: str) -> int:
    """The place of a pointer or a stride in fabattn_params, seen as 64-bit words."""
    return int(getattr(Params, field).offset) // 8


def alignment(tensor: Tensor) -> int:
    """The entries in 16 bytes."""
    return 16 // tensor.element_size()


def has_usable_layout(name: str, tensor: Tensor) -> bool:
    """Whether the library can take `tensor` as it is, its address aside."""
    if name in VIEWS:
        outer, unit = zip(tensor.shape[:-1], tensor.stride()), alignment(tensor)
        rows_aligned = all(size == 1 or stride % unit == 0 for size, stride in outer)
        return rows_aligned and tensor.stride(-1) == 1 and tensor.shape[-1] % unit == 0
    if name in _ROW_STRIDES:
        return tensor.shape[-1] == 1 or tensor.stride(-1) == 1
    return name in DESCALES or tensor.is_contiguous() or name in PER_SCORE  # as _bias leaves them


class Signature:
    """What calls share if they differ only in sizes, strides and addresses."""

    def __init__(self, direction: int, options: Options, tensors: Tensors, kernel: bytes | None):
        _check_kinds(direction, options, tensors)
        per_batch = "alibi_slopes" in tensors and tensors["alibi_slopes"].dim() > 1
        table = _problem.dimensions(tensors, options.cache and direction != BACKWARD, per_batch)
        self._dimensions = {name: names for name, names in table.items() if name in tensors}
        for name, names in self._dimensions.items():
            _problem.check_rank(name, tensors[name].shape, names)
        self._packed_q, self._packed_k = "cu_seqlens_q" in tensors, "cu_seqlens_k" in tensors
        self._packed = self._packed_q or self._packed_k or "cu_seqlens_new" in tensors
        self._paged, self._latent = "block_table" in tensors, "qv" in tensors
        self._alignment = alignment(tensors["q"])
        self._default_scale = options.scale is None
        self._params = _constant_params(options, tensors)
        self._params.kernel = kernel  # the struct owns the string, whose address is among the words
        self._words = array("Q", bytes(self._params))
        self._index_numbers(tensors)

    def _index_numbers(self, tensors: Tensors) -> None:
        """Notes where each size and stride is, so that itemgetter can gather them in one step."""
        self._starts, start = {}, len(_LEADING)
        self._strides: list[tuple[int, int]] = []  # a word, and the number that it takes
        aligned, units = [], []
        for name, tensor in tensors.items():
            rank = tensor.dim()
            self._starts[name] = start
            *outer, last = range(start + rank, start + 2 * rank)
            if name in VIEWS:
                end = word(name) + 4  # packed rows have no batch stride
                self._strides += zip(range(end - len(outer), end), outer)
                aligned += [start + rank - 1, *outer]
                units.append(last)
            elif name in PER_SCORE:  # their heads come before their rows
                self._strides += enumerate((outer[0], outer[2], outer[1]), word(name) + 1)
            elif name in DESCALES:
                self._strides += enumerate((*outer, last), word(name) + 1)
            elif name in _ROW_STRIDES and outer:
                self._strides.append((word(_ROW_STRIDES[name]), outer[0]))
            start += 2 * rank
        self._aligned, self._units, self._ones = (
            itemgetter(*aligned), itemgetter(*units), (1,) * len(units)
        )  # fmt: skip
        self._others = [name for name in tensors if name not in VIEWS]

        self._first, repeats = dict(_LEADING), {}
        for name, names in self._dimensions.items():
            for place, dimension in enumerate(names, self._starts[name]):
                if self._first.setdefault(dimension, place) != place:
                    repeats[place] = self._first[dimension]
        self._repeated, self._original = itemgetter(*repeats), itemgetter(*repeats.values())
        self._sizes = itemgetter(*(self._first.get(name, _LEADING["absent"]) for name in _SIZES))
        self._has_batch = "batch" in self._first
        self._takes_first_entries = "entries" in self._first and "cache_batch_idx" not in tensors

    def describe(self, numbers: Numbers) -> tuple[array[int], Params]:
        """Two views of the call's parameters, with a placeholder for each address."""
        sizes = self._sizes(numbers)
        (
            batch, offsets, entries, seqlen_q, seqlen_k, total_q, total_k, heads, kv_heads,
            head_dim, head_dim_v, page_size, pages_each, seqlen_new, positions, pairs, _,
        ) = sizes  # fmt: skip
        if max(sizes) > _INT32_MAX or self._repeated(numbers) != self._original(numbers):
            raise self._wrong_shape(numbers)
        if not 1 <= head_dim <= MAX_HEAD_DIM:
            raise ArgumentError(f"head_dim must be from 1 to {MAX_HEAD_DIM}, not {head_dim}")
        if not 1 <= head_dim_v <= MAX_HEAD_DIM:
            raise ArgumentError(f"v's head dim must be from 1 to {MAX_HEAD_DIM}, not {head_dim_v}")
        if kv_heads == 0 or heads % kv_heads:
            raise ArgumentError(f"q's {heads} heads are not a multiple of k's {kv_heads}")

        words = self._words[:]
        for slot, place in self._strides:
            words[slot] = numbers[place]
        p = Params.from_buffer(words)
        if self._packed:
            if offsets == 0 or (self._has_batch and batch != offsets - 1):
                raise self._wrong_shape(numbers)
            batch, p.total_q, p.total_k = offsets - 1, total_q, total_k
            rows, keys = _longest(numbers[2], numbers[3])
            seqlen_q = rows if self._packed_q else seqlen_q
            seqlen_k = keys if self._packed_k else seqlen_k
        if self._takes_first_entries and entries < batch:
            raise ArgumentError(f"q has {batch} sequences, but the cache has only {entries}")
        if self._paged:
            p.page_size, room = page_size, page_size * pages_each
            seqlen_k = min(seqlen_k if self._packed_k else _INT32_MAX, room)
        if seqlen_new or positions or pairs:
            if 2 * pairs > head_dim:
                raise ArgumentError(f"rotary_dim ({2 * pairs}) exceeds head_dim ({head_dim})")
            p.seqlen_new, p.rotary_positions, p.rotary_dim = seqlen_new, positions, 2 * pairs
        p.batch, p.seqlen_q, p.seqlen_k = batch, seqlen_q, seqlen_k
        p.heads, p.kv_heads, p.head_dim = heads, kv_heads, head_dim
        if head_dim_v != head_dim:
            p.head_dim_v = head_dim_v
        if self._default_scale:
            p.scale = (head_dim + head_dim_v * self._latent) ** -0.5
        return words, p

    def has_usable_layouts(self, numbers: Numbers, tensors: Tensors) -> bool:
        aligned = math.gcd(*self._aligned(numbers)) % self._alignment == 0
        usual = aligned and self._units(numbers) == self._ones
        for name in self._others if usual else tensors:
            if not has_usable_layout(name, tensors[name]):
                return False
        return True

    def _wrong_shape(self, numbers: Numbers) -> ArgumentError:
        sizes = {dimension: numbers[place] for dimension, place in self._first.items()}
        if self._packed:
            sizes["batch + 1"] = max(sizes["batch + 1"], 1)
            sizes["batch"] = sizes["batch + 1"] - 1
        for name, names in self._dimensions.items():
            shape = numbers[self._starts[name] :][: len(names)]
            if max(shape) > _INT32_MAX:
                return ArgumentError(f"{label(name)} has a dimension longer than {_INT32_MAX}")
            if shape != (wanted := tuple(sizes[dimension] for dimension in names)):
                return ArgumentError(f"{label(name)} must have shape {wanted}, not {shape}")
        raise AssertionError("every shape is right")


def _longest(rows: int, keys: int) -> tuple[int, int]:
    try:
        if index(rows) >= 0 and index(keys) >= 0:
            return min(rows, _INT32_MAX), min(keys, _INT32_MAX)
    except TypeError:
        pass
    raise ArgumentError(f"max_seqlen_q and max_seqlen_k must be lengths, not {rows, keys}")


def _check_kinds(direction: int, options: Options, tensors: Tensors) -> None:
    q, dtypes = tensors["q"], _problem.dtypes_of(options)
    if q.dtype not in dtypes:
        served = "fp16, bf16 or float8_e4m3fn" if FP8 in dtypes else "fp16 or bf16"
        raise ArgumentError(f"q must be {served}, not {q.dtype}: cast it, or use autocast")
    if options.chunk < 0:
        raise ArgumentError(
            f"attention_chunk must be positive, or 0 for none; it is {options.chunk}"
        )
    if direction == BACKWARD and (q.dtype == FP8 or options.chunk):
        cause = "attention_chunk" if options.chunk else "FP8"
        raise ArgumentError(f"attention with {cause} has no backward pass")
    if q.device.type != _problem.DEVICE_TYPE:
        raise ArgumentError(f"q must be on a CUDA device, not on {q.device}")
    _problem.check_devices(tensors)
    own_dtypes = {**_OWN_DTYPES, "out": torch.bfloat16} if q.dtype == FP8 else _OWN_DTYPES
    for name, tensor in tensors.items():
        if name in DESCALES and q.dtype != FP8:
            raise ArgumentError(f"{name} is for float8_e4m3fn, but q is {q.dtype}")
        if direction == BACKWARD and name in FORWARD_ONLY:
            raise ArgumentError(f"attention with {label(name)} has no backward pass")
        if tensor.dtype != (dtype := own_dtypes.get(name, q.dtype)):
            raise ArgumentError(f"{label(name)} must be {dtype}, not {tensor.dtype}")
    for present, needed in _PACKED_ALIKE * (options.interface == 2) + _NEEDS:
        if present in tensors and needed not in tensors:
            raise ArgumentError(f"{label(present)} needs {label(needed)}")


def _constant_params(options: Options, tensors: Tensors) -> Params:
    q, backward = tensors["q"], "dout" in tensors
    p = Params(size=ctypes.sizeof(Params), device=q.get_device(), dtype=DTYPES.index(q.dtype))
    for name in tensors:
        ctypes.c_void_p.from_buffer(p, 8 * word(name)).value = _PLACEHOLDER
    p.dropout_p = options.dropout_p
    if options.scale is not None:
        p.scale = options.scale
        p.scale = p.scale or _TINY_SCALE  # after the rounding to fp32, which can also give 0
    p.softcap = max(options.softcap, 0.0)
    p.causal = bool(options.causal)
    # ctypes would wrap a larger integer round, and a window that wide bounds nothing.
    p.window_left = options.window_left if 0 <= options.window_left <= _INT32_MAX else -1
    p.window_right = options.window_right if 0 <= options.window_right <= _INT32_MAX else -1
    p.num_splits = 0 if backward else max(-1, min(options.num_splits, _INT32_MAX))
    p.chunk = min(options.chunk, _INT32_MAX)
    p.empty_lse_negative = _problem.blind_lse(options) < 0
    p.deterministic = bool(options.deterministic)
    p.rotary_interleaved = bool(options.rotary_interleaved)
    ragged = ("cu_seqlens_q", "seqused_q", *("cu_seqlens_k", "seqused_k") * backward)
    p.zero_spare_rows = any(name in tensors for name in ragged) and not options.keep_spare_rows
    return p
