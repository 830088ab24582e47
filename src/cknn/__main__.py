"""`python -m cknn`: describe this installation, and check every usable build of the kernels."""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np

from cknn import __version__, oracle
from cknn._core import ISA, USABLE_ISAS
from cknn._search import SPARSE_METRICS, TREE_METRICS, Index, Metric, Request, Rows, thread_count

# Between them, these reach each kind of byte code, and the maths library.
METRICS = [
    *[Metric(name, {}) for name in ("euclidean", "manhattan", "chebyshev", "cosine", "hamming")],
    Metric("minkowski", {"p": 3.0}),
    Metric("nan_euclidean", {}),
]
N_ROWS, N_COLUMNS, N_QUERIES, K = 300, 7, 9, 5


def indexes(rows: Rows, metric: Metric) -> Iterator[Index]:
    """One for each engine that serves the metric."""
    index = partial(Index, metric=metric, n_threads=thread_count(None))
    yield index(rows, lazy=True)  # so few queries repay no build
    yield index(rows, algorithm="brute")
    if metric.name in TREE_METRICS:
        yield index(rows, algorithm="kd_tree")
    if metric.name in SPARSE_METRICS and find_spec("scipy"):
        from scipy.sparse import csr_matrix

        yield index(csr_matrix(rows))


def check_this_build() -> None:
    """Name the engines that gave the oracle's answers, or exit at the first that does not."""
    values = np.random.default_rng(0).normal(8, 3, (N_QUERIES + N_ROWS, N_COLUMNS)).clip(0)
    engines = set()
    for dtype in ("float64", "float32", "uint8"):
        queries, rows = np.split(values.astype(dtype), [N_QUERIES])
        plain_queries, plain_rows = queries.astype(float).tolist(), rows.astype(float).tolist()
        for metric in METRICS:
            distance = partial(getattr(oracle, metric.name), **metric.options)
            ranked = (oracle.rank(query, plain_rows, distance) for query in plain_queries)
            expected = [neighbor for each in ranked for neighbor in oracle.nearest(each, K)]
            for index in indexes(rows, metric):
                found = index.collect(queries, Request(K), n_threads=thread_count(None))
                pairs = list(zip(found.distances.tolist(), found.indices.tolist(), strict=True))
                if pairs != expected:
                    sys.exit(f"the {index.engine} engine is wrong for {metric.name} on {dtype}")
                engines.add(index.engine)
    print(f"equals the oracle ({', '.join(sorted(engines))})")


def main() -> int:
    print(f"cknn {__version__}\ninstruction set: {ISA}\nthreads: {thread_count(None)}")
    has_failed = False
    for isa in USABLE_ISAS:  # a process takes its build at import, so each needs its own
        child = subprocess.run(
            [sys.executable, "-c", "import cknn.__main__ as main; main.check_this_build()"],
            env={**os.environ, "CKNN_ISA": isa},
            capture_output=True,
            text=True,
        )
        failure = f"FAILED with status {child.returncode}: {child.stderr}"
        print(f"{isa}: {failure if child.returncode else child.stdout}".strip(), flush=True)
        has_failed |= child.returncode != 0
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
