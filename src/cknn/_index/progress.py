"""Telling the user how far a search has come."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from cknn._types import Block, Consumer, Progress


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
