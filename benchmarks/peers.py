"""The other libraries' searches, in every configuration that might be their best.

Each gets all cores and rows that are already of its own type. Those with no vote only search.
A function here takes a job and returns the call to time. It imports its own library, so that a run
loads only the peers that it races.
"""

import warnings
from functools import partial
from importlib import import_module

import numpy as np
from scipy.sparse import issparse

from .machine import CORES, LIBRARIES
from .tasks import perform
from .timing import Contender

# Cosine is Euclidean between unit vectors, which is how the users of a tree get it.
EUCLIDEAN = {"euclidean", "sqeuclidean", "cosine"}
POWERS = {**dict.fromkeys(EUCLIDEAN, 2), "manhattan": 1, "chebyshev": np.inf, "minkowski": None}
FAISS_METRICS = {
    "euclidean": "METRIC_L2",
    "sqeuclidean": "METRIC_L2",
    "cosine": "METRIC_INNER_PRODUCT",
    "manhattan": "METRIC_L1",
    "chebyshev": "METRIC_Linf",
    "minkowski": "METRIC_Lp",
    "jaccard": "METRIC_Jaccard",
    "nan_euclidean": "METRIC_NaNEuclidean",
}
KD_TREE_METRICS = {"euclidean", "manhattan", "chebyshev", "minkowski"}  # scikit-learn's
BALL_TREE_METRICS = KD_TREE_METRICS | {
    "seuclidean",
    "mahalanobis",
    "hamming",
    "jaccard",
    "haversine",
}
FAISS_BLAS_VALUES = 128_000  # from so many values in the queries, Faiss uses BLAS unasked
PYKDTREE_MOST_COLUMNS = 127  # it refuses more
QUITEFASTMST_COLUMNS = range(2, 21)  # where it has a tree
TORCH_BATCH, TORCH_GROUP = 256, 64
TREES_FIRST_COLUMNS = 10  # only sets the order in which they are timed

warnings.filterwarnings("ignore", module="sklearn")  # advice on its own speed


def floats(job):
    """In float32, unless the values need float64."""
    return job.astype(np.result_type(job.X.dtype, np.float32))


def unit_length(rows):
    return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]


def as_euclidean(job):
    return job.map(unit_length) if job.metric == "cosine" else job


def euclidean_radius(job):
    return (2 * job.radius) ** 0.5 if job.metric == "cosine" else job.radius


def wanted(job):
    """In the graph a row finds itself, so one more neighbour is needed."""
    return job.k + (job.task == "graph")


def estimator(library, algorithm, job):
    only_float64 = library == "scikit-learn" and algorithm != "brute"
    job = job.astype("float64") if only_float64 else floats(job)
    if job.metric == "jaccard" and algorithm == "brute":
        job = job.astype(bool)
    module = import_module(LIBRARIES[library].module)
    return lambda: (job, *perform(module, job, algorithm=algorithm, n_jobs=-1))


def faiss_knn(always_blas, job):
    import faiss

    if always_blas:
        faiss.cvar.distance_compute_blas_threshold = 0
    job = job.astype("float32")
    metric = getattr(faiss, FAISS_METRICS[job.metric])

    def run():
        X, queries = job.X, job.queries
        if job.metric == "cosine":  # a query's length does not change its neighbours
            X = X.copy()
            faiss.normalize_L2(X)
        if job.by_radius:
            index = faiss.IndexFlatL2(X.shape[1])
            index.add(X)
            queries = unit_length(queries) if job.metric == "cosine" else queries
            return index.range_search(queries, euclidean_radius(job) ** 2)
        return faiss.knn(queries, X, wanted(job), metric, job.parameters["p"])

    return run


def faiss_bits(job):
    import faiss

    job = job.map(partial(np.packbits, axis=1))
    return partial(faiss.knn_hamming, job.queries, job.X, job.k)


