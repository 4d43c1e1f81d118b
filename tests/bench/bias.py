"""Times fabattn.attention with a bias or a mask, beside SDPA with the same as an additive bias."""

import functools
from typing import NamedTuple

import torch
from torch.nn.functional import scaled_dot_product_attention

import models
import timing
from flash_attn import fabattn
from timing import randn

TOKENS, WIDTH = 16384, 2048  # of every row: batch * length, and heads * head_dim
HIDDEN = -65504.0  # what the peers add for a hidden key; with -inf, cuDNN can give NaN


def _scattered(shape):
    return torch.rand(shape, device=timing.DEVICE) < 0.5


def _spread(blocks, shape):
    size = shape[-1] // blocks.shape[-1]
    return blocks.repeat_interleave(size, -2).repeat_interleave(size, -1).expand(shape).contiguous()


def _blocks(size, shape):
    """Each block of queries sees a quarter of the blocks of keys."""
    count = shape[-1] // size
    ranks = torch.rand(*shape[:2], count, count, device=timing.DEVICE).argsort(-1)
    return _spread(ranks < count // 4, shape)


def _documents(shape):
    return _spread(torch.eye(4, dtype=torch.bool, device=timing.DEVICE), shape)


# Each makes a bias or a mask of a shape.
KINDS = {
    "bias": lambda shape: randn(*shape),
    "dbias": lambda shape: randn(*shape),
    "mask-random": _scattered,
    "mask-blocks128": functools.partial(_blocks, 128),
    "mask-blocks256": functools.partial(_blocks, 256),
    "mask-documents": _documents,
}


class Row(NamedTuple):
    kind: str
    span: str  # the tensor's first two dimensions: B or 1, and H or 1
    head_dim: int
    length: int


ROWS = [
    Row("bias", "1H", 64, 512),
    Row("bias", "1H", 64, 2048),
    Row("bias", "BH", 64, 1024),
    Row("bias", "1H", 128, 4096),
    Row("bias", "B1", 128, 8192),
    Row("bias", "BH", 128, 2048),
    Row("bias", "1H", 256, 4096),
    Row("mask-random", "B1", 128, 4096),
    Row("mask-blocks128", "B1", 64, 4096),
    Row("mask-blocks128", "B1", 128, 8192),
    Row("mask-blocks256", "1H", 128, 4096),
    Row("mask-documents", "B1", 128, 4096),
    Row("mask-documents", "11", 256, 8192),
    Row("dbias", "1H", 64, 1024),
    Row("dbias", "BH", 128, 2048),
]


def _sdpa(q, k, v, bias):
    heads_first = (t.transpose(1, 2) for t in (q, k, v))
    return scaled_dot_product_attention(*heads_first, attn_mask=bias).transpose(1, 2)


def _entrants(row):
    """Our function and the peers', each with its tensors."""
    batch, heads = TOKENS // row.length, WIDTH // row.head_dim
    tensors = [randn(batch, row.length, heads, row.head_dim) for _ in range(4)]
    sizes = {"B": batch, "H": heads, "1": 1}
    given = KINDS[row.kind]((*map(sizes.get, row.span), row.length, row.length))
    if row.kind == "dbias":
        return (fabattn.attention, [*tensors, given]), (_sdpa, [*tensors, given])
    name, additive = "bias", given
    if given.dtype is torch.bool:
        name = "mask"
        additive = torch.zeros_like(given, dtype=tensors[0].dtype).masked_fill_(~given, HIDDEN)
    ours = functools.partial(fabattn.attention, **{name: given})
    return (ours, tensors), (functools.partial(_sdpa, bias=additive), tensors)


def measure(name, row, direction, options):
    """The cell of one row and pass. The efficient backend runs only where cuDNN does not."""
    ours, theirs = _entrants(row)
    calls, results, kernels = timing.warm_up(direction, dict.fromkeys(options.contenders, ours))
    for peer in ("cudnn", "efficient"):
        if peer in options.peers and "cudnn" not in calls:
            call, result, _ = timing.warm_up(direction, {peer: theirs})
            calls.update(call)
            results.update(result)
    difference = models.difference(results, options.paths)
    seconds = timing.race(calls, options.rounds, queued=True)
    microseconds = {who: 1e6 * time for who, time in seconds.items()}
    figures = {"microseconds": microseconds, "kernels": kernels, "difference": difference}
    return {"name": name, "pass": direction, **figures}


def rows(options):
    for row in ROWS:
        name = f"{row.kind}-{row.span}-d{row.head_dim}-{row.length}"
        for direction in options.passes:
            if direction == "backward" or row.kind != "dbias":
                yield name, measure, name, row, direction, options
