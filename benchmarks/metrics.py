"""Races for the metrics of embeddings, fingerprints and time series, and for a compiled one."""

import ctypes
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from multiprocessing import get_context

import numpy as np

import cknn

from .jobs import Job, archive, blobs, drawn, real
from .machine import CORES
from .peers import peer
from .races import Race, ours
from .reference import Truth
from .timing import Contender

NUMKONG_BATCH = 32
PR_SET_PDEATHSIG = 1


def on_all_cores(search, queries, step):
    """For peers that release the GIL. `search` gives the neighbours of some queries."""
    with ThreadPoolExecutor(CORES) as pool:
        parts = pool.map(search, (queries[at : at + step] for at in range(0, len(queries), step)))
        return None, np.concatenate(list(parts))


def race(job, goal, **rivals):
    truth = Truth(job)
    return Race(job, ours(truth), [peer(name, call, truth) for name, call in rivals.items()], goal)


# Inner product


def faiss_products(job):
    import faiss

    faiss.cvar.distance_compute_blas_threshold = 0
    job = job.astype("float32")

    def run():
        index = faiss.IndexFlatIP(job.X.shape[1])
        index.add(job.X)
        return index.search(job.queries, job.k)

    return run


def products(job, longest=1):
    """Each row's length is scaled by up to `longest`."""
    scales = longest ** np.random.default_rng(0).random((len(job.X), 1), "float32")
    job = replace(job.astype("float32"), metric="inner_product", k=10, task="search")
    return race(replace(job, X=job.X * scales), 3, Faiss=faiss_products)


# Packed bits


def faiss_binary(job):
    import faiss

    def run():
        index = faiss.IndexBinaryFlat(8 * job.X.shape[1])
        index.add(job.X)
        return index.search(job.queries, job.k)

    return run


def numkong_bits(job):
    import numkong

    measure = numkong.jaccards_packed if job.metric == "jaccard" else numkong.hammings_packed

    def search(packed, queries):
        return np.asarray(measure(queries, packed)).argpartition(job.k - 1)[:, : job.k].copy()

    return lambda: on_all_cores(
        partial(search, numkong.hammings_pack(job.X, dtype="uint1")), job.queries, NUMKONG_BATCH
    )


def packed(job, metric, goal):
    job = replace(job, metric=metric, options={"packed": True}, k=10, task="search")
    rivals = {"Faiss": faiss_binary} if metric == "hamming" else {}
    return race(job, goal, NumKong=numkong_bits, **rivals)


def morgan(folder):
    with archive(folder, "morgan") as arrays:
        return Job(arrays["X_train"], np.zeros(0), arrays["X_test"])


