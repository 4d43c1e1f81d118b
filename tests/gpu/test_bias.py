"""fabattn.attention, where the sweep does not go: extremes, errors, operators and transforms."""

import math

import pytest
import torch
from torch.func import grad, vmap
from torch.utils.checkpoint import checkpoint

import bias_cases
import later_cases
import reference
from calls import assert_close, both_passes, needs_operators
from flash_attn import fabattn
from sweep import Sweep
from test_dtensor import needs_dtensor, on_ranks  # noqa: F401
from test_operators import Watcher


@pytest.fixture
def qkv(randn):
    return randn(4, 40, 4, 64), *randn(2, 4, 50, 2, 64)


def _plain(q, k, v, bias, mask=None):
    return reference.attention(q, k, v, bias=bias, mask=mask)[0]


@pytest.mark.usefixtures("_both_paths")
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=["fp16", "bf16"])
@pytest.mark.parametrize("shift", [-1e4, -1e9, torch.finfo(torch.float32).min])
def test_a_bias_that_lowers_whole_rows_leaves_results_finite(shift, dtype, randn, device):
    if dtype is torch.float16 and device.type == "cpu" and torch.__version__ < "2.2":
        pytest.skip("this torch has no fp16 matrix product on the CPU")
    q, k, v, dout = randn(4, 2, 200, 2, 64, dtype=dtype)
    bias = randn(2, 1, 200, 200, dtype=dtype).float()
    bias[0, :, 60:] = bias[1, :, ::3] = shift
    results = both_passes(fabattn.attention, (q, k, v, bias), dout)
    assert all(result.isfinite().all() for result in results)
    out, dq, q, dout = (t[:1, :60] for t in (*results[:2], q, dout))  # rows that are not lowered
    options = {"bias": bias[:1, :, :60]}
    reference.assert_accurate({"out": out, "dq": dq}, q, k[:1], v[:1], dout, **options)


@pytest.mark.usefixtures("_both_paths")
@pytest.mark.parametrize("hider", ["mask", "bias"])
def test_with_every_key_hidden_there_are_only_zeros(hider, qkv, device):
    bias = torch.full((40, 50), -math.inf if hider == "bias" else 1.0, device=device)
    mask = torch.tensor(False, device=device) if hider == "mask" else None
    leaves = [t.requires_grad_() for t in (*qkv, bias)]
    with reference.poisoned_allocations():
        out, lse = fabattn.attention(*leaves, mask, return_lse=True)
        gradients = torch.autograd.grad(out, leaves, torch.ones_like(out))
    assert lse.isneginf().all()
    assert not any(result.any() for result in (out, *gradients))


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("shape", [(), (50,), (4, 40, 1), (4, 1, 1, 50), (1, 4, 40, 50)], ids=str)
def test_the_gradient_has_the_shape_and_dtype_of_the_bias(shape, deterministic, qkv, randn):
    """Only through lse does a bias that is the same for every key have one."""
    bias = randn(*shape).double().requires_grad_()
    lse = fabattn.attention(*qkv, bias, deterministic=deterministic, return_lse=True)[1]
    exact = reference.attention(*(t.double() for t in qkv), bias=bias)[1]
    got, wanted = (torch.autograd.grad(result.sum(), bias)[0] for result in (lse, exact))
    torch.testing.assert_close(got, wanted, rtol=1e-2, atol=0)


def test_an_expanded_bias_has_a_gradient_for_each_entry(qkv, randn):
    tensors = (*qkv, randn(1, 1, 40, 50).expand(4, 4, -1, -1))
    wanted = both_passes(_plain, [t.double() for t in tensors], qkv[0].double())
    assert_close(both_passes(fabattn.attention, tensors, qkv[0]), wanted)


@pytest.mark.parametrize(("batch", "rows", "keys"), [(0, 3, 3), (2, 0, 3), (2, 3, 0)])
def test_a_bias_and_a_mask_over_no_scores(batch, rows, keys, randn):
    q, k, bias = randn(batch, rows, 2, 8), randn(batch, keys, 2, 8), randn(2, 1, keys)
    results = both_passes(
        lambda *tensors: fabattn.attention(*tensors, bias > 0), (q, k, k, bias), q
    )
    assert [t.shape for t in results] == [t.shape for t in (q, q, k, k, bias)]
    assert not any(t.any() for t in results)


