"""An independent implementation of FlashAttention-4's interface, over libfabattn."""

from .interface import flash_attn_func, flash_attn_varlen_func

__version__ = "4.0.0b19"

__all__ = ["flash_attn_func", "flash_attn_varlen_func"]
