"""After any sequence of updates, a model answers as the oracle does, and as a fresh fit does."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

import cknn
from cknn import oracle
from cknn._index import planner, segments

METRICS = ["euclidean", "manhattan", "chebyshev", "cosine", "hamming", "jaccard", "seuclidean"]


class UpdatedModel:
    """A model with random settings, beside plain lists of every row that it was ever given."""

    def __init__(self, rng):
        self.rng, self.metric = rng, rng.choice(METRICS)
        self.n_columns, self.has_ties = rng.choice([2, 3, 9]), rng.random() < 0.6
        self.is_sparse = self.metric != "seuclidean" and rng.random() < 0.2
        self.is_classifier, self.n_outputs = rng.random() < 0.7, rng.choice([1, 1, 2])
        settings = {"weights": str(rng.choice(["uniform", "distance"])), "metric": str(self.metric)}
        settings["distance_ties"] = str(rng.choice(["first", "all"]))
        if self.is_classifier:
            self.model = cknn.KNeighborsClassifier(3, **settings)
            self.model.class_weight = rng.choice([None, "balanced"])
        else:
            self.model = cknn.KNeighborsRegressor(3, **settings)
        self.X, self.y = np.empty((0, self.n_columns)), np.empty((0, self.n_outputs), int)
        self.weights, self.remaining = np.empty(0), np.empty(0, int)
        self.add(rng.choice([12, 150]))

    def rows(self, count):
        if self.has_ties:
            rows = self.rng.integers(0, 3, (count, self.n_columns))
            return rows.astype(self.rng.choice(["u1", "i8", "f4", "f8"]))
        return self.rng.normal(size=(count, self.n_columns)).astype(self.rng.choice(["f4", "f8"]))

    def held(self, X):
        return sparse.csr_matrix(X) if self.is_sparse else X

    def labels(self, y):
        return y[:, 0] if self.n_outputs == 1 else y

    def add(self, count):
        X, y = self.rows(count), self.rng.geometric(0.4, (count, self.n_outputs)) * 7 % 11
        weights = self.rng.random(count) + 0.1 if self.rng.random() < 0.2 else None
        self.model.partial_fit(self.held(X), self.labels(y), row_weight=weights)
        self.remaining = np.append(self.remaining, len(self.X) + np.arange(count))
        self.X, self.y = np.vstack([self.X, X]), np.vstack([self.y, y])
        self.weights = np.append(self.weights, np.ones(count) if weights is None else weights)

    def remove(self, rows):
        if len(self.remaining) - len(rows) >= 8:
            self.model.remove(rows)
            self.remaining = np.setdiff1d(self.remaining, rows)

    def step(self):
        rng, chance = self.rng, self.rng.random()
        if chance < 0.55:
            self.add(rng.choice([1, 1, 1, 2, 5, 40]))
        elif chance < 0.85:
            self.remove(rng.permutation(self.remaining)[: rng.choice([1, 1, 3, 30])])
        elif chance < 0.95:  # a whole class
            labels = self.y[self.remaining, 0]
            self.remove(self.remaining[labels == rng.choice(labels)])
        else:
            self.model = pickle.loads(pickle.dumps(self.model))

    def check_against_oracle(self, queries):
        rng, model = self.rng, self.model
        options = {name: value.tolist() for name, value in model.effective_metric_params_.items()}
        distance = lambda a, b: getattr(oracle, self.metric)(a, b, **options)  # noqa: E731
        mask = rng.random(len(self.X)) < rng.choice([0.1, 0.9]) if rng.random() < 0.4 else None
        allowed = {n for n in self.remaining.tolist() if mask is None or mask[n]}
        k = min(rng.choice([1, 4, 30]), len(allowed))
        if k:
            distances, numbers = model.kneighbors(queries, k, mask=mask)
            left_out = set(range(len(self.X))) - allowed
            for i, query in enumerate(queries[:2].astype(float).tolist()):
                ranked = oracle.without(oracle.rank(query, self.X.tolist(), distance), left_out)
                assert list(zip(distances[i], numbers[i], strict=True)) == ranked[:k]

    def check_against_fresh_fit(self, queries):
        model, kept = self.model, self.remaining
        fresh = clone(model)
        fresh.fit(self.held(self.X[kept]), self.labels(self.y[kept]), row_weight=self.weights[kept])
        assert_array_equal(model.row_numbers_, kept)
        assert model.n_samples_fit_ == len(kept)
        assert_array_equal(model.predict(queries), fresh.predict(queries))
        if self.is_classifier:
            np.testing.assert_equal(model.classes_, fresh.classes_)
            np.testing.assert_equal(model.predict_proba(queries), fresh.predict_proba(queries))
        graph, expected = (m.kneighbors_graph(queries, mode="distance") for m in (model, fresh))
        assert graph.shape == (expected.shape[0], len(self.X))
        assert_array_equal(graph.indices, kept[expected.indices])
        assert_array_equal(graph.data, expected.data)


@pytest.fixture
def many_segments(monkeypatch):
    """Small tables behave as large ones do, and nothing depends on the clock."""
    monkeypatch.setattr(planner, "SMALL_TABLE", 64)
    monkeypatch.setattr(segments, "BUFFER_VALUES", 8)
    monkeypatch.setattr(segments, "GROWTH", 2)
    monkeypatch.setattr(planner, "PATIENCE", np.inf)


@pytest.mark.parametrize("seed", range(40))
def test_a_random_sequence_of_updates(many_segments, seed):
    warnings.simplefilter("ignore", UserWarning)  # of ties and copies, which are meant
    subject = UpdatedModel(np.random.default_rng(seed))
    for _ in range(25):
        subject.step()
        queries = subject.rows(subject.rng.choice([1, 3, 70]))
        subject.check_against_oracle(queries)
        subject.check_against_fresh_fit(None if subject.rng.random() < 0.1 else queries)


@pytest.mark.parametrize("n_columns", [2, 20])
@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree"])
def test_large_batches_on_several_threads(rng, monkeypatch, n_columns, algorithm):
    monkeypatch.setattr(planner, "PATIENCE", np.inf)
    X, queries = (rng.integers(0, 40, (n, n_columns)).astype("f4") for n in (46_000, 3000))
    reports = []
    model = cknn.NearestNeighbors(algorithm=algorithm, n_jobs=2, verify=1).fit(X[:41_000])
    model.partial_fit(X[41_000:45_900]).partial_fit(X[45_900:])
    model.remove(np.flatnonzero(X[:, 0] < 4))  # whole subtrees
    kept = model.row_numbers_
    fresh = cknn.NearestNeighbors().fit(X[kept])
    distances, numbers = fresh.kneighbors(queries)
    np.testing.assert_equal(model.kneighbors(queries), (distances, kept[numbers]))

    model.set_params(verify="auto", progress=lambda *report: reports.append(report))
    found, expected = (m.radius_neighbors(queries, distances[:, 2]) for m in (model, fresh))
    assert_array_equal(np.concatenate(found[0]), np.concatenate(expected[0]))
    assert_array_equal(np.concatenate(found[1]), kept[np.concatenate(expected[1])])
    assert reports[-1] == (3000, 3000)


def taxicab(a, b):
    return abs(a - b).sum()


@pytest.mark.parametrize(
    ("metric", "params", "dtypes"),
    [
        ("inner_product", None, ["f4", "i8"]),
        ("dtw", {"window": 1}, ["f4", "f8"]),
        ("hamming", None, ["?"]),
        ("hamming", None, ["?", "u1"]),
        ("jaccard", None, ["?", "f8"]),
        ("jaccard", {"packed": True}, ["u2", "u1", "i8"]),
        ("hamming", {"packed": True}, ["u8", "i8"]),
        ("correlation", None, ["f4", "f8"]),
        ("mahalanobis", None, ["f8", "f2"]),
        ("nan_euclidean", {"missing_values": 0}, ["f8"]),
        ("gower", None, ["f8", "i4"]),
        ("mixed", None, ["f8", "i4"]),
        ("canberra", None, ["f8", "u1"]),
        (taxicab, None, ["f8", "u1"]),
    ],
)
def test_other_metrics_and_types(rng, many_segments, metric, params, dtypes):
    def rows(count, dtype):
        return (rng.integers(0, 4, (count, 6)) * (rng.random((count, 6)) < 0.8)).astype(dtype)

    X = rows(200, dtypes[0])
    model = cknn.NearestNeighbors(metric=metric, metric_params=params, verify=1).fit(X)
    fresh = clone(model)
    for step, count in enumerate([40, 10, 1, 1, 3, 60, 1, 1]):
        more, queries = rows(count, dtypes[step % len(dtypes)]), rows(9, dtypes[0])
        model.partial_fit(more).remove(rng.choice(model.row_numbers_, 6))
        X, kept = np.vstack([X, more]), model.row_numbers_
        model = pickle.loads(pickle.dumps(model)) if step == 5 else model
        fresh.fit(X[kept].astype(dtypes[0]) if params and "packed" in params else X[kept])
        distances, numbers = fresh.kneighbors(queries)
        np.testing.assert_equal(model.kneighbors(queries), (distances, kept[numbers]))
        found, expected = (m.radius_neighbors(queries, distances[:, -1]) for m in (model, fresh))
        assert_array_equal(np.concatenate(found[1]), kept[np.concatenate(expected[1])])


@pytest.mark.parametrize("n_columns", [2, 8])
def test_every_kind_of_search(rng, many_segments, n_columns):
    X, queries = (rng.normal(size=(n, n_columns)) for n in (900, 80))
    y, mask = rng.integers(0, 3, 900), rng.random(900) < 0.7
    radius = 0.2 if n_columns == 2 else 1.8

    def updated(model):
        model.fit(X[:700], y[:700]).remove(range(0, 700, 5))  # enough to be compacted
        model.partial_fit(X[700:880], y[700:880]).partial_fit(X[880:], y[880:])
        return model.remove(range(1, 900, 20))

    model = updated(cknn.NearestNeighbors(radius=radius))
    kept = model.row_numbers_
    fresh = clone(model).fit(X[kept])
    assert_array_equal(model.count_neighbors(queries), fresh.count_neighbors(queries))
    assert_array_equal(
        model.count_neighbors(queries, mask=mask), fresh.count_neighbors(queries, mask=mask[kept])
    )
    distances, numbers = fresh.kneighbors(queries, max_distance=radius)
    expected = distances, np.append(kept, len(X))[numbers]  # padding is the next number
    np.testing.assert_equal(model.kneighbors(queries, max_distance=radius), expected)
    assert_array_equal(updated(model).pairs(), kept[fresh.pairs()])
    assert_array_equal(updated(model).duplicate_groups(), kept[fresh.duplicate_groups()])

    model = updated(cknn.KNeighborsClassifier(weights=np.exp, class_weight="balanced"))
    votes = clone(model).fit(X[kept], y[kept]).explain(queries)
    np.testing.assert_equal(model.explain(queries), votes | {"row": kept[votes["row"]]})
