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
REDUCTIONS = ["mean", "sum"]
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


def exact_reduced(logits, labels, dloss, reduction, **options):
    """Also returns each row's share of `dloss`."""
    divisor = (labels != -100).sum() if reduction == "mean" else 1
    dlosses = (dloss.double() / divisor).expand(len(labels))
    losses, z_losses, dlogits = exact(logits, labels, dlosses, **options)
    return (losses.sum() / divisor, z_losses.sum() / divisor, dlogits), dlosses


def reduced(logits, labels, reduction, **options):
    return CrossEntropyLoss(reduction=reduction, return_z_loss=True, **options)(logits, labels)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("rows", [3, 33, 256, 1283])
@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_reduced_losses_and_gradients(dtype, reduction, rows, in_place, randn):
    logits, labels, dlosses = inputs(randn, rows, 301, dtype)
    logits /= 4  # or among so many rows, some label's probability would cancel its target
    labels[4::5] = -100
    want, shares = exact_reduced(logits, labels, dlosses[0], reduction, **EVERYTHING)
    options = {"reduction": reduction, "inplace_backward": in_place, **EVERYTHING}
    assert_agree(fused(logits, labels, dlosses[0], reduced, **options), want, shares, 0.1 / 301)


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_a_million_rows_add_up_accurately_and_to_the_same_bits(reduction, randn):
    """The rows are alike, so the errors of a sum in float32 would not cancel."""
    logits = randn(1, 3, dtype=torch.float32).repeat(2**20 + 77, 1)
    labels = torch.zeros(len(logits), dtype=torch.int64, device=logits.device)
    labels[::7] = -100
    rows = torch.stack(cross_entropy_loss(logits, labels, lse_square_scale=0.1)).double()
    want = rows.sum(1) / ((labels == 0).sum() if reduction == "mean" else 1)
    got, again = (
        torch.stack(reduced(logits, labels, reduction, lse_square_scale=0.1)) for _ in range(2)
    )
    torch.testing.assert_close(got.double(), want, rtol=2.0**-22, atol=0)
    assert torch.equal(got, again)


@pytest.mark.parametrize("rows", [0, 5])
@pytest.mark.parametrize(("reduction", "want"), [("mean", torch.nan), ("sum", 0.0)])
def test_a_reduction_of_no_kept_row(reduction, want, rows, randn):
    logits, labels, dlosses = inputs(randn, 5, 300)
    logits, labels = logits[:rows], labels.fill_(-100)[:rows]
    *losses, dlogits = fused(logits, labels, dlosses[0], reduced, reduction=reduction, **EVERYTHING)
    for loss in losses:
        torch.testing.assert_close(loss, dlosses.new_tensor(want), rtol=0, atol=0, equal_nan=True)
    assert torch.equal(dlogits, torch.zeros_like(logits))


def test_a_label_that_is_no_class_counts_towards_the_mean(randn):
    logits, labels, _ = inputs(randn, 6, 300)
    labels[2], labels[3] = -1, 300
    want = cross_entropy_loss(logits, labels)[0].sum() / 5
    torch.testing.assert_close(CrossEntropyLoss()(logits, labels), want)


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_reduced_losses_can_be_scaled_in_place(reduction, randn):
    def scaled(logits, labels):
        loss, z_loss = reduced(logits, labels, reduction, **EVERYTHING)
        loss /= 8
        z_loss /= 8
        return 1024 * loss, 1024 * z_loss

    logits, labels, dlosses = inputs(randn, 9, 300)
    got = fused(logits, labels, dlosses[0], scaled)
    want, shares = exact_reduced(logits, labels, 128 * dlosses[0], reduction, **EVERYTHING)
    assert_agree((got[0] / 128, got[1] / 128, got[2]), want, shares, 0.1 / 300)


def test_a_reduction_takes_a_precomputed_lse(randn):
    logits, labels, _ = inputs(randn, 5, 300)
    lse, module = logits.float().logsumexp(1) + 1, CrossEntropyLoss()
    torch.testing.assert_close(module(logits, labels, lse), module(logits, labels) + 1)


def test_a_cuda_graph_follows_changing_labels(randn):
    logits, labels, dlosses = inputs(randn, 40, 3000)

    def step():
        return fused(logits, labels, dlosses[0], reduced, reduction="mean", **EVERYTHING)

    step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        got = step()
    for ignored in (0, 7, 30):
        logits.copy_(randn(*logits.shape))
        labels[:ignored] = -100
        graph.replay()
        want, shares = exact_reduced(logits, labels, dlosses[0], "mean", **EVERYTHING)
        assert_agree(got, want, shares, 0.1 / 3000)


@needs_dtensor
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_the_module_reduces_what_ranks_share(reduction, on_ranks, randn):  # noqa: F811
    logits, labels, dlosses = inputs(randn, 9, RANKS * 1001)

    def run(_rank):
        shard = logits.chunk(RANKS, 1)[dist.get_rank()]
        options = {"reduction": reduction, "process_group": dist.group.WORLD, **EVERYTHING}
        alone = CrossEntropyLoss(**options)(shard, labels)
        return *fused(shard, labels, dlosses[0], reduced, **options), alone

    results = on_ranks(run)
    dlogits = torch.cat([result[2] for result in results], 1)
    want, shares = exact_reduced(logits, labels, dlosses[0], reduction, **EVERYTHING)
    for loss, z_loss, _, alone in results:
        assert_agree((loss, z_loss, dlogits), want, shares, 0.1 / logits.shape[1])
        assert torch.equal(alone, loss)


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


@pytest.mark.skipif(torch.__version__ < "2.4", reason="as for the attention operators")
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("return_z_loss", [False, True])
def test_the_module_compiles_into_one_graph(return_z_loss, dynamic, randn):
    logits, labels, _ = inputs(randn, 5, 300)
    module = CrossEntropyLoss(return_z_loss=return_z_loss, **EVERYTHING)

    def step(function):
        results = function(logits.requires_grad_(), labels)
        return results, torch.autograd.grad(results[0] if return_z_loss else results, logits)

    torch.compiler.reset()
    compiled = torch.compile(module, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    torch.testing.assert_close(step(compiled), step(module), rtol=0, atol=0)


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
