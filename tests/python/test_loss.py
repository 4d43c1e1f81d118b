"""The cross-entropy's binding: the GPU's tests of it, on a library of plain loops."""

# ruff: noqa: F403

import ctypes
import os
import shlex
import subprocess
from pathlib import Path

import pytest
import torch
from torch._subclasses import FakeTensorMode

from flash_attn import _library, _loss
from flash_attn.fabattn import ArgumentError
from flash_attn.losses.cross_entropy import CrossEntropyLoss
from test_cross_entropy import *

del globals()["test_a_cuda_graph_follows_changing_labels"]  # only a GPU can run it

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


@pytest.mark.parametrize("return_z_loss", [False, True])
def test_a_step_is_one_autograd_node_and_only_allocates(return_z_loss, randn):
    logits, labels, dloss = randn(4, 9).requires_grad_(), torch.arange(4), torch.ones(())
    with torch.autograd.profiler.profile() as profile:
        results = CrossEntropyLoss(return_z_loss=return_z_loss)(logits, labels)
        loss = results[0] if return_z_loss else results
        torch.autograd.grad(loss, logits, dloss)
    assert loss.grad_fn.next_functions[0][0].variable is logits
    operators = [event.name for event in profile.function_events if "aten::" in event.name]
    assert {name for name in operators if "empty" not in name} <= {"aten::is_same_size"}
    assert (
        operators.count("aten::empty") + operators.count("aten::empty_strided") == 3 + return_z_loss
    )


@pytest.mark.parametrize(("reduction", "shape"), [("mean", ()), ("sum", ()), ("none", (4,))])
@pytest.mark.parametrize(
    "mode", [lambda: torch.device("meta"), FakeTensorMode], ids=["meta", "fake"]
)
def test_tensors_without_memory_get_shapes(mode, reduction, shape):
    with mode():
        logits = torch.empty(4, 9, dtype=torch.bfloat16, requires_grad=True)
        module = CrossEntropyLoss(reduction=reduction, return_z_loss=True)
        loss, z_loss = module(logits, torch.empty(4, dtype=torch.int64))
        (dlogits,) = torch.autograd.grad(loss.sum(), logits)
    assert [(t.shape, t.dtype) for t in (loss, z_loss)] == [(shape, torch.float32)] * 2
    assert (dlogits.shape, dlogits.dtype) == (logits.shape, logits.dtype)


@pytest.mark.parametrize("name", ["logits", "labels"])
def test_an_input_whose_memory_was_freed_is_named(name, randn):
    tensors = {"logits": randn(5, 9)[1:], "labels": torch.arange(5)[1:]}
    tensors[name].untyped_storage().resize_(0)
    with pytest.raises(ArgumentError, match=f"{name} is a Tensor without storage"):
        CrossEntropyLoss()(*tensors.values())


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
