"""Telling the user how far a search has come."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from cknn._types import Block, Consumer, Progress, SearchOptions


@contextmanager
def reporter(
    progress: bool | Progress, total: int, title: str
) -> Iterator[Progress | Literal[False]]:
    """What to call with (done, total): the user's own function, or one that moves a bar."""
    if progress is not True:
        yield progress
        return
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("progress=True needs tqdm: pip install tqdm") from error
    with tqdm(total=total, desc=title, unit=" queries") as bar:
        yield lambda done, _: bar.update(done - bar.n)


@contextmanager
def reporting(progress: bool | Progress, n_queries: int, consume: Consumer) -> Iterator[Consumer]:
    """A consumer that also counts the queries. Only the calling thread reports them, so that a
    user's function need not be thread-safe."""
    caller, unreported, n_done = threading.get_ident(), list[int](), 0

    def catch_up() -> None:
        nonlocal n_done
        if report and unreported and threading.get_ident() == caller:
            while unreported:
                n_done += unreported.pop()
            report(n_done, n_queries)

    def consume_and_count(block: Block) -> None:
        consume(block)
        unreported.append(len(block.found.offsets) - 1)
        catch_up()

    with reporter(progress, n_queries, "Searching") as report:
        yield consume_and_count
        catch_up()


class Stages:
    """One rising count for a job that cannot tell how many searches it will take. The first search
    counts up to the total, since it is usually the only one. If it is given up, each later search
    counts through half of what is left."""

    def __init__(self, report: Progress | Literal[False], total: int) -> None:
        self._report, self._total = report, total
        self._done, self._is_first = 0, True

    def next(self, options: SearchOptions) -> SearchOptions:
        """The options for the next search."""
        start, report = self._done, self._report
        length = self._total if self._is_first else (self._total - start) // 2
        self._is_first = False
        if not report:
            return options

        def advance(done: int, total: int) -> None:
            self._done = start + length * done // total
            report(self._done, self._total)

        return options._replace(progress=advance)

    def finish(self) -> None:
        if self._report and self._done < self._total:
            self._report(self._total, self._total)
