"""`python -m cknn`: describe this installation, and check every usable build of the kernels."""

import os
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import product

import numpy as np

from cknn import __version__, oracle
from cknn._core import ISA, USABLE_ISAS, kernels
from cknn._cpus import thread_count
from cknn._data.rows import Rows, SparseRows
from cknn._engines.base import Engine, Space
from cknn._engines.few_rows import FewRowsEngine
from cknn._engines.kd_tree import KdTreeEngine
from cknn._engines.projected_scan import ProjectedEngine
from cknn._engines.projection import projection_on
from cknn._engines.quantized_scan import ScanEngine
from cknn._index.planner import first_engine
from cknn._input.tables import read
from cknn._metrics.base import CompiledMetric
from cknn._metrics.registry import MetricChoice, make_metric
from cknn._types import Block, Request, SearchOptions

# Between them, these reach each quantiser, each kind of filter, and the maths library.
METRICS = ["euclidean", "manhattan", "chebyshev", "cosine", "hamming", "minkowski", "nan_euclidean"]
METRICS += ["gower", "mixed", "dtw"]
N_ROWS, N_COLUMNS, N_QUERIES, K, P = 300, 7, 9, 5, 3.0


def engines(rows: Rows, metric: CompiledMetric) -> Iterator[Engine]:
    """Each that can search these rows, or a sparse copy, whatever the planner would choose."""
    spaces = [Space(rows, metric)]
    if metric.supports_sparse and find_spec("scipy"):
        from scipy.sparse import csr_array

        spaces.append(Space(SparseRows(csr_array(rows.to_dense())), metric))
    chosen, space = [first_engine(each)(each) for each in spaces], spaces[0]
    if not chosen[0].is_specialist:
        chosen += [ScanEngine(space), *[KdTreeEngine(space)] * metric.supports_tree]
        chosen += [FewRowsEngine(space)] * FewRowsEngine.serves(space, "nearest")
    for engine in chosen:
        engine.build(rows, 0, 1)
        yield engine
    if not chosen[0].is_specialist and space.kernel.has_l2_codes:
        n_axes, projected = space.kernel.n_axes, ProjectedEngine(space)
        projection = projection_on(np.eye(3, n_axes), np.zeros(n_axes), 1, space.kernel)
        assert projection is not None
        projected.build_on(projection, 1)
        yield projected


def check_this_build() -> None:
    """Name the engines that gave the oracle's answers, or exit at the first that does not."""
    values = np.random.default_rng(0).normal(8, 3, (N_QUERIES + N_ROWS, N_COLUMNS)).clip(0)
    names = set()
    for dtype in ("float64", "float32", "uint8", "bool"):
        table = values > 8 if dtype == "bool" else values.astype(dtype)
        parts = np.split(table, [N_QUERIES])
        for name in METRICS:
            queries, rows = (read(part, "X", MetricChoice(name).manner).rows for part in parts)
            metric = make_metric(name, P, None, rows)
            assert isinstance(metric, CompiledMetric)
            distance, plain_rows = metric.oracle_distance(), metric.oracle_rows(parts[1])
            ranked = [oracle.rank(q, plain_rows, distance) for q in metric.oracle_rows(parts[0])]
            radii = np.array([each[K][0] for each in ranked])
            cases = [
                (Request(K), [oracle.nearest(each, K) for each in ranked]),
                (Request(radius=radii), [*map(oracle.within, ranked, radii)]),
            ]
            for engine, (request, expected) in product(engines(rows, metric), cases):
                blocks: list[Block] = []
                engine.search(queries, request, blocks.append, SearchOptions())
                if [*map(kernels.join(blocks, N_QUERIES).listed, range(N_QUERIES))] != expected:
                    sys.exit(f"the {engine.name} engine is wrong for {name} on {dtype}")
                names.add(engine.name)
    print(f"equals the oracle ({', '.join(sorted(names))})")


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
