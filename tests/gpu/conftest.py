import os

import pytest
import torch

from flash_attn import fabattn


def pytest_addoption(parser):
    parser.addoption("--cases", type=int, default=2100, help="scales the sweep")
    parser.addoption("--case", type=int, action="append", help="sweep only this case; repeatable")


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.getreports("passed"):
        for name, value in report.user_properties:
            terminalreporter.write_line(f"{report.head_line} {name}: {value}")


def pytest_runtest_logfinish():
    """A CUDA fault would fail every later test of its process, so a parallel worker is replaced."""
    if "PYTEST_XDIST_WORKER" in os.environ and torch.cuda.is_initialized():
        try:
            torch.cuda.synchronize()
        except RuntimeError:
            os._exit(1)


@pytest.fixture(scope="session")
def device():
    if not torch.cuda.is_available():
        pytest.exit("these tests need a GPU, and torch sees none", returncode=1)
    # The yardstick is plain torch at its most accurate.
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    return torch.device("cuda", 0)


@pytest.fixture(autouse=True)
def _give_memory_back():
    """Parallel workers share the GPU."""
    yield
    torch.cuda.empty_cache()


@pytest.fixture(params=[None, "sm80"], ids=["default", "sm80"])
def _both_paths(request):
    with fabattn.use_kernel(request.param):
        yield


@pytest.fixture
def randn(device):
    torch.manual_seed(0)
    return lambda *shape, dtype=torch.bfloat16: torch.randn(shape, device=device, dtype=dtype)
