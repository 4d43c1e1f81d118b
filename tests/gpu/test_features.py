"""Each feature of later_cases.py and bias_cases.py, swept on the default and SM 8.0 kernels."""

import math

import pytest
import torch

import bias_cases
import later_cases
from flash_attn import fabattn
from interfaces import fa3
from later_cases import FP8
from sweep import Sweep, prefixes

CASES_A_FEATURE = 1 / 50  # of --cases
FEATURES = {**later_cases.FEATURES, **bias_cases.FEATURES}
HOPPER_ONLY = [name for name in FEATURES if name.startswith(("fp8", "latent"))]
RUNS = [
    pytest.param(feature, prefix, id=f"{feature}-{prefix or 'default'}")
    for feature in FEATURES
    for prefix in ([None] if feature in HOPPER_ONLY else [None, "sm80"])
]


@pytest.mark.parametrize(("feature", "prefix"), RUNS)
def test_feature(feature, prefix, device, pytestconfig, record_property):
    count = math.ceil(pytestconfig.getoption("cases") * CASES_A_FEATURE)
    drawn = [*map(FEATURES[feature], pytestconfig.getoption("case") or range(count))]
    runnable = list(filter(later_cases.is_built, drawn))
    if not runnable or prefix not in prefixes():
        pytest.skip("the library has no such kernels for this GPU")
    sweep = Sweep(device)
    for case in runnable:
        sweep.run(case, [(prefix, prefix)])
    sweep.check()
    unbuilt = f"; {len(drawn) - len(runnable)} not built" * (len(runnable) < len(drawn))
    record_property("ran", sweep.report() + unbuilt)


def haystack(keys, rows, head_dim, depth, share, device):
    """FP8 inputs in which the key at `depth` gets about `share` of every query's attention.

    With no share the values have a mean, which a sum that stops growing falls short of.
    """
    generator = torch.Generator(device).manual_seed(0)
    q, k, v = (
        torch.randn(1, length, 1, head_dim, generator=generator, device=device)
        for length in (rows, keys, keys)
    )
    if share:
        q[..., 0], k[..., 0], k[:, depth] = 16, 0, 0
        k[:, depth, :, 0] = (math.log(keys * share / (1 - share)) + 0.5) * head_dim**0.5 / 16
    else:
        v += 1
    return [t.to(FP8) for t in (q, k, v)]


def needle_errors(q, k, v, num_splits):
    """The distance from float64 of FP8, and of bf16 on the same values."""
    q64, k64, v64 = (t.double()[0, :, 0] for t in (q, k, v))
    exact = (q64 @ k64.T * q.shape[-1] ** -0.5).softmax(-1) @ v64
    outs = (
        fa3.flash_attn_func(*(t.to(dtype) for t in (q, k, v)), num_splits=num_splits)
        for dtype in (FP8, torch.bfloat16)
    )
    return [float((out[0, :, 0] - exact).norm() / exact.norm()) for out in outs]


@pytest.mark.parametrize("head_dim", [64, 128, 256])
def test_fp8_finds_a_needle_as_bf16_does(head_dim, device, record_property):
    if not any(k.dtype == FP8 and k.max_head_dim == head_dim for k in fabattn.kernels(0)):
        pytest.skip("the library has no such kernels for this GPU")
    keys, ratios = 2**17, {}
    for depth, share in ((0, 0.5), (keys // 3, 0.5), (keys - 1, 0.5), (5000, 0.9), (0, 0)):
        for rows, num_splits in ((128, 1), (4, 0), (1024, 1)):
            ours, bf16 = needle_errors(
                *haystack(keys, rows, head_dim, depth, share, device), num_splits
            )
            ratios[f"{share}@{depth}x{rows}"] = round(ours / bf16, 2)
    record_property("FP8's error over bf16's", ratios)
    assert all(ratio <= 2 for ratio in ratios.values()), ratios
