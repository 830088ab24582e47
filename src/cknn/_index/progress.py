"""Telling the user how far a search has come."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from cknn._types import Block, Consumer, Progress


@contextmanager
def progress_bar(total: int, title: str) -> Iterator[Progress]:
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
    if not callable(progress):
        with progress_bar(n_queries, "Searching") as bar, reporting(bar, n_queries, consume) as own:
            yield own
        return
    caller, unreported, n_done = threading.get_ident(), list[int](), 0

    def report() -> None:
        nonlocal n_done
        if unreported and threading.get_ident() == caller:
            while unreported:
                n_done += unreported.pop()
            progress(n_done, n_queries)

    def consume_and_count(block: Block) -> None:
        consume(block)
        unreported.append(len(block.found.offsets) - 1)
        report()

    yield consume_and_count
    report()
