"""The way from a call to the library's struct and back, on the stand-in."""

import dataclasses
import math
import threading

import pytest
import torch

import bias_cases
import cases
import flash_attn_2_cuda
import later_cases
import reference
from flash_attn import (
    _launch,
    _library,
    fabattn,
    flash_attn_func,
    flash_attn_qkvpacked_func,
    flash_attn_varlen_func,
    flash_attn_with_kvcache,
)
from flash_attn.flash_attn_interface import _flash_attn_backward, _flash_attn_forward
from sweep import Sweep

pytestmark = pytest.mark.usefixtures("library")
FEATURES = {**later_cases.FEATURES, **bias_cases.FEATURES}


def ints(*values):
    return torch.tensor(values, dtype=torch.int32)


def small_cases(count, generate=cases.generate, work=2e6):
    generated = map(generate, range(count))
    if torch.__version__ < "2.2":  # which brought fp16 matrix products to the CPU
        generated = (dataclasses.replace(case, dtype=torch.bfloat16) for case in generated)
    return [
        c for c in generated if len(c.q) * c.heads * max(c.q) * max(c.k) * max(c.d, c.d_v) < work
    ]


def small_cases_of(feature):
    if "fp8" in feature and torch.__version__ < "2.4":
        pytest.skip("this torch cannot fill FP8 tensors with NaN")
    return small_cases(300 if feature == "block_mask" else 60, FEATURES[feature], 5e6)


def test_the_sweeps_small_cases():
    sweep = Sweep("cpu")
    for case in small_cases(900):
        sweep.run(case, [(None, None)])
    assert sweep.count > 150
    assert not sweep.failures, sweep.report()


# The stand-in is too plain for hard inputs.
@pytest.mark.parametrize("feature", [name for name in FEATURES if "hard" not in name])
def test_a_features_small_cases(feature):
    sweep = Sweep("cpu")
    for case in small_cases_of(feature):
        sweep.run(case, [(None, None)])
    assert sweep.count >= 8
    assert not sweep.failures, sweep.report()


@pytest.mark.parametrize(
    ("feature", "field"),
    [
        ("sinks", "sinks"), ("dlse", "dlse"), ("chunk", "chunk"), ("seqused", "zero_spare_rows"),
        ("fa3", "empty_lse_negative"), ("packed_append", "rotary_start"),
        ("fp8_dense", "k_descale"), ("fp8_paged", "v_descale"), ("bias", "bias"), ("mask", "mask"),
        ("dbias", "dbias"),
    ],
)  # fmt: skip
def test_the_sweep_notices_an_ignored_feature(feature, field, monkeypatch, library):
    run = library._run

    def without_field(raw, direction):
        place, raw = getattr(_library.Params, field), bytearray(raw)
        raw[place.offset : place.offset + place.size] = bytes(place.size)
        return run(bytes(raw), direction)

    monkeypatch.setattr(library, "_run", without_field)
    sweep = Sweep("cpu")
    for case in small_cases_of(feature):
        sweep.run(case, [(None, None)])
        if sweep.failures:
            return
    pytest.fail(sweep.report())


def test_the_sweep_notices_an_ignored_option(monkeypatch, library):
    plan = library.fabattn_get_plan

    def without_causal(params, *rest):
        params.causal = 0
        return plan(params, *rest)

    monkeypatch.setattr(library, "fabattn_get_plan", without_causal)
    sweep = Sweep("cpu")
    sweep.run(
        cases.Case(7, "dense", torch.bfloat16, 64, 2, 1, (9,), (9,), causal=True), [(None, None)]
    )
    assert "#7 dense bf16 d=64 h=2/1 q=1x9 k=1x9 causal [host_fwd+host_bwd] out" in sweep.report()


