"""Living inside torch: compilation, graphs, streams, threads, generators and autocast."""

import concurrent.futures

import pytest
import torch
import torch._inductor.config
from torch.utils.checkpoint import checkpoint

import reference
import traced
from calls import assert_close, both_passes
from flash_attn import (
    _selftest,
    fabattn,
    flash_attn_func,
    flash_attn_qkvpacked_func,
    flash_attn_varlen_func,
    flash_attn_varlen_qkvpacked_func,
    flash_attn_with_kvcache,
)


def step(qkv, **options):
    """One forward and backward pass, with reproducible bits."""
    qkv = qkv.detach().requires_grad_()
    out = flash_attn_qkvpacked_func(qkv, causal=True, deterministic=True, **options)
    return out.detach(), torch.autograd.grad(out, qkv, out.detach())[0]


def assert_same(got, wanted):
    torch.testing.assert_close(got, wanted, rtol=0, atol=0)


@pytest.mark.usefixtures("device")
def test_selftest(capsys):
    assert _selftest.main([]) == 0, capsys.readouterr().out


@pytest.mark.parametrize("function", traced.FUNCTIONS)
def test_compiles_as_one_graph(function, randn):
    with torch._inductor.config.patch(fallback_random=True, compile_threads=1):
        traced.assert_compiles(function, randn, "inductor")


@pytest.mark.usefixtures("_both_paths")
def test_a_cuda_graph_replays_training_with_fresh_dropout(randn):
    qkv, graph = randn(2, 300, 3, 4, 64), torch.cuda.CUDAGraph()
    step(qkv, dropout_p=0.2)
    with torch.cuda.graph(graph):
        plain, dropped = step(qkv), step(qkv, dropout_p=0.2)
    for _ in range(2):
        qkv.copy_(randn(*qkv.shape))
        state = torch.cuda.get_rng_state()
        graph.replay()
        torch.cuda.set_rng_state(state)
        assert_same((plain, dropped), (step(qkv), step(qkv, dropout_p=0.2)))
    previous = dropped[0].clone()
    graph.replay()
    assert not torch.equal(dropped[0], previous)


