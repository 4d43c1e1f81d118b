"""torch's own attention on our FlashAttention-3 and -4, after activate_flash_attention_impl."""

import functools

import pytest
import torch
from torch.nn import attention
from torch.nn.functional import scaled_dot_product_attention

import interfaces  # noqa: F401
import reference
from calls import assert_close, both_passes, integers
from flash_attn import fabattn, flash_attn_varlen_func

pytestmark = pytest.mark.skipif(
    not hasattr(attention, "restore_flash_attention_impl"), reason="it needs torch 2.11"
)


@pytest.fixture(params=["FA3", "FA4"])
def plans(request, device):
    if torch.cuda.get_device_capability(device)[0] != 9:
        pytest.skip("torch takes both only on SM 9")
    attention.activate_flash_attention_impl(request.param)
    with (
        attention.sdpa_kernel(attention.SDPBackend.FLASH_ATTENTION),
        fabattn.record_plans() as seen,
    ):
        yield seen
    attention.restore_flash_attention_impl()


@pytest.mark.parametrize("heads_first", [False, True])
@pytest.mark.parametrize("causal", [False, True])
def test_sdpa(causal, heads_first, plans, randn):
    def sdpa(*qkv):
        qkv = [t.transpose(1, 2).contiguous() if heads_first else t.transpose(1, 2) for t in qkv]
        return scaled_dot_product_attention(*qkv, is_causal=causal, enable_gqa=True).transpose(1, 2)

    (q, dout), (k, v) = randn(2, 2, 300, 4, 128), randn(2, 2, 300, 2, 128)
    results = reference.differentiate(sdpa, q, k, v, dout)
    assert [plan.backward for plan in plans] == [False, True]
    reference.assert_accurate(results, q, k, v, dout, causal=causal)


@pytest.mark.parametrize("rows", [1, 70])
def test_sdpa_with_more_keys_and_a_scale(rows, plans, randn):
    def sdpa(*qkv):
        return scaled_dot_product_attention(*(t.transpose(1, 2) for t in qkv), scale=0.05)

    (q, dout), (k, v) = randn(2, 2, rows, 4, 64), randn(2, 2, 3000, 4, 64)
    results = reference.differentiate(lambda *qkv: sdpa(*qkv).transpose(1, 2), q, k, v, dout)
    assert [plan.backward for plan in plans] == [False, True]
    reference.assert_accurate(results, q, k, v, dout, scale=0.05)


@pytest.mark.parametrize("plans", ["FA3"], indirect=True)
def test_sdpa_in_fp8(plans, randn):
    fp8 = torch.float8_e4m3fn
    if not any(k.dtype == fp8 and k.max_head_dim == 128 for k in fabattn.kernels(0)):
        pytest.skip("the library has no such kernels for this GPU")
    qkv = randn(3, 2, 4, 300, 128).to(fp8)
    descales = 0.5 + randn(3, 2, 4, dtype=torch.float32).sigmoid()
    out = torch.ops.aten._scaled_dot_product_flash_attention.quantized(*qkv, *descales, 0.0, True)[
        0
    ]
    assert len(plans) == 1
    exact = (qkv.double() * descales[..., None, None]).transpose(2, 3)
    wanted = reference.attention(*exact, causal=True)[0].transpose(1, 2)
    assert (out - wanted).norm() <= torch.finfo(fp8).eps / 2 * wanted.norm()


def test_varlen_attn(plans, randn, device):
    from torch.nn.attention.varlen import varlen_attn

    *qkv, dout = randn(4, 300, 4, 64)
    sequences = (*[integers([0, 20, 21, 300], device)] * 2, 279, 279)

    def packed(function, *qkv):
        return function(*qkv, *sequences, window_size=(-1, 0))

    if attention.current_flash_attention_impl() == "FA4" and torch.__version__ < "2.12":
        # This torch itself refuses FA4 the backward pass of varlen_attn, with any window or none.
        got = packed(varlen_attn, *qkv)
        assert [plan.backward for plan in plans] == [False]
        assert_close([got], [packed(flash_attn_varlen_func, *qkv)])
        return
    got = both_passes(functools.partial(packed, varlen_attn), qkv, dout)
    assert [plan.backward for plan in plans] == [False, True]
    assert_close(got, both_passes(functools.partial(packed, flash_attn_varlen_func), qkv, dout))
