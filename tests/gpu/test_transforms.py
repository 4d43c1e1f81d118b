"""torch.func: each transform gives what autograd, or a loop over the samples, gives."""

import functools

import pytest
import torch
from torch.func import grad, vjp, vmap

import calls
import reference
from calls import DIFFERENTIABLE, ENTRIES, OPERANDS, assert_close, both_passes, needs_operators
from flash_attn import fabattn, flash_attn_func, flash_attn_varlen_func, flash_attn_with_kvcache
from flash_attn.layers.rotary import apply_rotary_emb

SAMPLES = 3


def _positional(entry, randn, *others):
    """The entry as a function of its operands and of `others`, and a sample of each."""
    function, make = ENTRIES[entry]
    arguments = make(randn)
    names = [*(name for name in OPERANDS if name in arguments), *others]
    return (
        lambda *values: function(**{**arguments, **dict(zip(names, values))}),
        [arguments[name] for name in names],
    )


def _with_gradients(function, count):
    def run(dout, *values):
        out, pull = vjp(lambda *operands: function(*operands, *values[count:]), *values[:count])
        return out, *pull(dout)

    return run


def _loop(function, values, in_dims):
    samples = [
        function(*(t if dim is None else t.select(dim, i) for t, dim in zip(values, in_dims)))
        for i in range(SAMPLES)
    ]
    return [torch.stack(results) for results in zip(*samples)]


def test_per_sample_gradients_match_float64(randn):
    *qkv, dout = randn(4, SAMPLES, 2, 256, 4, 64)
    gradient = grad(lambda q, k, v, w: (flash_attn_func(q, k, v) * w).sum(), (0, 1, 2))
    with fabattn.record_plans() as plans:
        got = (vmap(flash_attn_func)(*qkv), *vmap(gradient)(*qkv, dout))
    results = {name: t.flatten(0, 1) for name, t in zip(("out", "dq", "dk", "dv"), got)}
    reference.assert_accurate(results, *(t.flatten(0, 1) for t in (*qkv, dout)))
    assert [plan.backward for plan in plans] == [False, False, True]  # not one for each sample


@pytest.mark.parametrize("entry", DIFFERENTIABLE)
def test_grad_and_vjp(entry, randn):
    function, operands = _positional(entry, randn)
    dout = randn(*function(*operands).shape)
    wanted = both_passes(function, operands, dout)
    assert_close(_with_gradients(function, len(operands))(dout, *operands), wanted)
    gradient = grad(lambda *values: (function(*values) * dout).sum(), tuple(range(len(operands))))
    assert_close(gradient(*operands), wanted[1:])


@pytest.mark.parametrize("entry", DIFFERENTIABLE)
def test_vmap_over_any_argument_and_dimension(entry, randn):
    function, values = _positional(entry, randn, "alibi_slopes")
    count = len(values) - 1
    values = [function(*values), *values]
    every = range(len(values))
    for chosen, dim in (*(([i], i % 2) for i in every), (every, 0), (every, -1)):
        in_dims = tuple(dim if i in chosen else None for i in every)
        stacked = [
            t if at is None else torch.stack([t, t * 0.5, t.flip(-1)], at)
            for t, at in zip(values, in_dims)
        ]
        wanted = _loop(
            lambda dout, *rest: both_passes(lambda *x: function(*x, rest[-1]), rest[:-1], dout),
            stacked,
            in_dims,
        )
        assert_close(vmap(_with_gradients(function, count), in_dims)(*stacked), wanted)


@pytest.mark.parametrize("entry", ["flash_attn_func", "flash_attn_varlen_kvpacked_func"])
def test_nested_vmap_under_autograd(entry, randn):
    function, (q, *others) = _positional(entry, randn)
    operands = [randn(2, *q.shape), *(randn(SAMPLES, *t.shape) for t in others)]
    absent = (None,) * len(others)
    mapped = vmap(vmap(function, (None, *[0] * len(others))), (0, *absent))

    def looped(qs, *rest):
        return torch.stack([torch.stack([function(q, *kv) for kv in zip(*rest)]) for q in qs])

    dout = randn(2, SAMPLES, *q.shape)
    assert_close(both_passes(mapped, operands, dout), both_passes(looped, operands, dout))


def test_vmap_over_the_gradients_of_an_ordinary_call(randn):
    q, douts = randn(1, 40, 2, 64).requires_grad_(), randn(SAMPLES, 1, 40, 2, 64)
    pull = functools.partial(torch.autograd.grad, flash_attn_func(q, q, q), q, retain_graph=True)
    assert_close(vmap(pull)(douts), _loop(pull, [douts], [0]))