def test_inference_plans_once_and_asks_for_nothing_extra(library, randn):
    for _ in range(3):
        q, k, v = randn(2, 5, 3, 2, 16).unbind(2)
        out = flash_attn_func(q, k, v)
        reference.assert_accurate({"out": out}, q, k, v, out)
    call = library.calls[-1]
    assert library.plans == 1
    assert (call.lse, call.workspace) == (None, None)
    assert (call.q.data, call.k.data, call.v.data) == (q.data_ptr(), k.data_ptr(), v.data_ptr())
    assert out.is_contiguous()


@pytest.mark.parametrize("name", ["bias", "mask"])
def test_a_bias_or_a_mask_is_copied_only_if_it_must_be(name, library, randn):
    def draw(*shape):
        return randn(*shape) if name == "bias" else randn(*shape) > 0

    q, k = randn(2, 5, 3, 8), randn(2, 23, 3, 8)
    for tensor, in_place, strides in (
        (draw(2, 3, 5, 32)[..., :23], True, (480, 160, 32)),
        (draw(5, 2, 48)[..., 16:39].transpose(0, 1)[:, None], True, (48, 0, 96)),
        (draw(32)[:23].expand(2, 3, 5, 23), True, (0, 0, 0)),
        (draw(23), False, (0, 0, 0)),  # its storage ends too soon
        (draw(32)[1:24], False, (0, 0, 0)),
        (draw(3, 1, 23).expand(2, 3, 5, 23), False, (0, 24 if name == "bias" else 32, 0)),
        (draw(23, 5).T, False, (0, 0, 24 if name == "bias" else 32)),
        (draw(32)[:1], False, (0, 0, 0)),
    ):
        out = fabattn.attention(q, k, k, **{name: tensor})
        reference.assert_accurate({"out": out}, q, k, k, out, **{name: tensor})
        view = getattr(library.calls[-1], name)
        assert (view.data == tensor.data_ptr()) == in_place
        assert (view.batch_stride, view.head_stride, view.row_stride) == strides


def test_dbias_is_as_small_as_the_bias_and_only_there_if_wanted(library, randn):
    q, bias = randn(2, 5, 3, 8).requires_grad_(), randn(3, 1, 5)
    fabattn.attention(q, q, q, bias, dropout_p=0.5).sum().backward()
    assert (library.calls[-2].probabilities, library.calls[-1].dbias.data) == (None, None)
    fabattn.attention(q, q, q, bias.requires_grad_()).sum().backward()
    view = library.calls[-1].dbias
    assert (view.batch_stride, view.head_stride, view.row_stride) == (0, 5, 0)


def test_the_plans_kept_are_bounded(monkeypatch, randn):
    monkeypatch.setattr(_launch, "_MAX_CALLS", 4)
    for rows in range(1, 12):
        flash_attn_qkvpacked_func(randn(1, rows, 3, 1, 8))
        assert [1 <= len(family.calls) <= 4 for family in _launch._families.values()] == [True]


def test_packed_gradients_are_written_in_place(library, randn):
    qkv = randn(2, 5, 3, 2, 16).requires_grad_()
    (gradient,) = torch.autograd.grad(flash_attn_qkvpacked_func(qkv).sum(), qkv)
    call = library.calls[-1]
    assert [call.dq.data, call.dk.data, call.dv.data] == [t.data_ptr() for t in gradient.unbind(2)]


def test_a_tensor_scale_is_read_at_every_call(library, randn):
    q, scale = randn(1, 4, 1, 8), torch.tensor(0.5)
    flash_attn_func(q, q, q, softmax_scale=scale)
    flash_attn_func(q, q, q, softmax_scale=scale.mul_(4))
    assert [call.scale for call in library.calls] == [0.5, 2.0]


@pytest.mark.parametrize(("batch", "rows", "keys"), [(0, 3, 3), (2, 0, 3), (2, 3, 0)])
def test_empty_inputs_launch_nothing(batch, rows, keys, library, randn):
    q, k = randn(batch, rows, 2, 8).requires_grad_(), randn(batch, keys, 1, 8).requires_grad_()
    with reference.poisoned_allocations():
        out, lse, _ = flash_attn_func(q, k, k, return_attn_probs=True)
        out.sum().backward()
    assert (out.shape, lse.shape) == (q.shape, (batch, 2, rows))
    assert not any(t.any() for t in (out, q.grad, k.grad, lse != math.inf))
    assert not library.calls


