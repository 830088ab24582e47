"""The tests of other libraries that fail on cknn, by suite of tools/other_suites.py.

Each is a difference that docs/scikit-learn.md or docs/trees.md lists. The list is for scikit-learn
1.6 to 1.9, and SciPy 1.15 to 1.17.
"""

from typing import NamedTuple


class Failure(NamedTuple):
    tests: str  # a test's name, and perhaps a space and a pattern for its parameters
    error: str  # words that its error has
    reason: str


def because(reason, error, *tests):
    return [Failure(test, error, reason) for test in tests]


NO_ERROR = "DID NOT RAISE"

ESTIMATORS = [
    *because(
        "a DistanceMetric object is not taken as the metric",
        "metric must be a function of two rows",
        "test_unsupervised_kneighbors *DM_euclidean*",
        "test_neigh_predictions_algorithm_agnosticity *KNeighborsRegressor*DM_euclidean*",
        "test_neighbors_metrics *DM_euclidean",
        "test_valid_brute_metric_for_auto_algorithm *DM_euclidean",
    ),
    *because(
        "errors and warnings are worded differently",
        "pattern did not match",
        "test_radius_neighbors_regressor",
        "test_kneighbors_regressor_sparse",
        "test_nearest_neighbors_validate_params",
        "test_KNeighborsClassifier_raise_on_all_zero_weights",
        "test_novelty_errors",
        "test_lof_error_n_neighbors_too_large",
        "test_knn_imputer_default_with_invalid_input",
    ),
    *because(
        "scikit-learn's private attributes do not exist",
        "has no attribute '_fit_",
        "test_auto_algorithm",
        "test_lof",
    ),
    *because(
        "radius results are always nearest first",
        "Arrays are not equal",
        "test_k_and_radius_neighbors_train_is_not_query",
        "test_k_and_radius_neighbors_duplicates",
    ),
    *because(
        "a VI that is not positive semi-definite is refused",
        "VI must be positive semi-definite",
        "test_kneighbors_brute_backend *mahalanobis",
        "test_radius_neighbors_brute_backend *mahalanobis",
    ),
    *because(
        "haversine's columns are counted in fit, and not in the search",
        "haversine needs two columns",
        "test_neighbors_validate_parameters",
    ),
    *because(
        "the trees take more metrics, column weights, and a p below 1",
        NO_ERROR,
        "test_neighbors_metrics *haversine",
        "test_neighbors_metrics *mahalanobis",
        "test_neighbors_metrics *minkowski",
        "test_neighbors_metrics *seuclidean",
        "test_neighbors_minkowski_semimetric_algo_error",
    ),
    *because(
        "a p below 1 raises no warning",
        "DID NOT WARN",
        "test_neighbors_minkowski_semimetric_algo_warn",
    ),
    *because("a tree takes sparse queries", NO_ERROR, "test_predict_sparse_ball_kd_tree"),
    *because("a graph need not store its diagonal", NO_ERROR, "test_precomputed_sparse_invalid"),
    *because(
        "sort_results is taken without return_distance",
        NO_ERROR,
        "test_radius_neighbors_sort_results *euclidean*",
    ),
]

TREES = because(
    "the trees estimate no densities",
    "does not estimate kernel densities",
    "test_kernel_density",
    "test_gaussian_kde",
)

SPATIAL = [
    *because(
        "there are no nodes to walk",
        "node",
        "test_ckdtree_view",
        "test_kdtree_comparisons",
        "test_kdtree_duplicated_inputs",
        "test_kdtree_tree_access",
    ),
    *because("SciPy's private methods do not exist", "_build_weights", "test_kdtree_weights"),
    *because("the answer is exact whatever eps is", "Items are not equal", "test_query_pairs_eps"),
    *because("cores are counted even if os.cpu_count fails", NO_ERROR, "test_ckdtree_parallel"),
]

PATCH = [
    *because(
        "rows at equal distances come in the order of their numbers",
        "Not equal to tolerance",
        "test_k_and_radius_neighbors_duplicates",
    ),
    *because(
        "float32 cosines differ in their last bits, which t-SNE magnifies",
        "Arrays are not equal",
        "test_tsne_with_different_distance_metrics barnes_hut-cosine*",
    ),
]

EXPECTED = {"estimators": ESTIMATORS, "trees": TREES, "spatial": SPATIAL, "patch": PATCH}
