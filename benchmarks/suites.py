"""The suites. Each takes the command line's arguments and prints its tables."""

import math
from functools import partial

from . import report
from .accuracy import MIXED_GOALS, print_accuracy
from .cliffs import CLIFFS
from .edges import EDGES, SET_CAPTIONS, SHAPE_CAPTIONS, drawn_jobs
from .features import FEATURES
from .filters import FILTERS
from .gaps_and_copies import GAPS_AND_COPIES
from .goals import CHOOSING_K, OVERHEADS
from .jobs import chosen
from .metrics import METRICS
from .patched import PATCHED
from .races import Race, against_peers, ours
from .reference import Truth
from .report import duration, times
from .series import SERIES
from .shapes import SHAPES
from .tables import TABLE_GOALS, TABLES
from .timing import fastest, finished, limit_to_beat
from .trees import TREES
from .updates import UPDATES
from .workloads import WORKLOADS, caption

ENGINES = ("brute", "kd_tree")
FIRST_GUESS = 10  # the rivals' first allowance, as a multiple of cknn's time


def engine_cells(job, auto):
    """Each engine's time when forced, and what choosing automatically costs over the best."""
    limit = limit_to_beat(2 * auto)  # longer than a peer gets, to show the near misses
    truth = Truth(job)
    forced = [finished(ours(truth, algorithm=engine), job, limit).seconds for engine in ENGINES]
    return [*map(duration, forced), times(auto / min(auto, *forced))]


def verdict(met):
    return "yes" if met else "**no**"


def run_races(catalogue, arguments, with_engines=False, with_goals=False, draw=report.draw):
    """Print cknn against its fastest rival on each line. A bare job is raced against all peers."""
    headings = ["job", "data", "cknn"]
    if with_engines:
        headings += [*ENGINES, "auto / best"]
    if arguments.peers or with_goals:
        headings += ["fastest rival", "its time", "ratio"]
    if with_goals:
        headings += ["goal", "met"]
    report.heading(*headings)
    results, failures = [], []
    for name, entry in chosen(catalogue, arguments.only, arguments.data):
        race = entry if isinstance(entry, Race) else against_peers(entry)
        seconds = finished(race.ours, race.job).seconds
        cells = [name, str(race.job), duration(seconds)]
        if with_engines:
            cells += engine_cells(race.job, seconds)
        rivals = [rival for rival in race.rivals if rival.library in ("cknn", *arguments.peers)]
        best, failed = fastest(rivals, race.job, FIRST_GUESS * seconds)
        failures += [f"- {timing.name} on {name}: {timing.fault}" for timing in failed]
        if math.isfinite(best.seconds):
            ratio = best.seconds / seconds
            results.append(report.Result(name, caption(name, race.job), best.name, ratio))
            cells += [best.name, duration(best.seconds), times(ratio)]
            if with_goals and race.goal:
                cells += [times(race.goal), verdict(ratio >= race.goal)]
        report.line(*cells, *[""] * (len(headings) - len(cells)))
    if results:
        report.summarise(results)
        if arguments.chart:
            draw(results, arguments.chart)
    if failures:
        print("\nDisqualified:", *failures, sep="\n")


def against_goals(catalogue, arguments):
    report.heading("name", "what", "cknn", "against", "cknn / that", "at most", "met")
    for name, figures in chosen(catalogue, arguments.only, arguments.data):
        for what, own, other, ratio, goal in figures:
            cells = f"{ratio:.3g}", f"{goal:.3g}", verdict(ratio <= goal)
            report.line(name, what, own, other, *cells)


def workloads(arguments):
    run_races(WORKLOADS, arguments)


def edges(arguments):
    draw = partial(report.draw_map, SHAPE_CAPTIONS, SET_CAPTIONS)
    run_races(EDGES, arguments, with_goals=True, draw=draw)


def drawn(arguments):
    run_races(drawn_jobs(arguments.jobs, arguments.seed), arguments)


def cliffs(arguments):
    run_races(CLIFFS, arguments, with_goals=True)


def gaps_and_copies(arguments):
    run_races(GAPS_AND_COPIES, arguments, with_goals=True)


def trees(arguments):
    run_races(TREES, arguments, with_goals=True)


def shapes(arguments):
    run_races(SHAPES, arguments, with_engines=True)


def features(arguments):
    run_races(FEATURES, arguments)
    print()
    against_goals(CHOOSING_K, arguments)


def metrics(arguments):
    run_races(METRICS, arguments, with_goals=True)


def series(arguments):
    run_races(SERIES, arguments, with_goals=True)


def updates(arguments):
    run_races(UPDATES, arguments, with_goals=True)


def tables(arguments):
    run_races(TABLES, arguments, with_goals=True)
    print()
    against_goals(TABLE_GOALS, arguments)


def filters(arguments):
    against_goals(FILTERS, arguments)


def patched(arguments):
    run_races(PATCHED, arguments, with_goals=True)


def accuracy(arguments):
    print_accuracy(arguments.only)
    against_goals(MIXED_GOALS, arguments)


def overheads(arguments):
    against_goals(OVERHEADS, arguments)