def codes(rows, bits, queries):
    return drawn(lambda rng, count: rng.integers(256, size=(count, bits // 8)), rows, queries, "u1")


# Time warping


def unpadded(array):
    """A table stays as it is. Series that have an axis of channels become a list."""
    if array.ndim == 2:
        return array
    listed = (series[~np.isnan(series[:, 0])] for series in array)
    return [series.ravel() if series.shape[1] == 1 else series for series in listed]


def dtaidistance_search(job):
    """It holds the GIL, so each core gets a process. Its window counts the step itself."""
    window, queries = job.options["window"], unpadded(job.queries)
    search = partial(
        dtaidistance_rows, unpadded(job.X), job.k, None if window is None else window + 1
    )
    if CORES == 1:
        return lambda: (None, np.array(search(queries)))
    pool, step = get_context("fork").Pool(CORES, end_with_parent), len(queries) // (4 * CORES) + 1
    parts = [queries[at : at + step] for at in range(0, len(queries), step)]
    return lambda: (None, np.vstack(pool.map(search, parts)))


def dtaidistance_rows(X, k, window, queries):
    """It has lower bounds only for one channel. On several, it abandons hopeless paths."""
    from dtaidistance.subsequence.dtw import subsequence_search

    searches = (  # each writes to its options
        subsequence_search(query, X, {"window": window}, use_lb=query.ndim == 1, use_c=True)
        for query in queries
    )
    return [[match.idx for match in search.kbest_matches(k)] for search in searches]


def end_with_parent():
    """A contender that is stopped must leave no worker to slow the next."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))


def wildboar_search(job):
    """Its window is a share of the length, and counts the step itself."""
    from wildboar.distance import argmin_distance
    from wildboar.utils import validation

    # Its check of the input passes scikit-learn a keyword that has since been removed.
    validation.sklearn_check_array = lambda array, **_: array
    window, length = job.options["window"], job.X.shape[1]
    params = {"r": 1.0 if window is None else (window + 1.5) / length}
    return lambda: (
        None,
        argmin_distance(
            job.queries, job.X, k=job.k, metric="dtw", metric_params=params, n_jobs=CORES
        ),
    )


def warping(job, share):
    window = share and int(share * job.X.shape[1])
    job = replace(job, metric="dtw", options={"window": window}, k=1, task="search")
    return race(job, 10, dtaidistance=dtaidistance_search, wildboar=wildboar_search)


def walks(rows, steps, queries):
    """Random walks, each standardised."""

    def draw(rng, count):
        series = rng.standard_normal((count, steps)).cumsum(axis=1)
        return (series - series.mean(axis=1, keepdims=True)) / series.std(axis=1, keepdims=True)

    return drawn(draw, rows, queries, "float64")


# A compiled metric


@cache
def compiled_manhattan():
    """The metric, and a loop that calls it by its address and keeps only the nearest row."""
    import numba
    from numba.types import CPointer, float64, intp

    @numba.cfunc(float64(CPointer(float64), CPointer(float64), intp))
    def manhattan(a, b, n):
        total = 0.0
        for i in range(n):
            total += abs(a[i] - b[i])
        return total

    @numba.njit(nogil=True)
    def plain_loop(function, X, queries):
        nearest = np.zeros((len(queries), 1), np.int64)
        for i in range(len(queries)):
            least = np.inf
            for j in range(len(X)):
                distance = function(queries[i].ctypes, X[j].ctypes, X.shape[1])
                if distance < least:
                    least, nearest[i, 0] = distance, j
        return nearest

    plain_loop(manhattan.ctypes, np.eye(2), np.eye(2))
    return manhattan, partial(plain_loop, manhattan.ctypes)


def own_function(rows, columns, queries):
    job = blobs(rows, columns, queries, "float64", metric="manhattan", k=1, task="search")
    truth, (manhattan, plain_loop) = Truth(job), compiled_manhattan()

    def search(job):
        model = cknn.NearestNeighbors(n_neighbors=1, metric=manhattan).fit(job.X)
        return model, model.kneighbors(job.queries)

    def loop(job):
        step = len(job.queries) // CORES + 1
        return partial(on_all_cores, partial(plain_loop, job.X), job.queries, step)

    own = Contender("cknn", lambda job: partial(search, job), ours(truth).examine)
    return Race(job, own, [peer("numba, a plain loop", loop, truth)], 1 / 1.5)


METRICS = {
    "products-small": lambda _: products(blobs(5_000, 64, 1_000)),
    "products-large": lambda _: products(blobs(100_000, 128, 4_000)),
    "products-large-uneven": lambda _: products(blobs(100_000, 128, 4_000), 100),
    "products-minilm": lambda folder: products(real(folder, "minilm")),
    "products-minilm-uneven": lambda folder: products(real(folder, "minilm"), 100),
    "bits-morgan": lambda folder: packed(morgan(folder), "jaccard", 3),
    "bits-256-small": lambda _: packed(codes(5_000, 256, 1_000), "hamming", 2),
    "bits-256-large": lambda _: packed(codes(500_000, 256, 2_000), "hamming", 2),
    "bits-64": lambda _: packed(codes(200_000, 64, 2_000), "hamming", None),
    "bits-1024": lambda _: packed(codes(50_000, 1_024, 2_000), "hamming", None),
    "dtw-gunpoint-tenth": lambda folder: warping(real(folder, "gunpoint"), 0.1),
    "dtw-gunpoint-none": lambda folder: warping(real(folder, "gunpoint"), None),
    "dtw-computers-tenth": lambda folder: warping(real(folder, "computers", 40), 0.1),
    "dtw-computers-none": lambda folder: warping(real(folder, "computers", 16), None),
    "dtw-walks-tenth": lambda _: warping(walks(5_000, 128, 100), 0.1),
    "dtw-walks-none": lambda _: warping(walks(2_000, 128, 50), None),
    "function-small": lambda _: own_function(2_000, 8, 500),
    "function-narrow": lambda _: own_function(50_000, 3, 1_000),
    "function-wide": lambda _: own_function(20_000, 64, 500),
}
