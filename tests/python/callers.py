"""Other libraries with the wheels installed. Only `make test-wheel` runs it."""

import ast
import importlib
import importlib.metadata
import importlib.util
import types
from pathlib import Path

import pytest
import torch
from packaging.requirements import Requirement
from torch.nn.functional import scaled_dot_product_attention

import flash_attn
import reference
from calls import assert_close, both_passes, integers
from flash_attn import flash_attn_interface

OURS = ("flash_attn", "flash_attn_3", "flash_attn_interface", "flash_attn_2_cuda")


def needs(distribution):
    missing = not any(importlib.metadata.distributions(name=distribution))
    return pytest.mark.skipif(missing, reason=f"the bundle has no {distribution}")


needs_fa3, needs_fa4 = needs("flash-attn-3"), needs("flash-attn-4")


@pytest.mark.parametrize(
    "version", [2, pytest.param(3, marks=needs_fa3), pytest.param(4, marks=needs_fa4)]
)
def test_transformers_finds_the_distribution(version):
    from transformers.modeling_flash_attention_utils import FLASH_ATTENTION_COMPATIBILITY_MATRIX
    from transformers.utils import is_flash_attn_greater_or_equal

    assert FLASH_ATTENTION_COMPATIBILITY_MATRIX[version]["pkg_availability_check"]()
    assert is_flash_attn_greater_or_equal(flash_attn.__version__)


@needs_fa3
@needs_fa4
@pytest.mark.parametrize(
    "package", ["transformers", "diffusers", "verl", "openrlhf", "megatron.core"]
)
def test_every_name_that_is_imported_from_us_exists(package):
    (root,) = importlib.util.find_spec(package).submodule_search_locations
    sources = [path.read_text() for path in Path(root).rglob("*.py")]
    wanted = {
        (node.module, alias.name)
        for source in sources
        if "from flash_attn" in source
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.ImportFrom) and not node.level and node.module.split(".")[0] in OURS
        for alias in node.names
    }
    assert wanted
    assert [pair for pair in wanted if not hasattr(importlib.import_module(pair[0]), pair[1])] == []


@pytest.mark.parametrize("distribution", ["verl", "openrlhf"])
def test_a_pin_accepts_our_version(distribution):
    requirements = map(Requirement, importlib.metadata.requires(distribution))
    pins = [r.specifier for r in requirements if r.name == "flash-attn"]
    assert pins
    assert all(importlib.metadata.version("flash-attn") in pin for pin in pins)


def test_diffusers_takes_our_functions():
    from diffusers.models import attention_dispatch

    for name in ("flash_attn_func", "flash_attn_varlen_func", "_wrapped_flash_attn_backward"):
        assert getattr(attention_dispatch, name) is getattr(flash_attn_interface, name)


@needs_fa3
@pytest.mark.usefixtures("library")
def test_diffusers_calls_fa3(randn):
    from diffusers.models import attention_dispatch

    q, k, v = randn(3, 2, 20, 2, 64)
    wanted = reference.attention(q.double(), k.double(), v.double())[0]
    assert_close(attention_dispatch._flash_varlen_attention_3(q, k, v), wanted)
    assert_close(attention_dispatch._wrapped_flash_attn_3._init_fn(q, k, v)[0], wanted)


@needs_fa3
def test_xformers_accepts_our_schemas():
    from xformers.ops.fmha import flash3

    assert flash3._C_flashattention3 is torch.ops.flash_attn_3


def test_xformers_accepts_our_version():
    from xformers.ops.fmha import flash

    assert flash._flash_attn_cuda is flash_attn_interface.flash_attn_gpu
    assert not flash._USE_PT_FLASH_ATTN


@pytest.fixture(params=["flash", pytest.param("flash3", marks=needs_fa3)])
def xformers_backend(request, library, monkeypatch):  # noqa: ARG001
    """Its operators are registered for CUDA alone, so their Python functions take their place."""
    backend = importlib.import_module(f"xformers.ops.fmha.{request.param}")
    stem = "mha" if request.param == "flash3" else "_flash"
    for op, name in ((backend.FwOp, "fwd"), (backend.BwOp, "bwd")):
        monkeypatch.setattr(op, "OPERATOR", getattr(backend, f"{stem}_{name}")._init_fn)
    return backend


