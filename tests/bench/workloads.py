"""The calls that real models make, with what the peers took for them, and others drawn at random.

Needs no torch.
"""

import random
from typing import NamedTuple


class Training(NamedTuple):
    lengths: list[int]
    heads: int
    kv_heads: int
    head_dim: int
    causal: bool = False
    packed: bool = False  # otherwise the lengths are all the same
    keys: int = 0  # of cross-attention
    head_dim_v: int = 0
    window: int = 0  # the keys that a query sees, its own included
    dropout: float = 0.0
    deterministic: bool = False


class Serving(NamedTuple):
    """Attention of each sequence's last `queries` rows to its cache."""

    queries: list[int]
    lengths: list[int]
    heads: int
    kv_heads: int
    head_dim: int
    page_size: int = 0
    head_dim_v: int = 0  # of latent attention, whose values are also keys
    fp8: bool = False  # then there is no cache: every key is a query too
    causal: bool = True


def log_uniform(rng: random.Random, low: int, high: int) -> int:
    return int(low * (high / low) ** rng.random())


def mix(low: int, high: int, total: int) -> list[int]:
    """Lengths from `low` to `high` that add up to `total` or a little more."""
    rng, lengths = random.Random(total + low), []
    while sum(lengths) < total:
        lengths.append(log_uniform(rng, low, high))
    return lengths


TRAINING = {
    "llama-8k": Training([8192] * 2, 32, 8, 128, True),
    "qwen-4k": Training([4096] * 4, 28, 4, 128, True),
    "shard-32k": Training([32768], 8, 1, 128, True),
    "llama-512": Training([512] * 32, 32, 8, 128, True),
    "deterministic": Training([8192] * 2, 32, 8, 128, True, deterministic=True),
    "phi-d96": Training([4096] * 4, 32, 32, 96, True),
    "mla-192-128": Training([8192], 32, 32, 192, True, head_dim_v=128),
    "window-4096": Training([16384], 32, 8, 128, True, window=4096),
    "window-1024-d256": Training([8192] * 2, 16, 8, 256, True, window=1024),
    "window-128-d64": Training([8192] * 2, 64, 8, 64, True, window=128),
    "gpt2-dropout": Training([1024] * 32, 12, 12, 64, True, dropout=0.1),
    "bert-dropout": Training([512] * 64, 16, 16, 64, dropout=0.1),
    "vit-197": Training([197] * 256, 16, 16, 64),
    "dino-257": Training([257] * 256, 16, 16, 64),
    "siglip-d72": Training([729] * 64, 16, 16, 72),
    "vision-d80": Training([2304] * 8, 16, 16, 80),
    "unet-d40": Training([4096] * 16, 8, 8, 40),
    "small-d32": Training([384] * 256, 8, 8, 32),
    "flux": Training([4608], 24, 24, 128),
    "video": Training([32760], 12, 12, 128),
    "video-cross": Training([32760] * 2, 12, 12, 128, keys=512),
    "packed-chat": Training(mix(50, 1000, 32768), 32, 8, 128, True, packed=True),
    "packed-docs": Training(mix(100, 8000, 32768), 32, 8, 128, True, packed=True),
    "packed-skewed": Training([16384] + [32] * 512, 32, 8, 128, True, packed=True),
    "packed-embed": Training(mix(16, 256, 131072), 12, 12, 64, packed=True),
    "packed-patches-d80": Training([64] * 1024, 16, 16, 80, packed=True),
}

_RAGGED = mix(500, 8000, 170000)
SERVING = {
    "prefill-page256": Serving([2048] * 4, [8192] * 4, 32, 8, 128, 256),
    "prefill-page16": Serving([2048] * 4, [8192] * 4, 32, 8, 128, 16),
    "mixed-batch": Serving([1024] + [1] * len(_RAGGED), [4096, *_RAGGED], 32, 8, 128, 16),
    "decode-ragged-page16": Serving([1] * len(_RAGGED), _RAGGED, 32, 8, 128, 16),
    "decode-one-long": Serving([1] * 32, [65536] + [512] * 31, 32, 8, 128, 256),
    "decode-1x2k": Serving([1], [2048], 32, 8, 128),
    "decode-d64": Serving([1] * 64, [4096] * 64, 64, 8, 64),
    "decode-speculative": Serving([8] * 16, [8192] * 16, 64, 8, 128, 256),
    "decode-latent": Serving([1] * 64, [4096] * 64, 128, 1, 64, 64, 512, causal=False),
    "fp8-d128-causal": Serving([8192] * 2, [8192] * 2, 32, 8, 128, fp8=True),
    "fp8-d128": Serving([16384], [16384], 16, 16, 128, fp8=True, causal=False),
    "fp8-d256": Serving([16384], [16384], 8, 8, 256, fp8=True, causal=False),
}

