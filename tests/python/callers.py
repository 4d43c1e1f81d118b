"""Other libraries with the wheel installed. Not part of `make test`: `make test-wheel` runs it."""

import importlib.metadata

import flash_attn
from flash_attn import flash_attn_interface


def test_transformers_finds_the_distribution():
    from transformers.modeling_flash_attention_utils import FLASH_ATTENTION_COMPATIBILITY_MATRIX
    from transformers.utils import is_flash_attn_greater_or_equal

    assert importlib.metadata.version("flash-attn").startswith(f"{flash_attn.__version__}+fabuild.")
    assert FLASH_ATTENTION_COMPATIBILITY_MATRIX[2]["pkg_availability_check"]()
    assert is_flash_attn_greater_or_equal(flash_attn.__version__)


def test_diffusers_takes_our_functions():
    from diffusers.models import attention_dispatch

    for name in ("flash_attn_func", "flash_attn_varlen_func", "_wrapped_flash_attn_backward"):
        assert getattr(attention_dispatch, name) is getattr(flash_attn_interface, name)
