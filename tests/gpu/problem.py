"""A case's data: a padded batch for the reference, and from it the arguments of our call.

Every byte near the arguments that the call has no business reading is NaN.
"""

import itertools
import math

import torch

import flash_attn
import peer
import reference
import rounding
from flash_attn import fabattn
from flash_attn.flash_attn_interface import _flash_attn_varlen_forward

SPARE = "wrong entries in spare rows:"


def place(x, layout):
    """x's values in memory that is laid out as `layout` says."""
    if layout == "transposed":
        return x.transpose(-2, -3).contiguous().transpose(-2, -3)
    if layout == "inset":
        rim = 16 // x.element_size()
        outer = x.new_full((*(size + 2 for size in x.shape[:-1]), x.shape[-1] + 2 * rim), math.nan)
        return outer[(*[slice(1, -1)] * (x.dim() - 1), slice(rim, -rim))].copy_(x)
    if layout == "misaligned":
        return x.new_full((x.numel() + 1,), math.nan)[1:].view(x.shape).copy_(x)
    return x.contiguous()


class Problem:
    def __init__(self, case, device):
        self.case, self.device, self.batch = case, device, len(case.q)
        self.generator = torch.Generator(device).manual_seed(case.number)
        self.q = self.random(self.batch, max(*case.q, 1), case.heads, case.d)
        self.k = self.random(self.batch, max(*case.k, 1), case.kv_heads, case.d)
        self.lengths = self.integers([case.q, case.k])
        self.options = {"causal": case.causal, "softcap": case.softcap}
        self.slopes = self.keep = self.dout = None
        if case.alibi:
            self.slopes = self.random(*(self.batch, case.heads)[-case.alibi :]).float().abs() / 8
        self.v = self.random(*self.k.shape[:-1], case.d_v or case.d)
        if case.values:
            case.values(self.q, self.k, self.v, case.size)

    def random(self, *shape):
        return torch.randn(shape, generator=self.generator, device=self.device).to(self.case.dtype)

    def integers(self, values):
        return torch.tensor(values, dtype=torch.int32, device=self.device)

    def offsets(self, lengths, lead=0):
        return self.integers([*itertools.accumulate(lengths, initial=lead)])

    def cu_seqlens(self, lengths, lead):
        last, filler = lead + sum(lengths), self.case.filler
        tail = [last if filler is None else min(filler, last)] * self.case.padding
        return torch.cat([self.offsets(lengths, lead), self.integers(tail)])

    def per_sequence(self, rows):
        """With a row for each entry that pads cu_seqlens too."""
        if rows is None or not self.case.padding:
            return rows
        return torch.cat([rows, rows.new_zeros(self.case.padding, *rows.shape[1:])])

    def our_slopes(self):
        return self.per_sequence(self.slopes) if self.case.alibi == 2 else self.slopes

    def with_nan(self, padded, unused):
        """A copy in which, if the case says so, each sequence's first `unused` rows are NaN."""
        padded = padded.clone()
        for b, count in enumerate(unused if self.case.unused_nan else ()):
            padded[b, :count] = math.nan
        return padded

    def our_options(self):
        options = {"softmax_scale": self.case.scale, "window_size": self.case.window}
        return {**self.options, **options, "alibi_slopes": self.our_slopes()}

    def attention(self, q, k, v):
        case = self.case
        return reference.attention(
            q, k, v, self.lengths, scale=case.scale, window=case.window, slopes=self.slopes,
            keep=self.keep, dropout=case.dropout, **self.options,
        )  # fmt: skip

    def pack(self, padded, lengths, lead=0, spare=0):
        head, tail = (padded.new_full((n, *padded.shape[2:]), math.nan) for n in (lead, spare))
        return torch.cat([head, *(padded[b, :length] for b, length in enumerate(lengths)), tail])

    def pad(self, packed, lengths, fill=0.0):
        padded = packed.new_full((self.batch, max(*lengths, 1), *packed.shape[1:]), fill)
        for b, rows in enumerate(packed[: sum(lengths)].split(lengths)):
            padded[b, : len(rows)] = rows
        return padded

    def lengths_of(self, name):
        return self.case.k if name in ("dk", "dv") else self.case.q

    def pad_results(self, packed):
        """Also counts the entries of spare rows that are not those of a query with no key."""
        lead, results, wrong = self.case.lead, {}, torch.zeros(1, 1, device=self.device)
        for name, rows in {**packed, "lse": packed["lse"].T}.items():
            lengths, fill = self.lengths_of(name), math.inf if name == "lse" else 0.0
            results[name] = self.pad(rows[lead:], lengths, fill)
            wrong += (torch.cat([rows[:lead], rows[lead + sum(lengths) :]]) != fill).sum()
        return {**results, "lse": results["lse"].transpose(1, 2), SPARE: wrong}

    def no_spare(self, dtype):
        return {SPARE: torch.zeros(1, 1, dtype=dtype, device=self.device)}

    def without_poisoned(self, results):
        if self.case.poisoned is None:
            return results
        index = self.integers([self.case.poisoned]).long()
        return {n: t if n == SPARE else t.index_fill(0, index, 0) for n, t in results.items()}

    def limits(self, exact):
        return reference.limits(self.expected(self.case.dtype), exact, self.case.dtype)

    def units(self):
        case = self.case
        q, k, v = (t.double() for t in (self.q, self.k, self.v))
        _, lse, probabilities = self.attention(q, k, v)
        units = rounding.units(
            q, k, v, None if self.dout is None else self.dout.double(), probabilities, self.keep,
            lse=lse, dtype=case.dtype, scale=case.scale, softcap=case.softcap, dropout=case.dropout,
        )  # fmt: skip
        return self.without_poisoned(units)

    def peers(self):
        """The peer's results for the same values, with no NaN near them, if it takes the case."""
        case = self.case
        if not peer.takes(case, self.device):
            return {}
        tensors = zip((self.q, self.k, self.v, self.dout), (case.q, case.k, case.k, case.q))
        packed = [self.pack(t, lengths) for t, lengths in tensors if t is not None]
        results = peer.attention(case, self.offsets(case.q), self.offsets(case.k), *packed)
        return self.without_poisoned(
            {name: self.pad(rows, self.lengths_of(name)) for name, rows in results.items()}
        )


