"""Cases for fabattn.attention, with a bias, a mask or both.

As in cases.py, a case is a function of its feature and its number alone.
"""

import dataclasses
import functools
import math
import random

import cases
import later_cases
import patterns

# The dimensions that a tensor is not broadcast over: batch, heads, queries and keys.
SPANS = ("bhqk", "hqk", "bqk", "qk", "bk", "bhk", "hk", "k")
# "padded" and "expanded" are read in place at any length. "short" has no leading dimensions of 1.
STORAGE = ("padded",) * 3 + ("contiguous", "short", "expanded", "transposed", "misaligned")
BLOCKS = (32, 48, 64, 128, 128, 192, 256)
LOWEST = "lowest"  # of the dtype


@dataclasses.dataclass
class Biased(later_cases.Call):
    bias: str = ""  # its span, or nothing for no bias
    mask: str = ""
    dbias: bool = False
    pattern: object = patterns.scattered  # of the mask, and of the bias's `filling`
    block: tuple = (128, 128)  # the pattern's queries and keys
    filling: object = None  # what the bias hides keys with: -inf or LOWEST
    storage: str = "padded"
    fp32_bias: bool = False


def _draw(number, feature):
    """A call of both passes, as yet with neither tensor. Most have none of the rarer options."""
    rng = random.Random(f"{feature} {number}")
    dtype, low, high = cases.SHARDS[number % len(cases.SHARDS)]
    kv_heads, group = rng.choice(((1, 1), (3, 1), (2, 2), (2, 2), (1, 4), (2, 3)))
    batch, crowded = rng.choice((1, 2, 2, 3)), rng.random() < 0.06
    if crowded:  # so that persistent kernels loop
        batch, kv_heads, group = 8, 6, 4
    q, k = cases.draw_lengths(rng, "dense", batch, crowded)
    if not crowded and rng.random() < 0.3:
        q, k = ((rng.choice((128, 197, 256, 512, 640, 1024)),) * batch for _ in "qk")
    d = 512 if rng.random() < 0.04 else cases.draw_head_dim(rng, low, high)
    call = Biased(number, "fabattn", dtype, d, kv_heads * group, kv_heads, q, k, backward=True)
    cases.add_scoring(rng, call)
    if call.layout == "broadcast":
        call.layout = "contiguous"
    call.causal &= rng.random() < 0.7
    call.deterministic, call.dlse = rng.random() < 0.2, rng.random() < 0.2
    call.sinks, call.splits = rng.choice((0.0,) * 5 + (3.0,)), rng.choice((0, 1, 1))
    if rng.random() < 0.7:
        call.softcap, call.alibi, call.scale = 0.0, 0, None
    elif rng.random() < 0.4:
        call.dropout = 0.17
    if d > 8 and rng.random() < 0.1:
        call.d_v = rng.choice(range(8, d, 8))
    call.storage, call.pattern = rng.choice(STORAGE), rng.choice(patterns.ALL)
    call.block = rng.choice(BLOCKS), rng.choice(BLOCKS)
    return rng, call


def _span(rng):
    """Half of them have whole planes."""
    return rng.choice(SPANS[:4] if rng.random() < 0.5 else SPANS)


def _add_bias(rng, call):
    call.bias, call.fp32_bias = _span(rng), rng.random() < 0.15
    call.dbias = not call.softcap and rng.random() < 0.5


def _bias(rng, call):
    _add_bias(rng, call)
    if not call.dbias and rng.random() < 0.1:
        call.bias = "bhq"


def _dbias(rng, call):
    _add_bias(rng, call)
    call.dbias, call.softcap = True, 0.0


def _hiding_bias(rng, call):
    _add_bias(rng, call)
    call.filling = rng.choice((-math.inf, LOWEST))
    if call.filling == LOWEST:  # as T5 has it
        call.scale, call.window = 1.0, (-1, -1)


def _mask(rng, call):
    call.mask = _span(rng) if rng.random() < 0.95 else "bq"