def test_the_kernel_choice_reaches_other_threads_and_ends_with_the_block(randn):
    q = randn(1, 4, 1, 8).requires_grad_()
    with fabattn.record_plans() as plans:
        with fabattn.use_kernel("sm80"):
            thread = threading.Thread(target=flash_attn_func(q, q, q).sum().backward)
            thread.start()
            thread.join()
        flash_attn_func(q, q, q)
    flash_attn_func(q, q, q)
    seen = [(plan.kernel, plan.backward) for plan in plans]
    assert seen == [("sm80_fwd", False), ("sm80_bwd", True), ("host_fwd", False)]


def test_private_functions_replay_dropout_and_fill_views(randn):
    q, k, v, dout = (randn(2, 9, 2, 20) for _ in range(4))
    core = (0.3, 0.25, True, 4, -1, 2.0, None)
    out, lse, signed, rng_state = _flash_attn_forward(q, k, v, *core, True)
    dq, dk, dv = randn(2, 9, 3, 2, 20).unbind(2)
    strided_lse = lse.mT.contiguous().mT
    delta = _flash_attn_backward(
        dout, q, k, v, out, strided_lse, dq, dk, dv, *core, True, rng_state
    )
    options = {"scale": 0.25, "causal": True, "window": (4, -1), "softcap": 2.0, "dropout": 0.3}
    options["keep"] = ~signed[..., :9, :9].signbit()
    reference.assert_accurate({"out": out, "dq": dq, "dk": dk, "dv": dv}, q, k, v, dout, **options)
    assert signed.shape == (2, 2, 128, 128)
    # Rows with so few keys get the delta of the output before it is rounded.
    exact = reference.attention(q.double(), k.double(), v.double(), **options)[0]
    torch.testing.assert_close(delta, (exact * dout).sum(-1).mT.float())


def test_the_extension_appends_to_a_cache(randn):
    q, new, caches = randn(2, 1, 2, 8), randn(2, 1, 2, 8), randn(2, 2, 8, 2, 8)
    expected = flash_attn_with_kvcache(q, *caches.clone(), new, -new, cache_seqlens=3)
    out, _ = flash_attn_2_cuda.fwd_kvcache(
        q, *caches, new, -new, ints(3, 3), *[None] * 7, None, False, -1, -1, 0.0, True, 0
    )
    assert torch.equal(out, expected)
    assert torch.equal(caches[:, :, 3:4], torch.stack((new, -new)))


def test_a_second_derivative_is_refused(randn):
    q = randn(1, 4, 1, 8).requires_grad_()
    (dq,) = torch.autograd.grad(flash_attn_func(q, q, q).square().sum(), q, create_graph=True)
    with pytest.raises(RuntimeError, match="differentiate twice"):
        dq.sum().backward()


def test_paged_attention_has_no_backward(randn):
    q, pages, cu_seqlens = randn(3, 1, 8).requires_grad_(), randn(1, 16, 1, 8), ints(0, 3)
    out = flash_attn_varlen_func(
        q, pages, pages, cu_seqlens, cu_seqlens, 3, 3, block_table=ints(0)[None]
    )
    with pytest.raises(fabattn.ArgumentError, match="block_table has no backward"):
        out.sum().backward()


@pytest.mark.usefixtures("_cuda_autocast")
def test_autocast_casts_only_what_it_must(randn):
    q, single = randn(1, 16, 1, 8), randn(1, 16, 1, 8, dtype=torch.float32)
    assert flash_attn_func(q, q, q).dtype == torch.bfloat16
    assert flash_attn_func(single, single, q).dtype == torch.float16
    assert flash_attn_with_kvcache(single, q, q).dtype == torch.bfloat16
