"""A batch job three ways: on files larger than memory, from a stored model, and on a cluster.

The rows are generated, and few enough that this runs in seconds.
"""

import tempfile
from pathlib import Path

import dask.array as da
import joblib
import numpy as np
from dask.distributed import Client

import cknn


def generate(folder):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(10, 32))
    labels = rng.integers(0, len(centres), 25_000)
    rows = rng.normal(centres[labels]).astype(np.float32)
    np.save(folder / "X.npy", rows[:20_000])
    np.save(folder / "y.npy", labels[:20_000])
    np.save(folder / "queries.npy", rows[20_000:])


def main(folder):
    X = np.load(folder / "X.npy", mmap_mode="r")
    y = np.load(folder / "y.npy")
    queries = np.load(folder / "queries.npy", mmap_mode="r")

    model = cknn.KNeighborsClassifier(copy_X=False, progress=True).fit(X, y)
    labels = model.predict(queries)

    print(f"labelled {len(labels):,} queries from mapped files")

    joblib.dump(model, folder / "model.joblib")
    stored = joblib.load(folder / "model.joblib", mmap_mode="r")

    print("the stored model agrees:", np.array_equal(stored.predict(queries), labels))

    local_only = {"dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=local_only):
        on_cluster = sharded(X, y, queries)

    print("the cluster agrees:", np.array_equal(on_cluster, labels))


def sharded(X, y, queries):
    X = da.from_array(X, chunks=(10_000, -1))  # two shards
    queries = da.from_array(queries, chunks=(1_000, -1))

    model = cknn.dask.KNeighborsClassifier().fit(X, y)
    lazy_labels = model.predict(queries)
    return lazy_labels.compute()


if __name__ == "__main__":  # Dask's worker processes import this file
    with tempfile.TemporaryDirectory() as name:
        generate(Path(name))
        main(Path(name))