def _block_mask(rng, call):
    call.mask = rng.choice(SPANS[:4])
    call.pattern = rng.choice((patterns.blocks, patterns.blocks, patterns.bands, patterns.diagonal))
    if call.heads < 24:
        call.q, call.k = (
            (side[0] + rng.choice((0, 256, 512)),) * len(side) for side in (call.q, call.k)
        )


def _both(rng, call):
    _add_bias(rng, call)
    call.mask, call.filling = _span(rng), rng.choice((None, None, -math.inf))


def _any(rng, call):
    rng.choice((_bias, _mask, _both))(rng, call)


def _decoding(rng, call):
    _any(rng, call)
    batch = min(len(call.q), 3)
    call.q, call.k = (rng.choice((1, 1, 1, 2, 5)),) * batch, (rng.randint(200, 5000),) * batch
    call.splits = rng.choice((0, 0, 2, 3, 7, 40))


def _one_tile(rng, call):
    _any(rng, call)
    call.k = (rng.choice((1, 7, 8, 16, 31, 32, 63, 64, 77, 128)),) * len(call.k)


def _generate(feature, add, number):
    rng, call = _draw(number, feature)
    add(rng, call)
    return call


# Each feature's function from a number to a case.
FEATURES = {
    feature: functools.partial(_generate, feature, add)
    for feature, add in {
        "bias": _bias,
        "dbias": _dbias,
        "hiding_bias": _hiding_bias,
        "mask": _mask,
        "block_mask": _block_mask,
        "bias_and_mask": _both,
        "bias_or_mask_decoding": _decoding,
        "bias_or_mask_one_tile": _one_tile,
    }.items()
}


def aimed_at(kernel, head_dims):
    """A few small cases that between them use every way in which `kernel` reads the two."""
    has = kernel.features.__contains__
    *_, narrow, full = sorted(head_dims & {*range(kernel.min_head_dim, kernel.max_head_dim + 1, 8)})

    def call(number, d, batch, rows, keys, heads=(4, 2), **options):
        options = {"backward": kernel.backward, "splits": 1, **options}
        options["dbias"] = kernel.backward and options.get("dbias", False)
        lengths = (rows,) * batch, (keys,) * batch
        return Biased(number, "fabattn", kernel.dtype, d, *heads, *lengths, **options)

    rare = {"softcap": 5.0 * has("softcap"), "alibi": 2 * has("alibi"), "sinks": 3.0}
    blocks, bands = {"pattern": patterns.blocks}, {"pattern": patterns.bands}
    calls = [
        call(20, full, 2, 197, 331, bias="hqk", dbias=True, causal=True),
        call(21, narrow, 2, 140, 77, bias="bk", dbias=True, filling=LOWEST, scale=1.0),
        call(22, full, 1, 520, 648, (2, 1), mask="hqk", **blocks),
        call(23, narrow, 2, 390, 300, (2, 2), mask="bqk", window=(150, 20), **bands),
        call(24, full, 2, 70, 400, mask="bk", pattern=patterns.padding, storage="contiguous"),
        call(
            25, narrow, 2, 270, 290, (2, 1), bias="bhqk", mask="qk", dbias=True, filling=-math.inf,
            deterministic=True, d_v=narrow - 24, **blocks,
        ),
        call(26, full, 1, 130, 150, bias="qk", mask="hqk", dropout=0.17 * has("dropout"), **rare),
        # More tiles than a GPU has SMs, and some with nothing to do.
        call(27, full, 9, 9, 20, (16, 16), bias="bqk", mask="bhk", dbias=True, **blocks),
    ]  # fmt: skip
    if kernel.backward:  # so few tiles that the library cuts the queries
        calls.append(call(28, narrow, 1, 800, 40, bias="hqk", mask="qk", dbias=True, **bands))
    elif has("split"):
        calls.append(call(28, full, 2, 1, 1100, bias="hk", mask="bhk", splits=3, **blocks))
    return calls
