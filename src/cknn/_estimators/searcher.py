"""A fitted set of rows, searched with the checks, verification and progress that users get."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cknn._checks.errors import warn
from cknn._checks.metrics import MetricLike, check_algorithm, check_metric
from cknn._checks.parameters import (
    Verify,
    check_enough_rows,
    check_n_jobs,
    check_progress,
    check_verify,
)
from cknn._checks.rows import as_rows, check_same_names, column_names, is_searchable
from cknn._checks.verification import Audit, Passed, is_watched
from cknn._estimators.progress import reporter
from cknn._estimators.rules import Rule
from cknn._search import Consumer, Index, Neighbors, Progress, Request, Rows, Where, check_size


class Settings(NamedTuple):
    """How a search runs. None of this changes its answer."""

    n_threads: int
    verify: Verify
    progress: bool | Progress

    @classmethod
    def checked(cls, n_jobs: Any, verify: Any, progress: Any) -> "Settings":
        return cls(check_n_jobs(n_jobs), check_verify(verify), check_progress(progress))


class Searcher:
    """Takes rows from `training_rows`, and a metric and parameters from `effective_metric`."""

    def __init__(
        self,
        rows: Rows,
        names: NDArray[np.object_] | None,
        metric: MetricLike,
        metric_params: dict[str, Any],
        algorithm: str,
        *,
        copy: bool,
        lazy: bool,
        n_threads: int,
    ) -> None:
        checked = check_metric(metric, metric_params, rows)
        self.algorithm = check_algorithm(algorithm, checked, rows)
        self.index = Index(rows, checked, self.algorithm, copy=copy, n_threads=n_threads, lazy=lazy)
        self.names, self.metric = names, metric
        self.metric_params = metric_params | {  # the checked arrays are copies
            key: value for key, value in checked.options.items() if np.ndim(value)
        }
        self.n_rows, self.n_columns = rows.shape
        self.is_precomputed = checked.name == "precomputed"
        self._is_unverified = True

    def queries(self, X: Any, owner: str, name: str = "X", warns: bool = True) -> Rows | None:
        """`X` as rows that match the training rows. None stands for those themselves."""
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.shape[1] == self.n_columns
        if X is None or (is_plain and self.names is None and is_searchable(X.dtype)):
            return X
        if isinstance(X, list | tuple) and not X:
            return np.empty((0, self.n_columns))
        names = column_names(X)
        if not self.is_precomputed:
            if names is not None and self.names is not None:
                check_same_names(name, names.tolist(), self.names.tolist())
            elif warns and self.names is not None:
                warn(f"X does not have valid feature names, but {owner} was fitted with them.")
            elif warns and names is not None:
                warn(f"X has feature names, but {owner} was fitted without them.")
        rows, _ = as_rows(X, name, self.is_precomputed)
        if rows.shape[1] != self.n_columns:
            raise ValueError(
                f"{name} has {rows.shape[1]} features, but {owner} is expecting "
                f"{self.n_columns} features as input."
            )
        return rows

    def count(self, queries: Rows | None) -> int:
        return self.n_rows if queries is None else int(queries.shape[0])

    def available(self, skips_self: bool, request: Request) -> int:
        """The fewest rows that any query can have as neighbours."""
        if request.groups is not None:
            return int(self.n_rows - np.bincount(request.groups).max())
        rows = self.n_rows if request.mask is None else np.count_nonzero(request.mask)
        return max(int(rows) - skips_self, 0)

    def answer(self, queries: Rows | None, request: Request, rule: Rule, settings: Settings) -> Any:
        """What the rule makes of each query's neighbours."""
        if callable(rule.weights):
            return rule(*self.collect(queries, request, settings))
        sheet = rule.allocate(self.count(queries))
        for query, neighbors in self.search(queries, request, partial(rule.fill, sheet), settings):
            rule.verify([table[query] for table in sheet[0]], query, neighbors)
        return rule.finish(sheet)

    def search(
        self, queries: Rows | None, request: Request, consume: Consumer, settings: Settings
    ) -> Passed:
        """Hand each block's neighbours to `consume`, in worker threads."""
        n_threads, verify, progress = settings
        if progress is True:
            with reporter(progress, self.count(queries), "Searching") as bar:
                return self.search(
                    queries, request, consume, Settings(n_threads, verify, bar or False)
                )
        audit = self._begin(queries, request, verify)
        if audit is not None:
            consume = partial(_audit_and_consume, audit, consume)
        self.index.search(queries, request, consume, n_threads=n_threads, progress=progress or None)
        return () if audit is None else self._end(audit)

    def collect(
        self, queries: Rows | None, request: Request, settings: Settings
    ) -> tuple[Neighbors, Passed]:
        n_threads, verify, progress = settings
        if progress is True:
            with reporter(progress, self.count(queries), "Searching") as bar:
                return self.collect(queries, request, Settings(n_threads, verify, bar or False))
        audit = self._begin(queries, request, verify)
        found = self.index.collect(
            queries, request, n_threads=n_threads, progress=progress or None, observe=audit
        )
        return found, () if audit is None else self._end(audit)

    def _begin(self, queries: Rows | None, request: Request, verify: Verify) -> Audit | None:
        """Refuse a K that is too large, and decide whether this search is verified."""
        k, _, _, mask, groups = request
        if k is not None and (k >= self.n_rows or mask is not None or groups is not None):
            available = self.available(queries is None, request)
            check_enough_rows("n_neighbors", k, available, self.n_rows)
        if is_watched(verify, self._is_unverified, self.count(queries), self.n_rows):
            return Audit(self.index, queries, request, verify, self._is_unverified)
        return None

    def _end(self, audit: Audit) -> Passed:
        passed = audit.finish()
        if audit.n_queries:
            self._is_unverified = False
        return passed


def _audit_and_consume(audit: Audit, consume: Consumer, where: Where, found: Neighbors) -> None:
    audit(where, found)  # first, so that a wrong row number never reaches the vote
    consume(where, found)


def training_rows(X: Any, metric: object) -> tuple[Rows, bool]:
    """The rows, and whether they are a copy that nobody else holds."""
    rows, is_private = as_rows(X, "X", isinstance(metric, str) and metric == "precomputed")
    if rows.shape[0] == 0:
        raise ValueError(f"X has no rows. Found array with 0 sample(s) (shape={rows.shape}).")
    check_size(rows)
    return rows, is_private
