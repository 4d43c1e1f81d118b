"""An independent implementation of FlashAttention-3's interface, over libfabattn."""

__version__ = "3.0.0"
