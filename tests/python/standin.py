"""fabattn.h implemented over host memory, so that the binding can be tested without a GPU.

It sees what the library would see, a struct of addresses and strides, and insists on the header's
rules. It rounds where a kernel rounds. It says nothing about the real kernels.
"""

import ctypes
import itertools
import math

import torch

from flash_attn._library import BACKWARD, FORWARD, Params
from flash_attn._problem import DTYPES, FP8

WORKSPACE = 16  # bytes for each key of a backward pass, so that a stale plan shows
NARROW = ("v", "v_new", "qv", "out", "dout", "dv")  # those with head_dim_v columns
FEW_KEYS = 16  # a row with no more takes delta from P and dP, not from the rounded output


def _memory(address, dtype, shape, strides=None):
    if 0 in shape:
        return torch.empty(shape, dtype=dtype)
    strides = strides or torch.empty(shape, device="meta").stride()
    count = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides))
    raw = (ctypes.c_char * (count * dtype.itemsize)).from_address(address)
    return torch.frombuffer(raw, dtype=dtype).as_strided(shape, strides)


def _integers(address, count):
    return list((ctypes.c_int32 * count).from_address(address))


def _offsets(address, batch):
    """Padding at the end of cu_seqlens, whatever its numbers, stands for empty sequences."""
    return list(itertools.accumulate(_integers(address, batch + 1), max))


def _columns(p, name):
    return (name in NARROW and p.head_dim_v) or p.head_dim


def _dtype(p, name):
    return torch.bfloat16 if name == "out" and DTYPES[p.dtype] == FP8 else DTYPES[p.dtype]


def _blind_lse(p):
    return -math.inf if p.empty_lse_negative else math.inf


def _zero_results(p, direction):
    """Every row, before those that are in a sequence are written."""
    queries = (1, p.total_q, p.heads) if p.cu_seqlens_q else (p.batch, p.seqlen_q, p.heads)
    keys = (1, p.total_k, p.kv_heads) if p.cu_seqlens_k else (p.batch, p.seqlen_k, p.kv_heads)
    results = {"dq": queries, "dk": keys, "dv": keys} if direction == BACKWARD else {"out": queries}
    for name, rows in results.items():
        view = getattr(p, name)
        strides = (view.batch_stride, view.row_stride, view.head_stride, 1)
        _memory(view.data, _dtype(p, name), (*rows, _columns(p, name)), strides).zero_()
    address, value = (p.softmax_d, 0) if direction == BACKWARD else (p.lse, _blind_lse(p))
    if address:
        _memory(address, torch.float32, queries).fill_(value)


