"""A race is one job, cknn's way of doing it, and its rivals'. Each checks its own answer."""

from functools import partial
from typing import NamedTuple

import cknn

from .jobs import Job
from .peers import peers
from .reference import Truth
from .tasks import perform
from .timing import Contender

for name in cknn.__all__:  # They load on first use, which must come before the contenders fork.
    getattr(cknn, name)


class Race(NamedTuple):
    job: Job
    ours: Contender
    rivals: list[Contender]
    goal: float | None = None  # the least ratio of the fastest rival's time to cknn's


def ours(truth, **settings):
    """cknn on one of `tasks.TASKS`. Its answer must be the reference's."""
    return Contender(
        "cknn",
        lambda job: partial(perform, cknn, job, **settings),
        lambda _, result: truth.check_exact(*result),
    )


def against_peers(job, library=None, goal=None):
    """cknn's default settings against every peer that can do the job, or those of one library."""
    truth = Truth(job)
    rivals = [peer for peer in peers(job, truth) if library in (None, peer.library)]
    return Race(job, ours(truth), rivals, goal)


def against_itself(job, name, easier, goal):
    """cknn on the job against cknn on an `easier` form of it, which the table calls `name`."""
    _, prepare, examine = ours(Truth(easier))
    rival = Contender(f"cknn, {name}", lambda _: prepare(easier), examine)
    return Race(job, ours(Truth(job)), [rival], goal)
