"""SDPA's flash backend, through the operators that let it take windows and packed sequences."""

import torch
from torch.nn.functional import pad

aten = torch.ops.aten


def takes(case, device):
    return (
        torch.device(device).type == "cuda"
        and torch.cuda.get_device_capability(device) >= (8, 0)
        and case.d <= 256
        and not (case.softcap or case.alibi or case.dropout)
        and (case.scale is None or case.scale > 0)
        and any(rows and keys for rows, keys in zip(case.q, case.k))
    )


def attention(case, cu_q, cu_k, q, k, v, dout=None):
    """out and, given dout, dq, dk and dv, of packed sequences."""
    widths = {"out": v.shape[-1], "dq": case.d, "dk": case.d, "dv": v.shape[-1]}

    def widened(x):  # it wants one head dim, a multiple of 8
        return pad(x, (0, case.d + -case.d % 8 - x.shape[-1])).contiguous()

    # It takes the longest key sequence for "unbounded", and a single query another way.
    longest = max(*case.q, *case.k, 2)
    left, right = (min(side, longest) for side in case.window)
    operands = [widened(t) for t in (q, k, v)]
    layout = (cu_q, cu_k, longest, longest, 0.0, case.causal)
    options = {
        "scale": case.scale or case.d**-0.5,
        "window_size_left": left,
        "window_size_right": 0 if case.causal else right,
    }
    out, lse, *random, _ = aten._flash_attention_forward(*operands, *layout, False, **options)
    results = [out]
    if dout is not None:
        results += aten._flash_attention_backward(
            widened(dout), *operands, out, lse, *layout, *random, **options
        )
    return {name: result[..., :width] for (name, width), result in zip(widths.items(), results)}
