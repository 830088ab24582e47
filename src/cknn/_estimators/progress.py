"""The `progress` parameter: nothing, the user's function, or a tqdm bar."""

from collections.abc import Iterator
from contextlib import contextmanager

from cknn._types import Progress


@contextmanager
def reporter(progress: bool | Progress, total: int, title: str) -> Iterator[Progress | None]:
    if not isinstance(progress, bool):
        yield progress
    elif not progress:
        yield None
    else:
        try:
            from tqdm.auto import tqdm
        except ImportError as error:
            raise ImportError("progress=True needs tqdm: pip install tqdm") from error
        with tqdm(total=total, desc=title, unit=" queries") as bar:
            yield lambda done, _: bar.update(done - bar.n)
