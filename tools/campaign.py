"""Hold random searches against the oracle, on every instruction set that this CPU can run.

Each problem has a seed. `--first SEED --problems 1 --isa NAME` repeats one that failed.
"""

import argparse
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from cknn._core import ISA, USABLE_ISAS

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/engines"))
from cases import random_problem

SEEDS_PER_TASK = 200


def run(seeds):
    """The numbers of problems, cases, queries answered and failures, and the CPU time."""
    totals, start = np.zeros(4), time.process_time()
    for seed in seeds:
        rng = np.random.default_rng(seed)
        try:
            problem = random_problem(rng)
            verdicts = problem.verdicts(rng)
        except Exception as error:
            raise RuntimeError(f"seed {seed}, {ISA}") from error
        faults = [verdict for verdict in verdicts if verdict]
        if faults:
            print(f"seed {seed}, {ISA}, {faults[0]}", flush=True)
        totals += 1, len(verdicts), len(verdicts) * len(problem.ranked), len(faults)
    return np.append(totals, time.process_time() - start)


def report(name, totals):
    problems, cases, queries, failures, seconds = totals
    print(
        f"{name}: {failures:,.0f} failures in {cases:,.0f} cases "
        f"({problems:,.0f} problems, {queries:,.0f} queries, {seconds:,.0f} s of CPU)",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=60_000, help="each gives about 23 cases")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--isa", nargs="+", default=USABLE_ISAS, choices=USABLE_ISAS)
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    all_seeds = range(options.first, options.first + options.problems)
    totals = np.zeros(5)
    for number, isa in enumerate(options.isa):
        seeds = all_seeds[number :: len(options.isa)]  # no case is counted twice
        tasks = [seeds[at : at + SEEDS_PER_TASK] for at in range(0, len(seeds), SEEDS_PER_TASK)]
        os.environ["CKNN_ISA"] = isa
        with ProcessPoolExecutor(options.processes, get_context("spawn")) as pool:
            share = sum(pool.map(run, tasks), np.zeros(5))
        report(isa, share)
        totals += share
    report("in all", totals)
    return int(totals[3] > 0)


if __name__ == "__main__":
    sys.exit(main())
