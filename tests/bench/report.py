"""Turns the JSON of attention.py into Markdown tables and an SVG chart. Needs no GPU or torch."""

import argparse
import functools
import json
import statistics
from pathlib import Path

LABELS = {
    "default": "fabattn",
    "sm80": "fabattn, SM 8.0 code",
    "cudnn": "cuDNN",
    "flash": "SDPA flash",
    "efficient": "SDPA efficient",
    "sdpa": "SDPA",
    "fa3": "FlashAttention-3",
    "best": "best peer",
    "baseline:default": "baseline",
    "baseline:sm80": "baseline, SM 8.0 code",
}
COLOURS = {"default": "#0072b2", "sm80": "#8cc8ea", "cudnn": "#d55e00", "flash": "#f2bf80"}
PEERS = ("fa3", "cudnn", "flash", "efficient")
BASELINE = "baseline:"  # in front of a path, for that path in another library
MISSING = "n/a"


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def label(name):
    return LABELS.get(name, name)


def spelled(value, spec):
    return MISSING if value is None else format(value, spec)


def contenders(cells):
    return list(dict.fromkeys(name for cell in cells for name in cell["rates"]))


def ratio(cell, ours, peer):
    rates = cell["rates"]
    return rates[ours] / rates[peer] if ours in rates and peer in rates else None


def rivals(names, peer):
    """Each of our paths with what it is to match: `peer` or the flash backend, and its baseline."""
    return [
        (ours, rival)
        for ours in names
        if ours not in (*PEERS, peer) and not ours.startswith(BASELINE)
        for rival in ("flash" if ours.startswith("sm80") else peer, BASELINE + ours)
        if rival in names
    ]


def comparison(cells, keys, describe):
    """Each contender's rate, and the ratio of each of our paths to its rivals."""
    names = contenders(cells)
    pairs = rivals(names, "cudnn")
    columns = [[cell["rates"].get(name) for cell in cells] for name in names]
    columns += [[ratio(cell, *pair) for cell in cells] for pair in pairs]
    formats = [",.0f"] * len(names) + [".3f" if BASELINE in r else ".2f" for _, r in pairs]

    rows = [
        [*describe(cell), *map(spelled, values, formats)]
        for cell, values in zip(cells, zip(*columns))
    ]
    # A summary of some of the cells would pass for one of them all.
    for title, summary in (("geometric mean", statistics.geometric_mean), ("worst", min)):
        values = [None if None in column else summary(column) for column in columns]
        rows.append([f"**{title}**", *[""] * (len(keys) - 1), *map(spelled, values, formats)])
    ratios = [f"{label(ours)} / {label(peer)}" for ours, peer in pairs]
    return table([*keys, *map(label, names), *ratios], rows)


def grid(cells):
    return comparison(
        cells,
        ("Head dim", "Causal", "Length"),
        lambda cell: (cell["head_dim"], "yes" if cell["causal"] else "no", cell["length"]),
    )


def decoding(cells):
    keys = ("Batch x cache length",)
    return comparison(cells, keys, lambda cell: [f"{cell['batch']} x {cell['length']:,}"])


def varlen(cells):
    rows, batches = [], dict.fromkeys(cell["batch"] for cell in cells)
    for direction in dict.fromkeys(cell["pass"] for cell in cells):
        for name in contenders(cells):
            rates = [cell["rates"].get(name) for cell in cells if cell["pass"] == direction]
            if len(rates) == len(batches) > 1 and None not in rates:
                figures = [*(f"{rate:,.0f}" for rate in rates), f"{rates[0] / max(rates[1:]):.2f}"]
                rows.append([direction, label(name), *figures])
    return table(["Pass", "Kernels", *batches, "packed / best dense"], rows)


def with_records(cells):
    """Each cell's microseconds, where a peer that did not run has its recorded time, scaled.

    The scale is cuDNN's time over its own record: in that row, or else the median of the rows.
    """
    scales = {
        cell["name"]: cell["microseconds"]["cudnn"] / cell["recorded"]["cudnn"]
        for cell in cells
        if "cudnn" in cell["microseconds"] and "cudnn" in cell.get("recorded", {})
    }
    usual, rows = statistics.median(scales.values() or [1]), []
    for cell in cells:
        scale = scales.get(cell["name"], usual)
        times = {peer: scale * time for peer, time in cell.get("recorded", {}).items()}
        times.update(cell["microseconds"])
        if peers := [times[peer] for peer in PEERS if peer in times]:
            times["best"] = min(peers)
        rows.append(times)
    return rows, usual if scales else None


def _summary(speedups):
    """The geometric mean and the worst row, of the rows that have a figure."""
    known = {name: value for name, value in speedups.items() if value is not None}
    if not known:
        return MISSING, MISSING
    share = f" ({len(known)} of {len(speedups)} rows)" if len(known) < len(speedups) else ""
    worst = min(known, key=known.get)
    return f"{statistics.geometric_mean(known.values()):.3f}{share}", f"{known[worst]:.2f} {worst}"


