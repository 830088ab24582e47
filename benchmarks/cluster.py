"""What does Dask cost? `python -m benchmarks.cluster` times one long job on the same cores: in one
process, and then on a local cluster with a worker for each core.

Each reads its rows from the same files inside the time. Starting the cluster is not counted.
"""

import argparse
import tempfile
import time
from pathlib import Path

import dask
import dask.array as da
import numpy as np
from dask.distributed import Client

import cknn

from .machine import CORES

GOAL = 1.3
LEAST_SECONDS = 20
N_COLUMNS, N_CLASSES, K = 128, 10, 10


def generate(folder, n_rows, n_queries):
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((N_CLASSES, N_COLUMNS), np.float32) / 4
    for name, count in (("queries", n_queries), ("X", n_rows)):
        y = rng.integers(0, N_CLASSES, count)
        np.save(folder / name, centres[y] + rng.standard_normal((count, N_COLUMNS), np.float32))
    np.save(folder / "y", y)


def read(path, first=0, last=None):
    return np.array(np.load(path, mmap_mode="r")[first:last])


def read_lazily(path, rows_each):
    mapped = np.load(path, mmap_mode="r")
    spans = [(first, first + rows_each) for first in range(0, len(mapped), rows_each)]
    return da.concatenate(
        [
            da.from_delayed(dask.delayed(read)(path, a, b), mapped[a:b].shape, mapped.dtype)
            for a, b in spans
        ]
    )


def in_one_process(folder):
    model = cknn.KNeighborsClassifier(K).fit(read(folder / "X.npy"), read(folder / "y.npy"))
    return model.predict(read(folder / "queries.npy"))


def on_the_cluster(folder, shard_rows, block_rows):
    X, y = (read_lazily(folder / name, shard_rows) for name in ("X.npy", "y.npy"))
    model = cknn.dask.KNeighborsClassifier(K).fit(X, y)
    return model.predict(read_lazily(folder / "queries.npy", block_rows)).compute()


def timed(job, *arguments):
    start = time.perf_counter()
    return job(*arguments), time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--queries", type=int, default=100_000 * CORES)
    parser.add_argument("--block", type=int, default=10_000, help="queries in a block")
    parser.add_argument("--shards", type=int, nargs="+", default=[CORES, 1])
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        generate(folder, options.rows, options.queries)
        print(f"{options.queries:,} queries, {options.rows:,} x {N_COLUMNS} float32, K = {K}")
        expected, alone = timed(in_one_process, folder)
        print(f"one process, {CORES} threads: {alone:.1f} s", flush=True)
        if alone < LEAST_SECONDS:
            print(f"The goal is for jobs of {LEAST_SECONDS} s or more: raise --queries.")
        for n_shards in options.shards:
            with Client(
                n_workers=CORES,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            ):
                shard_rows = -(-options.rows // n_shards)
                labels, seconds = timed(on_the_cluster, folder, shard_rows, options.block)
            if not np.array_equal(labels, expected):
                raise SystemExit("The cluster's labels differ from the single process's.")
            print(
                f"{CORES} workers, {n_shards} shards: {seconds:.1f} s, "
                f"{seconds / alone:.2f}x (goal: at most {GOAL}x)",
                flush=True,
            )


if __name__ == "__main__":
    main()