def test_vmap_with_other_sequences_in_each_sample(randn, device):
    def function(q, offsets):
        return flash_attn_varlen_func(q, q, q, offsets, offsets, *[offsets.diff().max()] * 2)

    q, dout = randn(2, SAMPLES, 30, 2, 64)
    offsets = calls.integers([[0, 10, 30], [0, 25, 26], [0, 0, 30]], device)
    run = _with_gradients(function, 1)
    assert_close(vmap(run)(dout, q, offsets), _loop(run, [dout, q, offsets], [0, 0, 0]))


def test_vmap_returns_each_samples_lse(randn):
    for entry in ("flash_attn_func", "flash_attn_varlen_func"):
        function, make = ENTRIES[entry]
        arguments = {**make(randn), "return_attn_probs": True}
        qs = randn(SAMPLES, *arguments.pop("q").shape)
        run = functools.partial(function, **arguments)
        assert_close(vmap(run)(qs), _loop(run, [qs], [0]))


@pytest.mark.parametrize("randomness", ["same", "different"])
def test_vmap_follows_its_randomness_in_both_passes(randomness, randn):
    q, k, v, dout = randn(4, 2, 48, 2, 64)

    def run(q):
        def forward(*qkv):
            out, _, signed = flash_attn_func(*qkv, dropout_p=0.3, return_attn_probs=True)
            return out, signed

        out, pull, signed = vjp(forward, q, k, v, has_aux=True)
        return ~signed[..., :48, :48].signbit(), out, *pull(dout)

    keep, *results = vmap(run, randomness=randomness)(q.expand(2, *q.shape))
    assert torch.equal(*keep) == (randomness == "same")
    for i in range(2):
        sample = dict(zip(("out", "dq", "dk", "dv"), (t[i] for t in results)))
        reference.assert_accurate(sample, q, k, v, dout, keep=keep[i], dropout=0.3)


def test_vmap_refuses_dropout_without_a_randomness(randn):
    with pytest.raises(RuntimeError, match="randomness"):
        vmap(lambda q: flash_attn_func(q, q, q, dropout_p=0.1))(randn(2, 1, 8, 1, 64))


def test_vmap_appends_to_each_samples_cache(randn):
    q, new = randn(2, SAMPLES, 2, 1, 2, 64)
    caches = randn(2, SAMPLES, 2, 16, 2, 64)
    wanted_caches = caches.clone()

    def step(q, k_cache, v_cache, new):
        return [flash_attn_with_kvcache(q, k_cache, v_cache, new, -new, cache_seqlens=5)]

    assert_close(vmap(step)(q, *caches, new), _loop(step, [q, *wanted_caches, new], [0] * 4))
    assert torch.equal(caches, wanted_caches)
    with pytest.raises(fabattn.ArgumentError, match="would append to the same k_cache"):
        vmap(step, (0, None, None, 0))(q, *caches[:, 0], new)


@pytest.mark.parametrize("inplace", [False, True])
def test_rotary_under_per_sample_gradients(inplace, randn):
    (x, dout), angles = randn(2, SAMPLES, 2, 6, 2, 16), randn(6, 4)

    def turn(x):
        return apply_rotary_emb(x * 1, angles.cos(), angles.sin(), inplace=inplace)

    wanted = _loop(lambda dout, x: both_passes(turn, [x], dout), [dout, x], [0, 0])
    assert_close(vmap(_with_gradients(turn, 1))(dout, x), wanted)


def test_other_derivatives_are_refused(randn):
    q = randn(1, 8, 1, 64)

    def total(q):
        return flash_attn_func(q, q, q).float().square().sum()

    with pytest.raises(RuntimeError, match="differentiate twice"):
        grad(lambda q: grad(total)(q).sum())(q)
    with pytest.raises(RuntimeError, match="jvp"):
        torch.func.jvp(total, (q,), (q,))
    with torch.autograd.forward_ad.dual_level(), pytest.raises(RuntimeError, match="jvp"):
        total(torch.autograd.forward_ad.make_dual(q, q))


@needs_operators
@pytest.mark.filterwarnings("ignore")
def test_functionalize_and_jit_trace(randn):
    first, second = randn(2, 3, 1, 20, 2, 64)
    wanted = flash_attn_func(*second)
    assert_close(torch.func.functionalize(flash_attn_func)(*second), wanted)
    if hasattr(torch.jit, "trace"):  # torch 2.16 has none
        assert_close(torch.jit.trace(lambda x: flash_attn_func(*x.unbind()), first)(second), wanted)
