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


def draw_map(shape_captions, set_captions, results, path):
    """For lines named SHAPE-SET: a cell for each, red where a rival wins."""
    from matplotlib.colors import LogNorm
    from matplotlib.figure import Figure

    cells = {tuple(result.name.split("-")): result for result in results}
    shapes, sets = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    ratios = [[cells[shape, name].ratio for name in sets] for shape in shapes]
    figure = Figure(figsize=(10, 1.2 + 0.42 * len(shapes)), layout="constrained")
    ax = figure.subplots()
    ax.imshow(ratios, cmap="RdBu", norm=LogNorm(1 / 16, 16), aspect="auto")
    for y, row in enumerate(ratios):
        for x, ratio in enumerate(row):
            color = "black" if 1 / 5 < ratio < 5 else "white"
            ax.text(x, y, f"{ratio:.{1 + (ratio < 1)}f}x", ha="center", va="center", color=color)
    ax.set_xticks(range(len(sets)), [set_captions[name] for name in sets])
    ax.set_yticks(range(len(shapes)), [shape_captions[shape] for shape in shapes])
    ax.tick_params(length=0, labelsize=9, top=True, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    ax.set_xlabel(
        "cknn's speed, as a multiple of the fastest of Faiss, scikit-learn, SciPy and pykdtree. "
        f"Geometric mean: {mean_ratio(results):.1f}x"
    )
    figure.savefig(path, dpi=120)
