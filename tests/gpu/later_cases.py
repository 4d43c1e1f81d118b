"""Cases by feature, most of them for FlashAttention-3's and -4's interfaces.

As in cases.py, a case is a function of its feature and its number alone.
"""

import dataclasses
import itertools
import random

import torch

import cases
import inputs
from flash_attn import fabattn

FP8 = torch.float8_e4m3fn
ODD_PAGES = (1, 3, 8, 24, 48)


@dataclasses.dataclass
class Call(cases.Case):
    """`api` is "fa3" or "fa4" for the public functions, "fa3_cache" for flash_attn_with_kvcache, or
    "fa3_private" or "fa4_private" for the functions that torch and the frameworks call."""

    packed_q: bool = False
    packed_k: bool = False
    slack_q: int = 0  # NaN rows after each sequence, which seqused_q leaves out
    slack_k: int = 0
    backward: bool = False
    sinks: float = 0.0  # their mean
    dlse: bool = False
    chunk: int = 0
    appended: tuple = ()  # each sequence's new rows, packed unless they are all the same
    rotary_start: tuple = ()
    latent: bool = False
    fp8: bool = False  # `dtype` is then bf16, that of out
    descales: str = ""  # which of q, k and v have one

    def kernel_dtype(self):
        return FP8 if self.fp8 else self.dtype

    def unseen_keys(self):
        chunk = self.chunk or max(*self.k, 1)
        before = [max(keys - rows, 0) // chunk * chunk for rows, keys in zip(self.q, self.k)]
        return list(map(max, super().unseen_keys(), before))


def _draw(number, apis, d=None, heads=None, rows=None):
    """A forward call with none of the later features."""
    rng = random.Random(number)
    api = rng.choice(apis)
    dtype, low, high = cases.SHARDS[number % len(cases.SHARDS)]
    kv_heads, group = heads or (rng.choice((1, 2, 3)), rng.choice((1, 1, 2, 4, 8, 5)))
    batch, dense = rng.randint(1, 4), rng.random() < 0.3
    crowded = not heads and rng.random() < 0.04  # so that persistent kernels loop
    if crowded:
        batch, kv_heads, group = 8, 6, 4
    q, k = cases.draw_lengths(rng, "dense" if dense else "varlen", batch, crowded)
    if rows or (api == "fa3_cache" and rng.random() < 0.6):
        q = tuple(rng.choice(rows or (1, 1, 1, 2, 8)) for _ in q)
        q = q[:1] * batch if rng.random() < 0.6 else q
    d = d or cases.draw_head_dim(rng, low, high)
    call = Call(number, api, dtype, d, kv_heads * group, kv_heads, q, k)
    cases.add_scoring(rng, call)
    call.alibi, call.unused_nan = 0, rng.random() < 0.5
    if call.layout == "broadcast":
        call.layout = "contiguous"
    call.packed_q = len(set(q)) > 1
    call.packed_k = api != "fa3_cache" and len(set(k)) > 1
    call.splits = rng.choice((0, 1))
    if api == "fa3_cache":
        _add_cache(rng, call)
    return rng, call


def _add_cache(rng, call):
    call.slack_k, call.splits = rng.choice((0, 1, 40, 700)), rng.choice((0, 0, 0, 1, 3, 40))
    if rng.random() < 0.6:
        call.page = rng.choice((16, 64, 256, *ODD_PAGES))
    else:
        call.batch_idx = rng.random() < 0.3
        if rng.random() < 0.3:
            call.leftpad = tuple(rng.choice((0, 1, 13, 150)) for _ in call.q)


def _append(rng, call):
    call.appended = call.q if rng.random() < 0.7 else tuple(rng.randint(0, 20) for _ in call.q)
    call.k = tuple(old + new for old, new in zip(call.k, call.appended))


def _train(rng, call):
    call.backward, call.deterministic = True, rng.random() < 0.25
    return call


def _use_part(rng, call):
    """Each side is packed or not, and at least one has rows that it does not use."""
    call.packed_q, call.packed_k = rng.random() < 0.5, rng.random() < 0.5
    call.slack_q, call.slack_k = rng.choice(((0, 1), (1, 0), (7, 150), (130, 9), (0, 64)))
    call.spare = rng.choice((0, 0, 50))


def _with_sinks(rng, call):
    call.sinks = rng.choice((-3.0, 1.0, 3.0, 6.0, 30.0))
    return call


def _fa3(number):
    return _train(*_draw(number, ("fa3", "fa3_private")))


def _fa4(number):
    return _train(*_draw(number, ("fa4", "fa4_private")))


def _seqused(number):
    rng, call = _draw(number, ("fa3", "fa3_private", "fa4"))
    _use_part(rng, call)
    return _train(rng, call)


def _sinks(number):
    rng, call = _draw(number, ("fa4", "fa4", "fa4_private"))
    if rng.random() < 0.25:
        _use_part(rng, call)
    call.dlse = rng.random() < 0.3
    return _train(rng, _with_sinks(rng, call))


def _split_sinks(number):
    rng, call = _draw(number, ("fa4",), rows=(1, 1, 2, 8, 70))
    call.splits = rng.choice((0, 2, 3, 7, 40))
    call.k = tuple(keys * rng.choice((1, 1, 4)) for keys in call.k)
    if rng.random() < 0.5:
        call.page, call.packed_k = rng.choice((16, 64, 256)), False
    return _with_sinks(rng, call)


def _dlse(number):
    call = _fa4(number)
    call.dlse = True
    return call


def _chunk(number):
    rng, call = _draw(number, ("fa3", "fa3_cache"))
    call.chunk = rng.choice((1, 7, 64, 100, 128, 256, rng.randint(2, 700), 2**31 - 1))
    return call


def _packed_append(number):
    rng, call = _draw(number, ("fa3_cache",))
    _append(rng, call)
    if call.d >= 2 and any(call.appended) and rng.random() < 0.6:
        call.rotary, call.interleaved = 2 * rng.randint(1, call.d // 2), rng.random() < 0.5
        call.window = tuple(min(side, max(call.k) - 1) for side in call.window)  # as in cases.py
        if rng.random() < 0.5:
            call.rotary_start = tuple(rng.randint(0, 300) for _ in call.q)
    return call


def _odd_pages(number):
    generated = (cases.generate(97 * number + step) for step in itertools.count())
    case = next(case for case in generated if case.page)
    return dataclasses.replace(case, number=number, page=ODD_PAGES[number % len(ODD_PAGES)])


def _wide(number, first=0):
    dtype = cases.SHARDS[number % 2][0]
    narrow_v = cases.NARROW * (number % 5 == 4 and not first)
    case = cases.generate(first + narrow_v + number, (dtype, 257, 512))
    return dataclasses.replace(case, number=number)


def _wide_later(number):
    call = (_sinks, _seqused, _chunk, _split_sinks)[number % 4](number)
    call.d = random.Random(number).choice((264, 320, 384, 448, 512, 512, 512))
    call.scale = None
    return call


def _fp8(number, api):
    rng, call = _draw(number, (api,), d=(64, 128, 256, 64, 128, 256, 96, 192, 48)[number % 9])
    call.dtype, call.fp8, call.values = torch.bfloat16, True, inputs.normal
    call.descales = rng.choice(("qkv", "qkv", "qkv", "", "k", "qv"))
    if call.scale is not None:
        call.scale = round(rng.choice((0.5, 2.0)) * call.d**-0.5, 3)
    if rng.random() < 0.1:
        call.chunk = rng.choice((64, 100))
    return rng, call


def _fp8_dense(number):
    call = _fp8(number, "fa3")[1]
    call.q, call.k = ((max(*side, 1),) * len(side) for side in (call.q, call.k))
    call.packed_q = call.packed_k = False
    return call


def _fp8_packed(number):
    rng, call = _fp8(number, "fa3")
    call.packed_q = call.packed_k = True
    call.spare, call.slack_k = rng.choice((0, 50)), rng.choice((0, 0, 9))
    return call


def _fp8_paged(number):
    rng, call = _fp8(number, "fa3_cache")
    if rng.random() < 0.3:
        _append(rng, call)
    return call


def _latent(number):
    heads = (16, 32, 64, 128, 128, 20, 96)[number % 7]
    apis = ("fa3_cache",) * 6 + ("fa3", "fa4")
    rng, call = _draw(number, apis, d=64, heads=(1, heads), rows=(1, 1, 1, 2, 4))
    call.latent, call.d_v, call.scale = True, 512, rng.choice((None, 0.072))
    if rng.random() < 0.8:
        call.softcap, call.window = 0.0, (-1, -1)
    if rng.random() < 0.15:
        call.d, call.d_v = rng.choice(((32, 512), (64, 256), (32, 256)))
    if call.api == "fa3_cache" and rng.random() < 0.3:
        _append(rng, call)
    return call


# Each feature's function from a number to a case.
FEATURES = {
    "fa3": _fa3,
    "fa4": _fa4,
    "seqused": _seqused,
    "sinks": _sinks,
    "split_sinks": _split_sinks,
    "dlse": _dlse,
    "chunk": _chunk,
    "packed_append": _packed_append,
    "odd_pages": _odd_pages,
    "d512": _wide,
    "d512_hard": lambda number: _wide(number, cases.HARD),
    "d512_later": _wide_later,
    "fp8_dense": _fp8_dense,
    "fp8_packed": _fp8_packed,
    "fp8_paged": _fp8_paged,
    "latent": _latent,
}


def is_built(case):
    kernels = fabattn.kernels(0)
    if getattr(case, "latent", False):
        return any(k.dtype == case.dtype and "latent" in k.features for k in kernels)
    if case.kernel_dtype() == FP8:
        return any(k.dtype == FP8 and k.min_head_dim <= case.d <= k.max_head_dim for k in kernels)
    return case.d in cases.built_head_dims(kernels, case.dtype)


def aimed_at(kernel):
    """A few small cases with the later features that `kernel` has."""
    has, fp8 = kernel.features.__contains__, kernel.dtype == FP8
    common = {"softcap": 5.0 * has("softcap"), "latent": has("latent"), "unused_nan": True}
    if fp8:
        common.update(fp8=True, descales="qkv", values=inputs.normal)
    if kernel.max_head_dim_v != kernel.max_head_dim:
        common.update(d_v=kernel.max_head_dim_v)
    heads = (16, 1) if has("latent") else (4, 2)

    def call(number, api, q, k, **options):
        dtype = torch.bfloat16 if fp8 else kernel.dtype
        return Call(number, api, dtype, kernel.max_head_dim, *heads, q, k, **{**common, **options})

    ragged = {"causal": True, "slack_q": 3, "slack_k": 70, "backward": kernel.backward}
    api, sinks = ("fa3", {}) if fp8 else ("fa4", {"sinks": 3.0, "dlse": kernel.backward})
    calls = [
        call(10, api, (140, 0, 9), (70, 9, 200), **ragged, **sinks),
        call(11, api, (9, 140), (0, 200), packed_q=True, packed_k=True, **ragged, **sinks),
    ]
    if not has("latent"):  # runs of blocks with no mask or softcap, broken where the scores rise
        rising = {"values": inputs.stairs, "size": 12, "softcap": 0.0}
        calls.append(call(16, "fa3", (400,), (900,), causal=True, **rising))
    if has("chunk"):
        calls.append(call(12, "fa3", (150,), (300,), chunk=100, backward=False))
    if has("paged") and has("cache"):
        cache = {"page": 24, "packed_q": True, "appended": (1, 3), "splits": 3 * has("split")}
        calls.append(call(13, "fa3_cache", (1, 3), (3, 300), causal=True, **cache))
    if has("paged"):  # by TMA, and by gather
        calls += [
            call(number, "fa3_cache", (3, 40), (3, 300), causal=True, page=page, packed_q=True)
            for number, page in ((14, 16), (15, 5))
        ]
    return [call for call in calls if call.backward == kernel.backward]
