"""The rule for hard inputs: each entry is judged by the error that rounding alone gives it.

Any tiled attention rounds P, out, dS and the gradients to the dtype. An entry's unit is the root
of the sum of the squares of what each of those roundings can do to it. So a small gradient gets a
small unit, and one that is small through cancellation gets that of the terms that cancelled.
A kernel that rounds nothing else is off by about 0.4 units.
"""

import math

import torch

ROW_LIMIT = 4  # units, as the root mean square over a row
PEER_LIMIT = 2  # times the peer's error, as the root mean square in units over a whole result
# Added to the peer's sum of squares over the rows, since it can be exact by luck in a few of them.
LUCK = 4
FLOOR = 2**-90  # fp32 flushes what is far below this
TANH_ERROR = 2**-11  # relative; that of the GPU's instruction
FP8_SUM_ERROR = 2**-13  # relative; the FP8 tensor cores add with fewer bits than fp32 has


def units(
    q, k, v, dout, p, keep=None, *, lse, dtype, scale=None, softcap=0.0, dropout=0.0, fp8=False
):  # fmt: skip
    """The unit of each entry of out, lse and, given dout, the gradients.

    The tensors are float64, as reference.attention takes and gives them. With `fp8`, P is rounded
    to e4m3, after its row's largest entry has been made 256.
    """
    info, kv_heads = torch.finfo(dtype), k.shape[2]
    scale = q.shape[-1] ** -0.5 if scale is None else abs(scale)
    k, v = (t.repeat_interleave(q.shape[2] // kv_heads, 2) for t in (k, v))
    q, k, v = (t.transpose(1, 2) for t in (q, k, v))
    tanh_error, slope = 0.0, 1.0
    if softcap:
        tanh = torch.tanh(q @ k.mT * (scale / softcap)) * (p > 0)
        tanh_error = TANH_ERROR * (1 + softcap * tanh.abs().amax(-1, keepdim=True))
        slope = 1 - tanh**2

    def rounding(x, more=tanh_error):
        """Squared. What underflows is lost whole, so it counts twice to weigh as the rest does."""
        underflow = (2 * x.abs()).clamp(max=info.tiny * info.eps / 2)
        return ((info.eps / 2 + more) * x.abs() + underflow) ** 2

    def over_groups(x):
        return x.unflatten(1, (kv_heads, -1)).sum(2)

    kept = 1.0 if keep is None else keep.double() / (1 - dropout)
    weights = p * kept
    out, of_weights = weights @ v, rounding(p) * kept**2
    if fp8:
        of_weights = (2**-4 * p + (2 * p).minimum(2**-18 * p.amax(-1, keepdim=True))) ** 2
    squares = {"out": rounding(out) + of_weights @ v**2}
    if dout is not None:
        dout = dout.transpose(1, 2)
        dp, delta = dout @ v.mT, (dout * out).sum(-1, keepdim=True)
        of_delta = (dout**2 * rounding(out)).sum(-1, True) + (of_weights * dp**2).sum(-1, True)
        uncapped = p * (dp * kept - delta)
        ds = uncapped * slope
        # The last term is fp32's own rounding of dP, which is all that is left where one key wins.
        of_ds = rounding(ds) + (2 * TANH_ERROR * (1 - slope) * uncapped) ** 2
        of_ds += (2**-20 * weights) ** 2 * (dout**2 @ v.mT**2)
        of_dq = of_ds @ k**2 + of_delta * (p * slope @ k) ** 2
        of_dk = over_groups((of_ds + of_delta * (p * slope) ** 2).mT @ q**2)
        squares["dq"] = rounding(scale * ds @ k) + scale**2 * of_dq
        squares["dk"] = rounding(over_groups(scale * ds.mT @ q), 0) + scale**2 * of_dk
        squares["dv"] = rounding(over_groups(weights.mT @ dout), 0)
        squares["dv"] += over_groups(of_weights.mT @ dout**2)
    result = {name: square.sqrt().transpose(1, 2) for name, square in squares.items()}

    # lse stays in fp32: a few of its roundings, of the largest that a score's terms can add up to.
    terms = scale * q.norm(dim=-1, keepdim=True) * k.norm(dim=-1).amax(-1)[..., None, None]
    size = lse.nan_to_num(posinf=0.0).abs()[..., None] + (softcap or terms)
    result["lse"] = ((FP8_SUM_ERROR if fp8 else 2**-21) * (1 + size) + tanh_error)[..., 0]
    return result


def sinks_unit(v, dout, p, shares, dtype):
    """The largest unit of dsinks. `shares`, laid out as lse, is the sinks' probability in each row.

    All of it comes from the roundings of P and out that reach dout . out.
    """
    v, dout = (
        v.repeat_interleave(dout.shape[2] // v.shape[2], 2).transpose(1, 2),
        dout.transpose(1, 2),
    )
    of_delta = (dout * (p @ v)).square().sum(-1) + (p * (dout @ v.mT)).square().sum(-1)
    return torch.finfo(dtype).eps / 2 * (shares**2 * of_delta).sum((0, 2)).sqrt().max()


def _squared_errors(result, exact, unit):
    """In units. An entry may overflow if it is within the limit of doing so."""
    fine = (result == exact) | (result.isnan() & exact.isnan())
    fine |= result.isinf() & (exact.abs() + ROW_LIMIT * unit > torch.finfo(result.dtype).max)
    errors = ((result - exact) / (unit + FLOOR)).masked_fill(fine, 0)
    return errors.square().nan_to_num(math.inf, math.inf)


def misses(results, exact, unit, peer):
    """A short text for each result that is outside a limit, the worst row's error / its limit,
    and our error / the peer's for each result that the peer has right.

    A result with no unit must be exact.
    """
    texts, worst, ratios = [], 0.0, {}
    live = {name: (unit[name] > FLOOR).any(-1).sum() for name in unit}
    for name, result in results.items():
        wanted = exact[name]
        squares = _squared_errors(result, wanted, unit.get(name, 0.0))
        rows = squares if name == "lse" else squares.mean(-1)
        figures = [rows.max(), rows.sum()]
        if name in peer:
            # The keys' errors come from the queries', so they are no more samples than those.
            luck = LUCK * (live[name] / live["out"].clamp(min=1)).clamp(min=1)
            theirs = _squared_errors(peer[name], wanted, unit[name]).mean(-1)
            figures += [theirs.max(), theirs.sum() + luck]
        largest, total, *theirs = torch.stack(figures).sqrt().tolist()
        if largest > ROW_LIMIT:
            at = tuple(int(i) for i in torch.unravel_index(squares.argmax(), squares.shape))
            texts.append(
                f"{name} {largest:.2g}>{ROW_LIMIT} units in {int((rows > ROW_LIMIT**2).sum())} rows"
                f" ({result[at]:.4g} for {wanted[at]:.4g}@{','.join(map(str, at))})"
            )
            continue
        worst = max(worst, largest / ROW_LIMIT)
        if theirs and theirs[0] < math.inf:
            ratios[name] = total / theirs[1]
            if ratios[name] > PEER_LIMIT:
                texts.append(f"{name} {ratios[name]:.2f}>{PEER_LIMIT} times the peer's error")
    return texts, worst, ratios