@pytest.mark.usefixtures("_both_paths")
def test_a_cuda_graph_decodes_as_the_cache_grows(randn, device):
    q, new, caches = randn(2, 1, 8, 128), randn(2, 2, 1, 2, 128), randn(2, 2, 3000, 2, 128)
    lengths = torch.tensor([5, 2000], dtype=torch.int32, device=device)
    eager_caches, graph = caches.clone(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = flash_attn_with_kvcache(q, *caches, *new, cache_seqlens=lengths)
    for _ in range(3):
        graph.replay()
        wanted = flash_attn_with_kvcache(q, *eager_caches, *new, cache_seqlens=lengths)
        assert_same((out, caches), (wanted, eager_caches))
        lengths += 300


@pytest.mark.usefixtures("_both_paths")
@pytest.mark.parametrize("queries", [1, 12])
@pytest.mark.parametrize("head_dim", [64, 128])
def test_a_cuda_graph_follows_changing_lengths_and_pages(head_dim, queries, randn, device):
    """The scheduler cuts no sequence, one, or some. In between, lengths that are alike go round it.

    The table has room for so many keys that the host leaves the choice to the device.
    """
    q, caches = randn(4, queries, 8, head_dim), randn(2, 4 * 512, 16, 2, head_dim)
    lengths = torch.full((4,), queries, dtype=torch.int32, device=device)
    table = torch.zeros(4, 2**15, dtype=torch.int32, device=device)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = flash_attn_with_kvcache(q, *caches, cache_seqlens=lengths, block_table=table)
    for used in (
        [100, 20, 100, 100], [17, 8192, 300, 1], [100] * 4, [7700, 8181, 7219, 7700],
        [7700, 7700, 7218, 7700], [5000, 33, 8000, 2500], [8192] * 4,
    ):  # fmt: skip
        lengths.copy_(torch.tensor(used))
        table[:, :512] = torch.randperm(4 * 512).view(4, 512)
        out.fill_(torch.nan)
        graph.replay()
        for b, length in enumerate(used):
            k, v = caches[:, table[b, :512]].flatten(1, 2)[:, None, :length].double()
            assert_close([out[b]], [reference.attention(q[b : b + 1].double(), k, v)[0][0]])


@pytest.mark.usefixtures("_both_paths")
@pytest.mark.parametrize("queries", [1, 12])
def test_the_pages_of_a_batchs_padding_are_not_followed(queries, randn, device):
    """A graph's batch is padded with whatever its buffers last held."""
    q, caches = randn(2 * queries, 8, 128), randn(2, 64, 16, 2, 128)
    table = torch.full((4, 2**15), 2**20, dtype=torch.int32, device=device)
    table[:2, :32] = torch.randperm(64).view(2, 32)
    cu_q = table.new_tensor([0, queries, 2 * queries, 0, queries])
    cu_k = table.new_tensor([0, 500, 800, 0, 400])
    out = flash_attn_varlen_func(q, *caches, cu_q, cu_k, queries, 2**19, block_table=table)
    for b, length in enumerate((500, 300)):
        rows = slice(b * queries, (b + 1) * queries)
        k, v = caches[:, table[b, :32]].flatten(1, 2)[:, None, :length].double()
        assert_close([out[rows]], [reference.attention(q[None, rows].double(), k, v)[0][0]])


@pytest.mark.usefixtures("_both_paths")
@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("length", [640, 601])  # read in place, and copied
def test_a_cuda_graph_follows_a_changing_bias_and_mask(length, deterministic, randn):
    (*qkv, dout), bias = randn(4, 2, length, 4, 64), randn(4, length, length)
    mask, graph = randn(2, 1, length, length) > 0, torch.cuda.CUDAGraph()

    def attend(*tensors):
        return fabattn.attention(*tensors, mask, deterministic=deterministic)

    both_passes(attend, (*qkv, bias), dout)
    with torch.cuda.graph(graph):
        out, dq, dk, dv, _ = both_passes(attend, (*qkv, bias), dout)
    for _ in range(3):
        blocks = (randn(2, 1, 5, 5) > 0).repeat_interleave(128, 2).repeat_interleave(128, 3)
        mask.copy_(blocks[..., :length, :length])
        bias.copy_(randn(*bias.shape))
        graph.replay()
        results = {"out": out, "dq": dq, "dk": dk, "dv": dv}
        reference.assert_accurate(results, *qkv, dout, bias=bias, mask=mask)


def test_a_bias_or_a_mask_on_the_host_is_refused(randn):
    q, bias = randn(1, 16, 2, 64), torch.zeros(16, 16)
    for name, tensor in (("bias", bias), ("mask", bias == 0)):
        with pytest.raises(fabattn.ArgumentError, match=f"{name} is on cpu, but q is on cuda"):
            fabattn.attention(q, q, q, **{name: tensor})


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_replays_dropout(reentrant, randn):
    def layer(x):
        return flash_attn_qkvpacked_func(x, dropout_p=0.3, deterministic=True)

    qkv, gradients = randn(2, 150, 3, 2, 64), []
    for run in (layer, lambda x: checkpoint(layer, x, use_reentrant=reentrant)):
        torch.manual_seed(5)
        leaf = qkv.clone().requires_grad_()
        run(leaf).square().sum().backward()
        gradients.append(leaf.grad)
    assert_same(*gradients)


def test_dropout_drops_its_share_independently(randn):
    qkv = randn(2, 512, 3, 4, 64)
    first, second = (
        flash_attn_qkvpacked_func(qkv, 0.25, return_attn_probs=True)[2].signbit().float()
        for _ in range(2)
    )
    assert abs(first.mean() - 0.25) < 2e-3  # about 7 standard deviations
    shifts = [(0, 1), (1, 1), *((dim, by) for dim in (2, 3) for by in (1, 2, 8, 16, 64, 128))]
    others = {f"dim {dim} by {by}": first.roll(by, dim) for dim, by in shifts}
    for name, other in {"the next call": second, **others}.items():
        assert abs((first * other).mean() - 0.25**2) < 2e-3, f"correlated with {name}"


@pytest.mark.usefixtures("_both_paths")
def test_nothing_waits_for_the_gpu(randn, device):
    qkv, caches = randn(2, 200, 3, 2, 64).requires_grad_(), randn(2, 2, 900, 2, 64)
    offsets = torch.tensor([0, 150, 400], dtype=torch.int32, device=device)

    def calls():
        step(qkv, dropout_p=0.1)
        step(qkv[..., :60])
        out = flash_attn_varlen_qkvpacked_func(qkv.flatten(0, 1), offsets, offsets.diff().max())
        torch.autograd.grad(out, qkv, out)
        q, k, v = qkv[:, :1].unbind(2)
        flash_attn_with_kvcache(q, *caches, k, v, cache_seqlens=800)

    calls()  # loading a kernel may wait
    torch.cuda.synchronize()
    blocker = torch.cuda.Event()
    torch.cuda._sleep(10**9)  # clock cycles
    blocker.record()
    calls()
    assert not blocker.query()


def test_threads_use_their_own_streams(randn):
    inputs = [randn(2, 200 + 50 * n, 3, 4, 64) for n in range(4)]
    wanted = [step(qkv) for qkv in inputs]
    torch.cuda.synchronize()

    def work(qkv):
        with torch.cuda.stream(torch.cuda.Stream()):
            late = torch.zeros_like(qkv)
            torch.cuda._sleep(10**7)  # a kernel on another stream would read the zeros
            late.copy_(qkv)
            return [step(late) for _ in range(20)]

    with concurrent.futures.ThreadPoolExecutor(len(inputs)) as pool:
        results = list(pool.map(work, inputs))
    torch.cuda.synchronize()
    assert_same(results, [[result] * 20 for result in wanted])


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_work_runs_on_the_tensors_device(randn):
    qkv = randn(2, 200, 3, 4, 64)
    q, k, v = qkv.to("cuda:1").unbind(2)
    reference.assert_accurate({"out": flash_attn_func(q, k, v)}, q, k, v, q)
    assert torch.cuda.current_device() == 0


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_casts_fp32(dtype, randn):
    qkv = randn(2, 70, 3, 2, 64, dtype=torch.float32)
    with torch.autocast("cuda", dtype):
        out, gradient = step(qkv)
    wanted = step(qkv.to(dtype))
    assert_same((out, gradient), (wanted[0], wanted[1].float()))
