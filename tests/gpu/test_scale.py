"""Large problems, and the same bits again and again."""

import pytest
import torch

import reference
from flash_attn import fabattn, flash_attn_func, flash_attn_varlen_func, flash_attn_with_kvcache
from flash_attn.flash_attn_interface import _flash_attn_backward

both_paths = pytest.mark.usefixtures("_both_paths")

ROWS, HEADS, HEAD_DIM = 128, 32, 128
EDGE = 2**31 // (ROWS * HEADS * HEAD_DIM)  # the first batch entry past 2^31 elements


@pytest.fixture
def huge(randn):
    if torch.cuda.get_device_properties(0).total_memory < 39 * 2**30:
        pytest.skip("needs a GPU with 40 GB")
    yield randn(EDGE + 5, ROWS, HEADS, HEAD_DIM)
    torch.cuda.empty_cache()


def test_past_two_to_the_31_elements(huge, device):
    """Both paths in turn, since two workers at once would not fit."""
    for path in (None, "sm80"):
        with fabattn.use_kernel(path):
            check_huge(huge, device)


def check_huge(huge, device):
    def packed(*qkv):
        offsets = torch.arange(EDGE + 3, dtype=torch.int32, device=device) * ROWS
        out = flash_attn_varlen_func(*(t.flatten(0, 1) for t in qkv), offsets, offsets, ROWS, ROWS)
        return out.view_as(qkv[0])

    tensors = [huge[first : first + EDGE + 2] for first in range(4)]
    sample = [0, EDGE // 2, EDGE - 1, EDGE, EDGE + 1]
    for function in (flash_attn_func, packed):
        with reference.poisoned_allocations():
            results = reference.differentiate(function, *tensors)
        results = {name: result[sample] for name, result in results.items()}
        reference.assert_accurate(results, *(t[sample] for t in tensors))

    pages = torch.tensor([[EDGE + 1, 3]], dtype=torch.int32, device=device)
    q, k_cache, v_cache = huge[:1, :1], *tensors[1:3]
    out = flash_attn_with_kvcache(q, k_cache, v_cache, block_table=pages)
    k, v = (cache[pages].flatten(1, 2) for cache in (k_cache, v_cache))
    reference.assert_accurate({"out": out}, q, k, v, q)


@both_paths
@pytest.mark.parametrize("head_dim", [64, 128, 256])
def test_a_long_sequence(head_dim, randn):
    q, dout = randn(2, 1, 8200, 2, head_dim)
    k, v = randn(2, 1, 8200, 1, head_dim)
    results = reference.differentiate(
        lambda *qkv: flash_attn_func(*qkv, causal=True), q, k, v, dout
    )
    reference.assert_accurate(results, q, k, v, dout, causal=True)


@both_paths
@pytest.mark.parametrize("head_dim", [64, 128, 256])
@pytest.mark.parametrize("window", [(-1, -1), (-1, 0), (300, 100)])
def test_a_full_gpu_loses_no_share_of_dq(head_dim, window, randn):
    """Thousands of tiles race to add to dq. One lost or doubled would be far outside a rounding."""
    tensors = randn(4, 6, 1500, 16, head_dim)

    def gradients(deterministic):
        options = {"window_size": window, "deterministic": deterministic}
        with reference.poisoned_allocations():
            return reference.differentiate(lambda *qkv: flash_attn_func(*qkv, **options), *tensors)

    ordered = gradients(True)
    sample = {name: result[-1:, :, -2:] for name, result in ordered.items()}
    reference.assert_accurate(sample, *tensors[:, -1:, :, -2:], window=window)
    for _ in range(10):
        torch.testing.assert_close(gradients(False)["dq"], ordered["dq"], rtol=2**-7, atol=1e-5)


@both_paths
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("first", "last"), [(-400, -300), (60, -60), (-60, 60), (400, 300)])
def test_scores_that_drift_far_from_zero(first, last, dtype, randn, device):
    """The softmax's reference must follow them, up or down, in either order of the blocks."""
    q, k, v, dout = randn(4, 1, 1000, 2, 64, dtype=dtype)
    q[..., 0] = 8
    k[..., 0] = torch.linspace(first, last, 1000, device=device)[:, None]
    results = reference.differentiate(flash_attn_func, q, k, v, dout)
    reference.assert_accurate(results, q, k, v, dout)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("head_dim", [64, 128, 256, 512])