def _xformers_bias(name):
    from xformers.ops.fmha import attn_bias as masks

    rows, cpu = [3, 1, 20], torch.device("cpu")
    packed = masks.BlockDiagonalMask.from_seqlens(rows, [30, 2, 64], device=cpu)
    return {
        "none": None,
        "window": masks.LowerTriangularFromBottomRightLocalAttentionMask(9),
        "packed": packed.make_causal_from_bottomright(),
        "padded": masks.BlockDiagonalCausalWithOffsetPaddedKeysMask.from_seqlens(
            rows, 32, [30, 2, 25], device=cpu
        ),
        "paged": masks.PagedBlockDiagonalCausalWithOffsetPaddedKeysMask.from_seqlens(
            rows, [30, 2, 25], integers([[5, 0], [3, 1], [2, 4]], cpu), 16, device=cpu
        ),
        "gappy": masks.BlockDiagonalGappyKeysMask.from_seqlens(
            rows, [4, 40, 50, 96], [30, 2, 25], device=cpu
        ),
    }[name]


@pytest.mark.parametrize("bias_name", ["none", "window", "packed", "padded", "paged", "gappy"])
def test_xformers_calls_us(bias_name, xformers_backend, randn):
    from xformers.ops.fmha.common import Inputs

    (q, dout), (k, v) = randn(2, 1, 24, 2, 64), randn(2, 1, 96, 2, 64)
    bias = _xformers_bias(bias_name)

    def exact(*qkv):
        mask = bias and bias.materialize((24, 96), dtype=torch.float64)
        out = scaled_dot_product_attention(*(t.transpose(1, 2) for t in qkv), mask)
        return out.transpose(1, 2)

    wanted = both_passes(exact, [t.double() for t in (q, k, v)], dout.double())
    out, context = xformers_backend.FwOp.apply(Inputs(q, k, v, bias), True)
    assert_close(out, wanted[0])
    if type(bias) in xformers_backend.BwOp.SUPPORTED_ATTN_BIAS_TYPES:
        gradients = xformers_backend.BwOp.apply(context, Inputs(q, k, v, bias), dout)
        assert_close((gradients.dq, gradients.dk, gradients.dv), wanted[1:])


def test_verl_and_openrlhf_take_our_helpers():
    from openrlhf.models import ring_attn_utils
    from verl.utils import attention_utils, torch_functional

    from flash_attn import bert_padding
    from flash_attn.utils import distributed

    assert ring_attn_utils.all_gather is distributed.all_gather
    assert bert_padding.unpad_input in attention_utils._get_attention_functions()
    assert torch_functional.FLAH_ATTN_CROSS_ENTROPY_LOSS_AVAILABLE


def test_megatron_accepts_our_version():
    from megatron.core.transformer import attention

    assert attention.is_fa_min_version("2.7.3")
    assert attention.flash_attn_with_kvcache is flash_attn.flash_attn_with_kvcache
    assert not attention.HAVE_FA4, "it would prefer FlashAttention-4 on any GPU"


@needs_fa3
@pytest.mark.usefixtures("library")
def test_megatron_calls_fa3_with_packed_queries_and_pages(randn):
    from megatron.core.transformer.attention import Attention

    q, (k, v) = randn(5, 2, 64), randn(2, 3, 16, 2, 64)
    offsets, used, table = (integers(values, q.device) for values in ([0, 5], [20], [[2, 0]]))
    config = types.SimpleNamespace(attn_logit_softcapping=None)
    layer = types.SimpleNamespace(batch_invariant_mode=False, config=config)
    out = Attention._flash_attention_3_forward_wrapper(
        layer, q, k, v, 5, 20, offsets, used, table, None
    )
    k, v = (t[table[0]].flatten(0, 1)[None, :20].double() for t in (k, v))
    assert_close(out, reference.attention(q[None].double(), k, v, causal=True)[0][0])
