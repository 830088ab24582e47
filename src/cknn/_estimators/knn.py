"""Classification in one call."""

from typing import Any

from numpy.typing import NDArray

from cknn._checks.metrics import MetricLike, effective_metric, euclid_dist
from cknn._checks.parameters import Verify, check_count, check_enough_rows, refuse
from cknn._checks.rows import column_names
from cknn._checks.targets import check_labels, check_paired
from cknn._estimators.elections import Mode
from cknn._estimators.searcher import Searcher, Settings, training_rows
from cknn._search import Progress, Request


def knn(
    test_data: Any,
    X: Any,
    y: Any,
    k: int,
    dist: MetricLike = euclid_dist,
    *,
    verify: Verify = "auto",
    n_jobs: int | None = None,
    progress: bool | Progress = False,
) -> NDArray[Any]:
    """Label each row of `test_data` by the vote of its `k` nearest rows of `X`.

    Rows at equal distances count in their order in `X`, and a drawn vote goes to the smallest
    label. `X` is read in place, and indexed only if the queries are enough to repay that.

    Parameters
    ----------
    test_data : table of shape (n_queries, n_features)
        The rows to label: an array, nested lists, a data frame or a SciPy sparse matrix.
    X : table of shape (n_rows, n_features)
        The training rows.
    y : array of shape (n_rows,)
        Their labels. If `X` and `y` are both pandas objects, their indexes must be equal.
    k : int
        The number of neighbours that vote.
    dist : str or callable, default=euclid_dist
        A metric's name, or a function of two rows.
    verify, n_jobs, progress
        As for `KNeighborsClassifier`.

    Returns
    -------
    ndarray of shape (n_queries,)
        The labels.

    Examples
    --------
    >>> cknn.knn([[1, 1], [8, 9]], [[0, 0], [1, 2], [9, 9], [8, 7]], [0, 0, 1, 1], k=3)
    array([0, 1])
    """
    if test_data is None:
        refuse("test_data", "a table of rows", test_data)
    k = check_count("k", k)
    settings = Settings.checked(n_jobs, verify, progress)
    check_paired(X, y)
    rows, _ = training_rows(X, dist)
    n_rows = rows.shape[0]
    check_enough_rows("k", k, n_rows, n_rows)
    rule = Mode(check_labels(y, n_rows))
    metric, params = effective_metric(dist, 2, None, rows, "dist")
    searcher = Searcher(
        rows,
        column_names(X),
        metric,
        params,
        "auto",
        copy=False,
        lazy=True,
        n_threads=settings.n_threads,
    )
    queries = searcher.queries(test_data, "knn", "test_data", warns=False)
    labels: NDArray[Any] = searcher.answer(queries, Request(k), rule, settings)
    return labels
