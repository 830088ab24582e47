"""Running blocks of GIL-free work on several threads, the caller's among them.

A standard executor does not fit: the caller has to take part, so that a short job never waits for
a thread to wake, and searches must keep working in threads that outlive the main one.
"""

import _thread
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue

from cknn._cpus import thread_count

# Work is estimated in cycles. With less than this to do, waking a thread saves nothing.
CYCLES_PER_THREAD = 400_000
STOP_SECONDS = 0.5  # A fork waits at most this long for idle threads to end.
WAIT_SECONDS = 0.05  # On Windows, Ctrl-C cannot interrupt a wait, so none is longer than this.

Check = Callable[[], None]
Span = tuple[int, int]
Work = Callable[[int, int, Check], object]


def check_signals() -> None:
    """Entering any Python function lets the interpreter raise a pending KeyboardInterrupt."""


class AbandonedError(Exception):
    """Ends a block whose result is no longer wanted."""


class Loop:
    """Spans, which threads claim in order. The earliest to fail gives its error to the caller."""

    def __init__(self, work: Work, spans: Sequence[Span]) -> None:
        self.work: Work | None = work
        self.spans = spans
        self.unclaimed = deque(range(len(spans)))  # unlike an iterator, safe without the GIL
        self.failed_at = len(spans)
        self.error: BaseException | None = None
        self.n_helping = 0
        # Both are written in C. Ctrl-C can land inside the Python code of a `Condition`, which
        # then keeps its lock for ever.
        self.lock = threading.Lock()
        self.departures: SimpleQueue[None] = SimpleQueue()

    def check(self, number: int) -> None:
        if number > self.failed_at:
            raise AbandonedError

    def take_part(self) -> None:
        while True:
            try:
                number = self.unclaimed.popleft()
            except IndexError:
                return
            work = self.work
            if number > self.failed_at or work is None:
                return
            try:
                work(*self.spans[number], partial(self.check, number))
            except Exception as error:
                with self.lock:
                    if number < self.failed_at:
                        self.failed_at, self.error = number, error
            check_signals()

    def help(self) -> None:
        with self.lock:
            self.n_helping += 1
        try:
            self.take_part()
        except BaseException as error:  # a user's function may call sys.exit()
            with self.lock:
                self.failed_at, self.error = -1, error
        finally:
            with self.lock:
                self.n_helping -= 1
            self.departures.put(None)

    def wait_for_helpers(self) -> None:
        while self.n_helping:
            with suppress(Empty):
                self.departures.get(timeout=WAIT_SECONDS)

    def lead(self, n_helpers: int) -> None:
        try:
            helpers.invite(self, n_helpers)
            self.take_part()
            self.wait_for_helpers()
        except BaseException:
            self.failed_at = -1
            self.wait_for_helpers()
            raise
        finally:
            helpers.running.discard(self)
            self.work = None  # a helper that comes late must not keep the job's arrays alive
        if self.error is not None:
            raise self.error


class Helpers:
    """Threads that sleep until a loop wants them."""

    def __init__(self) -> None:
        self.loops: SimpleQueue[Loop | None] = SimpleQueue()
        # Each refers to a function that only its thread holds, so it lapses when that thread ends.
        self.threads: list[weakref.ref[Callable[[], None]]] = []
        self.native_ids: list[int] = []
        self.running: set[Loop] = set()

    def invite(self, loop: Loop, count: int) -> None:
        self.running.add(loop)
        self.threads = [thread for thread in self.threads if thread()]
        # Without memory for a stack, or while Python is exiting, the job does with fewer threads.
        with suppress(RuntimeError, MemoryError):
            while len(self.threads) < count:
                serve = self.serve
                # `Thread.start` would wait for the thread's first statement, and so for ever if
                # there is memory for its stack but not for that statement.
                _thread.start_new_thread(serve, ())
                self.threads.append(weakref.ref(serve))
        for _ in self.threads[:count]:
            self.loops.put(loop)

    def serve(self) -> None:
        self.native_ids.append(threading.get_native_id())
        threading.current_thread().name = "cknn"
        for loop in iter(self.loops.get, None):
            loop.help()

    def stop_if_idle(self) -> None:
        """Python warns of a fork in a process that has threads. The next search starts new ones."""
        if self.running:
            return
        threads, self.threads = [thread for thread in self.threads if thread()], []
        for _ in threads:
            self.loops.put(None)
        deadline = time.monotonic() + STOP_SECONDS
        # The system's thread, which is what Python counts, outlives its function by a moment.
        while time.monotonic() < deadline and (
            any(thread() for thread in threads)
            or any(os.path.exists(f"/proc/self/task/{number}") for number in self.native_ids)
        ):
            time.sleep(0)
        self.native_ids.clear()


helpers = Helpers()
if hasattr(os, "register_at_fork"):  # a forked child has none of its parent's threads
    os.register_at_fork(
        before=helpers.stop_if_idle, after_in_child=partial(Helpers.__init__, helpers)
    )


def threads_for(cycles: float, n_jobs: int | None) -> int:
    """As many as the work repays and `n_jobs` allows."""
    repaid = int(cycles / CYCLES_PER_THREAD)
    return 1 if repaid < 2 else min(repaid, thread_count(n_jobs))


def cut(count: int, n_threads: int, smallest: int, largest: int) -> list[Span]:
    """Spans that shrink towards the end, so that threads finish together."""
    spans = []
    first = 0
    # Even the smallest spans must go round the threads a whole number of times.
    n_rounds = max(count // (n_threads * max(smallest, 1)), 1)
    smallest = -(-count // (n_threads * n_rounds))
    while first < count:
        share = count if n_threads == 1 else (count - first) // (2 * n_threads)
        size = min(
            -(-max(share, smallest) // 8) * 8 if smallest > 4 else max(share, smallest), largest
        )
        spans.append((first, min(first + size, count)))
        first += size
    return spans


def run_spans(work: Work, spans: Sequence[Span], n_threads: int) -> None:
    """Call `work(first, last, check)` for each span."""
    if (n_helpers := min(n_threads, len(spans)) - 1) > 0:
        return Loop(work, spans).lead(n_helpers)
    for first, last in spans:
        work(first, last, check_signals)


def run_range(work: Work, count: int, cycles_each: float, n_jobs: int | None) -> None:
    """Run `work` over `range(count)`, on the threads that it repays."""
    if count * cycles_each >= 2 * CYCLES_PER_THREAD:
        n_threads = threads_for(count * cycles_each, n_jobs)
        smallest = int(CYCLES_PER_THREAD / 2 / cycles_each)
        run_spans(work, cut(count, n_threads, smallest, count), n_threads)
    elif count:
        work(0, count, check_signals)
