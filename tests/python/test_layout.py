"""The ctypes declarations against what the C compiler makes of fabattn.h."""

import ctypes
import os
import shlex
import subprocess
from pathlib import Path

from flash_attn import _library

INCLUDE = Path(__file__).parents[2] / "kernels" / "include"
STRUCTS = {
    "fabattn_tensor": _library.View,
    "fabattn_descale": _library.Descale,
    "fabattn_params": _library.Params,
    "fabattn_plan": _library.Plan,
    "fabattn_kernel_info": _library.KernelInfo,
}
C_TYPES = {
    ctypes.c_int32: "int32_t",
    ctypes.c_uint32: "uint32_t",
    ctypes.c_int64: "int64_t",
    ctypes.c_uint64: "uint64_t",
    ctypes.c_float: "float",
    ctypes.c_char_p: "const char *",
    _library.View: "fabattn_tensor",
    _library.Descale: "fabattn_descale",
}


def claims():
    for name in ("FORWARD", "BACKWARD", "ERROR_INVALID", "ANY_DEVICE", "MAX_HEAD_DIM"):
        yield f"FABATTN_{name} == {getattr(_library, name)}"
    for bit, name in enumerate(_library.FEATURES):
        yield f"FABATTN_FEATURE_{name.upper()} == 1 << {bit}"
    yield "FABATTN_FP16 == 0 && FABATTN_BF16 == 1 && FABATTN_FP8 == 2"
    for name, struct in STRUCTS.items():
        yield f"sizeof({name}) == {ctypes.sizeof(struct)}"
        for field, kind in struct._fields_:
            member = f"(({name} *)0)->{field}"
            yield f"offsetof({name}, {field}) == {getattr(struct, field).offset}"
            yield f"sizeof({member}) == {ctypes.sizeof(kind)}"
            if kind in C_TYPES:
                yield f"_Generic({member}, {C_TYPES[kind]}: 1, default: 0)"


def test_declarations_match_the_header():
    lines = ["#include <stddef.h>", '#include "fabattn.h"']
    lines += [f'_Static_assert({claim}, "{claim}");' for claim in claims()]
    compiler = shlex.split(os.environ.get("CC", "cc"))
    command = [*compiler, "-std=c11", "-fsyntax-only", "-I", INCLUDE, "-x", "c", "-"]
    result = subprocess.run(command, input="\n".join(lines), text=True, capture_output=True)
    assert result.returncode == 0, result.stderr
