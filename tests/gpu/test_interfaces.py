"""FlashAttention-3's and -4's interfaces, where the sweep does not go: operators and transforms."""

import math

import pytest
import torch
from torch.func import grad, vmap

import later_cases
import reference
from calls import assert_close, both_passes, integers, needs_operators
from flash_attn import fabattn
from interfaces import fa3, fa4
from sweep import Sweep
from test_dtensor import needs_dtensor, on_ranks  # noqa: F401
from test_operators import Watcher
from test_wrappers import Plain


def _loss(q, k, v, sinks, **options):
    """Both results have a part in it."""
    out, lse = fa4.flash_attn_func(q, k, v, learnable_sink=sinks, return_lse=True, **options)
    return (out * q.detach()).sum(-1, dtype=torch.float32) + lse.mT.square()


@pytest.fixture
def operands(randn):
    return randn(4, 40, 4, 64), *randn(2, 4, 50, 2, 64), 3 + randn(4, dtype=torch.float32)


@needs_operators
@pytest.mark.parametrize("deterministic", [False, True])
def test_an_observed_call_has_the_gradients_of_sinks_and_lse(deterministic, operands, randn):
    def loss(*tensors):
        return _loss(*tensors, causal=True, deterministic=deterministic)

    weights = randn(4, 40, 4, dtype=torch.float32)
    with Watcher() as watcher:
        got = both_passes(loss, operands, weights)
    assert_close(got, both_passes(loss, operands, weights))
    assert [operator._opname for operator, _ in watcher.calls] == ["forward", "backward"]


@needs_operators
@pytest.mark.parametrize(
    "feature", ["seqused", "sinks", "chunk", "packed_append", "fp8_paged", "latent"]
)
def test_a_feature_through_the_operators(feature, device):
    drawn = [later_cases.FEATURES[feature](number) for number in range(60)]
    small = [c for c in drawn if 0 < c.heads * max(c.q) * max(c.k) < 10_000]
    runnable = [case for case in small if device.type == "cpu" or later_cases.is_built(case)][:6]
    if not runnable:
        pytest.skip("the library has no such kernels for this GPU")
    sweep = Sweep(device)
    with Watcher() as watcher:
        for case in runnable:
            sweep.run(case, [(None, None)])
    sweep.check()
    assert len(watcher.calls) >= len(runnable)


def test_each_sample_has_its_own_gradient_of_the_sinks(operands):
    *qkv, sinks = operands
    gradient = grad(lambda *tensors: _loss(*tensors).sum(), (0, 3))
    got = vmap(gradient, (0, 0, 0, None))(*(t[:, None] for t in qkv), sinks)
    for b in range(4):
        sample = [*(t[b : b + 1] for t in qkv), sinks]
        wanted = both_passes(lambda *tensors: _loss(*tensors).sum(), sample, None)
        assert_close([t[b] for t in got], [wanted[1], wanted[4]])


@needs_dtensor
def test_the_gradient_of_sinks_is_summed_over_a_sharded_batch(on_ranks, operands):  # noqa: F811
    def attend(q, k, v, sinks):
        return fa4.flash_attn_func(q, k, v, learnable_sink=sinks)[0]

    def run(rank):
        *qkv, dout = (rank.place(t, 0, 2) for t in (*operands[:3], operands[0]))
        results = both_passes(attend, [*qkv, rank.place(operands[3], None, 0)], dout)
        return [t.full_tensor() for t in results]

    for got in on_ranks(run, (2, 2)):
        assert_close(got, both_passes(attend, operands, operands[0]))


def test_lse_alone_has_a_gradient(operands):
    q, k, v, _ = operands
    got, wanted = (
        both_passes(lambda q, k, f=function: f(q, k, v.to(q.dtype))[1].sum(), tensors, None)
        for function, tensors in (
            (fa4.flash_attn_func, (q, k)),
            (reference.attention, (q.double(), k.double())),
        )
    )
    assert_close(got, wanted)


