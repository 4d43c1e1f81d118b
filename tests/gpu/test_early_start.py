"""A call may start up while the kernel before it still runs, and must then wait for its inputs."""

import pytest
import torch

import calls
from flash_attn import flash_attn_with_kvcache

triton = pytest.importorskip("triton", minversion="3.4")
tl = triton.language
pytestmark = pytest.mark.skipif(
    not torch.cuda.is_available() or torch.cuda.get_device_capability() < (9, 0),
    reason="programmatic dependent launch needs SM 9.0",
)

DELAY_NS = 10_000_000  # far more than the host needs for a call


@triton.jit
def copy_late(to, source, count, delay):
    tl.extra.cuda.gdc_launch_dependents()
    end = tl.extra.cuda.globaltimer() + delay
    while tl.extra.cuda.globaltimer() < end:
        pass
    for first in range(0, count, 1024):
        index = first + tl.arange(0, 1024)
        tl.store(to + index, tl.load(source + index, index < count), index < count)


def written_late(tensor):
    late = torch.zeros_like(tensor)
    copy_late[(1,)](late, tensor, tensor.numel(), DELAY_NS)
    return late


@pytest.mark.usefixtures("_both_paths")
@pytest.mark.parametrize("entry", ["flash_attn_func", "varlen_fwd", "varlen_bwd", "paged_cache"])
def test_an_input_that_is_still_being_written(entry, randn):
    arguments = calls.ENTRIES[entry][1](randn)
    arguments["alibi_slopes"] = None  # which would take the call off the SM 9.0 kernels
    wanted = calls.effects(entry, arguments)
    for name in calls.tensor_names(arguments):
        if arguments[name].is_cuda:
            calls.assert_close(calls.effects(entry, arguments, {name: written_late}), wanted)


@pytest.mark.parametrize("queries", [1, 12])
@pytest.mark.parametrize("used", [[900] * 4, [900, 20, 3000, 900]], ids=["alike", "ragged"])
def test_lengths_that_are_compared_before_the_scheduler_ends(used, queries, randn, device):
    q, k, v = randn(4, queries, 8, 128), *randn(2, 1, 256, 2, 128)
    table = torch.zeros(4, 2048, dtype=torch.int32, device=device)
    tensors = {"q": q, "k_cache": k, "v_cache": v, "cache_seqlens": table.new_tensor(used)}
    wanted = flash_attn_with_kvcache(**tensors, block_table=table)
    for name, tensor in tensors.items():
        late = {**tensors, name: written_late(tensor)}
        assert torch.equal(flash_attn_with_kvcache(**late, block_table=table), wanted), name
