"""The sweep's cases. A case is a function of its number alone, so that a failure can be rerun."""

import dataclasses
import random

import torch

import inputs

# Numbers from NARROW have a v narrower than k, and those from HARD have hard inputs.
NARROW, HARD = 300_000, 600_000
# Case n belongs to shard n % len(SHARDS): a dtype and a range of head dims.
SHARDS = [
    (dtype, low, high)
    for low, high in ((1, 64), (65, 128), (129, 256))
    for dtype in (torch.float16, torch.bfloat16)
]
MODEL_HEAD_DIMS = (32, 40, 64, 64, 72, 80, 96, 128, 128, 160, 192, 224, 256, 256, 320, 512, 512)
TILE_EDGES = (1, 2, 15, 16, 17, 63, 64, 65, 127, 128, 129, 191, 192, 193, 255, 256, 257, 384, 513)
LAYOUTS = ("contiguous",) * 4 + ("transposed", "inset", "inset", "misaligned", "broadcast")


@dataclasses.dataclass
class Case:
    number: int
    # dense and varlen have a backward pass. cache is flash_attn_with_kvcache; prefill is packed
    # queries over a paged or partly used cache.
    api: str
    dtype: torch.dtype
    d: int
    heads: int
    kv_heads: int
    q: tuple  # each sequence's queries...
    k: tuple  # ...and its keys, the new ones included
    causal: bool = False
    window: tuple = (-1, -1)
    softcap: float = 0.0
    alibi: int = 0  # the slopes' dimensions
    scale: object = None
    dropout: float = 0.0
    deterministic: bool = False
    packing: str = ""  # "kv" or "qkv"
    layout: str = "contiguous"
    poisoned: object = None  # a sequence that is all NaN, and whose results are ignored
    spare: int = 0  # NaN rows after the last sequence, or after each one in a cache
    tensor_max: bool = False  # max_seqlen is a tensor on the device
    page: int = 0
    leftpad: tuple = ()
    batch_idx: bool = False
    new: int = 0
    rotary: int = 0
    interleaved: bool = False
    splits: int = 0
    d_v: int = 0  # 0 stands for d
    values: object = None  # a function of inputs.py; such a case is judged by rounding.py
    size: float = 1
    loss: float = 1  # multiplies dout
    unused_nan: bool = False  # in keys that no query sees, and in queries that see no key
    evicted: object = None  # what the block table has for pages that no query sees
    lead: int = 0  # NaN rows before the first packed sequence
    padding: int = 0  # further entries of cu_seqlens...
    filler: object = None  # ...which are this if it is smaller than the last, or else the last

    def kernel_dtype(self):
        return self.dtype

    def unseen_keys(self):
        """For each sequence, how many of its first keys no query sees."""
        left = self.window[0] if self.window[0] >= 0 else max(self.k)
        return [max(keys - rows - left, 0) if rows else keys for rows, keys in zip(self.q, self.k)]

    def blind_queries(self):
        """For each sequence, how many of its first queries see no key."""
        right = 0 if self.causal else self.window[1] if self.window[1] >= 0 else max(self.q)
        return [max(rows - keys - right, 0) if keys else rows for rows, keys in zip(self.q, self.k)]

    def features(self):
        """What it needs of a kernel."""
        needs = {
            "softcap": self.softcap,
            "alibi": self.alibi or (self.scale or 0) < 0,
            "dropout": self.dropout,
            "cache": self.api == "cache" or (self.api == "prefill" and not self.page),
            "paged": self.page,
            "split": self.splits > 1,
        }
        return {name for name, needed in needs.items() if needed}

    def suits(self, kernel):
        """Whether that kernel must take it, when named. Only some take an empty tensor."""
        return (
            kernel.dtype == self.dtype
            and kernel.min_head_dim - 8 < self.d <= kernel.max_head_dim
            and (self.d_v or self.d) <= kernel.max_head_dim_v
            and self.features() <= kernel.features
            and "latent" not in kernel.features
            and (self.api in ("dense", "varlen") or not kernel.backward)
            and any(self.q)
            and any(self.k)
        )

    def __str__(self):
        def lengths(values):
            return f"{len(values)}x{values[0]}" if len(set(values)) == 1 else list(values)

        words = [
            f"#{self.number} {self.api} {'fp16' if self.dtype == torch.float16 else 'bf16'}",
            f"d={self.d} h={self.heads}/{self.kv_heads}",
            f"q={lengths(self.q)} k={lengths(self.k)}".replace(", ", ","),
        ]
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.default is not dataclasses.MISSING and value != field.default:
                shown = getattr(value, "__name__", value)
                words.append(field.name if value is True else f"{field.name}={shown}")
        return " ".join(words).replace(", ", ",")


