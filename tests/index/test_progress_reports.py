from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cknn

JOBS = {
    "knn": lambda X, y, **p: cknn.knn(X, X, y, 5, **p),
    "predict": lambda X, y, **p: cknn.KNeighborsRegressor(**p).fit(X, y).predict(None),
    "kneighbors": lambda X, y, **p: cknn.NearestNeighbors(**p).fit(X).kneighbors(X),
    "graph": lambda X, y, **p: cknn.radius_neighbors_graph(X, 0.01, **p),
    "leave one out": lambda X, y, **p: cknn.KNeighborsClassifierCV([9], **p).fit(X, y),
    "folds": lambda X, y, **p: cknn.KNeighborsClassifierCV([9], cv=3, **p).fit(X, y),
}


@pytest.fixture
def data(rng):
    return rng.random((30_000, 2)), rng.integers(0, 3, 30_000)


@pytest.mark.parametrize("job", JOBS)
def test_progress(data, job, capsys):
    calls = []
    JOBS[job](*data, progress=lambda done, total: calls.append((done, total)))
    assert calls == sorted(calls)
    assert calls[-1] == (30_000, 30_000)
    JOBS[job](*data)
    assert capsys.readouterr() == ("", "")
    JOBS[job](*data, progress=True)
    assert "30000/30000" in capsys.readouterr().err


def test_an_interrupted_search_leaves_the_model_usable(data):
    def interrupt(done, total):
        raise KeyboardInterrupt

    X, y = data
    model = cknn.KNeighborsClassifier(1, progress=interrupt).fit(X, y)
    with pytest.raises(KeyboardInterrupt):
        model.predict(X)
    assert (model.set_params(progress=False).predict(X) == y).all()


def test_one_model_serves_many_threads(data):
    X, y = data
    model = cknn.KNeighborsClassifier(1).fit(X, y)
    with ThreadPoolExecutor(8) as pool:
        assert (np.concatenate([*pool.map(model.predict, np.split(X, 60))]) == y).all()


@pytest.mark.parametrize("n_copies", [1, 3])
def test_groups_that_are_found_in_rounds_report_one_count(rng, n_copies, capsys):
    X, calls = np.tile(rng.random((6000 // n_copies, 2)), (n_copies, 1)), []
    model = cknn.NearestNeighbors(progress=lambda *call: calls.append(call), n_jobs=1).fit(X)
    assert not model.duplicate_groups(0.5).any()
    assert calls == sorted(calls)
    assert {total for _, total in calls} == {6000}
    assert calls[-2] < calls[-1] == (6000, 6000)
    model.set_params(progress=True).duplicate_groups(0.5)
    assert capsys.readouterr().err.count("\n") == 1
