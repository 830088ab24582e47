"""A wrong result, put in on purpose, is caught. A right one never raises."""

import numpy as np
import pytest
from scipy import sparse

import cknn
from cknn import KNeighborsClassifier, NearestNeighbors, VerificationError
from cknn._core import vote
from cknn._data.row_filter import RowFilter
from cknn._engines.base import Engine
from cknn._index import verification
from cknn._types import Block, Neighbors


@pytest.fixture
def corrupt(monkeypatch):
    """Passes every later block of neighbours through a function."""

    def install(damage):
        search = Engine.search

        def damaged(self, queries, request, consume, options):
            search(
                self,
                queries,
                request,
                lambda block: consume(Block(block.queries, damage(block.found))),
                options,
            )

        monkeypatch.setattr(Engine, "search", damaged)

    return install


def one_ulp_off(found):
    return found._replace(distances=np.nextafter(found.distances, np.inf))


def other_rows(found):
    return found._replace(indices=found.indices ^ 1)


def placeholders(found):
    return found._replace(indices=np.full_like(found.indices, -1))


def pick(found, places):
    starts = found.offsets[:-1, None]
    kept = (starts + places).ravel()
    offsets = np.arange(len(found.offsets)) * len(places)
    return Neighbors(offsets, found.distances[kept], found.indices[kept])


def swapped(found):
    return pick(found, [0, 2, 1, 3, 4])


def repeated(found):
    return pick(found, [0, 1, 2, 3, 3])


def short(found):
    return pick(found, [0, 1, 2, 3])


@pytest.fixture
def data(rng):
    return rng.random((200, 3)), rng.integers(0, 3, 200), rng.random((10, 3))


@pytest.mark.parametrize(
    "damage", [one_ulp_off, other_rows, placeholders, swapped, repeated, short]
)
@pytest.mark.parametrize("verify", ["auto", 1, True])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_wrong_neighbours_are_caught(data, corrupt, damage, verify, container):
    X, y, queries = data
    corrupt(damage)
    with pytest.raises(VerificationError, match=r"Query \d+ .* cknn gave .* the oracle gives"):
        cknn.knn(container(queries), container(X), y, 5, verify=verify)


