"""Calls that torch.compile must take as one graph, and the check that it changes nothing."""

import torch

import flash_attn
from flash_attn import fabattn
from flash_attn.flash_attn_interface import (
    _flash_attn_backward,
    _flash_attn_forward,
    _flash_attn_varlen_backward,
    _flash_attn_varlen_forward,
)
from flash_attn.layers.rotary import apply_rotary_emb
from interfaces import fa3, fa4


def _offsets(x):
    return torch.arange(x.shape[0] + 1, dtype=torch.int32, device=x.device) * x.shape[1]


def _dense(x):
    q, k, v = x.unbind(2)
    return flash_attn.flash_attn_func(q, k[:, :, :1], v[:, :, :1], causal=True, softcap=5.0)


def _one_tensor_thrice(x):
    q = x[:, :, 0, :, :60]
    return flash_attn.flash_attn_func(q, q, q, window_size=(9, 3), return_attn_probs=True)[0]


def _packed_with_dropout(x):
    return flash_attn.flash_attn_qkvpacked_func(x, dropout_p=0.25)


def _deterministic_with_dropout(x):
    q = x[:, :, 0]
    return flash_attn.flash_attn_func(q, q, q, dropout_p=0.25, deterministic=True)


def _two_dropout_patterns(x):
    return _packed_with_dropout(x) - _packed_with_dropout(x)


def _narrow_values(x):
    q, k, v = x.unbind(2)
    return flash_attn.flash_attn_func(q, k, v[..., :32], causal=True)


def _varlen(x):
    offsets, packed = _offsets(x), x.flatten(0, 1)
    return flash_attn.flash_attn_varlen_kvpacked_func(
        packed[:, 0], packed[:, 1:], offsets, offsets, x.shape[1], offsets.diff().max()
    )


def _rotary(x):
    q, k, v = x.unbind(2)
    quarter_turn = x.new_zeros(x.shape[1], 8), x.new_ones(x.shape[1], 8)
    return flash_attn.flash_attn_func(
        apply_rotary_emb(q.clone(), *quarter_turn, inplace=True), k, v
    )


def _cache(x):
    q, k, v = x.detach().unbind(2)
    k_cache, v_cache = k.clone(), v.clone()
    out = flash_attn.flash_attn_with_kvcache(
        q[:, :1], k_cache, v_cache, q[:, 1:2], q[:, 2:3], cache_seqlens=7
    )
    return torch.cat((out, k_cache, v_cache), dim=1)


def _private(x):
    q, k, v = x.detach().unbind(2)
    core = (0.0, 0.125, True, -1, -1, 0.0, None)
    out, lse, _, _ = _flash_attn_forward(q, k, v, *core, False)
    gradient = torch.empty_like(x)
    _flash_attn_backward(q, q, k, v, out, lse, *gradient.unbind(2), *core, True)
    return gradient


def _private_varlen_with_spare_rows(x):
    q, k, v = x.detach().flatten(0, 1).unbind(1)
    offsets = _offsets(x)[:-1]
    rest = (offsets, offsets, x.shape[1], x.shape[1], 0.0, 0.125, True, -1, -1, 0.0, None)
    out, lse, _, _ = _flash_attn_varlen_forward(q, k, v, *rest)
    gradient = torch.ones_like(x).flatten(0, 1)
    _flash_attn_varlen_backward(q, q, k, v, out, lse, *gradient.unbind(1), *rest, True)
    return gradient


def _fa3_with_unused_rows(x):
    q, k, v = x.unbind(2)
    used = _offsets(x)[1:] // 2
    return fa3.flash_attn_varlen_func(
        q, k.flatten(0, 1), v.flatten(0, 1), None, _offsets(x), None, x.shape[1], used, used
    )


def _fa3_packed_cache(x):
    q, k, v = x.detach().unbind(2)
    k_cache, v_cache, rows = k.clone(), v.clone(), q[0, :3]
    offsets = _offsets(x).clamp(max=3)
    out = fa3.flash_attn_with_kvcache(
        rows, k_cache, v_cache, rows, rows, cache_seqlens=7, cu_seqlens_q=offsets,
        cu_seqlens_k_new=offsets, attention_chunk=4,
    )  # fmt: skip
    return torch.cat((out, *k_cache, *v_cache))


def _fa3_operators(x):
    q, k, v = x.detach().unbind(2)
    out, lse, _, _ = torch.ops.flash_attn_3.fwd(q, k, v, is_causal=True)
    gradient = torch.empty_like(x)
    torch.ops.flash_attn_3.bwd(
        q, q, k, v, out, lse, *gradient.unbind(2), is_causal=True, deterministic=True
    )
    return gradient


def _fa4_sinks_and_lse(x):
    out, lse = fa4.flash_attn_func(*x.unbind(2), learnable_sink=x[0, 0, 0, :, 0], return_lse=True)
    return torch.cat((out.float(), lse.mT[..., None] / 64), -1)


def _bias_and_mask(x):
    rows = x[0, :, 0, :, : x.shape[1]].transpose(0, 1)
    return fabattn.attention(*x.unbind(2), rows.float(), x[:, None, None, :, 1, 0, 0] > 0)


def _deterministic_bias(x):
    return fabattn.attention(*x.unbind(2), x[0, :, 0, 0, 0], causal=True, deterministic=True)


def _fixed_bias_with_dropout(x):
    bias = x.detach()[0, :, 0, 0, 0].expand(x.shape[1], -1)
    return fabattn.attention(*x.unbind(2), bias, dropout_p=0.25, deterministic=True)


# Each takes (batch, rows, 3, heads, 64).
FUNCTIONS = [
    _dense,
    _one_tensor_thrice,
    _packed_with_dropout,
    _deterministic_with_dropout,
    _two_dropout_patterns,
    _narrow_values,
    _varlen,
    _rotary,
    _cache,
    _private,
    _private_varlen_with_spare_rows,
    _fa3_with_unused_rows,
    _fa3_packed_cache,
    _fa3_operators,
    _fa4_sinks_and_lse,
    _bias_and_mask,
    _deterministic_bias,
    _fixed_bias_with_dropout,
]


def assert_compiles(function, randn, backend):
    """The second length makes torch.compile trace again with symbolic sizes."""
    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, backend=backend)
    for rows in (33, 50):
        x, results = randn(2, rows, 3, 2, 64).requires_grad_(), []
        for candidate in (function, compiled):
            torch.manual_seed(1)
            out = candidate(x)
            results.append((out, torch.autograd.grad(out, x, out) if out.requires_grad else ()))
        # Compiled code adds up a reused tensor's gradients in fp32, and eager code in bf16.
        torch.testing.assert_close(results[1][0], results[0][0], rtol=0, atol=0)
        torch.testing.assert_close(results[1][1], results[0][1], rtol=2e-2, atol=3e-2)
