"""The fused cross-entropy against torch's in float64."""

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F

from flash_attn.fabattn import ArgumentError
from flash_attn.losses.cross_entropy import CrossEntropyLoss
from flash_attn.ops.triton.cross_entropy import cross_entropy_loss
from test_dtensor import RANKS, needs_dtensor, on_ranks  # noqa: F401

DTYPES = [torch.float16, torch.bfloat16, torch.float32]
EVERYTHING = {"label_smoothing": 0.1, "logit_scale": 0.7, "lse_square_scale": 0.01}


def inputs(randn, rows, classes, dtype=torch.bfloat16):
    """The first label is the first class, the second is ignored, and the last is the last class."""
    logits = 4 * randn(rows, classes, dtype=dtype)
    labels = torch.linspace(0, classes - 1, rows).round().long().to(logits.device)
    labels[1] = -100
    return logits, labels, 100 * randn(rows, dtype=torch.float32)


def exact(logits, labels, dlosses, label_smoothing=0.0, logit_scale=1.0, lse_square_scale=0.0):
    logits = logits.detach().double().requires_grad_()
    scaled = logits * logit_scale
    z_losses = lse_square_scale * scaled.logsumexp(1).square() * (labels != -100)
    losses = F.cross_entropy(scaled, labels, reduction="none", label_smoothing=label_smoothing)
    losses = losses + z_losses
    return (
        losses.detach(),
        z_losses.detach(),
        *torch.autograd.grad(losses, logits, dlosses.double()),
    )


def fused(logits, labels, dlosses, function=cross_entropy_loss, **options):
    logits = logits.detach().requires_grad_()
    losses, z_losses = function(logits, labels, **options)
    assert not z_losses.requires_grad
    return losses.detach(), z_losses, *torch.autograd.grad(losses, logits, dlosses)


def assert_agree(got, want, dlosses, share=0.0):
    """A gradient may be off by its own rounding, and by float32's in a probability that cancels.

    That is one near 1, or near the `share` that smoothing gives each class.
    """
    for ours, theirs in zip(got[:2], want[:2]):
        assert ours.dtype == torch.float32
        torch.testing.assert_close(ours.double(), theirs, rtol=1e-5, atol=1e-5)
    bound = (torch.finfo(got[2].dtype).eps / 2 + 2e-5) * want[2].abs() + 2.0**-24
    largest = want[2].abs().amax(1, keepdim=True)
    bound += (
        4e-6 * dlosses.abs()[:, None] * torch.where(want[2].abs() == largest, 1.0, 1e-4 + share)
    )
    assert ((got[2].double() - want[2]).abs() <= bound).all()


@pytest.mark.parametrize("options", [{}, EVERYTHING], ids=["plain", "everything"])
@pytest.mark.parametrize("classes", [1, 7, 2048, 16385, 50257])
@pytest.mark.parametrize("dtype", DTYPES)
def test_losses_and_gradients(dtype, classes, options, randn):
    logits, labels, dlosses = inputs(randn, 9, classes, dtype)
    kept = logits.clone()
    apart = fused(logits, labels, dlosses, **options)
    share = options.get("label_smoothing", 0.0) / classes
    assert_agree(apart, exact(logits, labels, dlosses, **options), dlosses, share)
    assert torch.equal(logits, kept)
    in_place = fused(logits, labels, dlosses, inplace_backward=True, **options)
    assert in_place[2].data_ptr() == logits.data_ptr()
    assert torch.equal(in_place[2], apart[2])


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(
    "view",
    [lambda x: x[:, 3:-2], lambda x: x[:, ::2], lambda x: x[:1].expand(9, -1), lambda x: x.T[:9]],
    ids=["columns", "gaps", "expanded", "transposed"],
)
def test_any_layout(view, in_place, randn):
    whole = randn(9, 4099)
    logits, kept = view(whole), whole.clone()
    _, labels, dlosses = inputs(randn, *logits.shape)
    want = exact(logits, labels, dlosses)
    labels = labels.int().repeat_interleave(2)[::2]
    assert_agree(fused(logits, labels, dlosses, inplace_backward=in_place), want, dlosses)
    assert torch.equal(whole[:, :3], kept[:, :3])
    assert torch.equal(whole[:, -2:], kept[:, -2:])