class _Sequence:
    """Sequence b of a call, with the rows of its tensors as (rows, heads, head_dim) views."""

    def __init__(self, p, b):
        self.p, self.b, self.dtype = p, b, DTYPES[p.dtype]
        self.first_q, self.rows = self.extent(p.cu_seqlens_q, p.seqlen_q)
        if p.seqused_q:
            self.rows = min(self.rows, _integers(p.seqused_q, p.batch)[b])
        self.first_new, self.new = self.extent(p.cu_seqlens_new, p.seqlen_new)
        self.first_k, room = self.extent(p.cu_seqlens_k, p.seqlen_k, p.seqused_k)
        if p.cu_seqlens_k and p.seqused_k and not p.dk.data and not p.block_table:
            self.first_k = _integers(p.cu_seqlens_k, p.batch)[b]
            room = p.total_k - self.first_k
        self.used = _integers(p.seqused_k, p.batch)[b] if p.seqused_k else room
        start = _integers(p.leftpad_k, p.batch)[b] if p.leftpad_k else 0
        self.keys = range(start, min(self.used + self.new, room))

    def extent(self, cu_seqlens, longest, seqused=None):
        if not cu_seqlens:
            return None, longest
        first, end = _offsets(cu_seqlens, self.p.batch)[self.b : self.b + 2]
        used = _integers(seqused, self.p.batch)[self.b] if seqused else math.inf
        assert min(end - first, used) <= longest
        return first, end - first

    def view(self, name, entry, first, rows, heads):
        view, shape = getattr(self.p, name), (rows, heads, _columns(self.p, name))
        strides, dtype = (view.row_stride, view.head_stride, 1), _dtype(self.p, name)
        offset = dtype.itemsize * (entry * view.batch_stride + first * view.row_stride)
        address = (view.data or 0) + offset
        assert address % 16 == 0
        assert all(n <= 1 or s * dtype.itemsize % 16 == 0 for n, s in zip(shape[:2], strides))
        return _memory(address, dtype, shape, strides)

    def query_rows(self, name):
        entry, first = (self.b, 0) if self.first_q is None else (0, self.first_q)
        return self.view(name, entry, first, self.rows, self.p.heads)

    def key_rows(self, name, keys):
        """A list of views: one a page."""
        p = self.p
        if p.block_table:
            pages = _integers(p.block_table + 4 * self.b * p.block_table_stride, self.pages())
            cuts = [j for j in keys if j == keys.start or j % p.page_size == 0]
            return [
                self.view(name, pages[j // p.page_size], j % p.page_size, end - j, p.kv_heads)
                for j, end in zip(cuts, [*cuts[1:], keys.stop])
            ] or [self.view(name, 0, 0, 0, p.kv_heads)]
        entry = _integers(p.cache_batch_idx, p.batch)[self.b] if p.cache_batch_idx else self.b
        entry, first = (entry, 0) if self.first_k is None else (0, self.first_k)
        return [self.view(name, entry, first + keys.start, len(keys), p.kv_heads)]

    def pages(self):
        return -(-self.p.seqlen_k // self.p.page_size)

    def per_query(self, address):
        p = self.p
        if self.first_q is None:
            every = _memory(address, torch.float32, (p.batch, p.heads, p.seqlen_q))
            return every[self.b, :, : self.rows]
        return _memory(address, torch.float32, (p.heads, p.total_q)).narrow(
            1, self.first_q, self.rows
        )

    def descale(self, name):
        """For each query head."""
        p, view = self.p, getattr(self.p, f"{name}_descale")
        if not view.data:
            return 1.0
        strides = (view.batch_stride, view.head_stride)
        factors = _memory(view.data, torch.float32, (p.batch, p.kv_heads), strides)[self.b]
        return factors.repeat_interleave(p.heads // p.kv_heads)[:, None, None]

    def per_score(self, name, dtype):
        """(heads, rows, keys). The rows of an input are aligned, and so are all its strides."""
        p, view = self.p, getattr(self.p, name)
        assert not any((p.cu_seqlens_q, p.cu_seqlens_k, p.seqused_q, p.seqused_k, p.chunk))
        strides = (view.batch_stride, view.head_stride, view.row_stride)
        if name != "dbias":
            assert not any(n % 16 for n in (view.data, *(s * dtype.itemsize for s in strides)))
        shape = (p.batch, p.heads, p.seqlen_q, p.seqlen_k)
        return _memory(view.data, dtype, shape, (*strides, 1))[self.b]

    def add_to_dbias(self, dscores):
        p, dbias = self.p, self.per_score("dbias", torch.float32)
        assert not p.softcap
        assert not p.deterministic or all((p.dbias.batch_stride, *dbias.stride()))
        shape = [size if stride else 1 for size, stride in zip(dbias.shape, dbias.stride())]
        dbias.as_strided(shape, dbias.stride()).add_(dscores.sum_to_size(shape))

    def rotated(self, x, moving):
        p, pairs = self.p, self.p.rotary_dim // 2
        if not p.rotary_cos:
            return x
        start = _integers(p.rotary_start, p.batch)[self.b] if p.rotary_start else self.used
        rows = start + torch.arange(len(x)) * moving
        cos, sin = (
            _memory(table, self.dtype, (p.rotary_positions, pairs))[rows, None].float()
            for table in (p.rotary_cos, p.rotary_sin)
        )
        first = torch.arange(pairs) * (2 if p.rotary_interleaved else 1)
        second = first + (1 if p.rotary_interleaved else pairs)
        turned = torch.complex(x[..., first].float(), x[..., second].float()) * (cos + 1j * sin)
        x = x.clone()
        x[..., first], x[..., second] = turned.real.to(x.dtype), turned.imag.to(x.dtype)
        return x

    def append(self):
        place = (self.b, 0) if self.first_new is None else (0, self.first_new)
        k, v = (self.view(new, *place, self.new, self.p.kv_heads) for new in ("k_new", "v_new"))
        for cache, rows in (("k", self.rotated(k, True)), ("v", v)):
            rows = rows[max(-self.used, 0) :]
            parts = self.key_rows(cache, range(max(self.used, 0), self.used + self.new))
            for part, values in zip(parts, rows.split([len(part) for part in parts])):
                part.copy_(values)

    def load(self):
        """Sets q, k and v as (heads, rows, head_dim), the scores, their slope, and dropout."""
        p = self.p
        right = 0 if p.causal else p.window_right
        q = self.rotated(self.query_rows("q"), max(p.window_left, right) >= 0 or p.chunk > 0)
        k, v = (torch.cat([t.float() for t in self.key_rows(n, self.keys)]) for n in "kv")
        k, v = (t.repeat_interleave(p.heads // p.kv_heads, 1) for t in (k, v))
        self.q, self.k, self.v = (
            t.float().transpose(0, 1) * self.descale(name) for name, t in zip("qkv", (q, k, v))
        )
        scores, columns = self.q @ self.k.mT, p.head_dim
        if p.qv.data:
            scores += self.query_rows("qv").float().transpose(0, 1) @ self.v.mT
            columns += _columns(p, "v")
        self.scale = p.scale or columns**-0.5
        scores, self.slope = scores * self.scale, 1.0
        if p.softcap:
            scores = p.softcap * torch.tanh(scores / p.softcap)
            self.slope = 1 - (scores / p.softcap) ** 2
        key, position = torch.arange(len(k)), torch.arange(len(q))[:, None] + len(k) - len(q)
        ahead = key - position
        if p.alibi_slopes:
            address = p.alibi_slopes + 4 * self.b * p.alibi_batch_stride
            scores -= _memory(address, torch.float32, (p.heads, 1, 1)) * ahead.abs()
        too_old = (ahead < -p.window_left) & (p.window_left >= 0)
        hidden = too_old | (ahead > right) & (right >= 0)
        if p.chunk:
            hidden |= key // p.chunk != position // p.chunk
        for operand in (self.k, self.v):
            operand[:, hidden.all(0)] = 0  # such a key may hold anything
        self.few_keys = (~hidden).sum(-1) <= FEW_KEYS
        if p.bias.data:
            bias = self.per_score("bias", self.dtype).float()
            scores, hidden = scores + bias, hidden | (bias <= torch.finfo(torch.bfloat16).min)
        if p.mask.data:
            hidden = hidden | (self.per_score("mask", torch.uint8) == 0)
        self.scores = scores.masked_fill(hidden, -math.inf)
        self.sinks = torch.full((p.heads, 1), -math.inf)
        if p.sinks:
            self.sinks = _memory(p.sinks, torch.float32, (p.heads, 1))
        self.kept = torch.ones(())
        if p.dropout_p:
            seed = hash((*_integers(p.rng_state, 4), self.b)) % 2**32
            draws = torch.rand(scores.shape, generator=torch.Generator().manual_seed(seed))
            self.kept = (draws >= p.dropout_p).float()

    def rounded(self, x):
        if self.dtype == FP8 and x.numel():  # each row's largest entry is made 256 first
            unit = x.amax(-1, keepdim=True).clamp(min=1e-30) / 256
            return (x / unit).to(FP8).float() * unit
        return x.to(self.dtype).float()

    def weights(self, lse):
        return (self.scores - lse[..., None]).exp().masked_fill(self.scores.isneginf(), 0)

    def forward(self):
        p = self.p
        if self.new:
            self.append()
        self.load()
        lse = self.scores.logsumexp(-1).logaddexp(self.sinks)
        lse = lse.nan_to_num(math.nan, math.inf, _blind_lse(p))
        weights = self.weights(lse)
        out = self.rounded(weights * self.kept) @ self.v / (1 - p.dropout_p)
        self.query_rows("out").copy_(out.transpose(0, 1))
        if p.lse:
            self.per_query(p.lse).copy_(lse)
        if p.probabilities:
            shape = (p.batch, p.heads, *(n + -n % 128 for n in (p.seqlen_q, p.seqlen_k)))
            signed = _memory(p.probabilities, self.dtype, shape)[self.b]
            signed[:, : self.rows, : len(self.keys)] = weights * (2 * self.kept - 1)

    def backward(self):
        p = self.p
        self.load()
        out, dout = (self.query_rows(name).float().transpose(0, 1) for name in ("out", "dout"))
        delta, boost = (out * dout).sum(-1), 1 / (1 - p.dropout_p)
        weights = self.weights(self.per_query(p.lse))
        dweights = dout @ self.v.mT * self.kept * boost
        total = weights.sum(-1)
        few = self.few_keys & ((total - 1).abs() < 2**-12)
        if not p.sinks:
            delta = torch.where(few, (weights * dweights).sum(-1) / total, delta)
        if p.dlse:
            delta = delta - self.per_query(p.dlse)
        if p.dsinks:
            shares = (self.sinks - self.per_query(p.lse)).exp()
            _memory(p.dsinks, torch.float32, (p.heads,)).sub_((shares * delta).sum(-1))
        dscores = weights * (dweights - delta[..., None]) * self.slope
        dscores = self.rounded(dscores.masked_fill(self.scores.isneginf(), 0))
        if p.dbias.data:
            self.add_to_dbias(dscores)
        self.query_rows("dq").copy_((dscores @ self.k * self.scale).transpose(0, 1))
        dk = dscores.mT @ self.q * self.scale
        dv = self.rounded(weights * self.kept).mT @ dout * boost
        for name, gradient in (("dk", dk), ("dv", dv)):
            gradient = gradient.unflatten(0, (p.kv_heads, -1)).sum(1).transpose(0, 1)
            self.key_rows(name, self.keys)[0].copy_(gradient)
        if p.softmax_d:
            self.per_query(p.softmax_d).copy_(delta)


class Library:
    """Has the functions of the loaded library, and remembers what they were given."""

    def __init__(self, stream):
        self.stream, self.plans, self.calls = stream, 0, []

    def fabattn_get_plan(self, p, direction, plan):
        self.plans += 1
        plan.kernel = (p.kernel or b"host") + (b"_fwd", b"_bwd")[direction]
        plan.num_splits, plan.workspace_size = 1, WORKSPACE * p.seqlen_k * (direction == BACKWARD)
        return int(not 0 <= p.dropout_p < 1)

    def fabattn_last_error(self):
        return b"dropout_p must be in [0, 1)"

    def fabattn_forward(self, raw):
        return self._run(raw, FORWARD)

    def fabattn_backward(self, raw):
        return self._run(raw, BACKWARD)

    def _run(self, raw, direction):
        p = Params.from_buffer_copy(raw)
        assert (p.size, p.stream) == (len(raw), self.stream)
        unit = 16 // DTYPES[p.dtype].itemsize
        assert p.head_dim % unit == p.head_dim_v % unit == 0
        assert p.head_dim <= 64 if p.qv.data else p.head_dim_v <= p.head_dim
        self.calls.append(p)
        if direction == BACKWARD:
            assert p.workspace_size == WORKSPACE * p.seqlen_k
            ctypes.memset(p.workspace, 0, p.workspace_size)
        if p.dsinks:
            assert p.softmax_d
            _memory(p.dsinks, torch.float32, (p.heads,)).zero_()
        if p.zero_spare_rows or p.dsinks:
            _zero_results(p, direction)
        for b in range(p.batch):
            sequence = _Sequence(p, b)
            (sequence.backward if direction == BACKWARD else sequence.forward)()
        return 0
