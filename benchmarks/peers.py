"""The other libraries, in every configuration that might be their best.

Each gets all cores and rows that are already of its own type. Those with no vote only search.
"""

import warnings
from functools import partial

import faiss
import numpy as np
import pykdtree.kdtree
import pynanoflann
import sklearn.neighbors
import sklearnex.neighbors
from scipy.sparse import issparse
from scipy.spatial import cKDTree

from .machine import CORES
from .tasks import perform
from .timing import Contender

# Cosine is Euclidean between unit vectors, which is how the users of a tree get it.
EUCLIDEAN = {"euclidean", "sqeuclidean", "cosine"}
POWERS = {**dict.fromkeys(EUCLIDEAN, 2), "manhattan": 1, "chebyshev": np.inf, "minkowski": None}
FAISS_METRICS = {
    "euclidean": faiss.METRIC_L2,
    "sqeuclidean": faiss.METRIC_L2,
    "cosine": faiss.METRIC_INNER_PRODUCT,
    "manhattan": faiss.METRIC_L1,
    "chebyshev": faiss.METRIC_Linf,
    "minkowski": faiss.METRIC_Lp,
    "jaccard": faiss.METRIC_Jaccard,
    "nan_euclidean": faiss.METRIC_NaNEuclidean,
}
PYKDTREE_MOST_COLUMNS = 127  # it refuses more
TREES_FIRST_COLUMNS = 10  # only sets the order of the trials

warnings.filterwarnings("ignore", module="pynanoflann|sklearn")  # advice on their own speed


def floats(job):
    """In float32, unless the values need float64."""
    return job.astype(np.result_type(job.X.dtype, np.float32))


def unit_length(rows):
    return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]


def as_euclidean(job):
    return job.map(unit_length) if job.metric == "cosine" else job


def wanted(job):
    """In the graph a row finds itself, so one more neighbour is needed."""
    return job.k + (job.task == "graph")


def estimator(library, algorithm, job):
    only_float64 = library is sklearn.neighbors and algorithm != "brute"
    job = job.astype("float64") if only_float64 else floats(job)
    if job.metric == "jaccard" and algorithm == "brute":
        job = job.astype(bool)
    return partial(perform, library, job, algorithm=algorithm, n_jobs=-1)


def faiss_knn(always_blas, job):
    if always_blas:
        faiss.cvar.distance_compute_blas_threshold = 0
    job = job.astype("float32")

    def run():
        X, queries = job.X, job.queries
        if job.metric == "cosine":  # a query's length does not change its neighbours
            X = X.copy()
            faiss.normalize_L2(X)
        if job.task == "radius":
            index = faiss.IndexFlatL2(X.shape[1])
            index.add(X)
            return index.range_search(queries, job.radius**2)
        return faiss.knn(queries, X, wanted(job), FAISS_METRICS[job.metric], job.parameters["p"])

    return run


def faiss_bits(job):
    job = job.map(partial(np.packbits, axis=1))
    return partial(faiss.knn_hamming, job.queries, job.X, job.k)


def scipy_tree(balanced, job):
    job = job.astype("float64")
    p = POWERS[job.metric] or job.options["p"]

    def run():
        points = as_euclidean(job)
        tree = cKDTree(points.X, balanced_tree=balanced, compact_nodes=balanced)
        if job.task == "radius":
            return tree.query_ball_point(points.queries, job.radius, p, workers=CORES)
        return tree.query(points.queries, wanted(job), p=p, workers=CORES)

    return run


def scipy_pairs(job):
    job = job.astype("float64")
    return lambda: cKDTree(job.queries).sparse_distance_matrix(
        cKDTree(job.X), job.radius, output_type="ndarray"
    )


def pykdtree_tree(job):
    job = floats(job)

    def run():
        points = as_euclidean(job)
        return pykdtree.kdtree.KDTree(points.X).query(points.queries, wanted(job), sqr_dists=True)

    return run


def nanoflann_tree(job):
    job = floats(job)

    def run():
        points = as_euclidean(job)
        tree = pynanoflann.KDTree(wanted(job), metric="l2" if job.metric in EUCLIDEAN else "l1")
        tree.fit(points.X)
        if job.task == "radius":
            return tree.radius_neighbors(points.queries, job.radius, n_jobs=CORES)
        return tree.kneighbors(points.queries, n_jobs=CORES)

    return run


def peers(job, libraries):
    """Every configuration of the named libraries that can do the job, likely winners first."""
    metric, dense, by_radius = job.metric, not issparse(job.X), job.task == "radius"
    unweighted = dense and "w" not in job.options
    is_norm = job.options.get("p", 2) >= 1
    # These libraries have no targets or labels: they count only where a search is the bulk of it.
    bare = unweighted and job.task not in ("regress", "predict_proba") and job.y.dtype.kind != "U"
    onedal = unweighted and is_norm and not by_radius and metric in POWERS.keys() - {"sqeuclidean"}
    small_batch = np.prod(job.queries.shape) < faiss.cvar.distance_compute_blas_threshold
    pykdtree_can = bare and not by_radius and job.X.shape[1] <= PYKDTREE_MOST_COLUMNS
    scipy = bare and is_norm and metric in POWERS

    def scikit_learn(algorithm):
        able = dense and is_norm and metric in sklearn.neighbors.VALID_METRICS[algorithm]
        able = algorithm == "brute" or (able and (unweighted or algorithm == "ball_tree"))
        return f"scikit-learn {algorithm}", partial(estimator, sklearn.neighbors, algorithm), able

    intelex = partial(estimator, sklearnex.neighbors)
    scans = [
        ("Faiss BLAS", partial(faiss_knn, True), bare and metric in EUCLIDEAN and small_batch),
        ("Faiss", partial(faiss_knn, False), bare and metric in FAISS_METRICS),
        ("Faiss bits", faiss_bits, metric == "hamming" and job.X.dtype == bool),
        ("oneDAL brute", partial(intelex, "brute"), onedal),
        scikit_learn("brute"),
    ]
    trees = [
        ("pykdtree", pykdtree_tree, pykdtree_can and metric in EUCLIDEAN),
        ("oneDAL kd_tree", partial(intelex, "kd_tree"), onedal and metric == "euclidean"),
        ("SciPy midpoint", partial(scipy_tree, False), scipy),
        ("SciPy median", partial(scipy_tree, True), scipy),
        ("SciPy pairs", scipy_pairs, scipy and by_radius),
        ("pynanoflann", nanoflann_tree, bare and metric in EUCLIDEAN | {"manhattan"}),
        scikit_learn("kd_tree"),
        scikit_learn("ball_tree"),
    ]
    entries = trees + scans if job.X.shape[1] <= TREES_FIRST_COLUMNS else scans + trees
    return [
        Contender(name, prepare)
        for name, prepare, able in entries
        if able and name.split()[0] in libraries
    ]
