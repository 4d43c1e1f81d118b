"""Times one row of workloads.py: ours, and every peer that can make the same call."""

import contextlib
import functools
import math

import flash_attn_interface as fa3
import torch
import torch.utils.deterministic
from torch.nn.functional import pad, scaled_dot_product_attention

import timing
import workloads
from flash_attn import flash_attn_func, flash_attn_varlen_func, flash_attn_with_kvcache
from timing import integers, offsets, randn


def _sdpa(q, k, v, causal=False, dropout=0.0):
    heads_first = (t.transpose(1, 2) for t in (q, k, v))
    return scaled_dot_product_attention(
        *heads_first, dropout_p=dropout, is_causal=causal, enable_gqa=q.shape[2] != k.shape[2]
    ).transpose(1, 2)


def _repeating_sdpa(q, k, v, **options):
    """The efficient backend takes no head groups, so they are repeated as transformers does."""
    if (group := q.shape[2] // k.shape[2]) > 1:
        k, v = (t.repeat_interleave(group, 2) for t in (k, v))
    return _sdpa(q, k, v, **options)


def _folding_sdpa(q, k, v):
    """One query a sequence, with a head group as the rows of its KV head."""
    rows = q.unflatten(2, (k.shape[2], -1))[:, 0].transpose(1, 2)
    return _sdpa(rows, k, v).transpose(1, 2).reshape(q.shape)


def _flash(q, k, v, sequences, causal, dropout=0.0, window=0):
    """The operator behind SDPA's flash backend, which also takes packed sequences and a window."""
    sides = {"window_size_left": window - 1, "window_size_right": 0} if window else {}
    spare = q.shape[-1] - v.shape[-1]
    out = torch.ops.aten._flash_attention_forward(
        q, k, pad(v, (0, spare)) if spare else v, *sequences, dropout, causal, False, **sides
    )[0]
    return out[..., :-spare] if spare else out


def training_calls(shape):
    """Our function, the peers' by name, and q, k, v and dout."""
    longest, width_v = max(shape.lengths), shape.head_dim_v or shape.head_dim
    options = {
        "causal": shape.causal, "dropout_p": shape.dropout, "deterministic": shape.deterministic,
        "window_size": (shape.window - 1, 0) if shape.window else (-1, -1),
    }  # fmt: skip
    if shape.packed:
        queries = keys = (sum(shape.lengths),)
        sequences = (*[offsets(shape.lengths)] * 2, longest, longest)

        def ours(*qkv):
            return flash_attn_varlen_func(*qkv, *sequences, **options)
    else:
        queries, keys = ((len(shape.lengths), rows) for rows in (longest, shape.keys or longest))
        sequences = (None, None, queries[1], keys[1])
        ours = functools.partial(flash_attn_func, **options)
    common = {"causal": shape.causal, "dropout": shape.dropout}
    peers = {"flash": functools.partial(_flash, sequences=sequences, window=shape.window, **common)}
    if not (shape.packed or shape.window or shape.deterministic):
        peers["cudnn"] = functools.partial(_sdpa, **common)
    if shape.head_dim > timing.WIDEST_FLASH:
        peers["efficient"] = functools.partial(_repeating_sdpa, **common)
        del peers["flash"]
    q, dout = (randn(*queries, shape.heads, width) for width in (shape.head_dim, width_v))
    k, v = (randn(*keys, shape.kv_heads, width) for width in (shape.head_dim, width_v))
    return ours, peers, (q, k, v, dout)


def serving_calls(shape):
    """Our function, the peers' by name, and q, k and v, of which the last two are the cache."""
    batch, longest, page_size = len(shape.lengths), max(shape.lengths), shape.page_size
    row, table = (shape.kv_heads, shape.head_dim), None
    if shape.fp8:
        heads = (shape.heads, shape.kv_heads, shape.kv_heads)
        qkv = [randn(batch, longest, n, shape.head_dim).to(torch.float8_e4m3fn) for n in heads]
        return functools.partial(fa3.flash_attn_func, causal=shape.causal), {}, qkv
    if page_size:
        counts = [math.ceil(length / page_size) for length in shape.lengths]
        pages = torch.randperm(sum(counts), device=timing.DEVICE, dtype=torch.int32).split(counts)
        table = torch.nn.utils.rnn.pad_sequence(pages, batch_first=True)
        k, v = (randn(sum(counts), page_size, *row) for _ in "kv")
    else:
        pages = integers(list(range(batch))).split(1)
        k, v = (randn(batch, longest, *row) for _ in "kv")
    if shape.head_dim_v:
        rows = (batch, shape.queries[0], shape.heads)
        ours = functools.partial(
            fa3.flash_attn_with_kvcache, qv=randn(*rows, shape.head_dim_v), page_table=table,
            cache_seqlens=integers(shape.lengths), causal=shape.causal,
        )  # fmt: skip
        return ours, {}, (randn(*rows, shape.head_dim), k, randn(*k.shape[:-1], shape.head_dim_v))
    sequences = (offsets(shape.queries), offsets(shape.lengths), max(shape.queries), longest)
    # Long runs of queries come packed, as servers pass them.
    if len(set(shape.queries)) > 1 or shape.queries[0] > 64:
        q = randn(sum(shape.queries), shape.heads, shape.head_dim)

        def ours(*qkv):
            return flash_attn_varlen_func(*qkv, *sequences, causal=True, block_table=table)
    else:
        q = randn(batch, shape.queries[0], shape.heads, shape.head_dim)
        used = integers(shape.lengths)
        ours = functools.partial(
            flash_attn_with_kvcache, cache_seqlens=used, block_table=table, causal=True
        )
    if not page_size and set(shape.queries) == {1} and set(shape.lengths) == {longest}:
        wide = shape.head_dim > timing.WIDEST_FLASH
        other = {"efficient": _folding_sdpa} if wide else {"flash": _sdpa}
        return ours, {"cudnn": _sdpa, **other}, (q, k, v)

    # torch has no paged attention, so the flash backend gets the same keys packed, for free.
    packed = [
        torch.cat([cache[own].flatten(0, 1)[:length] for own, length in zip(pages, shape.lengths)])
        for cache in (k, v)
    ]

    def flash(q, *_):
        return _flash(q.flatten(0, -3), *packed, sequences, True).reshape(q.shape)

    return ours, {"flash": flash}, (q, k, v)


@contextlib.contextmanager
def _deterministic_peers():
    torch.utils.deterministic.fill_uninitialized_memory = False
    torch._C._set_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(False)


def difference(results, paths):
    """How far any result of our paths is from a peer's or else the baseline's, by the 2-norm."""
    others = [name for name in (*timing.PEERS, *results) if name in results and name not in paths]
    if not others:
        return None
    parts = {name: r if isinstance(r, tuple) else (r,) for name, r in results.items()}
    errors = [
        (got.float() - wanted).norm() / wanted.float().norm()
        for name in paths
        if name in parts
        for got, wanted in zip(parts[name], parts[others[0]])
    ]
    return torch.stack(errors).max().item() if errors else None


def measure(name, shape, direction, options):
    """The cell of one row and pass."""
    serving = not isinstance(shape, workloads.Training)
    cell = {"name": name, "pass": direction, "microseconds": {}, "kernels": {}}
    if workloads.RECORDED_GPU in torch.cuda.get_device_name():
        cell["recorded"] = workloads.record(name, direction)
    ours, peers, tensors = (serving_calls if serving else training_calls)(shape)
    functions = dict.fromkeys(options.contenders, ours)
    functions.update((peer, peers[peer]) for peer in options.peers if peer in peers)
    entrants = {who: (function, tensors) for who, function in functions.items()}
    deterministic = not serving and shape.deterministic
    with _deterministic_peers() if deterministic else contextlib.nullcontext():
        calls, results, cell["kernels"] = timing.warm_up(direction, entrants)
        if serving or not shape.dropout:
            cell["difference"] = difference(results, options.paths)
        race = timing.race_graphs if serving else functools.partial(timing.race, queued=True)
        cell["microseconds"] = {who: 1e6 * s for who, s in race(calls, options.rounds).items()}
    if serving:
        row = sum(t.shape[-1] * t.element_size() for t in tensors[1:])
        cell["bytes"] = sum(shape.lengths) * shape.kv_heads * row
    return cell
