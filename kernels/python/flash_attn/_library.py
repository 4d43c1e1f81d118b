"""fabattn.h in ctypes, and the loading of libfabattn. Knows nothing of torch."""

from __future__ import annotations

import ctypes
import functools
import os
from ctypes import POINTER, c_char_p, c_float, c_int, c_int32, c_int64, c_uint32, c_uint64, c_void_p
from pathlib import Path

FORWARD, BACKWARD = 0, 1
ERROR_INVALID = 1
ANY_DEVICE = -1
MAX_HEAD_DIM = 512
# From bit 0 up.
FEATURES = ("softcap", "alibi", "dropout", "cache", "paged", "split", "chunk", "latent", "bias")

_FILE = "fabattn.dll" if os.name == "nt" else "libfabattn.so"


class ArgumentError(ValueError, RuntimeError):
    """An argument is wrong; nothing was launched.

    Also a RuntimeError, which is what code written for flash-attn catches.
    """


class View(ctypes.Structure):
    """fabattn_tensor"""

    _fields_ = (
        ("data", c_void_p),
        ("batch_stride", c_int64),
        ("row_stride", c_int64),
        ("head_stride", c_int64),
    )


class Descale(ctypes.Structure):
    """fabattn_descale"""

    _fields_ = (("data", c_void_p), ("batch_stride", c_int64), ("head_stride", c_int64))


class Params(ctypes.Structure):
    """fabattn_params"""

    _fields_ = (
        ("size", c_uint32),
        ("device", c_int32),
        ("stream", c_void_p),
        ("workspace", c_void_p),
        ("workspace_size", c_uint64),
        ("kernel", c_char_p),
        ("dtype", c_int32),
        ("batch", c_int32),
        ("heads", c_int32),
        ("kv_heads", c_int32),
        ("head_dim", c_int32),
        ("seqlen_q", c_int32),
        ("seqlen_k", c_int32),
        ("causal", c_int32),
        ("window_left", c_int32),
        ("window_right", c_int32),
        ("scale", c_float),
        ("softcap", c_float),
        ("q", View),
        ("k", View),
        ("v", View),
        ("out", View),
        ("lse", c_void_p),
        ("cu_seqlens_q", c_void_p),
        ("cu_seqlens_k", c_void_p),
        ("total_q", c_int32),
        ("total_k", c_int32),
        ("alibi_slopes", c_void_p),
        ("alibi_batch_stride", c_int64),
        ("rng_state", c_void_p),
        ("probabilities", c_void_p),
        ("dropout_p", c_float),
        ("num_splits", c_int32),
        ("seqused_k", c_void_p),
        ("leftpad_k", c_void_p),
        ("cache_batch_idx", c_void_p),
        ("block_table", c_void_p),
        ("block_table_stride", c_int64),
        ("page_size", c_int32),
        ("seqlen_new", c_int32),
        ("k_new", View),
        ("v_new", View),
        ("rotary_cos", c_void_p),
        ("rotary_sin", c_void_p),
        ("rotary_positions", c_int32),
        ("rotary_dim", c_int32),
        ("rotary_interleaved", c_int32),
        ("deterministic", c_int32),
        ("dout", View),
        ("dq", View),
        ("dk", View),
        ("dv", View),
        ("softmax_d", c_void_p),
        ("zero_spare_rows", c_int32),
        ("head_dim_v", c_int32),
        ("sinks", c_void_p),
        ("dsinks", c_void_p),
        ("dlse", c_void_p),
        ("seqused_q", c_void_p),
        ("cu_seqlens_new", c_void_p),
        ("rotary_start", c_void_p),
        ("chunk", c_int32),
        ("empty_lse_negative", c_int32),
        ("qv", View),
        ("q_descale", Descale),
        ("k_descale", Descale),
        ("v_descale", Descale),
        ("bias", View),
        ("mask", View),
        ("dbias", View),
    )


class Plan(ctypes.Structure):
    """fabattn_plan"""

    _fields_ = (
        ("size", c_uint32),
        ("num_splits", c_int32),
        ("workspace_size", c_uint64),
        ("kernel", c_char_p),
    )


class KernelInfo(ctypes.Structure):
    """fabattn_kernel_info"""

    _fields_ = (
        ("size", c_uint32),
        ("pass", c_int32),
        ("name", c_char_p),
        ("dtype", c_int32),
        ("sm", c_int32),
        ("min_head_dim", c_int32),
        ("max_head_dim", c_int32),
        ("features", c_uint32),
        ("shared_memory", c_int32),
        ("ptx", c_int32),
        ("max_head_dim_v", c_int32),
    )


# The two passes take their fabattn_params as bytes, the cheapest thing for ctypes to convert.
_PROTOTYPES = (
    ("fabattn_get_plan", c_int, (POINTER(Params), c_int, POINTER(Plan))),
    ("fabattn_forward", c_int, (c_char_p,)),
    ("fabattn_backward", c_int, (c_char_p,)),
    ("fabattn_get_kernel", c_int, (c_int32, c_int32, POINTER(KernelInfo))),
    ("fabattn_last_error", c_char_p, ()),
    ("fabattn_version", c_char_p, ()),
)


@functools.cache
def load() -> ctypes.CDLL:
    """Opens $FABATTN_LIBRARY, or else the library beside this file."""
    return open_library(os.environ.get("FABATTN_LIBRARY") or str(Path(__file__).with_name(_FILE)))


def open_library(path: str) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(path)
        for symbol, result, arguments in _PROTOTYPES:
            function = getattr(library, symbol)
            function.restype, function.argtypes = result, arguments
    except (OSError, AttributeError) as cause:
        raise RuntimeError(
            f"cannot load libfabattn: {cause}; install the wheel that `fabuild build` writes, "
            f"or set FABATTN_LIBRARY to a bundle's {_FILE}"
        ) from cause
    return library


def failure(status: int) -> RuntimeError:
    """The exception for the call that has just failed on this thread."""
    kind = ArgumentError if status == ERROR_INVALID else RuntimeError
    return kind(load().fabattn_last_error().decode(errors="replace"))
