"""Each kernel, chosen by name, on a few small cases. This is what runs under compute-sanitizer."""

import pytest
import torch

import bias_cases
import cases
import later_cases
import reference
from flash_attn import fabattn
from sweep import Sweep

KERNELS = fabattn.kernels(0 if torch.cuda.is_available() else None)


@pytest.fixture(autouse=True)
def _products_in_float64(monkeypatch):
    """Some of cuBLAS's 16-bit kernels crash under racecheck. These round at the same places."""
    monkeypatch.setattr(reference, "product", lambda a, b: (a.double() @ b.double()).to(a.dtype))


def each_of(kernels):
    names = [f"{kernel.name}-{str(kernel.dtype)[6:]}" for kernel in kernels]
    return pytest.mark.parametrize("kernel", kernels, ids=names)


def run_on(kernel, aimed, device):
    sweep = Sweep(device)
    for case in aimed:
        sweep.run_on(kernel, case)
    sweep.check()
    assert (kernel.name, kernel.dtype) in sweep.reached


@each_of(KERNELS)
def test_kernel(kernel, device):
    aimed = later_cases.aimed_at(kernel)
    if kernel.dtype != later_cases.FP8 and "latent" not in kernel.features:
        aimed += cases.aimed_at(kernel, cases.built_head_dims(KERNELS, kernel.dtype))
    run_on(kernel, aimed, device)


@each_of([kernel for kernel in KERNELS if "bias" in kernel.features])
def test_kernel_with_bias_and_mask(kernel, device):
    head_dims = cases.built_head_dims(KERNELS, kernel.dtype)
    run_on(kernel, bias_cases.aimed_at(kernel, head_dims), device)
