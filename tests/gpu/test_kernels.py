"""Each kernel, chosen by name, on a few small cases. This is what runs under compute-sanitizer."""

import pytest
import torch

import cases
import later_cases
from flash_attn import fabattn
from sweep import Sweep

KERNELS = fabattn.kernels(0 if torch.cuda.is_available() else None)


@pytest.mark.parametrize("kernel", KERNELS, ids=[f"{k.name}-{str(k.dtype)[6:]}" for k in KERNELS])
def test_kernel(kernel, device):
    sweep = Sweep(device)
    aimed = later_cases.aimed_at(kernel)
    if kernel.dtype != later_cases.FP8 and "latent" not in kernel.features:
        aimed += cases.aimed_at(kernel, cases.built_head_dims(KERNELS, kernel.dtype))
    for case in aimed:
        sweep.run_on(kernel, case)
    sweep.check()
    assert (kernel.name, kernel.dtype) in sweep.reached