def test_a_score_that_leaps_in_some_rows(head_dim, dtype, randn, device):
    """A key in a later block leaps in every third row, by a little or past fp32's exponents.

    The other rows leap by just too little to move their reference, and must keep their bits.
    """
    q, k, v = randn(3, 1, 1000, 2, head_dim, dtype=dtype)
    q[..., 0], k[..., 0], k[:, 300] = 9.5, 0, 0
    k[:, 300, :, 0] = head_dim**0.5
    calm = flash_attn_func(q, k, v)
    leaps = torch.tensor([11, 13, 15, 30, 87, 89, 95, 400, 2000], device=device)
    q[0, ::3, :, 0] = leaps.repeat(38)[:334, None].to(dtype)
    out = flash_attn_func(q, k, v)
    reference.assert_accurate({"out": out}, q, k, v, v)
    others = torch.arange(1000, device=device) % 3 > 0
    assert torch.equal(out[:, others], calm[:, others])


@both_paths
def test_backward_a_chunk_of_keys_at_a_time(randn):
    """As ring attention does it: each call gets the `out` and `lse` of all the keys."""
    q, k, v, dout = randn(4, 2, 200, 2, 64)
    out, lse, _ = flash_attn_func(q, k, v, return_attn_probs=True)
    shares = []
    for keys, values in zip(k.split([3, 12, 185], dim=1), v.split([3, 12, 185], dim=1)):
        into = [torch.empty_like(t) for t in (q, keys, values)]
        options = (0.0, 64**-0.5, False, -1, -1, 0.0, None, False)
        _flash_attn_backward(dout, q, keys, values, out, lse, *into, *options)
        shares.append(into)
    dq, dk, dv = zip(*shares)
    results = {"dq": sum(t.float() for t in dq), "dk": torch.cat(dk, 1), "dv": torch.cat(dv, 1)}
    reference.assert_accurate(results, q, k, v, dout)


@both_paths
def test_decoding_from_a_long_cache(randn):
    q, (k, v) = 4 * randn(1, 1, 8, 128), randn(2, 1, 131072, 2, 128)
    reference.assert_accurate({"out": flash_attn_with_kvcache(q, k, v)}, q, k, v, q)


@both_paths
@pytest.mark.parametrize("deterministic", [False, True])
def test_memory_is_linear_in_the_length(deterministic, randn):
    tensors = randn(4, 1, 65536, 4, 64)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    reference.differentiate(
        lambda *qkv: flash_attn_func(*qkv, deterministic=deterministic), *tensors
    )
    assert torch.cuda.max_memory_allocated() - before < 4 * tensors.nbytes


@both_paths
@pytest.mark.parametrize("head_dim", [64, 128, 256])
def test_a_thousand_forward_passes_give_the_same_bits(head_dim, randn):
    q, k, v = randn(3, 4, 777, 16, head_dim)
    first = flash_attn_func(q, k, v, causal=True)
    differing = sum((flash_attn_func(q, k, v, causal=True) != first).any() for _ in range(1000))
    assert differing == 0


@both_paths
@pytest.mark.parametrize("head_dim", [64, 128, 256])
@pytest.mark.parametrize(("causal", "kv_heads"), [(False, 8), (True, 1)])
def test_deterministic_gradients_give_the_same_bits(head_dim, causal, kv_heads, randn):
    (q, dout), (k, v) = randn(2, 3, 1500, 8, head_dim), randn(2, 3, 1500, kv_heads, head_dim)

    def attention(*qkv):
        return flash_attn_func(*qkv, causal=causal, deterministic=True)

    first = reference.differentiate(attention, q, k, v, dout)
    for _ in range(20):
        again = reference.differentiate(attention, q, k, v, dout)
        assert [name for name in first if not torch.equal(again[name], first[name])] == []
