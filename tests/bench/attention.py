"""Times flash_attn beside torch's cuDNN and flash backends, on the same GPU in the same run.

Prints Markdown tables; --json keeps the figures for report.py. Exits with 1 if a row failed.
"""

import argparse
import concurrent.futures
import functools
import itertools
import json
import multiprocessing
import random
import signal
import statistics
import sys
import time
import warnings
from pathlib import Path

import torch
from torch.nn.functional import scaled_dot_product_attention as sdpa

import bias
import llama
import models
import report
import timing
import workloads
from flash_attn import fabattn, flash_attn_func, flash_attn_varlen_func, flash_attn_with_kvcache
from timing import integers, offsets, randn

WORK = {"forward": 1.0, "backward": 2.5}  # in forward passes
TOKENS, WIDTH = 16384, 2048  # of every cell of the grid: batch * length, and heads * head_dim
DRAWS = 10


def for_sdpa(name, tensors):
    """Heads first. The flash backend copies any layout but ours, so it gets views."""
    views = [t.transpose(1, 2) for t in tensors]
    return views if name == "flash" else [view.contiguous() for view in views]


def rates(direction, options, ours, theirs, tensors, work):
    """Each contender's `work` per second, and the kernels of ours."""
    entrants = dict.fromkeys(options.contenders, (ours, tensors))
    wide = tensors[0].shape[-1] > timing.WIDEST_FLASH
    peers = [name for name in options.peers if theirs and (wide or name != "efficient")]
    entrants.update((name, (theirs, for_sdpa(name, tensors))) for name in peers)
    calls, _, kernels = timing.warm_up(direction, entrants)
    seconds = timing.race(calls, options.rounds)
    return {"rates": {name: work / time for name, time in seconds.items()}, "kernels": kernels}