def generate(number, shard=None):
    rng = random.Random(number)
    dtype, low, high = shard or SHARDS[number % len(SHARDS)]
    api = rng.choices(("dense", "varlen", "cache", "prefill"), (36, 34, 23, 7))[0]
    crowded = rng.random() < 0.06  # over 300 tiles of 128 queries, so persistent kernels loop
    kv_heads = rng.choice((1, 1, 2, 3))
    group = rng.choice((1, 1, 1, 2, 3, 4, 8) + ((5, 16, 40) if api == "cache" else ()))
    batch = rng.randint(1, 3) if api in ("dense", "cache") else rng.randint(1, 6)
    if crowded:
        batch, (kv_heads, group) = rng.randint(7, 9), rng.choice(((24, 1), (6, 4), (3, 8)))
    lengths_q, lengths_k = draw_lengths(rng, api, batch, crowded)
    if group > 8:  # keeps the reference small
        lengths_q = tuple(min(length, 70) for length in lengths_q)
    d = draw_head_dim(rng, low, high)
    case = Case(number, api, dtype, d, kv_heads * group, kv_heads, lengths_q, lengths_k)
    add_scoring(rng, case)
    if api in ("dense", "varlen"):
        _add_training(rng, case)
    else:
        _add_cache(rng, case)
    if number >= NARROW and (number < HARD or rng.random() < 0.15):
        _narrow_v(rng, case)
    if number >= HARD:
        _harden(rng, case)
    return case


def draw_head_dim(rng, low, high):
    pools = ([d for d in MODEL_HEAD_DIMS if low <= d <= high], range(low + 7, high + 1, 8))
    return rng.choice(rng.choices((*pools, range(low, high + 1)), (65, 27, 8))[0])


def _length(rng):
    pools = (TILE_EDGES, range(1, 80), range(80, 400), range(400, 1201))
    return rng.choice(rng.choices(pools, (35, 25, 30, 10))[0])


def draw_lengths(rng, api, batch, crowded):
    def draw(alike):
        values = [rng.randint(129, 450) if crowded else _length(rng) for _ in range(batch)]
        if alike:
            return (values[0],) * batch
        return tuple(0 if not crowded and rng.random() < 0.12 else value for value in values)

    lengths_q, lengths_k = draw(api in ("dense", "cache")), draw(api == "dense")
    if api == "cache" and not crowded and rng.random() < 0.75:
        return (rng.choice((1, 1, 1, 2, 3, 8)),) * batch, lengths_k
    return lengths_q, lengths_q if api != "cache" and rng.random() < 0.4 else lengths_k


def add_scoring(rng, case):
    case.causal = rng.random() < 0.5
    if rng.random() < 0.3:
        sides = (-1, 0, 1, 16, 64, 127, 128, rng.randint(0, 100), rng.randint(0, 700), 2**31 - 1)
        case.window = (rng.choice(sides), rng.choice(sides))
    if rng.random() < 0.2:
        case.softcap = rng.choice((1.0, 5.0, 30.0))
    if rng.random() < 0.15:
        case.alibi = rng.choice((1, 2))
    if rng.random() < 0.15:
        case.scale = round(rng.choice((0.0, -1.0, 0.5, 2.0, 4.0)) * case.d**-0.5, 3)
    case.layout = rng.choice(LAYOUTS)


def _add_training(rng, case):
    if rng.random() < 0.15:
        case.dropout = rng.choice((0.1, 0.17, 0.5))
    case.deterministic = rng.random() < 0.25
    if case.layout != "broadcast" and rng.random() < 0.3:
        case.packing = "qkv" if (case.q, case.heads) == (case.k, case.kv_heads) else "kv"
    if len(case.q) > 1 and rng.random() < 0.3:
        case.poisoned = rng.randrange(len(case.q))
    if case.api == "varlen":
        case.spare = rng.choice((0, 0, 1, 200))
        case.tensor_max = rng.random() < 0.1