def test_masked_classes_and_unread_rows(randn):
    logits, labels, dlosses = inputs(randn, 4, 20000)
    logits[:, 1:6000] = -torch.inf
    want = exact(logits, labels, dlosses)
    logits[1] = torch.nan
    for label in (-100, -1, 20000):
        labels[1] = label
        assert_agree(fused(logits, labels, dlosses), want, dlosses)
    logits[2, 77] = torch.nan
    assert cross_entropy_loss(logits, labels)[0].isnan().tolist() == [False, False, True, False]


def test_a_huge_logit_takes_all(randn):
    logits, labels, dlosses = inputs(randn, 3, 999, torch.float32)
    logits[:, 0] = 3e20
    losses, _, dlogits = fused(logits, labels, dlosses, logit_scale=0.7)
    assert losses[0] == 0
    assert not dlogits[0].any()
    assert dlogits[2, 0] == -dlogits[2, -1] == dlosses[2] * 0.7


def test_a_precomputed_lse_is_used_unless_scaled_or_smoothed(randn):
    logits, labels, _ = inputs(randn, 5, 300)
    lse = logits.float().logsumexp(1) + 1
    for options, excess in (({}, 1), ({"logit_scale": 2.0}, 0), ({"label_smoothing": 0.1}, 0)):
        want = cross_entropy_loss(logits, labels, **options)[0] + excess * (labels >= 0)
        torch.testing.assert_close(cross_entropy_loss(logits, labels, lse, **options)[0], want)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_the_module_reduces_as_torch_does(reduction, randn):
    logits, labels, _ = inputs(randn, 6, 300, torch.float32)
    options = {"ignore_index": 0, "reduction": reduction, "label_smoothing": 0.2}
    logits, labels = logits.requires_grad_(), labels.clamp(min=0)
    want = torch.nn.CrossEntropyLoss(**options)(logits, labels)
    got = CrossEntropyLoss(**options)(logits, labels)
    torch.testing.assert_close(got, want)
    got *= 2
    gradients = (torch.autograd.grad(loss.sum(), logits)[0] for loss in (got, 2 * want))
    torch.testing.assert_close(*gradients)
    loss, z_loss = CrossEntropyLoss(**options, lse_square_scale=0.1, return_z_loss=True)(
        logits, labels
    )
    torch.testing.assert_close(loss - z_loss, want)


@needs_dtensor
def test_ranks_share_the_classes(on_ranks, randn):  # noqa: F811
    logits, labels, dlosses = inputs(randn, 9, RANKS * 1001)

    def run(_rank):
        shard = logits.chunk(RANKS, 1)[dist.get_rank()]
        return fused(shard, labels, dlosses, process_group=dist.group.WORLD, **EVERYTHING)

    results = on_ranks(run)
    dlogits = torch.cat([result[2] for result in results], 1)
    for result in results:
        assert_agree((*result[:2], dlogits), exact(logits, labels, dlosses, **EVERYTHING), dlosses)


@pytest.mark.skipif(torch.__version__ < "2.4", reason="as for the attention operators")
def test_it_compiles_into_one_graph(randn):
    logits, labels, dlosses = inputs(randn, 5, 300)
    compiled = torch.compile(cross_entropy_loss, fullgraph=True, backend="aot_eager")
    got = fused(logits, labels, dlosses, compiled, inplace_backward=True, **EVERYTHING)
    assert_agree(got, exact(logits, labels, dlosses, **EVERYTHING), dlosses)


def test_what_cannot_be_right_is_refused(randn):
    logits, labels, _ = inputs(randn, 5, 300)
    for arguments, cause in (
        ((logits[None], labels), "logits must be"),
        ((logits.double(), labels), "logits must be"),
        ((logits, labels.float()), "class indices"),
        ((logits, labels[1:]), r"labels must be \(5,\)"),
        ((logits, labels.to("meta")), "not .* on meta"),
    ):
        with pytest.raises(ArgumentError, match=cause):
            cross_entropy_loss(*arguments)
    assert cross_entropy_loss(logits[:0], labels[:0])[0].shape == (0,)
    loss = CrossEntropyLoss(inplace_backward=True)(logits.requires_grad_(), labels)
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.grad(loss, logits, create_graph=True)
    loss.backward(retain_graph=True)
    with pytest.raises(RuntimeError, match="runs only once"):
        loss.backward()