def grid_cell(direction, head_dim, causal, length, options):
    """TFLOP/s."""
    batch, heads = max(TOKENS // length, 1), WIDTH // head_dim
    tensors = [randn(batch, length, heads, head_dim) for _ in range(4)]
    ours = functools.partial(flash_attn_func, causal=causal)
    theirs = functools.partial(sdpa, is_causal=causal)
    work = 4 * batch * heads * length**2 * head_dim * WORK[direction] / (2 if causal else 1)
    figures = rates(direction, options, ours, theirs, tensors, work / 1e12)
    return {"head_dim": head_dim, "causal": causal, "length": length, **figures}


def grid(direction, options):
    for head_dim, causal, length in itertools.product(
        options.head_dims, map(bool, options.causal), options.lengths
    ):
        name = f"d{head_dim}-{'causal-' * causal}{length}"
        yield name, grid_cell, direction, head_dim, causal, length, options


def decoding_cell(batch, length, options):
    """GB/s of keys and values read, for one query with 32 heads over 8."""
    tensors = [randn(batch, 1, 32, 128), *(randn(batch, length, 8, 128) for _ in range(2))]
    ours = functools.partial(flash_attn_with_kvcache, cache_seqlens=integers([length] * batch))
    theirs = functools.partial(sdpa, enable_gqa=True)
    figures = rates("forward", options, ours, theirs, tensors, 2 * tensors[1].nbytes / 1e9)
    return {"batch": batch, "length": length, **figures}


def decoding(options):
    for batch, length in ((1, 131072), (32, 8192)):
        yield f"{batch}x{length}", decoding_cell, batch, length, options


def varlen_cell(direction, label, lengths, options):
    """TFLOP/s of a causal batch with 32 heads over 8."""
    sequences = (*[offsets(lengths)] * 2, max(lengths), max(lengths))

    def packed(*qkv):
        return flash_attn_varlen_func(*qkv, *sequences, causal=True)

    function, rows = functools.partial(flash_attn_func, causal=True), (len(lengths), lengths[0])
    if label == "packed":
        function, rows = packed, (sum(lengths),)
    tensors = [randn(*rows, heads, 128) for heads in (32, 8, 8, 32)]
    work = 2 * 32 * 128 * sum(length**2 for length in lengths) * WORK[direction]
    figures = rates(direction, options, function, None, tensors, work / 1e12)
    return {"pass": direction, "batch": label, "lengths": lengths, **figures}


def varlen(options):
    """A packed batch, and dense ones like it."""
    rng = random.Random(0)
    mixed = [100, 8000, *(rng.randint(100, 8000) for _ in range(8))]
    rng.shuffle(mixed)
    batches = {"packed": mixed, "dense 8 x 4096": [4096] * 8, "dense 4 x 8192": [8192] * 4}
    for direction, (label, lengths) in itertools.product(options.passes, batches.items()):
        yield f"varlen {direction}", varlen_cell, direction, label, lengths, options


def host_microseconds(calls):
    """In bursts too short to fill the launch queue, so that the GPU's time does not count."""
    times, burst = {name: [] for name in calls}, 100
    for _, name in itertools.product(range(21), calls):
        torch.cuda.synchronize()
        call, start = calls[name], time.perf_counter()
        for _ in range(burst):
            call()
        times[name].append((time.perf_counter() - start) / burst * 1e6)
    return {name: statistics.median(values) for name, values in times.items()}


def host_cell(label, direction, gradients):
    """Microseconds on the host for a tiny call. SDPA picks its own backend."""
    tensors = [randn(1, 16, 2, 64).requires_grad_(gradients) for _ in range(4)]
    copies = [t.detach().requires_grad_(gradients) for t in for_sdpa("any", tensors)]
    entrants = {"default": (flash_attn_func, tensors), "sdpa": (sdpa, copies)}
    calls = {name: timing.one_pass(direction, name, *entrant) for name, entrant in entrants.items()}
    return {"call": label, "microseconds": host_microseconds(calls)}


def host(_options):
    for label, direction, gradients in (
        ("forward", "forward", False),
        ("forward, recording", "forward", True),
        ("backward", "backward", False),
    ):
        yield label, host_cell, label, direction, gradients


def lengths_cell(label):
    """Microseconds on the host for a step of decoding. Known and new lengths take turns."""
    q, caches, times = randn(1, 1, 32, 128), randn(2, 1, 1400, 8, 128), {"known": [], "new": []}
    for new, kind in itertools.product(range(1001, 1400), times):
        length = new if kind == "new" else 1000
        function, arguments = flash_attn_func, (q, *caches[:, :, :length])
        if label == "packed":
            sequences = (offsets([1]), offsets([length]), 1, length)
            function, arguments = flash_attn_varlen_func, (*(t[0] for t in arguments), *sequences)
        start = time.perf_counter()
        function(*arguments, causal=True)
        times[kind].append(1e6 * (time.perf_counter() - start))
    return {"call": label, "microseconds": {k: statistics.median(t) for k, t in times.items()}}


def shapes(table, options):
    for name, shape in table.items():
        for direction in options.passes if isinstance(shape, workloads.Training) else ["forward"]:
            yield name, models.measure, name, shape, direction, options


# Each gives its rows: a name, the function that measures a cell, and that function's arguments.
SECTIONS = {
    "forward": functools.partial(grid, "forward"),
    "backward": functools.partial(grid, "backward"),
    "decoding": decoding,
    "varlen": varlen,
    "training": functools.partial(shapes, workloads.TRAINING),
    "serving": functools.partial(shapes, workloads.SERVING),
    "wide": functools.partial(shapes, workloads.WIDE),
    "bias": bias.rows,
    "random-training": lambda o: shapes(workloads.draw_training(o.seed, DRAWS), o),
    "random-serving": lambda o: shapes(workloads.draw_serving(o.seed, DRAWS), o),
    "host": host,
    "lengths": lambda _: ((label, lengths_cell, label) for label in ("dense", "packed")),
    "llama": lambda _: ((task, llama.measure, task) for task in llama.TASKS),
    "batching": lambda _: ((name, llama.measure_batching, name) for name in llama.BATCHERS),
}


def machine():
    return {
        "format": 1,
        "gpu": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "cudnn": torch.backends.cudnn.version(),
        "fabattn": fabattn.version(),
    }


def _in_worker(limit, function, *arguments):
    signal.alarm(limit)  # ends the process, even inside a call that waits for a hung kernel
    torch.manual_seed(0)
    try:
        return function(*arguments)
    finally:
        signal.alarm(0)


class Worker:
    """A child that does all the GPU work. An illegal access spoils it, so a failure replaces it."""

    def __init__(self, limit):
        self.limit, self.pool = limit, None

    def run(self, function, *arguments):
        if self.pool is None:
            context = multiprocessing.get_context("fork")  # this process never starts CUDA
            self.pool = concurrent.futures.ProcessPoolExecutor(1, context)
        try:
            return self.pool.submit(_in_worker, self.limit, function, *arguments).result()
        except Exception as error:
            self.pool.shutdown()
            self.pool = None
            if isinstance(error, concurrent.futures.BrokenExecutor):
                raise RuntimeError(f"crashed, or took over {self.limit} s") from error
            raise


def add_grid_arguments(parser):
    add = functools.partial(parser.add_argument, nargs="+")
    add("--head-dims", type=int, default=[64, 128, 256])
    add("--lengths", type=int, default=[1024, 4096, 16384])
    add("--causal", type=int, choices=(0, 1), default=[0, 1])
    parser.add_argument("--rounds", type=int, default=12, help="each contender's turns of 5 calls")


def parse(arguments):
    parser = argparse.ArgumentParser(description=__doc__)
    add, add_list = parser.add_argument, functools.partial(parser.add_argument, nargs="+")
    add_list("--sections", choices=SECTIONS, default=list(SECTIONS))
    add_list("--rows", metavar="PART", default=[""], help="only rows whose name holds one of these")
    add_list("--passes", choices=WORK, default=list(WORK), help="of varlen and training rows")
    add_list("--paths", default=["default", "sm80"], help="'default', or prefixes of our kernels")
    add("--peers", nargs="*", choices=timing.PEERS, default=list(timing.PEERS))
    add("--baseline", type=Path, metavar="FILE", help="another libfabattn.so to time on each path")
    add("--seed", type=int, default=0, help="of the random sections")
    add("--limit", type=int, default=90, metavar="SECONDS", help="after which a row has failed")
    add_grid_arguments(parser)
    add("--json", type=Path, metavar="FILE", help="also write the figures here")
    options = parser.parse_args(arguments)
    options.contenders = list(options.paths)
    if options.baseline:
        if not options.baseline.is_file():
            parser.error(f"--baseline: {options.baseline} is not a file")
        timing.baseline_file = options.baseline.resolve()
        options.contenders += [report.BASELINE + path for path in options.paths]
    return options


def main(arguments=None):
    options = parse(arguments)
    warnings.simplefilter("ignore", UserWarning)  # SDPA explains each backend that it leaves out
    chosen = {
        section: [r for r in SECTIONS[section](options) if any(p in r[0] for p in options.rows)]
        for section in options.sections
    }
    if not any(chosen.values()):
        return f"no row of these sections has {' or '.join(options.rows)} in its name"
    worker = Worker(options.limit)
    results = {**worker.run(machine), "failures": {}}
    print(report.heading(results), flush=True)
    for section, rows in chosen.items():
        for name, *job in rows:
            try:
                cell = worker.run(*job)
                results.setdefault(section, []).append(cell)
            except Exception as error:
                cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
                results["failures"].setdefault(section, []).append(f"{name}: {cause}")
        if rows:
            print(report.section(section, results), flush=True)
        if options.json:  # after each section, so that a run cut short leaves something
            options.json.write_text(json.dumps(results, indent=1) + "\n")
    return 1 if results["failures"] else 0


if __name__ == "__main__":
    sys.exit(main())
