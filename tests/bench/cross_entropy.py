"""The fused cross-entropy beside torch's: the time and peak memory of a forward and backward pass.

"torch" computes in the logits' dtype. "torch, fp32" first widens them, as transformers does. The
last two columns replay a CUDA graph, which leaves out the host's time.
"""

import functools

import torch
import torch.nn.functional as F

from flash_attn.losses.cross_entropy import CrossEntropyLoss
from timing import DEVICE, race, race_graphs

SHAPES = [
    (8192, 131072, torch.bfloat16),
    (8192, 50257, torch.bfloat16),
    (4096, 131072, torch.float32),
    (1024, 131072, torch.bfloat16),
    (512, 131072, torch.bfloat16),
    (128, 131072, torch.bfloat16),
    (16, 131072, torch.bfloat16),
]
CONTENDERS = {
    "ours": CrossEntropyLoss(),
    "ours, in place": CrossEntropyLoss(inplace_backward=True),
    "torch": F.cross_entropy,
    "torch, fp32": lambda logits, labels: F.cross_entropy(logits.float(), labels),
}
REPLAYED = ("ours", "torch")


def step(function, logits, labels):
    torch.autograd.grad(function(logits, labels), logits)


def extra_bytes(call):
    torch.cuda.reset_peak_memory_stats()
    call()
    return torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()


def main():
    print(f"{torch.cuda.get_device_name()}; microseconds (extra memory, in sizes of the logits)\n")
    columns = [*CONTENDERS, *(f"{name}, replayed" for name in REPLAYED)]
    print("| Logits |", " | ".join(columns), "|\n|---" + "|---" * len(columns) + "|")
    for rows, classes, dtype in SHAPES:
        labels = torch.randint(classes, (rows,), device=DEVICE)
        calls = {}
        for name, function in CONTENDERS.items():
            logits = torch.randn(rows, classes, device=DEVICE, dtype=dtype, requires_grad=True)
            calls[name] = functools.partial(step, function, logits, labels)
        sizes = {name: extra_bytes(call) / logits.nbytes for name, call in calls.items()}
        race(calls, rounds=2)  # to warm up
        # For `race`, a name that is no peer's is a prefix of attention kernels, which none runs.
        seconds = race(calls, rounds=5, queued=True)
        cells = [f"{seconds[name] * 1e6:,.0f} ({sizes[name]:.1f})" for name in calls]
        replayed = race_graphs({name: calls[name] for name in REPLAYED}, rounds=5)
        cells += (f"{time * 1e6:,.0f}" for time in replayed.values())
        print(f"| {rows:,} x {classes:,}, {str(dtype)[6:]} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