def _workload_pass(direction, cells):
    times, scale = with_records(cells)
    names = list(dict.fromkeys(name for row in times for name in row))
    names.sort(key=lambda name: name in PEERS)
    pairs = rivals(names, "best")
    names = [name for name in names if name != "best"]
    speedups = [
        {c["name"]: t[b] / t[a] if a in t and b in t else None for c, t in zip(cells, times)}
        for a, b in pairs
    ]
    rows, reads = [], any("bytes" in cell for cell in cells)
    for cell, row in zip(cells, times):
        line = [cell["name"]]
        for name in names:
            mark = "" if name in cell["microseconds"] else "~"
            line.append(f"{mark}{row[name]:,.{int(row[name] < 100)}f}" if name in row else MISSING)
        line += [spelled(column[cell["name"]], ".2f") for column in speedups]
        path, kernel = next(iter(cell["kernels"].items()), (None, MISSING))
        rate = cell["bytes"] / row[path] / 1e3 if path and "bytes" in cell else None
        line += [spelled(rate, ",.0f")] * reads
        rows.append([*line, spelled(cell.get("difference"), ".0e"), kernel])
    notes = ["GB/s"] * reads + ["Differs by", "Kernel"]
    for title, *values in zip(("geometric mean", "worst"), *map(_summary, speedups)):
        rows.append([f"**{title}**", *[""] * len(names), *values, *[""] * len(notes)])
    ratios = [f"{label(rival)} / {label(ours)}" for ours, rival in pairs]
    text = table([direction.title(), *map(label, names), *ratios, *notes], rows)
    if any(cell.get("recorded") for cell in cells):
        how = f"times cuDNN's over its record (median {scale:.3f})" if scale else "unscaled"
        text += f"\n~ is a recorded time, {how}.\n"
    return text


def workloads(cells):
    passes = dict.fromkeys(cell["pass"] for cell in cells)
    return "\n".join(_workload_pass(p, [c for c in cells if c["pass"] == p]) for p in passes)


def two_times(unit, first, second, cells):
    rows = []
    for cell in cells:
        one, other = cell[unit][first], cell[unit][second]
        rows.append([cell["call"], f"{one:.1f}", f"{other:.1f}", f"{one / other:.2f}"])
    return table(["Call", label(first), label(second), f"{label(first)} / {label(second)}"], rows)


SECTIONS = {
    "forward": ("Forward, TFLOP/s", grid),
    "backward": ("Backward, TFLOP/s", grid),
    "decoding": ("Decoding, GB/s of keys and values read", decoding),
    "varlen": ("Packed sequences of 100 to 8,000 tokens, TFLOP/s", varlen),
    "training": ("Training at real models' shapes, microseconds", workloads),
    "serving": ("Serving, microseconds", workloads),
    "wide": ("Head dims past 256, microseconds", workloads),
    "bias": ("A bias or a mask, microseconds", workloads),
    "random-training": ("Training at shapes drawn at random, microseconds", workloads),
    "random-serving": ("Serving batches drawn at random, microseconds", workloads),
    "host": (
        "Host time of a tiny call, microseconds",
        functools.partial(two_times, "microseconds", "default", "sdpa"),
    ),
    "lengths": (
        "Host time at a new length and at a known one, microseconds",
        functools.partial(two_times, "microseconds", "new", "known"),
    ),
    "llama": (
        "A Llama of 1.2B parameters in transformers, milliseconds",
        functools.partial(two_times, "milliseconds", "default", "sdpa"),
    ),
    "batching": (
        "That Llama in transformers' continuous batching, generated tokens a second",
        functools.partial(two_times, "tokens a second", "default", "sdpa"),
    ),
}


def heading(results):
    return "{gpu}, torch {torch}, cuDNN {cudnn}, fabattn {fabattn}; bf16.\n".format(**results)


def section(name, results):
    title, tabulate = SECTIONS[name]
    text = f"### {title}\n\n{tabulate(results[name]) if name in results else ''}"
    failures = results.get("failures", {}).get(name, [])
    return text + "".join(f"\nFAILED, and in no figure above: {line}\n" for line in failures)


def chart(results, path):
    """Grouped bars, one panel for each pass."""
    import matplotlib
    from matplotlib.figure import Figure

    passes = [name for name in ("forward", "backward") if name in results]
    figure = Figure(figsize=(11, 0.6 + 3 * len(passes)), layout="constrained")
    for axes, name in zip(figure.subplots(len(passes), squeeze=False)[:, 0], passes):
        cells, names = results[name], contenders(results[name])
        width = 0.8 / len(names)
        for index, contender in enumerate(names):
            offset = (index + 0.5) * width - 0.4
            axes.bar(
                [position + offset for position in range(len(cells))],
                [cell["rates"].get(contender, 0) for cell in cells],
                width,
                label=label(contender),
                color=COLOURS.get(contender),
            )
        ticks = [f"d {c['head_dim']}\n{c['length']}\n{'causal' * c['causal']}" for c in cells]
        axes.set_xticks(range(len(cells)), ticks, fontsize=8)
        axes.set(ylabel=SECTIONS[name][0], axisbelow=True, xmargin=0.01)
        axes.grid(axis="y", color="0.88")
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False)
    figure.axes[0].set_title(f"{results['gpu']}, bf16", loc="right", fontsize=10)
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "fabattn"}):
        figure.savefig(path, metadata={"Date": None})


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="what attention.py --json wrote")
    parser.add_argument("--svg", type=Path, metavar="FILE", help="also draw the grid here")
    options = parser.parse_args(arguments)
    results = json.loads(options.results.read_text())
    if options.svg and not results.keys() & {"forward", "backward"}:
        parser.error("--svg needs results with the forward or the backward section")
    print(heading(results))
    ran = {*results, *results.get("failures", {})}
    print("\n".join(section(name, results) for name in SECTIONS if name in ran), end="")
    if options.svg:
        chart(results, options.svg)


if __name__ == "__main__":
    main()