def test_lse_comes_only_if_it_is_wanted(operands):
    q, k, v, _ = operands
    for function in (fa4.flash_attn_func, fa4.flash_attn_varlen_func, fa4._flash_attn_fwd):
        assert function(q, k, v)[1] is None
        assert function(q.clone().requires_grad_(), k, v)[1].shape == (4, 4, 40)
    out, lse = fa3.flash_attn_func(q.requires_grad_(), k, v, return_attn_probs=True)
    assert (out.requires_grad, lse.requires_grad) == (True, False)


def test_without_keys_lse_is_the_sink(operands):
    q, k, v, sinks = operands
    out, lse = fa4.flash_attn_func(q, k[:, :0], v[:, :0], learnable_sink=sinks.requires_grad_())
    assert not out.any()
    torch.testing.assert_close(lse, sinks[:, None].expand_as(lse))
    torch.testing.assert_close(
        torch.autograd.grad(lse.sum(), sinks)[0], torch.full_like(sinks, 160)
    )
    assert fa4.flash_attn_func(q, k[:, :0], v[:, :0], return_lse=True)[1].isneginf().all()


def test_a_callers_strided_results_are_filled(operands):
    q, k, v, _ = operands
    wanted = fa4.flash_attn_func(q, k, v, return_lse=True)
    outs, lse = q.new_zeros(2, 4, 4, 40, 64).transpose(2, 3), torch.zeros_like(wanted[1])
    fa4._flash_attn_fwd(q, k, v, out=outs[0], lse=lse)
    returned = torch.ops.flash_attn_3.fwd(q, k, v, out=outs[1])[0]
    assert_close((*outs, lse), (wanted[0], *wanted))
    assert returned.data_ptr() == outs[1].data_ptr()


def test_packed_heads_of_either_form(randn):
    qkv, dout = randn(2, 30, 6, 64), randn(2, 30, 2, 64)
    for packed, apart in (
        (lambda x: fa3.flash_attn_qkvpacked_func(x.unflatten(2, (3, 2))), [2, 2, 2]),
        (lambda x: fa3.flash_attn_qkvpacked_func(x, num_heads_q=4)[:, :, :2], [4, 1, 1]),
    ):
        wanted = both_passes(
            lambda x, apart=apart: reference.attention(*x.split(apart, 2))[0][:, :, :2],
            [qkv.double()], dout.double(),
        )  # fmt: skip
        assert_close(both_passes(packed, [qkv], dout), wanted)


def test_parts_of_the_keys_combine_into_the_whole(operands):
    q, k, v, _ = operands
    parts = [
        fa3.flash_attn_func(q, k[:, keys], v[:, keys], return_attn_probs=True)
        for keys in (slice(20), slice(0), slice(20, None))
    ]
    outs, lses = (torch.stack(results).float() for results in zip(*parts))
    outs[1] = math.nan
    exact, lse, _ = reference.attention(q.double(), k.double(), v.double())
    for combine in (fa3.flash_attn_combine, torch.ops.flash_attn_3.fwd_combine):
        got = combine(outs, lses.mT, None, q.dtype)
        assert got[0].dtype == q.dtype
        assert_close(got, (exact, lse.mT))