def test_a_wrong_bias_or_mask_is_named(qkv, randn):
    bias = randn(4, 4, 40, 50)
    for arguments, message in (
        ({"bias": bias[:, :2]}, r"bias must broadcast to .* \(4, 4, 40, 50\); it is \(4, 2, 40,"),
        ({"bias": bias[None]}, "bias must broadcast to"),
        ({"mask": bias.mT > 0}, "mask must broadcast to"),
        ({"bias": bias > 0}, "not torch.bool: pass it as mask"),
        ({"mask": bias}, "mask must be torch.bool, not torch.bfloat16: pass it as bias"),
        ({"mask": bias.long()}, "mask must be torch.bool, not torch.int64: call bool"),
        ({"bias": 0.1}, "bias must be a tensor, not float"),
        ({"bias": bias[0, 0].to_sparse()}, "bias is a Tensor with the layout"),
        ({"mask": (bias > 0).to("meta")}, "mask is .*on meta"),
        ({"bias": bias.clone().requires_grad_(), "softcap": 5.0}, "softcap, bias has no gradient"),
    ):
        with pytest.raises(fabattn.ArgumentError, match=message):
            fabattn.attention(*qkv, **arguments)


@needs_operators
@pytest.mark.parametrize("feature", ["dbias", "mask", "bias_and_mask"])
def test_through_the_operators(feature, device):
    drawn = map(bias_cases.FEATURES[feature], range(100))
    small = [case for case in drawn if case.heads * case.q[0] * case.k[0] < 30_000]
    runnable = [case for case in small if device.type == "cpu" or later_cases.is_built(case)][:8]
    sweep = Sweep(device)
    with Watcher() as watcher:
        for case in runnable:
            sweep.run(case, [(None, None)])
    sweep.check()
    backward = {"bias_backward" if case.dbias else "backward" for case in runnable}
    assert {operator._opname for operator, _ in watcher.calls} >= {"forward", *backward}


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_with_a_bias_and_a_mask(reentrant, qkv, randn):
    mask, bias, gradients = randn(4, 1, 1, 50) > 0, randn(4, 40, 50), []

    def layer(*tensors):
        return fabattn.attention(*tensors, mask, dropout_p=0.3, deterministic=True)

    for run in (layer, lambda *tensors: checkpoint(layer, *tensors, use_reentrant=reentrant)):
        torch.manual_seed(5)
        leaves = [t.clone().requires_grad_() for t in (*qkv, bias)]
        run(*leaves).square().sum().backward()
        gradients.append([leaf.grad for leaf in leaves])
    torch.testing.assert_close(*gradients, rtol=0, atol=0)


def test_each_sample_has_its_own_gradient_of_the_bias(qkv, randn):
    def loss(q, k, v, bias, mask):
        return fabattn.attention(q, k, v, bias, mask).float().square().sum()

    bias, masks = randn(4, 40, 50), randn(4, 50) > 0
    got = vmap(grad(loss, (0, 3)), (0, 0, 0, None, 0))(*(t[:, None] for t in qkv), bias, masks)
    for b, mask in enumerate(masks):
        sample = [*(t[b : b + 1] for t in qkv), bias]
        wanted = both_passes(lambda *tensors, mask=mask: loss(*tensors, mask), sample, None)
        assert_close([t[b] for t in got], [wanted[1], wanted[4]])


@needs_dtensor
@pytest.mark.parametrize("span", [(1, 4), (4, 1), (1, 1), (4, 4)], ids=str)
def test_a_bias_and_a_mask_beside_sharded_operands(span, on_ranks, qkv, randn):  # noqa: F811
    bias, mask = randn(*span, 40, 50), randn(4, 1, 1, 50) > 0

    def attend(*tensors):
        return fabattn.attention(*tensors, mask)

    def run(rank):
        *operands, dout = (rank.place(t, 0, 2) for t in (*qkv, qkv[0]))
        results = both_passes(attend, [*operands, rank.place(bias, None, None)], dout)
        return [t.full_tensor() for t in results]

    for got in on_ranks(run, (2, 2)):
        assert_close(got, both_passes(attend, (*qkv, bias), qkv[0]))
