"""Times each contender in a process of its own, and stops those that cannot win.

A fork inherits the data and the imports for free, leaves no threads spinning behind it, and can be
stopped in the middle of compiled code. The parent itself never runs a search.
"""

import math
import multiprocessing
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

RUNS = 3
LEAST_SECONDS = 0.03  # quicker jobs are repeated until they fill this, to steady their best time
MOST_SECONDS = 15  # a run this long is steady, and is not repeated
PAUSE_SECONDS = 0.02
WARM_UP_SECONDS = 10
# A run is stopped at PATIENCE times the best so far, plus GRACE_SECONDS for jitter.
PATIENCE = 1.4
GRACE_SECONDS = 0.03
COLD_SECONDS_PER_VALUE = 1e-8  # the first run gets longer, since it works in fresh memory


class Contender(NamedTuple):
    """``prepare(job)`` does what is not timed, and returns the call that is."""

    name: str
    prepare: Callable
    examine: Callable = lambda job, result: None  # what to bring back from the last run


class Timing(NamedTuple):
    name: str
    seconds: float  # infinite if no run finished
    findings: Any = None
    crashed: bool = False


def alarm(seconds):
    """End this process after so long, or never for 0."""
    signal.setitimer(signal.ITIMER_REAL, seconds)


def measure(contender, job, limit, pipe):
    if limit:
        alarm(WARM_UP_SECONDS)
        contender.prepare(job.head())()
        alarm(0)
    run = contender.prepare(job)
    best, spent, runs = math.inf, 0.0, 0
    while (runs < RUNS or spent < LEAST_SECONDS) and not MOST_SECONDS < best < math.inf:
        result = None  # freeing the last result is no part of the next run
        alarm(limit + COLD_SECONDS_PER_VALUE * job.X.size if limit and not runs else limit)
        start = time.perf_counter()
        result = run()
        seconds = time.perf_counter() - start
        alarm(0)
        spent, runs = spent + seconds, runs + 1
        if seconds < best:
            best = seconds
            pipe.send(Timing(contender.name, best))
    pipe.send(Timing(contender.name, best, contender.examine(job, result)))


def timed(contender, job, limit=0.0):
    """The best of three runs. With a `limit`, the first run that exceeds it ends the trial."""
    time.sleep(PAUSE_SECONDS)
    sys.stdout.flush()
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=measure, args=(contender, job, limit, writer))
    child.start()
    writer.close()
    timing = Timing(contender.name, math.inf)
    with reader, suppress(EOFError):
        while True:
            timing = reader.recv()
    child.join()
    return timing._replace(crashed=child.exitcode not in (0, -signal.SIGALRM))


def limit_to_beat(seconds):
    return PATIENCE * seconds + GRACE_SECONDS


def fastest(contenders, job, guess):
    """The winner's timing, and the names of those that crashed.

    Everyone gets `guess` seconds, and then longer and longer until someone finishes. So neither the
    guess nor the order of the contenders decides who wins, only how long it takes to find out.
    """
    best, crashed = Timing("none", math.inf), []
    while math.isinf(best.seconds) and len(crashed) < len(contenders):
        for contender in contenders:
            if contender.name not in crashed:
                limit = limit_to_beat(guess if math.isinf(best.seconds) else best.seconds)
                timing = timed(contender, job, limit)
                best = min(best, timing, key=lambda timing: timing.seconds)
                if timing.crashed:
                    crashed.append(contender.name)
        guess *= 4
    return best, crashed
