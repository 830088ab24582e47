"""Making errors count rows as the user does. The code that raises them sees only one block."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_tb
from typing import NamedTuple

from cknn._errors import VerificationError

# Quoted text is the user's own, and is matched only so that it is passed over.
PLACE = re.compile(r" '[^']*'|\b(row|[Qq]uery) (\d+)( of the queries)?")


class Origin(NamedTuple):
    """Where a block of queries lies among them all."""

    block: int = 0
    first: int | None = 0  # None if Dask does not know the sizes of the blocks before it


@contextmanager
def counted_from(first_row: int, origin: Origin | None = None) -> Iterator[None]:
    block, first_query = origin or Origin()

    def renumber(place: re.Match[str]) -> str:
        word, number, suffix = place.groups("")
        if not word:
            return place[0]
        first = first_row if word == "row" and not suffix else first_query or 0
        return f"{word} {first + int(number)}{suffix}"

    try:
        yield
    except (ValueError, VerificationError) as error:
        *_, (frame, _) = walk_tb(error.__traceback__)
        if frame.f_globals["__name__"].startswith("cknn."):  # and not a function of the user's
            message = PLACE.sub(renumber, str(error))
            if first_query is None:
                message += f" Queries count from the start of block {block}, of unknown place."
            if first_row and isinstance(error, VerificationError):
                message += f" The rows listed count from row {first_row} of X."
            error.args = (message,)
            error.__context__ = None  # Dask pickles it too, and the core's may hold its views
        raise
