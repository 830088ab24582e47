"""A filter for each query gives the answer of a model that has only that query's rows."""

import pickle

import numpy as np
import pytest
from engines import in_miniature
from rules import SIGNS, random_mask
from scipy import sparse

import cknn
from cknn import Column, NearestNeighbors, oracle
from cknn._data.query_rules import QueryRules
from cknn._engines import base
from cknn._engines.base import Engine
from cknn._index import index, results, subset


def expected(model, X, queries, allowed, k):
    """From the unfiltered ranking of all the rows, which other tests hold against the oracle."""
    n = model.n_samples_fit_ - (queries is None)
    distances, rows = model.kneighbors(queries, n)
    answers = [
        oracle.allowed(list(zip(*each[:2], strict=True)), each[2])
        for each in zip(distances.tolist(), rows.tolist(), allowed.tolist(), strict=True)
    ]
    return [oracle.padded(each, k, len(X)) for each in answers]


def found(model, queries, mask, k):
    distances, rows = model.kneighbors(queries, k, mask=mask)
    return [list(zip(*each, strict=True)) for each in zip(distances, rows, strict=True)]


@pytest.fixture(params=["as planned", "in small parts"])
def plan(request, monkeypatch):
    if request.param == "in small parts":
        monkeypatch.setattr(subset, "COPY_CYCLES", 0)
        monkeypatch.setattr(subset, "QUERY_CYCLES", -3000)
        monkeypatch.setattr(subset, "CHUNK_QUERIES", 11)
        monkeypatch.setattr(base, "CHUNK_QUERIES", 7)
        monkeypatch.setattr(base, "CHUNK_VALUES", 40)


MODELS = {
    "tree": ({"algorithm": "kd_tree"}, np.asarray),
    "scan": ({"algorithm": "brute", "metric": "manhattan"}, np.asarray),
    "cosine": ({"metric": "cosine", "n_jobs": 2}, np.asarray),
    "sparse": ({}, lambda X: sparse.csr_array(X * (X > 1))),
    "bits": ({"metric": "jaccard"}, lambda X: X > 1),
    "dtw": ({"metric": "dtw"}, np.asarray),
    "scipy": ({"metric": "canberra"}, np.asarray),
}


@pytest.mark.usefixtures("plan")
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("is_updated", [False, True])
def test_random_filters(name, is_updated, rng):
    params, form = MODELS[name]
    X, Q = rng.integers(0, 4, (130, 4)) + 0.5, form(rng.integers(0, 4, (70, 4)) + 0.5)
    for turn in range(12):
        model = NearestNeighbors(verify=2, **params).fit(form(X[: 100 if is_updated else 130]))
        if is_updated:
            model.remove(rng.choice(100, 8)).partial_fit(form(X[100:120]))
            model = model.build_index() if turn % 2 else model  # then numbers are not positions
            model.partial_fit(form(X[120:])).remove([101, 125])
        queries = None if turn % 3 == 2 else Q
        mask, allowed = random_mask(rng, 130, 70 if queries is not None else model.n_samples_fit_)
        if turn % 4 == 1:
            kept = rng.random(130) < rng.choice([0.1, 0.8])
            mask, allowed = cknn.excluding(~kept) & mask, allowed & kept
        k = rng.choice([1, 5, 200])
        assert found(model, queries, mask, k) == expected(model, X, queries, allowed, k)
        counts = model.count_neighbors(queries, 1.0, mask=mask)
        lists = model.radius_neighbors(queries, 1.0, return_distance=False)
        assert counts.tolist() == [a[rows].sum() for a, rows in zip(allowed, lists, strict=True)]


@pytest.mark.usefixtures("plan")
def test_a_column_against_itself_follows_the_numbers_of_removed_rows(rng):
    X, shop, day = rng.random((300, 2)), rng.integers(0, 6, 300), rng.integers(0, 30, 300)
    model = NearestNeighbors().fit(X).remove(np.arange(0, 300, 7))
    shops, days, own = Column(shop), Column(day), model.row_numbers_[:, None]
    allowed = (shop == shop[own]) & (day <= day[own])
    mask = (shops == shops) & (days <= days)
    assert found(model, None, mask, 3) == expected(model, X, None, allowed, 3)