# Past head dim 256. The first and the last are Gemma 4's global layers.
WIDE = {
    "d512-causal": Training([8192], 16, 2, 512, True),
    "d512-vae": Training([4096] * 8, 1, 1, 512),
    "d320-causal": Training([4096] * 2, 8, 8, 320, True),
    "d512-decode": Serving([1] * 16, [8192] * 16, 16, 2, 512),
}

# Microseconds of FlashAttention-3 (August 2026), cuDNN 9.19 and SDPA's flash backend, in one run on
# an H100 80GB HBM3 with torch 2.11: forward, then backward. 0 is a call that the peer did not make.
RECORDED_PEERS = ("fa3", "cudnn", "flash")
RECORDED_GPU = "H100"
RECORDS = {
    "llama-8k": [(1490, 1894, 3728), (4685, 5760, 10192)],
    "qwen-4k": [(700, 876, 1653), (2307, 2641, 4723)],
    "shard-32k": [(2826, 3811, 7588), (8813, 10223, 17593)],
    "llama-512": [(192, 180, 343), (1132, 1035, 1296)],
    "deterministic": [(1652, 0, 0), (5617, 0, 0)],
    "phi-d96": [(753, 1005, 1451), (2095, 2794, 4460)],
    "mla-192-128": [(920, 1190, 0), (3888, 3930, 0)],
    "window-4096": [(1451, 0, 0), (4679, 0, 0)],
    "window-1024-d256": [(437, 0, 0), (2376, 0, 0)],
    "window-128-d64": [(321, 0, 0), (1014, 0, 0)],
    "gpt2-dropout": [(0, 353, 294), (0, 660, 847)],
    "bert-dropout": [(0, 401, 343), (0, 833, 1002)],
    "vit-197": [(396, 216, 307), (849, 872, 1208)],
    "dino-257": [(395, 435, 608), (1341, 1330, 2166)],
    "siglip-d72": [(505, 538, 822), (1517, 1822, 2850)],
    "vision-d80": [(408, 508, 833), (1289, 1597, 2691)],
    "unet-d40": [(1058, 1161, 2198), (2546, 3164, 5628)],
    "small-d32": [(208, 200, 244), (725, 689, 714)],
    "flux": [(378, 407, 822), (1124, 1214, 2296)],
    "video": [(10266, 11668, 19103), (27115, 31371, 52463)],
    "video-cross": [(346, 369, 658), (1443, 1619, 2758)],
    "packed-chat": [(508, 0, 0), (2538, 0, 0)],
    "packed-docs": [(2355, 0, 0), (7031, 0, 0)],
    "packed-skewed": [(3449, 0, 0), (29333, 0, 0)],
    "packed-embed": [(815, 0, 0), (2026, 0, 0)],
    "packed-patches-d80": [(565, 0, 0), (1275, 0, 0)],
    "prefill-page256": [(1362, 0, 0)],
    "prefill-page16": [(1544, 0, 0)],
    "mixed-batch": [(331, 0, 0)],
    "decode-ragged-page16": [(235, 0, 0)],
    "decode-one-long": [(121, 0, 0)],
    "decode-1x2k": [(14.5, 7.7, 0)],
    "decode-d64": [(220, 171, 0)],
    "decode-speculative": [(179, 0, 0)],
    "decode-latent": [(132, 0, 0)],
    "fp8-d128-causal": [(1265, 0, 0)],
    "fp8-d128": [(2378, 0, 0)],
    "fp8-d256": [(2157, 0, 0)],
}


def record(name: str, direction: str) -> dict[str, float]:
    if name not in RECORDS:
        return {}
    times = RECORDS[name][direction == "backward"]
    return {peer: time for peer, time in zip(RECORDED_PEERS, times) if time}


