"""A fitted set of rows, searched with the checks, verification and progress that users get."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cknn._validation.alignment import (
    RowOrder,
    check_distance_columns,
    check_labelled_rows,
    check_same_names,
    feature_names,
    row_order,
)
from cknn._errors import warn
from cknn._validation.integers import LargeIntegers, check_large_integers, check_large_queries
from cknn._metrics.registry import (
    ALIASES,
    SCIPY_IF_WEIGHTED,
    MetricLike,
    check_algorithm,
    check_metric,
)
from cknn._validation.parameters import (
    Verify,
    check_enough_rows,
    check_n_jobs,
    check_progress,
    check_verify,
)
from cknn._validation.tables import Names, as_rows, column_names, is_searchable
from cknn._index.verification import Audit, Passed, is_watched
from cknn._estimators.progress import reporter
from cknn._prediction.weights import Rule
from cknn._types import (
    SPARSE_METRICS,
    Consumer,
    Index,
    Neighbors,
    Progress,
    Request,
    Rows,
    Where,
    check_size,
)


class Settings(NamedTuple):
    """How a search runs. None of this changes its answer."""

    n_threads: int
    verify: Verify
    progress: bool | Progress

    @classmethod
    def checked(cls, n_jobs: Any, verify: Any, progress: Any) -> "Settings":
        return cls(check_n_jobs(n_jobs), check_verify(verify), check_progress(progress))


class Source(NamedTuple):
    """What the user's table says about the training rows, and their array does not."""

    names: Names | None
    order: RowOrder
    large: LargeIntegers

    @classmethod
    def of(cls, X: Any, rows: Rows, metric: object) -> "Source":
        if is_precomputed(metric):
            check_distance_columns(row_order(X), X)
        return cls(column_names(X), row_order(X), check_large_integers(X, rows))


class Searcher:
    """Takes rows from `training_rows`, and a metric and parameters from `effective_metric`."""

    def __init__(
        self,
        rows: Rows,
        names: Names | None,
        metric: MetricLike,
        metric_params: dict[str, Any],
        algorithm: str,
        *,
        copy: bool,
        lazy: bool,
        n_threads: int,
        order: RowOrder = None,
        large: LargeIntegers | None = None,
    ) -> None:
        self.large = check_large_integers(rows, rows) if large is None else large
        checked = check_metric(metric, metric_params, rows)
        self.algorithm = check_algorithm(algorithm, checked, rows)
        self.index = Index(rows, checked, self.algorithm, copy=copy, n_threads=n_threads, lazy=lazy)
        self.names, self.order, self.metric = names, order, metric
        self.metric_params = metric_params | {  # the checked arrays are copies
            key: value for key, value in checked.options.items() if np.ndim(value)
        }
        self.n_rows, self.n_columns = rows.shape
        self.feature_names = feature_names(names, self.n_columns)
        self.is_precomputed = checked.name == "precomputed"
        self._is_unverified = True

    def order_of(self, X: Any) -> RowOrder:
        """The index of these queries. None stands for the training rows."""
        return self.order if X is None else row_order(X)

    def queries(self, X: Any, owner: str, name: str = "X", warns: bool = True) -> Rows | None:
        """`X` as rows that match the training rows. None stands for those themselves."""
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.shape[1] == self.n_columns
        needs_no_check = self.feature_names is None and not self.large
        if X is None or (is_plain and needs_no_check and is_searchable(X.dtype)):
            return X
        if isinstance(X, list | tuple) and not X:
            return np.empty((0, self.n_columns))
        names = None if is_plain else column_names(X)
        if self.is_precomputed:
            check_distance_columns(self.order, X)
        elif names is not None or self.names is not None:
            self._check_names(X, names, owner, name, warns)
        keeps_sparse = isinstance(self.metric, str) and not self.is_precomputed
        rows = X
        if not (is_plain and is_searchable(X.dtype)):
            rows, _ = as_rows(X, name, self.is_precomputed, keeps_sparse)
        if rows.shape[1] != self.n_columns:
            raise ValueError(
                f"{name} has {rows.shape[1]} features, but {owner} is expecting "
                f"{self.n_columns} features as input."
            )
        if self.large:
            check_large_queries(X, rows, self.large, name)
        return rows

    def _check_names(self, X: Any, names: Names | None, owner: str, name: str, warns: bool) -> None:
        if names is not None and self.names is not None:
            check_same_names(name, names, self.names)
        elif self.feature_names is not None:
            check_labelled_rows(name, X, self.feature_names)
        is_named = feature_names(names, self.n_columns) is not None
        if warns and is_named != (self.feature_names is not None):
            warn(
                f"X has feature names, but {owner} was fitted without them."
                if is_named
                else f"X does not have valid feature names, but {owner} was fitted with them."
            )

    def count(self, queries: Rows | None) -> int:
        return self.n_rows if queries is None else int(queries.shape[0])

    def available(self, skips_self: bool, request: Request) -> int:
        """The fewest rows that any query can have as neighbours."""
        if request.groups is not None:
            sizes = np.bincount(request.groups, request.mask)
            return int(sizes.sum() - sizes.max())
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


def is_precomputed(metric: object) -> bool:
    return isinstance(metric, str) and metric == "precomputed"


def takes_sparse_rows(metric: object, metric_params: Any = None, algorithm: Any = "auto") -> bool:
    """Whether sparse rows serve wherever dense ones would. A function would notice the change."""
    if not isinstance(metric, str) or algorithm == "kd_tree":
        return False
    name = ALIASES.get(metric, metric)
    params = metric_params if isinstance(metric_params, Mapping) else {}
    if name == "seuclidean":
        return params.get("V") is not None
    return name in SPARSE_METRICS and (name not in SCIPY_IF_WEIGHTED or params.get("w") is None)


def training_rows(X: Any, metric: object, keeps_sparse: bool = False) -> tuple[Rows, bool]:
    """The rows, and whether they are a copy that nobody else holds."""
    rows, is_private = as_rows(X, "X", is_precomputed(metric), keeps_sparse)
    if rows.shape[0] == 0:
        raise ValueError(f"X has no rows. Found array with 0 sample(s) (shape={rows.shape}).")
    check_size(rows)
    return rows, is_private
