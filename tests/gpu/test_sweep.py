"""Every option and their combinations, on the default kernels and on the SM 8.0 ones.

A kernel that the library picks seldom or never for these sizes is then given cases by name.
"""

import pytest

import cases
import peer
from flash_attn import fabattn
from sweep import Sweep

LEAST_RUNS = 12  # of each kernel, where that many cases suit it

every_shard = pytest.mark.parametrize(
    "shard", cases.SHARDS, ids=[f"{str(dtype)[6:]}-d{high}" for dtype, _, high in cases.SHARDS]
)


def run_shard(shard, numbers, chosen, device, record_property):
    """Returns the sweep, which had no failure, and its cases."""
    mine = [cases.generate(n) for n in numbers if cases.SHARDS[n % len(cases.SHARDS)] == shard]
    head_dims = cases.built_head_dims(fabattn.kernels(0), shard[0])
    runnable = [case for case in mine if case.d in head_dims]
    if not runnable:
        pytest.skip("no case asked for, or the library was built without this dtype or head dim")
    sweep = Sweep(device)
    for case in runnable:
        sweep.run(case)
    dtype, low, high = shard
    kernels = [k for k in fabattn.kernels(0) if k.dtype == dtype and low <= k.max_head_dim <= high]
    kernels = [k for k in kernels if "latent" not in k.features]  # test_features.py has those
    for kernel in kernels:
        suited = [case for case in runnable if case.suits(kernel)]
        suited.sort(key=lambda case: -len(case.features()))
        for case in suited[: max(LEAST_RUNS - sweep.reached[kernel.name, dtype], 0)]:
            sweep.run_on(kernel, case)
    sweep.check()
    unreached = [k.name for k in kernels if not sweep.reached[k.name, dtype]]
    if unreached and not chosen:
        pytest.fail(f"never reached, so raise --cases: {' '.join(unreached)}", pytrace=False)
    report = sweep.report()
    if len(runnable) < len(mine):
        report += f"; {len(mine) - len(runnable)} skipped, since their head dim was not built"
    record_property("ran", report)
    return sweep, runnable


@every_shard
def test_sweep(shard, device, pytestconfig, record_property):
    chosen, count = pytestconfig.getoption("case"), pytestconfig.getoption("cases")
    numbers = chosen or [*range(count), *range(cases.NARROW, cases.NARROW + count // 5)]
    run_shard(shard, [n for n in numbers if n < cases.HARD], chosen, device, record_property)


@every_shard
def test_sweep_of_hard_inputs(shard, device, pytestconfig, record_property):
    chosen, count = pytestconfig.getoption("case"), pytestconfig.getoption("cases")
    numbers = [n for n in chosen or range(cases.HARD, cases.HARD + count // 2) if n >= cases.HARD]
    sweep, ran = run_shard(shard, numbers, chosen, device, record_property)
    taken = sum(peer.takes(case, device) for case in ran)
    assert chosen or len(sweep.ratios) >= taken, f"SDPA was right too seldom in {taken} cases"