def _add_cache(rng, case):
    if case.layout == "broadcast":
        case.layout = "contiguous"
    case.spare = rng.choice((0, 1, 40, 700))
    if rng.random() < 0.45:
        case.page = rng.choice((16, 16, 32, 48, 64, 256))
    elif rng.random() < 0.35:
        case.leftpad = tuple(rng.choice((0, 1, 13, 64, 150)) for _ in case.q)
    if case.api == "prefill":
        return
    case.batch_idx = not case.page and rng.random() < 0.3
    case.splits = rng.choice((0, 0, 0, 1, 2, 3, 7, 40, 256))
    if rng.random() < 0.55:
        case.new = case.q[0] if rng.random() < 0.8 else rng.randint(1, 20)
        case.k = tuple(length + case.new for length in case.k)
        if case.d >= 2 and rng.random() < 0.5:
            case.rotary = 2 * rng.choice((case.d // 2, rng.randint(1, case.d // 2)))
            case.interleaved = rng.random() < 0.5
            # A window wider than the cache may count as none, which moves the queries' positions.
            case.window = tuple(min(side, max(case.k) - 1) for side in case.window)


def _narrow_v(rng, case):
    if 128 < case.d <= 256 and rng.random() < 0.5:
        case.d, case.d_v, case.rotary = 192, 128, min(case.rotary, 192)
    elif case.d > 8:
        case.d_v = rng.choice(range(8, case.d, 8) if rng.random() < 0.9 else range(1, case.d))
    case.packing = ""


def _harden(rng, case):
    case.values = rng.choice([*inputs.SIZES, inputs.sink, inputs.spread])
    case.size = rng.choice(inputs.sizes(case.values, case.dtype))
    case.rotary, case.interleaved = 0, False  # its rounding of q and k would drown the rest
    if case.scale is not None:
        case.scale = round(rng.choice((-1.0, 0.5)) * case.d**-0.5, 3)
    if rng.random() < 0.6:  # leaves more cases that the peer can take
        case.softcap, case.alibi, case.dropout = 0.0, 0, 0.0
    if case.values in inputs.HUGE:
        case.alibi = 0  # fp32 cannot add it to such a score
    if case.api in ("dense", "varlen"):
        case.loss = rng.choice(inputs.losses(case.values, case.dtype))
    if rng.random() < 0.3:
        case.window = (rng.choice((0, 15, 100, 255)), case.window[1])
    case.unused_nan = rng.random() < 0.7
    if case.api in ("varlen", "prefill"):
        case.lead = rng.choice((0, 0, 1, 130))
        if rng.random() < 0.5:
            case.padding, case.filler = rng.choice((1, 3, 40)), rng.choice((None, 0, 0, -1, 100))


def built_head_dims(kernels, dtype):
    """The mma.sync kernels decide which head dims a build offers, on any GPU."""
    portable = [k for k in kernels if k.dtype == dtype and not k.name.startswith("sm90")]
    return {d for k in portable for d in range(k.min_head_dim - 7, k.max_head_dim + 1)}


def aimed_at(kernel, head_dims):
    """A few small cases that between them use everything `kernel` does."""
    has = kernel.features.__contains__
    *_, narrow, full = sorted(head_dims & {*range(kernel.min_head_dim, kernel.max_head_dim + 1, 8)})
    widest_v = kernel.max_head_dim_v

    def case(number, api, d, q, k, d_v=widest_v, heads=(4, 2), **options):
        options = {"softcap": 5.0 * has("softcap"), "alibi": 2 * has("alibi"), **options}
        return Case(number, api, kernel.dtype, d, *heads, q, k, d_v=d_v * (d_v < d), **options)

    narrow_v = min(narrow, widest_v) - 24
    unused = {"values": inputs.normal, "unused_nan": True, "window": (40, 0), "d_v": narrow_v}
    huge = {"values": inputs.huge, "size": 2**12, "softcap": 0.0, "alibi": 0}
    dropout = 0.17 * has("dropout")
    cases = [
        case(1, "dense", full, (200,), (331,), causal=True),
        case(
            2, "varlen", narrow, (1, 0, 140), (70, 9, 129), window=(50, 20), dropout=dropout,
            deterministic=True,
        ),
        case(
            4, "varlen", full, (150, 20, 3, 0), (10, 250, 0, 5), lead=3, spare=70, padding=3,
            filler=0, dropout=dropout, **unused,
        ),
        case(5, "dense", full, (70,), (200,), causal=True, loss=2**-8, **huge),
    ]  # fmt: skip
    # More tiles than a GPU has SMs; then so few that the library cuts them.
    cases.append(case(8, "dense", full, (9,) * 9, (20,) * 9, heads=(16, 16)))
    if kernel.backward:
        cases.append(case(9, "dense", narrow, (800,), (40,), values=inputs.normal))
    elif has("split"):
        cases.append(case(9, "varlen", narrow, (1, 2), (1100, 30)))
    if has("cache") and not kernel.backward:
        cache = {"page": 16 * has("paged"), "splits": 3 * has("split"), "spare": 5}
        cases += [
            case(3, "cache", full, (2, 2), (3, 300), causal=True, new=2, rotary=32, **cache),
            case(6, "cache", narrow, (5, 5), (3, 300), new=1, evicted=2**30, **cache, **unused),
            case(7, "cache", full, (2, 2), (3, 300), **cache, **huge),
        ]
    return cases
