"""A simulation of many cores: `python -m benchmarks.many_threads --data FOLDER`.

Each job is planned for 32 threads, but its spans run one after another, each timed alone. They are
then dealt out on paper, in order, to whichever thread is free first. That leaves out the memory's
bandwidth and the GIL, so the share of the time for which the GIL is held is given beside it.
"""

import argparse
import ctypes
import heapq
import statistics
import sys
import threading
from pathlib import Path
from time import thread_time
from unittest import mock

import numba
import numpy as np

import cknn
from cknn import _threads

from . import report
from .jobs import chosen
from .tasks import perform
from .workloads import WORKLOADS

LARGE_JOBS = "cities", "covertype", "sift", "fashion", "minilm", "blobs2", "blobs16", "blobs128"
LARGE_JOBS += "blobs768-cosine", "blobs64-k100"
RUNS = 3


def simulated(job, n_threads):
    """The time of the steps outside any loop, and that of the loops on paper."""
    alone = on_paper = 0.0

    def lead(loop, n_helpers):
        nonlocal alone, on_paper
        free_at = [0.0] * (n_helpers + 1)
        for span in loop.spans:
            start = thread_time()
            loop.work(*span, _threads.check_signals)
            alone += (seconds := thread_time() - start)
            heapq.heapreplace(free_at, free_at[0] + seconds)
        on_paper += max(free_at)

    with mock.patch.object(_threads.Loop, "lead", lead):
        start = thread_time()
        perform(cknn, job, n_jobs=n_threads)
        return thread_time() - start - alone, on_paper


def share_with_the_gil(run):
    """Compiled code on another thread keeps asking who holds it. Only up to Python 3.11 can it."""
    holder = ctypes.CFUNCTYPE(ctypes.c_size_t)(("_PyThreadState_UncheckedGet", ctypes.pythonapi))

    @numba.njit(nogil=True)
    def sample(counts, is_running):
        while is_running[0]:
            counts[int(holder() != 0)] += 1

    counts, is_running = np.zeros(2, np.int64), np.zeros(1, bool)
    sample(counts, is_running)  # which compiles it
    is_running[0] = True
    sampler = threading.Thread(target=sample, args=(counts, is_running))
    sampler.start()
    run()
    is_running[0] = False
    sampler.join()
    return counts[1] / counts.sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--only", nargs="+", default=LARGE_JOBS, metavar="NAME")
    parser.add_argument("--threads", type=int, default=32)
    arguments, gains = parser.parse_args(), []
    report.heading("job", "one thread", "serial steps", "loops", "gain", "GIL held")
    for name, job in chosen(WORKLOADS, arguments.only, arguments.data):
        one = min(sum(simulated(job, 1)) for _ in range(RUNS))
        serial, loops = min((simulated(job, arguments.threads) for _ in range(RUNS)), key=sum)
        gains.append(one / (serial + loops))
        held = "not known"
        if sys.version_info < (3, 12):
            held = f"{share_with_the_gil(lambda job=job: simulated(job, arguments.threads)):.1%}"
        report.line(
            name, *map(report.duration, (one, serial, loops)), report.times(gains[-1]), held
        )
    print(f"\nGeometric mean: {report.times(statistics.geometric_mean(gains))}")


if __name__ == "__main__":
    main()