def test_the_operators_as_xformers_calls_them(randn, device):
    """Its max_seqlen_k bounds the keys in use, not their room, and its lse has a batch of one."""
    (q, dout), (k, v) = randn(2, 24, 2, 64), randn(2, 900, 2, 64)
    offsets, used = [[0, 3, 4, 24], [0, 300, 600, 900]], [30, 2, 125]
    lengths = dict(zip(("cu_seqlens_q", "cu_seqlens_k"), integers(offsets, device)))
    lengths.update(seqused_k=integers(used, device), max_seqlen_q=20, max_seqlen_k=max(used))
    out, lse, _, _ = torch.ops.flash_attn_3.fwd(q, k, v, **lengths)
    gradients = [torch.zeros_like(t) for t in (q, k, v)]
    torch.ops.flash_attn_3.bwd(dout, q, k, v, out, lse[None], *gradients, **lengths)

    def exact(q, k, v):
        parts = zip(q.tensor_split(offsets[0][1:-1]), k.split(300), v.split(300), used)
        outs = [reference.attention(q[None], k[None, :n], v[None, :n])[0] for q, k, v, n in parts]
        return torch.cat(outs, 1)[0]

    wanted = both_passes(exact, [t.double() for t in (q, k, v)], dout.double())
    assert_close([out, *gradients], wanted)


def test_keys_with_lengths_may_overlap_and_start_in_any_order(randn, device):
    """As with xformers' BlockDiagonalGappyKeysMask."""
    q, (k, v) = randn(4, 2, 64), randn(2, 900, 2, 64)
    starts, used = [600, 0, 0, 100], [300, 150, 20, 333]
    cu_q, cu_k = integers([list(range(5)), [*starts, 900]], device)
    out = fa3.flash_attn_varlen_func(
        q, k, v, cu_q, cu_k, 1, max(used), seqused_k=integers(used, device)
    )
    for i, (start, count) in enumerate(zip(starts, used)):
        operands = q[None, i : i + 1], *(t[None, start : start + count] for t in (k, v))
        assert_close([out[i]], [reference.attention(*(t.double() for t in operands))[0][0, 0]])


@pytest.mark.parametrize(("heads", "room"), [(4, 2), (4, 512), (64, 512)])
def test_a_batch_padded_with_lengths_and_pages_of_minus_one(heads, room, randn, device):
    """As transformers decodes under a CUDA graph. Page -1 is memory that is not the cache's."""
    q, (k, v), memory = randn(3, 1, heads, 64), randn(2, 3, 1, 1, 64), randn(2, 3, 32, 1, 64)
    table = torch.full((3, room), -1, dtype=torch.int32, device=device)
    table[1, :2] = integers([1, 0], device)
    wanted = memory.clone()
    wanted[:, 1, 8] = torch.stack([k[1, 0], v[1, 0]])
    out = fa3.flash_attn_with_kvcache(
        q, *memory[:, 1:], k, v, cache_seqlens=integers([-1, 40, -1], device), page_table=table
    )
    assert torch.equal(memory, wanted)
    assert not out[::2].any()
    keys, values = wanted[:, [2, 1]].flatten(1, 2)[:, None, :41].double()
    assert_close([out[1]], [reference.attention(q[1:2].double(), keys, values)[0][0]])


def test_older_names_of_the_private_options(operands):
    q, k, v, _ = operands
    results = {name: torch.empty_like(t) for name, t in zip(("dq", "dk", "dv"), operands)}
    out, lse, _, _ = fa3._flash_attn_forward(q, k, v, causal=True, window_size=(9, -1))
    fa3._flash_attn_backward(q, q, k, v, out, lse, **results, causal=True, window_size=(9, -1))
    reference.assert_accurate({**results, "out": out}, q, k, v, q, causal=True, window=(9, -1))


@pytest.mark.parametrize("observed", [False, pytest.param(True, marks=needs_operators)])
def test_a_page_table_or_a_chunk_has_no_backward(observed, operands, device):
    q, k, v, _ = (t.as_subclass(Plain) if observed else t for t in operands)
    q.requires_grad_()
    table = integers([[0], [1], [2], [3]], device)
    for cause, call in (
        ("attention_chunk", lambda: fa3.flash_attn_func(q, k, v, attention_chunk=16)),
        ("block_table", lambda: fa4.flash_attn_varlen_func(q, k, v, page_table=table)[0]),
    ):
        out = call()
        with pytest.raises(fabattn.ArgumentError, match=f"{cause} has no backward"):
            out.sum().backward()
