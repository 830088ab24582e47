"""`python -m cknn`: describe this installation, and check every usable build of the kernels."""

import os
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec

import numpy as np

from cknn import __version__, oracle
from cknn._core import ISA, USABLE_ISAS
from cknn._cpus import thread_count
from cknn._index.results import join
from cknn._index.segment import Segment
from cknn._metrics.base import CompiledMetric
from cknn._metrics.registry import make_metric
from cknn._types import Block, Request, Rows, SearchOptions

# Between them, these reach each quantiser, each engine, and the maths library.
METRICS = ["euclidean", "manhattan", "chebyshev", "cosine", "hamming", "minkowski", "nan_euclidean"]
METRICS += ["dtw"]
N_ROWS, N_COLUMNS, N_QUERIES, K, P = 300, 7, 9, 5, 3.0


def segments(rows: Rows, metric: CompiledMetric) -> Iterator[Segment]:
    """One for each engine that serves the metric."""
    yield Segment(rows, metric, lazy=True)  # so few queries repay no index
    yield Segment(rows, metric, "brute")
    if metric.supports_tree:
        yield Segment(rows, metric, "kd_tree")
    if metric.supports_sparse and find_spec("scipy"):
        from scipy.sparse import csr_array

        yield Segment(csr_array(rows), metric)


def check_this_build() -> None:
    """Name the engines that gave the oracle's answers, or exit at the first that does not."""
    values = np.random.default_rng(0).normal(8, 3, (N_QUERIES + N_ROWS, N_COLUMNS)).clip(0)
    engines = set()
    for dtype in ("float64", "float32", "uint8", "bool"):
        table = values > 8 if dtype == "bool" else values.astype(dtype)
        queries, rows = np.split(table, [N_QUERIES])
        plain_queries, plain_rows = queries.astype(float).tolist(), rows.astype(float).tolist()
        for name in METRICS:
            metric = make_metric(name, P, None, rows)
            assert isinstance(metric, CompiledMetric)
            distance = metric.oracle_distance()
            ranked = (oracle.rank(query, plain_rows, distance) for query in plain_queries)
            expected = [oracle.nearest(each, K) for each in ranked]
            for segment in segments(rows, metric):
                blocks: list[Block] = []
                segment.search(queries, Request(K), blocks.append, SearchOptions())
                found = join(blocks, N_QUERIES)
                if [*map(found.listed, range(N_QUERIES))] != expected:
                    sys.exit(f"the {segment.engine} engine is wrong for {name} on {dtype}")
                engines.add(segment.engine)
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
