"""Markdown tables, printed a line at a time, and the chart."""

import math
from statistics import geometric_mean
from typing import NamedTuple


class Result(NamedTuple):
    name: str
    caption: str
    peer: str
    ratio: float


def line(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def heading(*cells):
    line(*cells)
    line(*["---"] * len(cells))


def duration(seconds):
    if math.isinf(seconds):
        return "stopped"
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def times(ratio):
    return f"{ratio:.2f}x"


def mean_ratio(results):
    return geometric_mean(result.ratio for result in results)


def summarise(results):
    lowest = sorted(results, key=lambda result: result.ratio)[:3]
    print(
        f"\nGeometric mean of {len(results)}: **{times(mean_ratio(results))}**. Lowest:",
        ", ".join(f"{result.name} {times(result.ratio)}" for result in lowest) + ".",
        f"A rival wins {sum(result.ratio < 1 for result in results)}.",
    )


def draw(results, path):
    from matplotlib.figure import Figure

    results = sorted(results, key=lambda result: result.ratio)
    figure = Figure(figsize=(10, 1.2 + 0.4 * len(results)), layout="constrained")
    ax = figure.subplots()
    ratios, captions = [result.ratio for result in results], [result.caption for result in results]
    bars = ax.barh(range(len(results)), ratios, tick_label=captions)
    ax.tick_params(axis="y", labelsize=9)
    labels = [
        f"{result.ratio:.1f}x as fast as {result.peer.split()[0].rstrip(',')}" for result in results
    ]
    ax.bar_label(bars, labels, padding=4, fontsize=9)
    ax.axvline(1, color="black", linewidth=1, linestyle="--")
    ax.margins(x=0.4, y=0.01)
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_xlabel("cknn's speed, as a multiple of the fastest other library's")
    ax.set_title(f"Geometric mean: {mean_ratio(results):.1f}x", loc="left")
    figure.savefig(path, dpi=120)
