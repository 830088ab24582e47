"""Classification in one call."""

from itertools import permutations
from typing import Any, TypeAlias

from numpy.typing import NDArray

from cknn._errors import ParameterError
from cknn._metrics.registry import MetricLike, effective_metric, euclid_dist
from cknn._validation.parameters import Verify, check_count, check_enough_rows, refuse
from cknn._validation.targets import check_labels, check_paired, warn_of_many_classes
from cknn._prediction.voting import Mode
from cknn._estimators.pitfalls import warn_if_row_order_decides
from cknn._estimators.searcher import Searcher, Settings, Source, takes_sparse_rows, training_rows
from cknn._types import Progress, Request

Shape: TypeAlias = tuple[int, ...]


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
    settings = Settings.checked(n_jobs, verify, progress)
    try:
        k = check_count("k", k)
        check_paired(X, y)
        rows, _ = training_rows(X, dist, takes_sparse_rows(dist))
        n_rows = rows.shape[0]
        outputs = check_labels(y, n_rows)
    except ValueError as error:
        if not _seem_out_of_order(test_data, X, y, k):
            raise
        raise ParameterError(
            "The arguments seem to be out of order. The order is knn(test_data, X, y, k): "
            "the rows to label, the training rows, their labels, and K."
        ) from error
    check_enough_rows("k", k, n_rows, n_rows)
    for output in outputs:
        warn_of_many_classes(output.classes, n_rows)
    rule = Mode(outputs)
    metric, params = effective_metric(dist, 2, None, rows, "dist")
    source = Source.of(X, rows, dist)
    searcher = Searcher(
        rows,
        source.names,
        metric,
        params,
        "auto",
        copy=False,
        lazy=True,
        n_threads=settings.n_threads,
        order=source.order,
        large=source.large,
    )
    queries = searcher.queries(test_data, "knn", "test_data", warns=False)
    labels: NDArray[Any] = searcher.answer(queries, Request(k), rule, settings)
    warn_if_row_order_decides(searcher, outputs, queries, k)
    return labels


def _seem_out_of_order(*arguments: Any) -> bool:
    """Whether the arguments have the wrong shapes for `knn`, and would not in another order."""

    def fit(queries: Shape, X: Shape, y: Shape, k: Shape) -> bool:
        return len(queries) == len(X) == 2 and queries[1] == X[1] and y[:1] == X[:1] and not k

    shapes = [*map(_shape, arguments)]
    return not fit(*shapes) and any(fit(*order) for order in permutations(shapes))


def _shape(data: Any) -> Shape:
    if isinstance(data, list | tuple):
        return (len(data), *_shape(data[0])) if data else (0,)
    return tuple(getattr(data, "shape", ()))