@pytest.mark.usefixtures("plan")
def test_groups_of_a_cross_validated_model_are_still_left_out(rng):
    X, y, shop = rng.random((200, 2)), rng.integers(0, 2, 200), rng.integers(0, 6, 200)
    groups, shops = np.arange(200) // 20, Column(shop)
    model = cknn.KNeighborsClassifierCV(ks=[3]).fit(X, y, groups=groups)
    allowed = (shop == shop[:, None]) & (groups != groups[:, None])
    plain = NearestNeighbors().fit(X)
    assert found(model, None, shops == shops, 3) == expected(plain, X, None, allowed, 3)


@pytest.mark.parametrize(("n_columns", "k"), [(3, 5), (3, 40), (70, 5)])
def test_lists_that_are_longer_than_a_piece(n_columns, k, rng, monkeypatch):
    monkeypatch.setattr(subset, "PASSING_CYCLES", 10**6)
    monkeypatch.setattr(subset, "COPY_CYCLES", np.inf)
    X, day = rng.integers(0, 9, (12_000, n_columns)), rng.permutation(12_000)
    model, first = NearestNeighbors(verify=3).fit(X), rng.integers(0, 3000, 40)
    days, last = Column(day), first + rng.integers(0, 2900, 40)
    _, rows = model.kneighbors(X[:40], k, mask=(days >= first) & (days < last))
    for i in range(40):
        own = model.kneighbors(
            X[i : i + 1], k, mask=(day >= first[i]) & (day < last[i]), max_distance=np.inf
        )
        assert rows[i].tolist() == own[1][0].tolist()


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("sign", SIGNS)
def test_trees_that_skip_by_the_values_in_a_subtree(algorithm, sign, rng, monkeypatch):
    """The values follow the rows' places, and every query goes through the tree."""
    monkeypatch.setattr(subset, "LARGEST_SHARE", -1)
    X = rng.integers(0, 30, (700, 2))
    values = np.where(X[:, 1] > 25, np.nan, X[:, 0] // 6)
    column, kept = Column(values), X.sum(axis=1) > 15
    with in_miniature(40):
        model = NearestNeighbors(algorithm=algorithm).fit(X).remove(range(0, 700, 9)).build_index()
    own = values[model.row_numbers_]
    for queries, wanted in ((X[:80], rng.choice(values, 80)), (None, own)):
        allowed = SIGNS[sign](values, wanted[:, None]) & ~np.isnan(values + wanted[:, None])
        mask = SIGNS[sign](column, column if queries is None else wanted)
        assert found(model, queries, mask, 4) == expected(model, X, queries, allowed, 4)
        assert found(model, queries, mask & kept, 4) == expected(
            model, X, queries, allowed & kept, 4
        )


def test_precomputed_distances(rng):
    distances, (mask, allowed) = rng.random((30, 30)), random_mask(rng, 30, 30)
    model = NearestNeighbors(metric="precomputed").fit(distances)
    assert found(model, distances, mask, 4) == expected(model, distances, distances, allowed, 4)


@pytest.mark.parametrize(
    "weights", ["uniform", "distance", lambda d: np.exp(-d / d.max(axis=1, keepdims=True))]
)
def test_votes_among_fewer_than_k(weights, rng):
    X, y, Q = rng.random((40, 2)), rng.integers(0, 3, 40), rng.random((12, 2))
    mask = Column(np.arange(40)) <= np.arange(12)
    classifier = cknn.KNeighborsClassifier(weights=weights, verify=True).fit(X, y)
    regressor = cknn.KNeighborsRegressor(weights=weights, verify=True).fit(X, y)
    for model in (classifier, regressor):
        for i, answer in enumerate(model.predict(Q, mask=mask)):
            alone = type(model)(min(i + 1, 5), weights=weights).fit(X[: i + 1], y[: i + 1])
            assert answer == alone.predict(Q[i : i + 1])[0]
    sizes = np.minimum(np.arange(1, 13), 5).tolist()
    assert np.bincount(classifier.explain(Q, mask=mask)["query"]).tolist() == sizes
    assert np.diff(classifier.kneighbors_graph(Q, mask=mask).indptr).tolist() == sizes


def test_a_query_without_rows_is_like_an_empty_radius():
    X, y, mask = [[0], [1], [2]], [5, 6, 7], Column(["a", "a", "b"]) == ["b", "c"]
    with pytest.raises(ValueError, match=r"mask allows for queries \[1\]\. Allow them more rows"):
        cknn.KNeighborsClassifier(2).fit(X, y).predict([[0], [0]], mask=mask)
    with pytest.warns(UserWarning, match="predicting NaN"):
        means = (
            cknn.KNeighborsRegressor(2, weights=np.ones_like).fit(X, y).predict(X[:2], mask=mask)
        )
    np.testing.assert_equal(means, [7, np.nan])
    model = cknn.RadiusNeighborsClassifier(9, outlier_label=5).fit(X, y)
    assert model.predict([[0], [0]], mask=mask).tolist() == [7, 5]


@pytest.mark.usefixtures("plan")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_errors_number_the_queries_as_the_user_does(form, rng):
    X, Q, shop = rng.random((400, 2)), rng.random((60, 2)), np.minimum(np.arange(400) // 20, 5)
    model = cknn.KNeighborsRegressor().fit(form(X), shop, row_weight=shop != 2)
    wanted = np.where(np.arange(60) == 41, 2, np.arange(60) % 2 * 5)
    with pytest.raises(ValueError, match="Query 41 has no prediction"):
        model.predict(form(Q), mask=Column(shop) == wanted)
    Q[37, 0], wanted[37] = np.nan, 99
    with pytest.raises(ValueError, match="row 37 of the queries"):
        model.kneighbors(form(Q), mask=Column(shop) == wanted)


def test_the_size_of_an_answer_is_estimated_with_each_query_s_own_filter(rng, monkeypatch):
    estimates = []
    monkeypatch.setattr(results, "SMALL_ANSWER", 0)
    monkeypatch.setattr(index, "has_room", lambda _: False)
    monkeypatch.setattr(results, "check_room", lambda n, **_: estimates.append(n))
    X, wanted = rng.random((100, 2)), np.where(np.arange(4000) < 400, 0, 100)
    model = NearestNeighbors().fit(X)
    model.radius_neighbors(rng.random((4000, 2)), 9, mask=Column(np.arange(100)) < wanted)
    assert 300_000 < estimates[0] <= 360_000


def test_the_verifier_knows_the_filter(rng, monkeypatch):
    X, shop = rng.random((50, 2)), Column(np.arange(50) % 5)
    model = NearestNeighbors(verify=True).fit(X)
    model.kneighbors(X, mask=shop != 0)
    wrong, mask = (shop != 1).terms[0].bounds, shop != 0
    original = QueryRules.__init__

    def with_another_core(self, rules, *others):
        self.kept = [rules[0]._replace(bounds=wrong)]
        original(self, self.kept, *others)
        self.rules = rules

    monkeypatch.setattr(QueryRules, "__init__", with_another_core)
    with pytest.raises(cknn.VerificationError):
        model.kneighbors(X, mask=mask)


def test_columns_and_filters_can_be_pickled():
    column, mask = pickle.loads(pickle.dumps((c := Column([3, 1, 2]), c < 3)))
    model = NearestNeighbors(n_neighbors=1).fit([[0], [1], [2]])
    assert model.kneighbors([[0]], mask=mask & (column > 1))[1] == 2


@pytest.fixture
def work(monkeypatch):
    """The rows that each engine has filtered or measured."""
    totals, answer = {}, Engine.answer

    def counting(engine, job, *span):
        def consume(block):
            totals[engine.name] = totals.get(engine.name, 0) + sum(block.work[1:])
            job[4](block)

        answer(engine, (*job[:4], consume, *job[5:]), *span)

    monkeypatch.setattr(Engine, "answer", counting)
    return totals


@pytest.mark.parametrize("n_columns", [3, 20])
@pytest.mark.parametrize("n_queries", [1, 300])
def test_short_lists_cost_their_length(n_columns, n_queries, work, rng):
    X, shop = rng.random((20_000, n_columns)), np.arange(20_000) % 400
    model, wanted = NearestNeighbors().fit(X), shop[:n_queries]
    same = shop == wanted[:, None]
    for mask in (Column(shop) == wanted, same, sparse.csr_array(same), cknn.excluding(~same)):
        work.clear()
        model.kneighbors(X[:n_queries], mask=mask)
        assert list(work) == ["listed"]
        assert work["listed"] < 100 * n_queries


def test_many_candidates_are_still_searched_by_their_lists(work, rng):
    X, marks = rng.random((20_000, 50)), sparse.csr_array(rng.random((20, 20_000)) < 0.05)
    NearestNeighbors().fit(X).kneighbors(X[:20], mask=marks)
    NearestNeighbors().fit(X).kneighbors(X[:1], mask=Column(np.arange(20_000) % 40) == 0)
    assert list(work) == ["listed"]


def test_a_tree_skips_the_region_of_a_query_s_own_class(work, rng):
    X = rng.random((20_000, 2))
    label = Column(X[:, 0] > 0.5)
    NearestNeighbors().fit(X).kneighbors(X[:500], mask=label != (X[:500, 0] > 0.5))
    assert work["kd_tree"] < 600 * 500


def test_a_large_group_with_many_queries_gets_its_own_index(work, rng):
    X, shop = rng.random((60_000, 3)), Column(np.arange(60_000) % 30)
    NearestNeighbors().fit(X).kneighbors(X[:4000], mask=shop == np.arange(4000) % 2)
    assert list(work) == ["kd_tree"]
    assert work["kd_tree"] < 300 * 4000


@pytest.mark.parametrize(
    "model", [cknn.KNeighborsClassifier(2), cknn.KNeighborsClassifierCV([1, 2], cv=2)]
)
def test_a_classifier_s_backtest(model):
    X, y, day = [[0], [1], [5], [6], [7], [8]], [*"ababbb"], Column([1, 2, 2, 3, 3, 3])
    with pytest.raises(ValueError, match=r"queries \[0\].*set outlier_label and fit again"):
        model.fit(X, y).predict(None, mask=day < day)
    model.set_params(outlier_label="most_frequent")
    with pytest.raises(ValueError, match="fitted before outlier_label changed"):
        model.predict(X)
    for each in (model.fit(X, y), pickle.loads(pickle.dumps(model))):
        assert each.predict(None, mask=day < day).tolist() == [*"baaaaa"]
        assert each.predict_proba(None, mask=day < day)[0].tolist() == [0, 1]
    with pytest.warns(UserWarning, match="not in training classes"):
        labels = model.set_params(outlier_label="none").fit(X, y).predict(None, mask=day < day)
    assert labels.tolist() == ["none", *"aaaaa"]
    with pytest.raises(ValueError, match="set outlier_label"):
        model.set_params(outlier_label=None).fit(X, y).predict(None, mask=day < day)


def test_scores_under_a_mask():
    X, days = [[0], [1], [2], [3]], np.arange(4)
    earlier = Column(days) < days
    classifier = cknn.KNeighborsClassifier(1, outlier_label="b").fit(X, [*"aabb"])
    assert classifier.score(X, [*"aabb"], mask=days < 2) == 0.5
    assert classifier.score(None, [*"aabb"], mask=earlier) == 0.5
    assert classifier.score(None, [*"aabb"], days > 0, mask=earlier) == 2 / 3
    regressor = cknn.KNeighborsRegressor(1).fit(X, days)
    with pytest.warns(UserWarning, match="predicting NaN"):
        scores = [regressor.score(None, days, w, mask=earlier) for w in (None, days > 0)]
    np.testing.assert_equal(scores, [np.nan, -0.5])
