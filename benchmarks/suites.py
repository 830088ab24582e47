"""The four suites. Each takes the command line's arguments and prints its tables."""

import math

from . import report
from .features import FEATURES
from .goals import CHOOSING_K, OVERHEADS
from .jobs import chosen
from .ours import Ours
from .peers import peers
from .report import duration, times
from .shapes import SHAPES
from .timing import fastest, limit_to_beat
from .workloads import WORKLOADS

ENGINES = ("brute", "kd_tree")
FIRST_GUESS = 10  # the peers' first allowance, as a multiple of cknn's time


def engine_cells(ours, auto):
    """Each engine's time when forced, and what choosing automatically costs over the best."""
    limit = limit_to_beat(2 * auto.seconds)  # longer than a peer gets, to show the near misses
    forced = [ours.time(limit, algorithm=engine).seconds for engine in ENGINES]
    return [*map(duration, forced), times(auto.seconds / min(auto.seconds, *forced))]


def race(catalogue, arguments, with_engines=False):
    """Print cknn against the fastest peer on each job."""
    engine_headings = [*ENGINES, "auto / best"] if with_engines else []
    peer_headings = ["fastest peer", "its time", "ratio"] if arguments.peers else []
    report.heading("job", "data", "cknn", "engine", *engine_headings, *peer_headings)
    results, crashes = [], []
    for name, job in chosen(catalogue, arguments.only, arguments.data):
        ours = Ours(job)
        auto = ours.time()
        cells = [name, str(job), duration(auto.seconds), auto.name]
        if with_engines:
            cells += engine_cells(ours, auto)
        best, crashed = fastest(peers(job, arguments.peers), job, FIRST_GUESS * auto.seconds)
        crashes += [f"{peer} on {name}" for peer in crashed]
        if math.isfinite(best.seconds):
            results.append(report.Result(name, best.name, best.seconds / auto.seconds))
            cells += [best.name, duration(best.seconds), times(results[-1].ratio)]
        report.line(*cells)
    if results:
        report.summarise(results)
        if arguments.chart:
            report.draw(results, arguments.chart)
    if crashes:
        print(f"\nFailed: {', '.join(crashes)}.")


def against_goals(catalogue, arguments):
    report.heading("name", "what", "cknn", "against", "cknn / that", "at most", "met")
    for name, figures in chosen(catalogue, arguments.only, arguments.data):
        for what, ours, other, ratio, goal in figures:
            met = "yes" if ratio <= goal else "**no**"
            report.line(name, what, ours, other, f"{ratio:.3g}", f"{goal:.3g}", met)


def workloads(arguments):
    race(WORKLOADS, arguments)


def shapes(arguments):
    race(SHAPES, arguments, with_engines=True)


def features(arguments):
    race(FEATURES, arguments)
    print()
    against_goals(CHOOSING_K, arguments)


def overheads(arguments):
    against_goals(OVERHEADS, arguments)
