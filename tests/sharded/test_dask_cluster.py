"""cknn.dask on a real cluster of two worker processes, on the loopback interface."""

import os
import pickle
import signal
import tracemalloc
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import cknn

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

SHARDS = (9000, 0, 3, 2996, 1)  # uneven, empty, and smaller than K
rng = np.random.default_rng(8)
X = rng.integers(0, 3, (sum(SHARDS), 9)).astype(np.float32)
QUERIES = rng.integers(0, 3, (900, 9))
Y = rng.integers(0, 4, len(X))


def cut(array, sizes):
    return da.from_array(array, chunks=(sizes, *array.shape[1:]))


@pytest.fixture(scope="module")
def cluster():
    with (
        mock.patch.dict(os.environ),  # Dask sets variables for its workers in this process
        # On so slow a network, no hiccup of a busy machine is worth moving a shard for.
        dask.config.set({"distributed.scheduler.bandwidth": "100 kB"}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
    ):
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


def test_answers_equal_one_machine_s(client):
    for name, y, params in [
        ("KNeighborsClassifier", Y.astype(str), {"class_weight": "balanced", "verify": 2}),
        ("KNeighborsRegressor", Y / 7, {"weights": lambda d: 1 / (1 + d), "distance_ties": "all"}),
        ("NearestNeighbors", Y, {"metric": "seuclidean"}),
    ]:
        plain = getattr(cknn, name)(**params).fit(X, y)
        sharded = getattr(cknn.dask, name)(**params).fit(cut(X, SHARDS), cut(y, 5000))
        queries = cut(QUERIES, (1, 0, 599, 300))
        for method in ("kneighbors", "predict", "predict_proba"):
            if hasattr(plain, method):
                (result,) = dask.compute(getattr(sharded, method)(queries))
                np.testing.assert_equal(result, getattr(plain, method)(QUERIES))


def test_an_error_on_a_worker_names_the_row(client):
    rows = X.copy()
    rows[9002, 4] = np.nan
    with pytest.raises(ValueError, match="row 9002 of X, column 4"):
        cknn.dask.NearestNeighbors().fit(cut(rows, SHARDS))
    lazy = cknn.dask.NearestNeighbors().fit(X[:50]).kneighbors(cut(rows, SHARDS))[0]
    with pytest.raises(ValueError, match="row 9002 of the queries, column 4"):
        lazy.compute()


def note_builds(folder):
    from cknn._engines.quantized_scan import ScanEngine

    def noting(engine, *arguments, build=ScanEngine.build):
        with Path(folder, str(os.getpid())).open("a") as notes:
            print(engine.space.n_rows, file=notes)
        return build(engine, *arguments)

    ScanEngine.build = noting


def test_each_shard_is_indexed_once(client, tmp_path):
    client.run(note_builds, str(tmp_path))
    sizes = (40_000, 50_000)
    rows = da.random.default_rng(0).random((sum(sizes), 64), chunks=(sizes, 64))
    model = cknn.dask.NearestNeighbors().fit(rows)
    for seed in (1, 2):
        queries = da.random.default_rng(seed).random((120, 64), chunks=(20, 64))
        assert model.kneighbors(queries)[1].compute().shape == (120, 5)
    builds = [int(size) for notes in tmp_path.iterdir() for size in notes.read_text().split()]
    assert sorted(builds) == list(sizes)
    reported = [n for key, n in client.nbytes(summary=False).items() if "cknn-shard" in str(key)]
    assert len(reported) == 2
    assert min(reported) > sizes[0] * 64 * 8


@pytest.mark.parametrize(
    ("n_columns", "dtype"),
    [(3, "f8"), (3, "f4"), (16, "f8"), (128, "f4"), (128, "u1"), (99, "csr")],
)
def test_a_shard_reports_its_size(n_columns, dtype):
    from dask.sizeof import sizeof

    rows = 200 * np.random.default_rng(0).random((40_000, n_columns))
    if dtype == "csr":
        rows = pytest.importorskip("scipy.sparse").csr_matrix(rows * (rows > 150))
    else:
        rows = rows.astype(dtype)
    model, y = cknn.dask.KNeighborsRegressor(), np.zeros(rows.shape[0])
    with dask.config.set(scheduler="synchronous"):
        model.fit(rows[:9], y[:9])  # so that imports are not counted
        tracemalloc.start()
        model.fit(rows, y)
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        shard = model._fitted.index.handles[0].compute()
    assert sizeof(shard) == pytest.approx(held, rel=0.25)
    assert len(pickle.dumps(shard)) < len(pickle.dumps((rows, y))) + 2000


def test_an_answer_is_aligned_on_arrival():
    from cknn._types import Neighbors
    from cknn.dask._results import PartialResult

    found = Neighbors(np.array([0, 2]), np.array([0.5, 1.5]), np.array([7, 3]))
    sent, frames = PartialResult(found, [np.ones(2)], [0]), []
    header = pickle.dumps(sent, protocol=5, buffer_callback=frames.append)
    shifted = [memoryview(bytearray(1) + frame.raw())[1:] for frame in frames]
    received = pickle.loads(header, buffers=shifted)
    np.testing.assert_equal(received, sent)
    assert len(frames) == 4
    assert all(array.flags.aligned for array in (*received.found, *received.targets))


def die_once(flag, block, block_id=None):
    if block_id[0] == 5 and not flag.exists():
        flag.touch()
        os.kill(os.getpid(), signal.SIGTERM)
    return block


def test_a_worker_is_lost_mid_job(client, tmp_path):
    model = cknn.dask.KNeighborsClassifier().fit(cut(X, 3000), cut(Y, 3000))
    holders = client.who_has(distributed.futures_of(list(model._fitted.index.handles)))
    assert len({worker for workers in holders.values() for worker in workers}) == 2
    before = set(client.run(os.getpid).values())
    queries = cut(QUERIES, 100).map_blocks(partial(die_once, tmp_path / "died"), meta=QUERIES[:0])
    result = model.predict_proba(queries).compute()
    assert len(before - set(client.run(os.getpid).values())) == 1
    assert np.array_equal(result, cknn.KNeighborsClassifier().fit(X, Y).predict_proba(QUERIES))


def test_the_advice_on_progress(client, capsys):
    with pytest.raises(ValueError, match=r"dask.distributed.progress\(result.persist\(\)\)"):
        cknn.dask.KNeighborsClassifier(progress=True).fit(X, Y)
    result = cknn.dask.KNeighborsClassifier().fit(X, Y).predict(QUERIES)
    distributed.progress(result.persist())
    assert "100%" in capsys.readouterr().out
    assert np.array_equal(result.compute(), cknn.knn(QUERIES, X, Y, 5))


@pytest.mark.parametrize("method", [None, "p2p"])
def test_a_frame_shuffled_between_workers(client, method):
    pd, dd = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    table = pd.DataFrame({"a": np.arange(len(Y)), "key": X[:, 0], "y": Y})
    frame = dd.from_pandas(table, 6).set_index("key", shuffle_method=method)
    model = cknn.dask.KNeighborsClassifier(1).fit(frame[["a"]], frame["y"])
    assert model.score(frame[["a"]], frame["y"]) == 1
    with pytest.raises(ValueError, match="cannot be paired"):
        model.fit(frame[["a"]].values, frame["y"].values)
    with pytest.raises(ValueError, match="could not be matched"):
        model.predict(frame[["a"]])
    frame = frame.persist()
    assert np.array_equal(model.predict(frame[["a"]]).compute(), frame["y"].compute())
    model.fit(frame[["a"]].values, frame["y"].values)
    assert model.score(table[["a"]].to_numpy(), Y) == 1
