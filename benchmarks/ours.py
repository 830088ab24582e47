"""Times cknn, and passes on no time whose answer was wrong."""

from functools import partial

import cknn

from . import reference
from .tasks import perform
from .timing import Contender, timed


def examine(job, result):
    model, answer = result
    return model._state().searcher.index.engine, reference.observed(job, model, answer)


class Ours:
    """Times one job under any settings. The reference's answer is worked out once."""

    def __init__(self, job):
        self.job = job
        self.truth = reference.true_neighbors(job)

    def time(self, limit=0.0, **settings):
        """A timing named after the engine that ran."""
        contender = Contender("cknn", lambda job: partial(perform, cknn, job, **settings), examine)
        timing = finished(contender, self.job, limit)
        if timing.findings is None:
            return timing
        engine, observations = timing.findings
        reference.check(self.job, self.truth, observations)
        return timing._replace(name=engine)


def finished(contender, job, limit=0.0):
    """Like `timed`, but a crash is an error, and a trial that was cut short has no time."""
    timing = timed(contender, job, limit)
    if timing.crashed:
        raise RuntimeError(f"{contender.name} failed on {job}")
    return timing._replace(seconds=float("inf")) if limit and timing.findings is None else timing
