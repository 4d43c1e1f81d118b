"""Who runs a call, and how it is timed.

A contender is a peer, or a path of ours: "default", or a prefix of our kernels' names. A path that
starts with "baseline:" runs in another libfabattn.
"""

import contextlib
import functools
import itertools
import random
import statistics
import sys
from unittest import mock

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from flash_attn import _launch, _library, _signature, fabattn
from report import BASELINE

DEVICE = "cuda"
PEERS = {
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,  # only for calls that the others may not take
}
WIDEST_FLASH = 256
WARM_UPS, CALLS_A_TURN, CALLS_A_GRAPH = 3, 5, 4

baseline_file = None  # set before the first call
_baseline_families = {}
_open_library = functools.cache(_library.open_library)


def randn(*shape):
    return torch.randn(shape, device=DEVICE, dtype=torch.bfloat16)


def integers(values):
    return torch.tensor(values, device=DEVICE, dtype=torch.int32)


def offsets(lengths):
    return integers([0, *itertools.accumulate(lengths)])


@contextlib.contextmanager
def _baseline():
    """A library takes a longer struct than its own if the rest is zero. No row here is spare."""
    library, constant_params = _open_library(str(baseline_file)), _signature._constant_params

    def without_zeroing(options, tensors):
        return constant_params(options._replace(keep_spare_rows=True), tensors)

    with (
        mock.patch.object(_library, "load", return_value=library),
        mock.patch.object(_launch, "_families", _baseline_families),
        mock.patch.object(_signature, "_constant_params", without_zeroing),
    ):
        yield


@contextlib.contextmanager
def choosing(name):
    """Calls in this context go to the contender `name`."""
    path = name.removeprefix(BASELINE)
    with contextlib.ExitStack() as stack:
        if path != name:
            stack.enter_context(_baseline())
        if name in PEERS:
            stack.enter_context(sdpa_kernel(PEERS[name]))
        else:
            stack.enter_context(fabattn.use_kernel(None if path == "default" else path))
        yield


def one_pass(direction, name, function, tensors):
    """A function that runs the pass once.

    `tensors` is q, k, v and, for the backward pass, dout and any other operand with a gradient.
    """
    if direction == "forward":
        return functools.partial(function, *tensors[:3])
    leaves = [t.detach().requires_grad_() for t in (*tensors[:3], *tensors[4:])]
    # A path may be the name of a backward kernel, which no forward kernel starts with.
    with choosing("default" if "backward" in name else name):
        out = function(*leaves)
    return functools.partial(torch.autograd.grad, out, leaves, tensors[3], retain_graph=True)


def warm_up(direction, entrants):
    """The call, the result and, if it is ours, the kernel of each entrant that can run the pass.

    `entrants` maps each contender to its function and its tensors.
    """
    calls, results, kernels = {}, {}, {}
    for name, entrant in entrants.items():
        try:
            call = one_pass(direction, name, *entrant)
            with choosing(name), fabattn.record_plans() as plans:
                for _ in range(WARM_UPS):
                    result = call()
        except RuntimeError as error:
            if name == "default":
                raise
            print(f"{name} skipped: {str(error).splitlines()[0][:160]}", file=sys.stderr)
            continue
        torch.cuda.synchronize()
        calls[name], results[name] = call, result
        kernels.update((name, plan.kernel) for plan in plans)
    return calls, results, kernels


def race(calls, rounds, queued=False):
    """Each call's seconds, as the median of CUDA-event timings.

    The contenders take turns, so that a drift in clocks or temperature falls on all of them alike.
    Their order changes, since at the power limit a call is faster behind one that draws less.
    A turn's calls are timed one by one, or if `queued` as one run behind a further call.
    """
    samples, run = (1, CALLS_A_TURN) if queued else (CALLS_A_TURN, 1)
    events = {name: [] for name in calls}
    rng = random.Random(0)
    turns = [turn for _ in range(rounds) for turn in rng.sample([*calls.items()], len(calls))]
    for name, call in turns:
        with choosing(name):
            if queued:
                call()
            for _ in range(samples):
                start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
                start.record()
                for _ in range(run):
                    call()
                end.record()
                events[name].append((start, end))
    torch.cuda.synchronize()
    return {
        name: statistics.median(start.elapsed_time(end) for start, end in pairs) / 1e3 / run
        for name, pairs in events.items()
    }


def race_graphs(calls, rounds):
    """As `race`, for calls too short for the host to keep up with."""
    graphs = {name: torch.cuda.CUDAGraph() for name in calls}
    for name, call in calls.items():
        with choosing(name), torch.cuda.graph(graphs[name]):
            for _ in range(CALLS_A_GRAPH):
                call()
    seconds = race({name: graph.replay for name, graph in graphs.items()}, rounds, queued=True)
    return {name: time / CALLS_A_GRAPH for name, time in seconds.items()}
