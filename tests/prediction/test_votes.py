"""Predictions and graphs equal the oracle's, bit for bit, on data full of ties."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cknn
from cknn import oracle


def inverse_square(distances):
    if distances.dtype == object:
        return [inverse_square(part) for part in distances]
    with np.errstate(divide="ignore"):
        return 1 / (distances * distances)


WEIGHTS = {
    "uniform": lambda d: 1.0,
    "distance": oracle.inverse,
    inverse_square: lambda d: oracle.inverse(d * d),
}


def rankings(X, queries):
    rows = X.tolist()
    if queries is None:
        return [oracle.without(oracle.rank(row, rows), {i}) for i, row in enumerate(rows)]
    return [oracle.rank(query, rows) for query in queries.tolist()]


@pytest.mark.parametrize("scaled_by", ["", "row", "class", "row and class"])
@pytest.mark.parametrize("vote_ties", ["smallest", "nearest"])
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("voters", ["first", "all", "radius"])
@pytest.mark.parametrize("queries", ["own rows", "new queries"])
def test_predictions_equal_the_oracles(request, queries, voters, weights, vote_ties, scaled_by):
    rng = np.random.default_rng(list(request.node.name.encode()))
    X, y = rng.integers(0, 5, (70, 2)) * 1.0, rng.integers(0, 4, (70, 2))
    queries = None if queries == "own rows" else rng.integers(0, 9, (25, 2)) / 2
    row_weight = rng.integers(1, 4, 70) / 3 if "row" in scaled_by else None
    class_weight = {0: 2.5, 3: 0.1} if "class" in scaled_by else None
    params = {"weights": weights, "verify": 3}
    if voters != "radius":
        k, ties = rng.integers(1, 20), voters
        params |= {"n_neighbors": k, "distance_ties": ties}
        classifier, regressor = cknn.KNeighborsClassifier, cknn.KNeighborsRegressor
        found = [oracle.nearest(ranked, k, ties == "all") for ranked in rankings(X, queries)]
    else:
        params["radius"] = 2.0
        classifier, regressor = cknn.RadiusNeighborsClassifier, cknn.RadiusNeighborsRegressor
        found = [oracle.within(ranked, 2.0) for ranked in rankings(X, queries)]

    def votes_for(values, scales):
        for neighbors in found:
            rows = [number for _, number in neighbors]
            votes = oracle.votes([WEIGHTS[weights](d) for d, _ in neighbors], scales[rows].tolist())
            yield values[rows].tolist(), votes

    scales = np.ones(70) if row_weight is None else row_weight
    means = regressor(**params).fit(X, y / 7, row_weight=row_weight).predict(queries)
    model = classifier(**params, vote_ties=vote_ties, class_weight=[class_weight] * 2)
    model.fit(X, y, row_weight=row_weight)
    predicted, shares = model.predict(queries), model.predict_proba(queries)
    for output, labels in enumerate(y.T):
        assert means[:, output].tolist() == [oracle.mean(*b) for b in votes_for(labels / 7, scales)]
        by_class = np.array([(class_weight or {}).get(label, 1.0) for label in labels])
        cast = list(votes_for(labels, by_class * scales))
        assert predicted[:, output].tolist() == [
            oracle.mode(*b, vote_ties == "nearest") for b in cast
        ]
        assert shares[output].tolist() == [
            [oracle.posterior(*b).get(c, 0) for c in range(4)] for b in cast
        ]


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_blocks_and_threads_change_nothing(rng, method, algorithm):
    X, queries = rng.integers(0, 30, (5000, 3)), rng.integers(0, 30, (20_000, 3))
    y = rng.integers(0, 5, len(X))
    model = cknn.KNeighborsClassifier(9, weights="distance", algorithm=algorithm, n_jobs=3).fit(
        X, y
    )
    whole = getattr(model, method)(queries)
    model.set_params(n_jobs=1)
    assert_array_equal(np.concatenate([*map(getattr(model, method), np.split(queries, 40))]), whole)


def test_with_all_ties_row_order_cannot_matter(rng):
    X, y, order = rng.integers(0, 4, (200, 2)), rng.integers(0, 3, 200), rng.permutation(200)
    model = cknn.KNeighborsClassifier(distance_ties="all")
    assert_array_equal(
        model.fit(X, y).predict_proba(X), model.fit(X[order], y[order]).predict_proba(X)
    )
    assert model.kneighbors(X)[1].shape == (200, 5)


def test_with_nearest_wins_class_names_cannot_matter(rng):
    X, y = rng.random((200, 2)), rng.integers(0, 4, 200)
    model = cknn.KNeighborsClassifier(4, vote_ties="nearest")
    assert_array_equal(model.fit(X, y).predict(None), -model.fit(X, -y).predict(None))


def test_balanced_classes_have_equal_totals():
    model = cknn.KNeighborsClassifier(4, class_weight="balanced").fit([[0]] * 4, [0, 0, 0, 1])
    assert model.predict_proba([[0]]).tolist() == [[0.5, 0.5]]


def test_a_misspelt_class_in_class_weight_is_refused():
    with pytest.raises(ValueError, match="class_weight names 'cta'"):
        cknn.KNeighborsClassifier(class_weight={"cta": 2}).fit([[0], [1]], ["cat", "dog"])


def test_an_exact_match_of_weight_zero_abstains():
    model = cknn.KNeighborsRegressor(2, weights="distance", verify=True)
    assert model.fit([[0], [1]], [5, 7], row_weight=[0, 1]).predict([[0]]).tolist() == [7]


def test_a_weights_function_sees_the_whole_batch_once(rng):
    seen = []
    model = cknn.KNeighborsClassifier(weights=lambda d: seen.append(d) or np.ones_like(d), n_jobs=2)
    X = rng.random((30_000, 2))
    model.fit(X, X[:, 0] > 0.5).predict(X)
    assert_array_equal(seen, [model.kneighbors(X)[0]])


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (lambda d: 2 - d, "gave -1.0 to a neighbour of query 1"),
        (lambda d: d * np.nan, "gave nan"),
        (lambda d: d[:, :1], "one weight for each distance"),
        (lambda d: np.full_like(d, 1e308), "overflows"),
    ],
)
def test_unusable_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        cknn.KNeighborsClassifier(2, weights=weights).fit([[0], [1]], [0, 1]).predict([[0], [3]])


@pytest.mark.parametrize(
    ("labels", "outlier_label", "expected"),
    [
        (["a", "b", "b"], "unknown", ["a", "unknown"]),
        (["a", "b", "b"], "most_frequent", ["a", "b"]),
        (np.array([1, 2, 2], np.uint8), -1, [1, -1]),
        ([[1, 5], [2, 6], [2, 6]], [0, 9], [[1, 5], [0, 9]]),
    ],
)
@pytest.mark.filterwarnings("ignore:Outlier label")
def test_outlier_label(labels, outlier_label, expected):
    model = cknn.RadiusNeighborsClassifier(outlier_label=outlier_label).fit([[0], [4], [5]], labels)
    assert model.predict([[0], [99]]).tolist() == expected


def test_queries_without_neighbours():
    X, y, queries = [[0], [4]], [1, 2], [[0], [99]]
    with pytest.raises(ValueError, match=r"queries \[1\].*outlier_label"):
        cknn.RadiusNeighborsClassifier().fit(X, y).predict(queries)
    with pytest.warns(UserWarning, match=r"queries \[1\]: predicting NaN"):
        assert_array_equal(cknn.RadiusNeighborsRegressor().fit(X, y).predict(queries), [1, np.nan])
    model = cknn.RadiusNeighborsClassifier(outlier_label=2)
    assert model.fit(X, y).predict_proba(queries).tolist() == [[1, 0], [0, 1]]
    with pytest.warns(UserWarning, match="not in training classes"):
        assert not model.set_params(outlier_label=7).fit(X, y).predict_proba(queries)[1].any()
    for label in ("none", 0.5, [1, 2]):
        with pytest.raises(ValueError, match="outlier_label must be"):
            model.set_params(outlier_label=label).fit(X, y)


def stored(graph):
    return [list(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in graph]


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("include_self", [False, True, "auto"])
def test_graphs_equal_the_oracles(rng, mode, include_self):
    X = rng.integers(0, 4, (40, 2)) * 1.0
    includes = mode == "connectivity" if include_self == "auto" else include_self
    ranked = rankings(X, X if includes else None)
    for function, select, size in [
        (cknn.kneighbors_graph, oracle.nearest, 4),
        (cknn.radius_neighbors_graph, oracle.within, 1.0),
    ]:
        expected = [list(oracle.graph_row(select(r, size), mode).items()) for r in ranked]
        for source in (X, cknn.NearestNeighbors().fit(X)):
            assert stored(function(source, size, mode=mode, include_self=include_self)) == expected


@pytest.mark.parametrize("share", [0.08, 0.6])
@pytest.mark.parametrize("skips_self", [False, True])
def test_masks_and_a_radius_for_each_query(rng, share, skips_self):
    X, mask, radii = (
        rng.integers(0, 6, (150, 2)) * 1.0,
        rng.random(150) < share,
        rng.random(150) * 3,
    )
    queries = None if skips_self else X + 0.5
    ranked = [oracle.without(r, set(np.flatnonzero(~mask))) for r in rankings(X, queries)]
    model = cknn.NearestNeighbors(verify=True).fit(X)

    def pairs(result):
        return [list(zip(*parts, strict=True)) for parts in zip(*result, strict=True)]

    assert pairs(model.kneighbors(queries, 3, mask=mask)) == [r[:3] for r in ranked]
    within = list(map(oracle.within, ranked, radii))
    assert pairs(model.radius_neighbors(queries, radii, mask=mask)) == within
    with pytest.raises(ValueError, match=f"more than the {mask.sum() - skips_self} rows"):
        model.kneighbors(queries, mask.sum() - skips_self + 1, mask=mask)


def test_a_weights_function_is_told_that_it_gets_an_array_for_each_query():
    model = cknn.KNeighborsRegressor(1, distance_ties="all").fit([[0], [2]], [10, 20])
    with pytest.raises(TypeError, match="an array for each query"):
        model.set_params(weights=lambda distances: np.exp(-distances)).predict([[1]])
    with pytest.raises(ValueError, match="one weight for each distance"):
        model.set_params(weights=lambda distances: 1.0).predict([[1]])
    model.set_params(weights=lambda distances: [np.exp(-d) for d in distances])
    assert model.predict([[1]]) == pytest.approx([15])
