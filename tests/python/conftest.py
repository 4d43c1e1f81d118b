import pytest
import torch

import standin
from flash_attn import _launch, _library, _problem

STREAM = 0x5EA


@pytest.fixture
def library(monkeypatch):
    """Points the binding at host memory and a stand-in for the library."""
    library = standin.Library(STREAM)
    monkeypatch.setattr(_library, "load", lambda: library)
    monkeypatch.setattr(_launch, "current_stream", lambda _device: STREAM)
    monkeypatch.setattr(_launch, "_families", {})
    monkeypatch.setattr(_problem, "DEVICE_TYPE", "cpu")
    return library


@pytest.fixture
def _cuda_autocast():
    """Only the flag: torch.autocast("cuda") turns itself off where there is no GPU."""
    torch.set_autocast_enabled(True)
    yield
    torch.set_autocast_enabled(False)


@pytest.fixture
def _both_paths():
    """The stand-in has only one."""


@pytest.fixture
def device():
    return torch.device("cpu")


@pytest.fixture
def randn():
    torch.manual_seed(0)
    return lambda *shape, dtype=torch.bfloat16: torch.randn(shape).to(dtype)
