"""The command line."""

import argparse
from pathlib import Path

from . import machine

SUITES = (
    "workloads",
    "edges",
    "drawn",
    "cliffs",
    "gaps_and_copies",
    "shapes",
    "features",
    "trees",
    "metrics",
    "series",
    "updates",
    "tables",
    "filters",
    "patched",
    "accuracy",
    "overheads",
)
PEERS = tuple(machine.LIBRARIES)
COMMON_PEERS = ("Faiss", "scikit-learn", "SciPy", "pykdtree")  # the rivals in edges and drawn


def parse():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Time cknn beside other exact libraries, and print Markdown tables.",
    )
    add = parser.add_argument
    add("suite", nargs="?", choices=SUITES, default="workloads")
    add("--data", type=Path, metavar="FOLDER", help="the real data sets, as .npz files")
    add("--only", nargs="+", default=["*"], metavar="NAME", help="lines to run; * is a wildcard")
    add("--peers", nargs="+", choices=PEERS, help="libraries to time (default: the suite's)")
    add("--no-peers", dest="peers", action="store_const", const=(), help="time only cknn")
    add("--avx2", action="store_true", help="hold every library to AVX2")
    add("--one-thread", action="store_true", help="hold every library to one, and take CPU time")
    add("--jobs", type=int, default=100, help="how many jobs the suite drawn has")
    add("--seed", type=int, default=0, help="what they are drawn from")
    add("--chart", type=Path, metavar="FILE", help="draw the ratios to this .png or .svg")
    arguments = parser.parse_args()
    if arguments.peers is None:
        arguments.peers = COMMON_PEERS if arguments.suite in ("edges", "drawn") else PEERS
    if arguments.chart and (arguments.suite in ("filters", "overheads") or not arguments.peers):
        parser.error("--chart draws ratios to peers, which this run does not have")
    if arguments.data and not arguments.data.is_dir():
        parser.error(f"--data: {arguments.data} is not a folder")
    return arguments


def main():
    arguments = parse()
    machine.configure(arguments.avx2, arguments.one_thread)
    from . import suites  # only now: the libraries read their settings as they load

    print(machine.describe(arguments.peers), end="\n\n")
    getattr(suites, arguments.suite)(arguments)


if __name__ == "__main__":
    main()