class Training(Problem):
    """Dense or packed sequences, forward and backward."""

    def __init__(self, case, device):
        super().__init__(case, device)
        self.dout = case.loss * self.random(*self.q.shape[:-1], self.v.shape[-1])
        if case.layout == "broadcast":
            self.k, self.v, self.dout = map(_first_head, (self.k, self.v, self.dout))
        q, dout = (self.argument(t, case.q, case.blind_queries()) for t in (self.q, self.dout))
        k, v = (self.argument(t, case.k, case.unseen_keys()) for t in (self.k, self.v))
        operands = [q, k, v]
        if case.packing:
            operands[-len(case.packing) :] = [torch.stack(operands[-len(case.packing) :], -3)]
        *operands, self.our_dout = (place(t, case.layout) for t in (*operands, dout))
        if case.layout == "broadcast":
            *operands[1:], self.our_dout = map(_first_head, (*operands[1:], self.our_dout))
        self.operands = [t.detach().requires_grad_() for t in operands]

        name, self.lens = f"{case.packing}packed_func" if case.packing else "func", ()
        if case.api == "varlen":
            sides = (case.q,) if case.packing == "qkv" else (case.q, case.k)
            longest = [self.integers(max(s)) if case.tensor_max else max(s) for s in sides]
            name = f"varlen_{name}"
            self.lens = (*(self.cu_seqlens(side, case.lead) for side in sides), *longest)
        self.function = getattr(flash_attn, f"flash_attn_{name}")

    def argument(self, padded, lengths, unused):
        case, padded = self.case, self.with_nan(padded, unused)
        if case.poisoned is not None:
            padded[case.poisoned] = math.nan
        return self.pack(padded, lengths, case.lead, case.spare) if case.api == "varlen" else padded

    def ours(self, forward_kernel, backward_kernel):
        case = self.case
        if case.dropout:
            torch.manual_seed(case.number)
        with reference.poisoned_allocations():
            with fabattn.use_kernel(forward_kernel):
                out, lse, signed = self.function(
                    *self.operands, *self.lens, dropout_p=case.dropout, return_attn_probs=True,
                    deterministic=case.deterministic, **self.our_options(),
                )  # fmt: skip
            with fabattn.use_kernel(backward_kernel):
                gradients = list(torch.autograd.grad(out, self.operands, self.our_dout))
        if case.packing:
            gradients[-1:] = gradients[-1].unbind(-3)
        results = {"out": out.detach(), "lse": lse, **dict(zip(("dq", "dk", "dv"), gradients))}
        if case.api == "varlen":
            results = self.pad_results(results)
        if case.dropout and signed.numel():
            signed = signed[: self.batch, :, : self.q.shape[1], : self.k.shape[1]]
            if not case.values:
                results["probabilities"] = signed.abs()
            if self.keep is None:  # every kernel must then drop the same entries
                self.keep = ~signed.signbit()
        return self.without_poisoned(results)

    def expected(self, dtype):
        leaves = [t.detach().to(dtype).requires_grad_() for t in (self.q, self.k, self.v)]
        out, lse, probabilities = self.attention(*leaves)
        gradients = torch.autograd.grad(out, leaves, self.dout.to(dtype))
        results = dict(zip(("dq", "dk", "dv"), gradients), out=out.detach(), lse=lse.detach())
        if self.case.dropout:
            results["probabilities"] = probabilities
        return self.without_poisoned({**results, **self.no_spare(dtype)})


