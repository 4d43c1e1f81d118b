"""Attention in plain torch, and the rule by which a result is judged against it."""

import contextlib
import math

import torch
from torch.nn.functional import pad

# Our error may be this many times that of plain torch in the same dtype, plus `floor`.
MARGINS = {"dq": 3, "dk": 3, "dv": 3, "dbias": 3}
DEFAULT_MARGIN = 2

product = torch.matmul


def attention(
    q, k, v, lengths=None, *, scale=None, causal=False, window=(-1, -1), softcap=0.0, slopes=None,
    keep=None, dropout=0.0, sinks=None, chunk=0, qv=None, bias=None, mask=None,
):  # fmt: skip
    """Returns out, lse and the probabilities of a padded batch, computed in the inputs' dtype.

    `lengths` is (2, batch): each sequence's queries and keys. `keep` is dropout's mask.
    """
    batch, rows, heads, head_dim = q.shape
    keys, kv_heads = k.shape[1:3]
    if qv is not None:
        q, k, head_dim = torch.cat([q, qv], -1), torch.cat([k, v], -1), head_dim + qv.shape[-1]
    k, v = (
        t[:, :, :, None].expand(-1, -1, -1, heads // kv_heads, -1).flatten(2, 3) for t in (k, v)
    )
    scale = head_dim**-0.5 if scale is None else scale
    scores = product(q.transpose(1, 2), k.permute(0, 2, 3, 1)) * scale
    if softcap:
        scores = softcap * torch.tanh(scores / softcap)
    scores = scores.to(torch.promote_types(q.dtype, torch.float32))

    length_q, length_k = (rows, keys) if lengths is None else lengths.view(2, batch, 1, 1, 1)
    i, j = torch.arange(rows, device=q.device)[:, None], torch.arange(keys, device=q.device)
    ahead = j - (i + (length_k - length_q))
    hidden = (i >= length_q) | (j >= length_k)
    left, right = window[0], 0 if causal else window[1]
    if left >= 0:
        hidden = hidden | (ahead < -left)
    if right >= 0:
        hidden = hidden | (ahead > right)
    if chunk:
        hidden = hidden | (j // chunk != (j - ahead) // chunk)
    if slopes is not None:
        scores = scores - slopes.to(scores.dtype)[..., None, None] * ahead.abs()
    if bias is not None:
        hiding = bias.double() <= torch.finfo(torch.bfloat16).min
        scores, hidden = scores + bias.masked_fill(hiding, 0).to(scores.dtype), hidden | hiding
    if mask is not None:
        hidden = hidden | ~mask

    if sinks is not None:  # one more key, which only the rows that pad the batch do not see
        sinks = sinks.to(scores.dtype)[:, None, None].expand(batch, -1, rows, 1)
        scores, hidden = torch.cat([scores, sinks], -1), pad(hidden, (0, 1)) | (i >= length_q)

    blind = hidden.all(-1, keepdim=True)
    scores = scores.masked_fill(hidden & ~blind, -math.inf)
    probabilities = scores.softmax(-1).masked_fill(blind, 0).to(q.dtype)[..., :keys]
    lse = scores.logsumexp(-1).masked_fill(blind[..., 0], math.inf)
    weights = probabilities if keep is None else probabilities * keep / (1 - dropout)
    return product(weights, v.transpose(1, 2)).transpose(1, 2), lse, probabilities.detach()


def rotate(x, cos, sin, positions, interleaved):
    """Turns x (batch, rows, heads, d) by the rows `positions` (batch, rows) of the tables."""
    pairs = cos.shape[1]
    first = slice(0, 2 * pairs, 2) if interleaved else slice(0, pairs)
    second = slice(1, 2 * pairs, 2) if interleaved else slice(pairs, 2 * pairs)
    cos, sin = (table[positions].to(x.dtype)[:, :, None] for table in (cos, sin))
    turned = x.clone()
    turned[..., first] = x[..., first] * cos - x[..., second] * sin
    turned[..., second] = x[..., first] * sin + x[..., second] * cos
    return turned


def differentiate(function, q, k, v, dout):
    """function's out, dq, dk and dv, by name."""
    leaves = [t.detach().requires_grad_() for t in (q, k, v)]
    out = function(*leaves)
    return dict(zip(("dq", "dk", "dv"), torch.autograd.grad(out, leaves, dout)), out=out.detach())


def largest_error(result, exact):
    """Equal infinities and matching NaNs count as no error; any other NaN as NaN."""
    same = (result == exact) | (result.isnan() & exact.isnan())
    errors = (result - exact).abs().masked_fill(same, 0)
    return errors.max() if errors.numel() else errors.sum()


def limits(plain, exact, dtype):
    """The largest error allowed in each result, as 0-dimensional tensors.

    The floor is one rounding to `dtype` of the largest entry, which no kernel can avoid though
    plain torch may by luck, plus fp32's noise where the exact result is zero.
    """
    allowed = {}
    for name, wanted in exact.items():
        largest = largest_error(wanted.nan_to_num(0.0, 0.0, 0.0), wanted.new_zeros(()))
        floor = torch.finfo(dtype).eps / 2 * (largest + (name == "lse")) + 1e-4
        margin = MARGINS.get(name, DEFAULT_MARGIN)
        allowed[name] = margin * largest_error(plain[name], wanted) + floor
    return allowed


def misses(results, exact, allowed):
    """A short text for each result that is outside its limit, and the worst error / limit."""
    pairs = [
        (largest_error(result, exact[name]), allowed[name]) for name, result in results.items()
    ]
    values = torch.stack([value for pair in pairs for value in pair]).view(-1, 2).tolist()
    texts = [
        f"{name} {error:.2g}>{limit:.2g}@{_worst_index(results[name], exact[name])}"
        for name, (error, limit) in zip(results, values)
        if not error <= limit
    ]
    return texts, max(error / limit for error, limit in values)


def _worst_index(result, exact):
    same = (result == exact) | (result.isnan() & exact.isnan())
    flat = int((result - exact).abs().nan_to_num(math.inf).masked_fill(same, 0).argmax())
    index = []
    for size in reversed(exact.shape):
        flat, position = divmod(flat, size)
        index.insert(0, str(position))
    return ",".join(index)


def assert_accurate(results, q, k, v, dout, **options):
    """Holds any of out, dq, dk and dv of a dense problem to the rule."""
    plain, exact = (
        differentiate(lambda *qkv: attention(*qkv, **options)[0], *(t.to(dtype) for t in tensors))
        for tensors in [(q, k, v, dout)]
        for dtype in (q.dtype, torch.float64)
    )
    texts, _ = misses(results, exact, limits(plain, exact, q.dtype))
    assert not texts, " ".join(texts)


@contextlib.contextmanager
def poisoned_allocations():
    """torch.empty gives NaNs, so an entry that a kernel fails to write or to clear shows."""
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(False)
