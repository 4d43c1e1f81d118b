"""The data of a later_cases.Call, whose queries and keys are each dense, packed or paged.

As in problem.py, every byte that the call has no business reading is NaN.
"""

import itertools
import math
import random

import torch

import reference
import rounding
from flash_attn import fabattn
from interfaces import fa3, fa4
from later_cases import FP8
from problem import SPARE, Problem, place


class Rows:
    """Where a call's tensors hold each sequence's rows, and the index tensors that say so."""

    def __init__(self, problem, lengths, packed, slack=0, spare=0, page=0, starts=(), mixed=False):
        self.problem, batch = problem, len(lengths)
        self.starts = starts or (0,) * batch
        self.ends = [start + length for start, length in zip(self.starts, lengths)]
        self.cu_seqlens = self.entries = None
        self.longest = max(self.ends) + slack
        self.whole = not (slack or page or starts) and (packed or len(set(lengths)) == 1)
        if packed:
            offsets = [*itertools.accumulate((end + slack for end in self.ends), initial=0)]
            self.cu_seqlens, self.shape = problem.integers(offsets), (offsets[-1] + spare,)
            rows = problem.integers(offsets[:-1])[:, None] + problem.integers(range(self.longest))
        else:
            size = page or self.longest
            each = max(-(-self.longest // page), 1) if page else 1
            entries = [*range(batch * each + 2 * bool(page or mixed))]
            self.shape = (len(entries), size)
            if page or mixed:
                random.Random(problem.case.number).shuffle(entries)
            self.entries = problem.integers(entries[: batch * each]).view(batch, each)
            rows = (self.entries[..., None] * size + problem.integers(range(size))).flatten(1)
        self.rows, self.lengths = rows.long(), lengths

    def _places(self, lengths):
        return torch.cat(
            [row[start : start + n] for row, start, n in zip(self.rows, self.starts, lengths)]
        )

    def store(self, padded, lengths=None):
        """A tensor with the first `lengths` rows of each sequence, and otherwise NaN."""
        lengths = self.lengths if lengths is None else lengths
        stored = padded.new_full((math.prod(self.shape), *padded.shape[2:]), math.nan)
        stored[self._places(lengths)] = self.problem.pack(padded, lengths)
        return stored.view(*self.shape, *padded.shape[2:])

    def load(self, stored, fill=0.0):
        """The padded batch, and how many entries of the other rows are not `fill`."""
        stored, places = stored.flatten(0, len(self.shape) - 1), self._places(self.lengths)
        wrong = (stored.index_fill(0, places, fill) != fill).sum()
        return self.problem.pad(stored[places], self.lengths, fill), wrong

    def seqused(self):
        return None if self.whole else self.problem.integers(self.ends)


class Later(Problem):
    def __init__(self, case, device):
        super().__init__(case, device)
        self.queries = Rows(self, case.q, case.packed_q, case.slack_q, case.spare)
        self.keys = Rows(
            self, case.k, case.packed_k, case.slack_k, case.spare, case.page, case.leftpad,
            case.batch_idx,
        )  # fmt: skip
        self.old = [keys - new for keys, new in zip(case.k, case.appended or [0] * self.batch)]
        shape_out = (*self.q.shape[:-1], self.v.shape[-1])
        self.qv = self.random(*shape_out) if case.latent else None
        self.dout = self.random(*shape_out) if case.backward else None
        self.dlse = 3 * self.random(*shape_out[:-1]).float() if case.dlse else None
        self.sinks = case.sinks + self.random(case.heads) if case.sinks else None
        if case.sinks and case.number % 2:
            self.sinks = self.sinks.float()
        self.tables = (None, None)
        if case.rotary:
            positions = max([*case.rotary_start, *self.keys.ends]) + max(*case.q, *case.appended)
            angles = 3 * self.random(positions, case.rotary // 2).float()
            self.tables = (angles.cos().to(case.dtype), angles.sin().to(case.dtype))
        self.descales = {}
        if case.fp8:
            self.q, self.k, self.v = (t.to(FP8).to(case.dtype) for t in (self.q, self.k, self.v))
        for name in case.descales:  # transposed, since any strides will do
            self.descales[name] = 2 ** self.random(case.kv_heads, self.batch).float().tanh().T

    def argument(self, rows, padded, lengths=None):
        stored = rows.store(padded, lengths)
        return place(stored.to(self.case.kernel_dtype()), self.case.layout)

    def hidden(self, padded):
        return self.with_nan(padded, map(min, self.case.unseen_keys(), self.old))

    def new_rows(self, padded):
        rows = [padded[b, old:keys] for b, (old, keys) in enumerate(zip(self.old, self.case.k))]
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)

    def ours(self, forward_kernel, backward_kernel):
        case, queries = self.case, self.queries
        operands = {name: self.argument(self.keys, self.hidden(t), self.old)
                    for name, t in (("k", self.k), ("v", self.v))}  # fmt: skip
        operands = {"q": self.argument(queries, self.q), **operands}
        if case.sinks:
            operands["learnable_sink"] = self.sinks.clone()
        for operand in operands.values():
            operand.requires_grad_(case.backward and "private" not in case.api)
        options = {"causal": case.causal, "softcap": case.softcap, "softmax_scale": case.scale}
        more = {f"{name}_descale": factors for name, factors in self.descales.items()}
        if case.latent:
            more["qv"] = self.argument(queries, self.qv)
        if case.chunk:
            more["attention_chunk"] = case.chunk
        with reference.poisoned_allocations():
            with fabattn.use_kernel(forward_kernel):
                out, lse = self.forward(operands, {**options, **more, "num_splits": case.splits})
            results = {"out": out.detach()}
            if case.backward:
                with fabattn.use_kernel(backward_kernel):
                    gradients = self.backward(operands, options, out, lse)
                results.update(zip(("dq", "dk", "dv", "dsinks"), gradients))
        results["lse"] = lse.detach() if case.latent and case.api == "fa4" else lse.detach().mT
        wrong = torch.zeros(1, 1, device=self.device)
        for name in [name for name in results if name != "dsinks"]:
            rows = self.keys if name in ("dk", "dv") else queries
            results[name], count = rows.load(results[name], -math.inf if name == "lse" else 0.0)
            wrong += count
        if case.appended:
            results.update({f"{name}_cache": operands[name].to(case.dtype) for name in "kv"})
        return {**results, "lse": results["lse"].mT, SPARE: wrong}

    def sequences(self, longest_known=True):
        arguments = {}
        for side, rows in (("q", self.queries), ("k", self.keys)):
            arguments[f"cu_seqlens_{side}"] = rows.cu_seqlens
            arguments[f"seqused_{side}"] = rows.seqused()
            arguments[f"max_seqlen_{side}"] = rows.longest if longest_known else None
        return arguments

    def window_sides(self):
        return dict(zip(("window_size_left", "window_size_right"), self.case.window))

    def forward(self, operands, options):
        case, sequences = self.case, self.sequences(self.case.number % 4 > 0)
        if case.api == "fa3_cache":
            return self.forward_with_cache(operands, options)
        if case.page:
            sequences["page_table"] = self.keys.entries
        if case.api == "fa3_private":
            return fa3._flash_attn_forward(
                **operands, **sequences, **options, **self.window_sides()
            )[:2]
        if case.api == "fa4_private":
            options = {**options, **self.window_sides(), "return_lse": True}
            return fa4._flash_attn_fwd(**operands, **sequences, **options)
        module, flag = (fa3, "return_attn_probs") if case.api == "fa3" else (fa4, "return_lse")
        options = {**options, "window_size": case.window, "deterministic": case.deterministic}
        if any(isinstance(value, torch.Tensor) for value in sequences.values()):
            return module.flash_attn_varlen_func(**operands, **sequences, **options, **{flag: True})
        return module.flash_attn_func(**operands, **options, **{flag: True})

    def forward_with_cache(self, operands, options):
        case, keys = self.case, self.keys
        used = [start + old for start, old in zip(keys.starts, self.old)]
        if any(case.appended):
            new = Rows(self, case.appended, len(set(case.appended)) > 1 or case.packed_q)
            k, v = (self.argument(new, self.new_rows(t)) for t in (self.k, self.v))
            options = {**options, "k": k, "v": v, "cu_seqlens_k_new": new.cu_seqlens}
        return fa3.flash_attn_with_kvcache(
            *operands.values(), rotary_cos=self.tables[0], rotary_sin=self.tables[1],
            cache_seqlens=self.integers(used),
            cache_batch_idx=keys.entries[:, 0] if case.batch_idx else None,
            cache_leftpad=self.integers(case.leftpad) if case.leftpad else None,
            page_table=keys.entries if case.page else None,
            cu_seqlens_q=self.queries.cu_seqlens, max_seqlen_q=self.queries.longest,
            rotary_seqlens=self.integers(case.rotary_start) if case.rotary_start else None,
            window_size=case.window, rotary_interleaved=case.interleaved, return_softmax_lse=True,
            **options,
        )[:2]  # fmt: skip

    def backward(self, operands, options, out, lse):
        case, dout = self.case, self.argument(self.queries, self.dout)
        dlse = self.queries.store(self.dlse).mT if case.dlse else None
        if "private" not in case.api:
            outputs = ((out, lse), (dout, dlse)) if case.dlse else (out, dout)
            return torch.autograd.grad(outputs[0], list(operands.values()), outputs[1])
        options = {**options, **self.sequences(), **self.window_sides()}
        options.update(operands, out=out, dout=dout, deterministic=case.deterministic)
        if case.api == "fa4_private":
            return fa4._flash_attn_bwd(**options, lse=lse, dlse=dlse)
        for side in "qk":
            options[f"sequed_{side}"] = options.pop(f"seqused_{side}")
        # With packed queries, spare rows of a caller's own gradients are left as they are.
        make = torch.zeros_like if case.packed_q else torch.empty_like
        gradients = {f"d{name}": make(operand) for name, operand in operands.items()}
        fa3._flash_attn_backward(**options, **gradients, softmax_lse=lse)
        return gradients.values()

    def operands(self, dtype):
        """q, k and v as the kernel is to understand them."""
        case = self.case
        q, k, v = (t.to(dtype, copy=True) for t in (self.q, self.k, self.v))
        for name, factors in self.descales.items():
            tensor = {"q": q, "k": k, "v": v}[name]
            tensor *= factors.repeat_interleave(tensor.shape[2] // case.kv_heads, 1)[
                :, None, :, None
            ]
        if case.rotary:
            moving = case.causal or max(case.window) >= 0
            used = [start + old for start, old in zip(self.keys.starts, self.old)]
            first, new = self.integers(case.rotary_start or used).long()[:, None], self.new_rows(k)
            rows_q, rows_k = (torch.arange(t.shape[1], device=self.device) for t in (q, new))
            q = reference.rotate(q, *self.tables, first + rows_q * moving, case.interleaved)
            new = reference.rotate(new, *self.tables, first + rows_k, case.interleaved)
            for b, (old, count) in enumerate(zip(self.old, case.appended)):
                k[b, old : old + count] = new[b, :count]
        return q, k, v

    def attention(self, q, k, v, sinks=None):
        case = self.case
        return reference.attention(
            q, k, v, self.lengths, scale=case.scale, window=case.window, chunk=case.chunk,
            sinks=self.sinks if sinks is None else sinks,
            qv=self.qv.to(q.dtype) if case.latent else None, **self.options,
        )  # fmt: skip

    def expected(self, dtype):
        case, leaves = self.case, list(self.operands(dtype))
        results = self.no_spare(dtype)
        if case.appended:
            caches = (self.k.to(dtype) if case.fp8 else leaves[1], self.v.to(dtype))
            for name, padded in zip("kv", caches):
                results[f"{name}_cache"] = self.keys.store(self.hidden(padded))
        if case.sinks:
            leaves.append(self.sinks.to(torch.promote_types(dtype, torch.float32), copy=True))
        out, lse, _ = self.attention(*(leaf.requires_grad_(case.backward) for leaf in leaves))
        if case.backward:
            dlse = self.dlse.mT if case.dlse else torch.zeros_like(lse)
            douts = self.dout.to(dtype), dlse.to(lse.dtype)
            gradients = torch.autograd.grad((out, lse), leaves, douts)
            results.update(zip(("dq", "dk", "dv", "dsinks"), gradients))
        lse = lse.detach().masked_fill(lse.isposinf(), -math.inf)
        return {**results, "out": out.detach(), "lse": lse}

    def limits(self, exact):
        """dsinks has so few entries that plain torch's error in them is a matter of luck."""
        allowed = super().limits(exact)
        if "dsinks" in exact:
            q, k, v = self.operands(torch.float64)
            _, lse, p = self.attention(q, k, v)
            shares = (self.sinks.double()[:, None] - lse).exp()
            unit = rounding.sinks_unit(v, self.dout.double(), p, shares, self.case.dtype)
            allowed["dsinks"] = allowed["dsinks"] + rounding.ROW_LIMIT * unit
        return allowed

    def units(self):
        case, operands = self.case, self.operands(torch.float64)
        _, lse, p = self.attention(*operands)
        return rounding.units(
            *operands, None, p, lse=lse, dtype=case.dtype, scale=case.scale, softcap=case.softcap,
            fp8=case.fp8,
        )  # fmt: skip

    def peers(self):
        """Plain torch that rounds P to e4m3, as FlashAttention-3 does, and nothing else but out."""
        q, k, v = self.operands(torch.float32)
        p = self.attention(q, k, v)[2]
        unit = p.amax(-1, keepdim=True).clamp(min=1e-30) / 256
        v = v.repeat_interleave(q.shape[2] // v.shape[2], 2).transpose(1, 2)
        return {"out": ((p / unit).to(FP8).float() * unit @ v).transpose(1, 2).to(self.case.dtype)}
