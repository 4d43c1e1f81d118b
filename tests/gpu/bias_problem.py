"""The data of a bias_cases.Biased.

What pads a bias's rows is NaN, and what pads a mask's is True.
"""

import math

import torch

import reference
from bias_cases import LOWEST
from flash_attn import fabattn, flash_attn_func
from later_problem import Later
from problem import place

UNSTEADY = "entries that differ between two runs:"
GLARING = 30.0  # a bias that outweighs every key that a query does see


def stored(x, storage):
    """x's values in memory that is laid out as `storage` says."""
    if storage in ("padded", "expanded"):
        keys = x.shape[-1]
        rows = x.new_full((*x.shape[:-1], keys + -keys % 16), x.dtype is torch.bool or math.nan)
        return rows[..., :keys].copy_(x)
    if storage == "transposed":
        return x.mT.contiguous().mT
    if storage == "misaligned":
        return x.new_zeros(x.numel() + 1)[1:].view(x.shape).copy_(x)
    return x.clone(memory_format=torch.contiguous_format)


class BiasedProblem(Later):
    def __init__(self, case, device):
        super().__init__(case, device)
        self.scores = (self.batch, case.heads, case.q[0], case.k[0])
        self.mask = self.seen(case.mask) if case.mask else None
        self.bias = self.draw_bias() if case.bias else None
        if case.dropout:  # its pattern is that of a call with no window on the left
            torch.manual_seed(case.number)
            signed = flash_attn_func(
                self.q, self.k, self.v, case.dropout, causal=case.causal,
                window_size=(-1, case.window[1]), return_attn_probs=True,
            )[2]  # fmt: skip
            self.keep = ~signed[..., : case.q[0], : case.k[0]].signbit()

    def shape(self, span):
        return tuple(size if letter in span else 1 for letter, size in zip("bhqk", self.scores))

    def seen(self, span):
        def rand(*shape):
            return torch.rand(shape, generator=self.generator, device=self.device)

        return self.case.pattern(rand, self.shape(span), self.case.block)

    def draw_bias(self):
        case = self.case
        bias = self.random(*self.shape(case.bias))
        if case.mask and {*case.mask} <= {*case.bias}:
            bias.masked_fill_(~self.mask, GLARING)
        if case.filling:
            seen, lowest = self.seen(case.bias), torch.finfo(case.dtype).min
            if case.filling == LOWEST and case.dtype is torch.float16:
                # That only shifts a row that has nothing else, past where fp32 is accurate.
                seen[..., 0 if case.causal else -1] = True
            bias.masked_fill_(~seen, lowest if case.filling == LOWEST else case.filling)
        return bias.float() if case.fp32_bias else bias

    def as_given(self, x):
        if x is not None and self.case.storage == "expanded":
            return x.expand(self.scores)
        while x is not None and self.case.storage == "short" and x.dim() and len(x) == 1:
            x = x[0]
        return x

    def leaves(self, q, k, v, sinks, bias):
        """Those that are to have a gradient, by its name."""
        every = {"dq": q, "dk": k, "dv": v, "dsinks": sinks}
        every["dbias"] = bias if self.case.dbias else None
        wanted = every.items() if self.case.backward else ()
        return {name: t.requires_grad_() for name, t in wanted if t is not None}

    def gradients(self, leaves, out, lse):
        if not leaves:
            return {}
        douts = [self.dout.to(out.dtype), *([self.dlse.mT.to(lse.dtype)] if self.case.dlse else [])]
        return dict(
            zip(leaves, torch.autograd.grad((out, lse)[: len(douts)], leaves.values(), douts))
        )

    def run(self, forward_kernel, backward_kernel):
        case = self.case
        q, k, v = (place(t.clone(), case.layout) for t in (self.q, self.k, self.v))
        bias, mask = (t if t is None else stored(t, case.storage) for t in (self.bias, self.mask))
        sinks = self.sinks.clone() if case.sinks else None
        leaves = self.leaves(q, k, v, sinks, bias)
        if case.dropout:
            torch.manual_seed(case.number)
        with reference.poisoned_allocations():
            with fabattn.use_kernel(forward_kernel):
                out, lse = fabattn.attention(
                    q, k, v, self.as_given(bias), self.as_given(mask), dropout_p=case.dropout,
                    learnable_sink=sinks, num_splits=case.splits, deterministic=case.deterministic,
                    return_lse=True, **self.our_options(),
                )  # fmt: skip
            with fabattn.use_kernel(backward_kernel):
                return {
                    "out": out.detach(),
                    "lse": lse.detach(),
                    **self.gradients(leaves, out, lse),
                }

    def ours(self, *kernels):
        results = self.run(*kernels)
        if self.case.deterministic:
            differing = sum((t != results[name]).sum() for name, t in self.run(*kernels).items())
            results[UNSTEADY] = differing.float().view(1)
        return results

    def attention(self, q, k, v, sinks=None, bias=None):
        case = self.case
        return reference.attention(
            q, k, v, scale=case.scale, window=case.window, slopes=self.slopes, keep=self.keep,
            dropout=case.dropout, sinks=self.sinks if sinks is None else sinks,
            bias=self.bias if bias is None else bias, mask=self.mask, **self.options,
        )  # fmt: skip

    def expected(self, dtype):
        case, wide = self.case, torch.promote_types(dtype, torch.float32)
        sinks = self.sinks.to(wide, copy=True) if case.sinks else None
        bias = self.bias.to(dtype, copy=True) if case.bias else None
        leaves = self.leaves(*(operands := (*self.operands(dtype), sinks, bias)))
        out, lse, _ = self.attention(*operands)
        results = {**self.gradients(leaves, out, lse), UNSTEADY: out.new_zeros(1)}
        lse = lse.detach().masked_fill(lse.isposinf(), -math.inf)
        return {**results, "out": out.detach(), "lse": lse}