def torch_bytes(job):
    """Ranks rows by |x|² - 2 q·x, with the products in int8.

    The K least of a line of that table lie in the K groups whose minima are least, and opening
    only those groups is quicker than ``topk`` on the whole line.
    """
    import torch

    n_rows, k = len(job.X), wanted(job)
    n_groups = -(-n_rows // TORCH_GROUP)
    if job.X.dtype == np.uint8:
        job = job.map(lambda rows: (rows ^ 128).view("int8"))  # each value less 128
    X = torch.from_numpy(np.pad(job.X, [(0, -n_rows % TORCH_GROUP), (0, 0)]))
    queries = torch.from_numpy(job.queries)

    def run():
        blocks = (block.int() for block in X.split(1024))
        norms = torch.cat([block.mul_(block).sum(1, dtype=torch.int32) for block in blocks])
        norms[n_rows:] = torch.iinfo(torch.int32).max  # the padding is never near
        table = torch.empty((TORCH_BATCH, len(X)), dtype=torch.int32)
        scores, rows = [], []
        for batch in queries.split(TORCH_BATCH):
            lines = torch._int_mm(batch, X.T, out=table[: len(batch)])
            groups = torch.add(norms, lines, alpha=-2, out=lines).view(-1, n_groups, TORCH_GROUP)
            best = groups.amin(2).topk(min(k, n_groups), largest=False, sorted=False).indices
            opened = groups.gather(1, best[:, :, None].expand(-1, -1, TORCH_GROUP))
            least, places = opened.flatten(1).topk(k, largest=False)
            scores.append(least)
            rows.append(best.gather(1, places // TORCH_GROUP) * TORCH_GROUP + places % TORCH_GROUP)
        return torch.cat(scores).numpy(), torch.cat(rows).numpy()

    return run


def sparse_product(job):
    from sklearn.preprocessing import normalize
    from sparse_dot_topn import sp_matmul_topn

    job = floats(job)
    return lambda: sp_matmul_topn(
        normalize(job.queries), normalize(job.X).T.tocsr(), wanted(job), n_threads=CORES
    )


def scipy_tree(balanced, job):
    from scipy.spatial import cKDTree

    job = job.astype("float64")
    p = POWERS[job.metric] or job.options["p"]

    def run():
        points = as_euclidean(job)
        tree = cKDTree(points.X, balanced_tree=balanced, compact_nodes=balanced)
        if job.by_radius:
            radius = euclidean_radius(job)
            return None, tree.query_ball_point(points.queries, radius, p, workers=CORES)
        return tree.query(points.queries, wanted(job), p=p, workers=CORES)

    return run


def scipy_pairs(job):
    from scipy.spatial import cKDTree

    job = job.astype("float64")
    return lambda: cKDTree(job.queries).sparse_distance_matrix(
        cKDTree(job.X), job.radius, output_type="ndarray"
    )


def pykdtree_tree(job):
    from pykdtree.kdtree import KDTree

    job = floats(job)

    def run():
        points = as_euclidean(job)
        return KDTree(points.X, leafsize=32).query(points.queries, wanted(job), sqr_dists=True)

    return run


def quitefastmst_tree(job, threads=CORES):
    import quitefastmst

    quitefastmst.omp_set_num_threads(threads)
    job = job.astype("float64")

    def run():
        points = as_euclidean(job)
        queries = None if job.task == "graph" else points.queries
        return quitefastmst.knn_euclid(points.X, job.k, queries, squared=True)

    return run


# The readers below take the row numbers of some queries out of a result. They are not timed.


def read_pair(job, result, numbers):
    """From (distances, row numbers)."""
    return [np.ravel(result[1][number]) for number in numbers]


def read_estimator(_, result, numbers):
    job, model, answer = result
    if job.task == "graph":
        return [answer[number].indices for number in numbers]
    if job.task == "search" or job.by_radius:
        return read_pair(job, answer, numbers)
    return model.kneighbors(job.queries[numbers], return_distance=False)


def read_faiss(job, result, numbers):
    if not job.by_radius:
        return read_pair(job, result, numbers)
    starts, _, rows = result
    return [rows[starts[number] : starts[number + 1]] for number in numbers]


def read_scipy_pairs(job, pairs, numbers):
    return [pairs["j"][pairs["i"] == number] for number in numbers]


def read_sparse_product(job, products, numbers):
    """It leaves out the rows that share no column with a query. They tie, so any of them do."""
    k = wanted(job)
    found = (products[number].indices for number in numbers)
    return [np.append(rows, np.setdiff1d(np.arange(k), rows))[:k] for rows in found]


def peer(name, prepare, truth, read=read_pair):
    """A contender whose row numbers are held against the reference's."""
    return Contender(
        name, prepare, lambda job, result: truth.check_rows(read(job, result, truth.numbers))
    )


def peers(job, truth):
    """Every configuration that can do the job, likely winners first."""
    metric, dense, columns = job.metric, not issparse(job.X), job.X.shape[1]
    unweighted = dense and "w" not in job.options
    is_norm = job.options.get("p", 2) >= 1
    # These libraries have no targets or labels: they count only where a search is the bulk of it.
    only_search = job.task not in ("regress", "predict_proba") and job.y.dtype.kind != "U"
    bare = unweighted and only_search
    euclidean = bare and metric in EUCLIDEAN
    nearest = euclidean and not job.by_radius
    small_batch = job.queries.size < FAISS_BLAS_VALUES
    faiss = bare and metric in FAISS_METRICS and (small_batch or not euclidean)
    torch = nearest and metric != "cosine" and job.X.dtype in (np.uint8, np.int8)
    sparse_cosine = not dense and only_search and not job.by_radius and metric == "cosine"
    onedal = (
        unweighted and is_norm and not job.by_radius and metric in POWERS.keys() - {"sqeuclidean"}
    )
    scipy = bare and is_norm and metric in POWERS
    pairs = scipy and job.by_radius and metric == "euclidean"

    def entry(name, prepare, able, read=read_pair):
        return peer(name, prepare, truth, read) if able else None

    def estimator_entry(library, algorithm, able):
        prepare = partial(estimator, library, algorithm)
        return entry(f"{library} {algorithm}", prepare, able, read_estimator)

    scans = [
        entry("torch int8", torch_bytes, torch),
        entry("sparse_dot_topn", sparse_product, sparse_cosine, read_sparse_product),
        entry("Faiss BLAS", partial(faiss_knn, True), euclidean, read_faiss),
        entry("Faiss", partial(faiss_knn, False), faiss, read_faiss),
        entry("Faiss bits", faiss_bits, metric == "hamming" and job.X.dtype == bool),
        estimator_entry("oneDAL", "brute", onedal),  # its kd_tree misses neighbours
        estimator_entry("scikit-learn", "brute", True),
    ]
    trees = [
        entry("quitefastmst", quitefastmst_tree, nearest and columns in QUITEFASTMST_COLUMNS),
        entry("pykdtree", pykdtree_tree, nearest and columns <= PYKDTREE_MOST_COLUMNS),
        entry("SciPy midpoint", partial(scipy_tree, False), scipy),
        entry("SciPy median", partial(scipy_tree, True), scipy),
        entry("SciPy pairs", scipy_pairs, pairs, read_scipy_pairs),
        estimator_entry(
            "scikit-learn", "kd_tree", unweighted and is_norm and metric in KD_TREE_METRICS
        ),
        estimator_entry(
            "scikit-learn", "ball_tree", dense and is_norm and metric in BALL_TREE_METRICS
        ),
    ]
    return list(filter(None, trees + scans if columns <= TREES_FIRST_COLUMNS else scans + trees))
