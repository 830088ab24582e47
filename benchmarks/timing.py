"""Times each contender in a process of its own, and stops those that cannot win.

A fork inherits the data and the imports for free, leaves no threads spinning behind it, and can be
stopped in the middle of compiled code. The parent itself never runs a search.
"""

import math
import multiprocessing
import re
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from .machine import IS_ONE_THREAD
from .reference import WrongAnswerError

# On one thread the CPU time is the whole time, and other programs disturb it far less.
CLOCK, TIMER, TIMER_SIGNAL = (
    (time.thread_time, signal.ITIMER_PROF, signal.SIGPROF)
    if IS_ONE_THREAD
    else (time.perf_counter, signal.ITIMER_REAL, signal.SIGALRM)
)
RUNS = 3
LEAST_SECONDS = 0.1  # quicker jobs are repeated until they fill this, to steady their best time
MOST_SECONDS = 15  # a run this long is steady, and is not repeated
SHORTEST_SECONDS = 3e-4  # Shorter jobs are timed in a row, as the CPU clock errs by microseconds.
PAUSE_SECONDS = 0.02
WARM_UP_SECONDS = 10
# A run is stopped at PATIENCE times the best so far, plus GRACE_SECONDS for jitter.
PATIENCE = 1.4
GRACE_SECONDS = 0.03
COLD_SECONDS_PER_VALUE = 1e-8  # the first run gets longer, since it works in fresh memory


class Contender(NamedTuple):
    """One library's way of doing a job. The first word of its name is the library's.

    ``prepare(job)`` does what is not timed, and returns the call that is. ``examine(job, result)``
    raises `WrongAnswerError` if that call's result is wrong, and may return findings to bring back.
    """

    name: str
    prepare: Callable
    examine: Callable

    @property
    def library(self):
        return re.split("[ ,]", self.name)[0]


class Timing(NamedTuple):
    name: str
    seconds: float = math.inf  # infinite if no run finished with a right answer
    findings: Any = None
    fault: str = ""


def alarm(seconds):
    """End this process after so long, or never for 0."""
    signal.setitimer(TIMER, seconds)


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
        n_calls, start = int(SHORTEST_SECONDS / best) + 1, CLOCK()
        for _ in range(n_calls):
            result = run()
        seconds = (CLOCK() - start) / n_calls
        alarm(0)
        if not runs:  # before any time is sent, since a later run may be stopped
            try:
                findings = contender.examine(job, result)
            except WrongAnswerError as error:
                pipe.send(Timing(contender.name, fault=str(error)))
                return
        spent, runs = spent + n_calls * seconds, runs + 1
        if seconds < best:
            best = seconds
            pipe.send(Timing(contender.name, best, findings))


def timed(contender, job, limit=0.0):
    """The best of three runs. With a `limit`, the first run that exceeds it is the last."""
    time.sleep(PAUSE_SECONDS)
    sys.stdout.flush()
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=measure, args=(contender, job, limit, writer))
    child.start()
    writer.close()
    timing = Timing(contender.name)
    with reader, suppress(EOFError):
        while True:
            timing = reader.recv()
    child.join()
    if child.exitcode not in (0, -TIMER_SIGNAL):
        return Timing(contender.name, fault=f"crashed with exit code {child.exitcode}")
    return timing


def finished(contender, job, limit=0.0):
    """Like `timed`, but a crash or a wrong answer stops the benchmark."""
    timing = timed(contender, job, limit)
    if timing.fault:
        raise RuntimeError(f"{contender.name} failed on {job}: {timing.fault}")
    return timing


def limit_to_beat(seconds):
    return PATIENCE * seconds + GRACE_SECONDS


def fastest(contenders, job, guess):
    """The winner's timing, and the timings of those that crashed or gave a wrong answer.

    Everyone gets `guess` seconds, and then longer and longer until someone finishes. So neither the
    guess nor the order of the contenders decides who wins, only how long it takes to find out.
    """
    best, failed = Timing("none"), {}
    while math.isinf(best.seconds) and len(failed) < len(contenders):
        for contender in contenders:
            if contender.name not in failed:
                limit = limit_to_beat(guess if math.isinf(best.seconds) else best.seconds)
                timing = timed(contender, job, limit)
                best = min(best, timing, key=lambda timing: timing.seconds)
                if timing.fault:
                    failed[contender.name] = timing
        guess *= 4
    return best, list(failed.values())
