"""FlashAttention-3's and -4's interfaces: from their wheels if installed, or else the sources."""

import importlib
import sys
from pathlib import Path

import flash_attn

_SOURCES = Path(__file__).parents[2] / "kernels" / "python"
sys.path.append(str(_SOURCES / "fa3"))
flash_attn.__path__.append(str(_SOURCES / "fa4" / "flash_attn"))

fa3 = importlib.import_module("flash_attn_interface")
fa4 = importlib.import_module("flash_attn.cute.interface")