class Inference(Problem):
    """A KV cache, forward only."""

    def __init__(self, case, device):
        super().__init__(case, device)
        self.starts = case.leftpad or (0,) * self.batch
        self.old = [length - case.new for length in case.k]
        self.used = [start + old for start, old in zip(self.starts, self.old)]
        self.unseen = list(map(min, case.unseen_keys(), self.old))
        self.room = max(max(self.used) + case.new + case.spare, 1)
        self.room += -self.room % (case.page or 1)
        self.entries = self.batch * (self.room // case.page if case.page else 1)
        shuffled = torch.randperm(self.entries + 2, generator=self.generator, device=device)
        self.index = shuffled[: self.entries] if case.page or case.batch_idx else None
        self.tables = (None, None)
        if case.rotary:
            angles = 3 * self.random(self.room + max(case.q), case.rotary // 2).float()
            self.tables = (angles.cos().to(case.dtype), angles.sin().to(case.dtype))

    def cache(self, padded, lengths):
        """A cache that holds the first `lengths` rows of each sequence, and otherwise NaN."""
        padded = self.with_nan(padded, self.unseen)
        rows = padded.new_full((self.batch, self.room, *padded.shape[2:]), math.nan)
        for b, (start, length) in enumerate(zip(self.starts, lengths)):
            rows[b, start : start + length] = padded[b, :length]
        if self.index is None:
            return rows
        rows = rows.view(self.entries, -1, *rows.shape[2:])
        cache = rows.new_full((self.entries + 2, *rows.shape[1:]), math.nan)
        return cache.index_copy_(0, self.index, rows)

    def new_rows(self, padded):
        return torch.stack([padded[b, old : old + self.case.new] for b, old in enumerate(self.old)])

    def block_table(self):
        table, page = self.index.int().view(self.batch, -1), self.case.page
        if self.case.evicted is not None:
            for b, (unseen, length) in enumerate(zip(self.unseen, self.case.k)):
                table[b, : unseen // page] = table[b, -(-length // page) :] = self.case.evicted
        return table

    def our_q(self):
        return self.with_nan(self.q, self.case.blind_queries())

    def ours(self, forward_kernel, _backward_kernel):
        case = self.case
        caches = [self.cache(t, self.old) for t in (self.k, self.v)]
        index = None if self.index is None else self.index.int()
        table = self.block_table() if case.page else None
        leftpad = self.integers(case.leftpad) if case.leftpad else None
        if case.api == "prefill":
            return self.prefill(forward_kernel, caches, table, leftpad)
        caches = [place(t, case.layout) for t in caches]
        new = [place(self.new_rows(t), case.layout) if case.new else None for t in (self.k, self.v)]
        q, used = place(self.our_q(), case.layout), self.integers(self.used)
        with reference.poisoned_allocations(), fabattn.use_kernel(forward_kernel):
            out, lse = flash_attn.flash_attn_with_kvcache(
                q, *caches, *new, *self.tables, used, index if case.batch_idx else None, leftpad,
                table, rotary_interleaved=case.interleaved, num_splits=case.splits,
                return_softmax_lse=True, **self.our_options(),
            )  # fmt: skip
        return {"out": out, "lse": lse, "q": q, "k_cache": caches[0], "v_cache": caches[1]}

    def prefill(self, kernel, caches, table, leftpad):
        case = self.case
        lengths_k, used = case.k, None
        if not case.page:
            lengths_k, used = [self.room] * self.batch, self.integers(self.used)
            caches = [t.flatten(0, 1) for t in caches]
        q = self.pack(self.our_q(), case.q, case.lead, case.lead)
        operands = [place(t, case.layout) for t in (q, *caches)]
        cu_seqlens = (self.cu_seqlens(case.q, case.lead), self.cu_seqlens(lengths_k, 0))
        table, leftpad, used = map(self.per_sequence, (table, leftpad, used))
        with reference.poisoned_allocations(), fabattn.use_kernel(kernel):
            out, lse, _, _ = _flash_attn_varlen_forward(
                *operands, *cu_seqlens, max(case.q), max(lengths_k), 0.0, case.scale, case.causal,
                *case.window, case.softcap, self.our_slopes(), block_table=table,
                leftpad_k=leftpad, seqused_k=used, zero_tensors=case.lead > 0,
            )  # fmt: skip
        return self.pad_results({"out": out, "lse": lse})

    def expected(self, dtype):
        case = self.case
        q, k, v = (t.to(dtype, copy=True) for t in (self.q, self.k, self.v))
        if case.rotary:
            moving = case.causal or max(case.window) >= 0
            first = self.integers(self.used).long()[:, None]
            rows_q, rows_k = (torch.arange(n, device=self.device) for n in (q.shape[1], case.new))
            q = reference.rotate(q, *self.tables, first + rows_q * moving, case.interleaved)
            new = reference.rotate(self.new_rows(k), *self.tables, first + rows_k, case.interleaved)
            for b, old in enumerate(self.old):
                k[b, old : old + case.new] = new[b]
        out, lse, _ = self.attention(q, k, v)
        caches = {"k_cache": self.cache(k, case.k), "v_cache": self.cache(v, case.k)}
        untouched = {"q": self.our_q().to(dtype), **self.no_spare(dtype)}
        return {"out": out, "lse": lse, **caches, **untouched}


def _first_head(x):
    return x[..., :1, :].expand_as(x)
