"""Runs cases against the float64 reference."""

import collections
import functools
import threading

import pytest
import torch

import reference
import rounding
from bias_problem import BiasedProblem
from flash_attn import fabattn
from later_problem import Later
from problem import Inference, Training

_SHOWN = 7
_PROBLEMS = {
    "dense": Training, "varlen": Training, "cache": Inference, "prefill": Inference,
    "fabattn": BiasedProblem,
}  # fmt: skip


@functools.cache
def prefixes():
    """The default kernels; and the SM 8.0 ones, where the GPU has others to prefer."""
    hopper = any(kernel.name.startswith("sm90") for kernel in fabattn.kernels(0))
    return (None, "sm80") if hopper else (None,)


class Sweep:
    def __init__(self, device):
        self.device = device
        self.failures = []  # (the kernels, the case's size, one line)
        self.reached = collections.Counter()  # runs of each (kernel name, dtype)
        self.count, self.worst = 0, 0.0
        self.ratios = []  # (our error / the peer's, where)

    def run(self, case, paths=None):
        """Each path is a prefix for the forward kernel, and one for the backward kernel."""
        paths = paths or [(prefix, prefix) for prefix in prefixes()]
        thread = threading.current_thread()
        name, thread.name = thread.name, str(case)  # a timeout's report then names the case
        try:
            self._run(case, paths)
        except RuntimeError as error:  # a CUDA fault, after which nothing else can run
            raise AssertionError(
                f"{case}: {str(error).splitlines()[0]}\n{self.report()}"
            ) from error
        finally:
            thread.name = name

    def run_on(self, kernel, case):
        self.run(case, [(None, kernel.name) if kernel.backward else (kernel.name, None)])

    def _run(self, case, paths):
        problem = _PROBLEMS.get(case.api, Later)(case, self.device)
        runs = []
        for path in paths:
            with fabattn.record_plans() as plans:
                try:
                    results = problem.ours(*path)
                except fabattn.ArgumentError as error:
                    self._fail(case, f"refused on path {path[0]}", str(error))
                    continue
            self.reached.update((plan.kernel, case.kernel_dtype()) for plan in plans)
            runs.append(("+".join(plan.kernel for plan in plans), results))
        exact = problem.expected(torch.float64)
        if case.values:
            units, peers = problem.units(), problem.peers()
        else:
            allowed = problem.limits(exact)
        for kernels, results in runs:
            if case.values:
                texts, ratio, ratios = rounding.misses(results, exact, units, peers)
                self.ratios += [(r, f"{name} of #{case.number}") for name, r in ratios.items()]
            else:
                texts, ratio = reference.misses(results, exact, allowed)
            if texts:
                self._fail(case, kernels, " ".join(texts))
            else:
                self.worst = max(self.worst, ratio)
        self.count += 1

    def _fail(self, case, kernels, text):
        size = case.heads * sum(case.q) * sum(case.k)
        self.failures.append((kernels, size, f"{case} [{kernels}] {text}"))

    def report(self):
        """A tally by kernel, then one line a failure: each kernel's smallest cases first."""
        tally, ranked = collections.Counter(), []
        for kernels, _, line in sorted(set(self.failures)):
            ranked.append((tally[kernels], line))
            tally[kernels] += 1
        head = (
            f"{self.count} cases, {len(ranked)} failures, worst pass {self.worst:.2f} of its limit"
        )
        if self.ratios:
            ratio, where = max(self.ratios)
            head += f", at most {ratio:.2f} times the peer's error in {len(self.ratios)} ({where})"
        counts = "".join(f"; {kernels} x{count}" for kernels, count in tally.items())
        return "\n".join([head + counts, *(line for _, line in sorted(ranked)[:_SHOWN])])

    def check(self):
        if self.failures:
            pytest.fail(self.report(), pytrace=False)