@pytest.mark.parametrize("verify", ["auto", True])
def test_every_kind_of_search_is_checked(data, corrupt, verify):
    X, y, queries = data
    corrupt(one_ulp_off)
    for search in [
        lambda: NearestNeighbors(verify=verify).fit(X).kneighbors(),
        lambda: NearestNeighbors(verify=verify).fit(X).radius_neighbors(queries),
        lambda: cknn.kneighbors_graph(X, 3, verify=verify),
        lambda: cknn.KNeighborsRegressor(weights=np.exp, verify=verify).fit(X, y).predict(queries),
        lambda: cknn.KNeighborsClassifierCV(verify=verify).fit(X, y, groups=np.arange(200) // 4),
    ]:
        with pytest.raises(VerificationError):
            search()


@pytest.fixture
def overlook(monkeypatch):
    """Makes every later search miss the rows marked True."""

    def install(missed):
        search = Engine.search

        def masked(self, queries, request, consume, options):
            search(self, queries, request._replace(filter=RowFilter(~missed)), consume, options)

        monkeypatch.setattr(Engine, "search", masked)

    return install


def test_a_full_check_finds_a_single_missed_row(data, overlook):
    X, y, _ = data
    overlook(np.arange(200) == 7)
    with pytest.raises(VerificationError, match=r"oracle gives \[\(0.0, 7\)"):
        cknn.knn(X[7:8], X, y, 5, verify=1)


def test_a_spot_check_samples_other_rows(data, overlook):
    X, y, _ = data
    overlook((X * X).sum(axis=1) < 1.3)
    with pytest.raises(VerificationError, match="sampled neighbours"):
        cknn.knn([[0, 0, 0]], X, y, 5)


@pytest.mark.parametrize("verify", ["auto", True])
def test_a_wrong_vote_is_caught(data, monkeypatch, verify):
    X, y, queries = data
    count_votes, average = vote.count_votes, vote.average

    def shift_classes(offsets, distances, indices, votes, codes, *rest):
        return count_votes(offsets, distances, indices, votes, np.zeros_like(codes), *rest)

    def shift_targets(offsets, distances, indices, votes, targets, *rest):
        return average(offsets, distances, indices, votes, targets + 1, *rest)

    monkeypatch.setattr(vote, "count_votes", shift_classes)
    monkeypatch.setattr(vote, "average", shift_targets)
    y = np.arange(200) > 0
    for predict in [
        lambda: KNeighborsClassifier(verify=verify).fit(X, y).predict(queries),
        lambda: KNeighborsClassifier(verify=verify).fit(X, y).predict_proba(queries),
        lambda: KNeighborsClassifier(weights=np.exp, verify=verify).fit(X, y).predict(queries),
        lambda: cknn.KNeighborsRegressor(verify=verify).fit(X, y).predict(queries),
        lambda: cknn.KNeighborsClassifierCV([3, 5], verify=verify).fit(X, y),
        lambda: cknn.KNeighborsRegressorCV([3, 5], verify=verify).fit(X, y),
    ]:
        verification.checked.clear()
        with pytest.raises(VerificationError, match="vote"):
            predict()


def test_when_checks_happen(data, corrupt, rng):
    X, y, queries = data
    model = KNeighborsClassifier().fit(X, y)
    expected = model.predict(queries)
    corrupt(one_ulp_off)
    assert (model.predict(queries) == expected).all()  # neither the first search nor a large one
    large = rng.random((5000, 3))
    with pytest.raises(VerificationError):
        model.predict(large)
    assert len(model.set_params(verify=False).predict(large)) == 5000


@pytest.mark.parametrize("verify", ["auto", True])
@pytest.mark.parametrize(
    "params",
    [
        *[{"metric": name} for name in ["euclidean", "chebyshev", "cosine", "hamming", "jaccard"]],
        {"p": 3, "metric_params": {"w": np.arange(30) % 3}},
        {"metric": "seuclidean", "metric_params": {"V": np.arange(1, 31)}},
        {"metric": lambda a, b: max(a.sum() - b.sum(), 0)},
    ],
)
def test_sparse_and_dense_rows_pass_in_any_mix(rng, params, verify):
    X = rng.integers(1, 4, (25, 30)) * (rng.random((25, 30)) < 0.08)
    expected = NearestNeighbors(**params, verify=verify).fit(X).kneighbors(X[:4])
    for rows, queries in [
        (sparse.csr_matrix, np.asarray),
        (np.asarray, sparse.csr_array),
        (sparse.csr_array,) * 2,
    ]:
        model = NearestNeighbors(**params, verify=verify).fit(rows(X))
        np.testing.assert_array_equal(model.kneighbors(queries(X[:4])), expected)


def test_a_metric_that_does_not_repeat_itself(data, rng):
    X, y, queries = data
    assert len(cknn.knn(queries, X, y, 5, lambda a, b: rng.random())) == 10
    with pytest.raises(ValueError, match="different values for the same rows"):
        cknn.knn(queries, X, y, 5, lambda a, b: rng.random(), verify=True)


def test_long_and_empty_answers_pass(rng):
    X = rng.random((6000, 2))
    for radius, count in [(np.inf, 6000), (0, 0)]:
        assert len(NearestNeighbors(radius=radius).fit(X).radius_neighbors([[2, 2]])[0][0]) == count
    assert NearestNeighbors(n_neighbors=5000).fit(X).kneighbors([[2, 2]])[0].shape == (1, 5000)


def test_a_count_to_verify_needs_more_than_32_bits(monkeypatch):
    """NumPy 1 on Windows counts in 32 bits by default."""
    arange, checked = np.arange, []
    monkeypatch.setattr(np, "arange", lambda *span, dtype=np.int32: arange(*span, dtype=dtype))
    monkeypatch.setattr(verification.Verifier, "_check_in_full", lambda _, q, a: checked.append(q))
    NearestNeighbors(n_neighbors=1, verify=50_000).fit([[0]]).kneighbors(np.zeros((50_000, 1)))
    assert checked == list(range(50_000))


def test_a_process_owes_one_spot_check_to_each_engine_and_metric(data, corrupt):
    X, y, queries = data
    cknn.knn(queries, X, y, 5)
    corrupt(one_ulp_off)
    cknn.knn(queries, X, y, 5)
    with pytest.raises(VerificationError):
        cknn.knn(queries, X, y, 5, "manhattan")
