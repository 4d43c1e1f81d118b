"""The ways in which a mask hides keys.

Each function gives a bool tensor of `shape`, (batch, heads, queries, keys), that is True where a
key is seen. `block` is a number of queries and one of keys, and `rand` draws uniform numbers.
"""

import torch


def scattered(rand, shape, _block):
    return rand(*shape) < 0.5


def pinholes(rand, shape, block):
    """About one entry of a block is seen, so a tile that is skipped for nearly none shows."""
    return rand(*shape) < 1 / (min(block[0], shape[2]) * min(block[1], shape[3]))


def specks(rand, shape, block):
    return ~pinholes(rand, shape, block)


def blocks(rand, shape, block, share=0.4):
    *outer, rows, keys = shape
    kept = rand(*outer, -(-rows // block[0]), -(-keys // block[1])) < share
    return kept.repeat_interleave(block[0], 2).repeat_interleave(block[1], 3)[..., :rows, :keys]


def bands(rand, shape, block):
    """Hides whole queries, whole blocks of queries, whole blocks of keys, and a little else."""
    seen = rand(*shape) < 0.9
    for band, share in (
        ((1, shape[3]), 0.8),
        ((block[0], shape[3]), 0.7),
        ((shape[2], block[1]), 0.6),
    ):
        seen &= blocks(rand, shape, band, share)
    return seen


def diagonal(rand, shape, _block):
    """Four documents of any lengths."""
    ends = rand(*shape[:2], 1, 3)
    rows, keys = (
        ((torch.arange(n, device=ends.device)[:, None] + 0.5) / n > ends).sum(-1) for n in shape[2:]
    )
    return rows[..., None] == keys[..., None, :]


def padding(rand, shape, _block):
    """Hides each sequence's first keys, or its last."""
    share, left = rand(*shape[:2], 1, 1), rand(*shape[:2], 1, 1) < 0.5
    place = torch.arange(shape[3], device=share.device) / shape[3]
    return ((place <= share) ^ left).expand(shape).clone()


ALL = (scattered, scattered, pinholes, specks, blocks, bands, diagonal, padding)