class Model(NamedTuple):
    heads: int
    kv_heads: int
    head_dim: int
    length: int  # a decoder's context, or the tokens of an encoder's input
    window: int = 0
    head_dim_v: int = 0
    dropout: float = 0.0


# By transformers' model type, with the defaults of its configuration class in transformers 5.27.
DECODERS = {
    "cohere": Model(64, 64, 128, 8192),
    "deepseek_v3": Model(128, 128, 192, 4096, head_dim_v=128),
    "ernie4_5": Model(16, 2, 128, 131072),
    "gemma": Model(16, 16, 256, 8192),
    "gemma2": Model(8, 4, 256, 8192, window=4096),
    "glm4": Model(32, 2, 128, 131072),
    "gpt_neox": Model(64, 64, 96, 2048),
    "gpt_oss": Model(64, 8, 64, 131072, window=128),
    "gptj": Model(16, 16, 256, 2048),
    "helium": Model(20, 20, 128, 4096),
    "llama": Model(32, 32, 128, 2048),
    "minicpm3": Model(40, 40, 96, 32768, head_dim_v=64),
    "mistral": Model(32, 8, 128, 131072, window=4096),
    "mixtral": Model(32, 8, 128, 131072),
    "nemotron": Model(48, 48, 128, 4096),
    "opt": Model(12, 12, 64, 2048),
    "phi": Model(32, 32, 64, 2048),
    "phi3": Model(32, 32, 96, 4096),
    "qwen2_moe": Model(16, 16, 128, 32768),
    "qwen3_moe": Model(32, 4, 64, 32768),
    "seed_oss": Model(80, 8, 128, 524288, dropout=0.1),
    "smollm3": Model(16, 4, 128, 32768),
    "stablelm": Model(32, 32, 80, 4096),
    "starcoder2": Model(24, 2, 128, 4096),
}
ENCODERS = {
    "clip_vision_model": Model(12, 12, 64, 50),
    "modernbert": Model(12, 12, 64, 8192),  # its global layers
    "pixtral": Model(16, 16, 64, 4096),
    "roberta": Model(12, 12, 64, 512, dropout=0.1),
    "siglip_vision_model": Model(12, 12, 64, 196),
    "videomae": Model(12, 12, 64, 1568),
    "whisper": Model(6, 6, 64, 1500),
}
_TOKENS = 16384  # of a training batch, and the longest sequence in one


def draw_training(seed: int, count: int) -> dict[str, Training]:
    """Different models; a decoder at any length that it takes, and packed one time in three."""
    rng, models, drawn = random.Random(seed), {**DECODERS, **ENCODERS}, {}
    for name in rng.sample(sorted(models), count):
        model, causal = models[name], name in DECODERS
        length = log_uniform(rng, 512, min(model.length, _TOKENS)) if causal else model.length
        packed = causal and rng.random() < 1 / 3
        lengths = mix(length // 16, length, _TOKENS) if packed else [length] * (_TOKENS // length)
        drawn[f"{name}-{'packed-' * packed}{length}"] = Training(
            lengths, *model[:3], causal, packed, head_dim_v=model.head_dim_v,
            window=model.window if model.window < length else 0, dropout=model.dropout,
        )  # fmt: skip
    return drawn


def draw_serving(seed: int, count: int) -> dict[str, Serving]:
    """Ragged, paged batches: plain or speculative decoding, or decoding beside prefill."""
    rng, drawn = random.Random(seed), {}
    for name in rng.sample(sorted(n for n, m in DECODERS.items() if not m.head_dim_v), count):
        model, kind = DECODERS[name], rng.choice(("decode", "speculative", "mixed"))
        longest = min(model.length, 2 * _TOKENS)
        lengths = [log_uniform(rng, 64, longest) for _ in range(log_uniform(rng, 4, 128))]
        queries = [rng.randint(2, 8) if kind == "speculative" else 1] * len(lengths)
        if kind == "mixed":
            for b in rng.sample(range(len(lengths)), rng.randint(1, 3)):
                queries[b] = min(lengths[b], log_uniform(rng, 128, 2048))
        page_size = rng.choice((16, 32, 64, 256))
        drawn[f"{name}-{kind}-x{len(lengths)}-page{page_size}"] = Serving(
            queries, lengths, *model[:3], page_size
        )
    return drawn
