"""The cross-entropy's binding: the GPU's tests of it, on a library of plain loops."""

# ruff: noqa: F403

import ctypes
import os
import shlex
import subprocess
from pathlib import Path

import pytest

from flash_attn import _library, _loss
from test_cross_entropy import *

ROOT = Path(__file__).parents[2]
CC = [*shlex.split(os.environ.get("CC", "cc")), f"-I{ROOT}/kernels/include", f"-I{ROOT}/src"]


@pytest.fixture(scope="module")
def loops(tmp_path_factory):
    path = tmp_path_factory.mktemp("loss") / "loops.so"
    source = ROOT / "tests/fixtures/loss_library.c"
    subprocess.run([*CC, "-O1", "-shared", "-fPIC", source, "-o", path, "-lm"], check=True)
    return ctypes.CDLL(str(path))


@pytest.fixture(autouse=True)
def _on_loops(library, loops, monkeypatch):  # noqa: ARG001
    monkeypatch.setattr(_library, "load", lambda: loops)


def test_the_declaration_matches_the_header():
    claims = [f"sizeof(fabattn_loss_params) == {ctypes.sizeof(_loss.Params)}"]
    claims += [
        f"offsetof(fabattn_loss_params, {name}) == {getattr(_loss.Params, name).offset}"
        for name, _ in _loss.Params._fields_
    ]
    lines = ["#include <stddef.h>", '#include "fabattn_loss.h"']
    lines += [f'_Static_assert({claim}, "");' for claim in claims]
    command = [*CC, "-fsyntax-only", "-x", "c", "-"]
    subprocess.run(command, input="\n".join(lines), text=True, check=True)
