"""The descriptions of the parameters and attributes that several estimators share."""

import inspect
from typing import TypeVar

Class = TypeVar("Class", bound=type)

PARAMETERS = {
    "n_neighbors": """int, default=5
    K, the number of neighbours.""",
    "radius": """float, default=1.0
    Rows at this distance or nearer are neighbours.""",
    "mode": """{"distance", "connectivity"}, default="distance"
    Whether the graph holds the neighbours' distances, or ones.""",
    "ks": """sequence of int, optional
    The values of K to compare. By default, 1 up to twice the square root of the number of rows,
    but up to at least 10 and at most 100, as far as the rows allow. A classifier with
    `class_weight` starts at 5, since weights can do little in a smaller vote.""",
    "cv": """None, int, splitter or iterable of (train, test), default=None
    None leaves out each row in turn, or its whole group if `fit` is given `groups`. An integer
    is a number of unshuffled folds, stratified for a classifier.""",
    "scoring": """str or callable, optional
    By default, what `score` measures. "accuracy", "balanced_accuracy", "f1", "f1_macro",
    "f1_weighted", "roc_auc", "neg_log_loss", "r2", "neg_mean_squared_error" and
    "neg_mean_absolute_error" are built in. scikit-learn's other names work if it is installed, and
    so does any function of (estimator, X, y).""",
    "weights": """{"uniform", "distance"} or callable, default="uniform"
    A neighbour's vote: 1, one over its distance, or what a function makes of the array of all
    queries' distances. If any weight is infinite, as at distance 0, only those rows vote.""",
    "weigh_columns": """bool, default=False
    Whether to learn a weight for each column, for a metric that takes `w`. Each fold is scored with
    weights from its training rows alone, and ``cv=None`` then means five shuffled folds.""",
    "algorithm": """{"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
    Changes the time taken, never the answer. "ball_tree" is taken as "auto".""",
    "leaf_size": """int, default=30
    A hint, taken as in scikit-learn. cknn sizes its leaves to the CPU.""",
    "p": """float, default=2
    The power of the Minkowski metric, above 0.""",
    "metric": """str or callable, default="minkowski"
    A metric's name, "precomputed", or a function of two rows.
    "mixed" takes a table of numbers, text, dates and gaps as it is.""",
    "metric_params": """dict, optional
    The metric's own parameters, such as `w`, `V` or `VI`. `w` may be a dict by column name.""",
    "outlier_label": """label, list of labels or "most_frequent", optional
    The label of a query without neighbours. By default such a query raises an error.""",
    "n_jobs": """int, optional
    The number of threads, by default one for each core that the process may use.""",
    "class_weight": """dict, list of dicts or "balanced", optional
    Scales the votes of each class. "balanced" gives all classes the same total weight.""",
    "distance_ties": """{"first", "all"}, default="first"
    Which of the rows tied with the K-th vote: the first by row number, or all of them.""",
    "vote_ties": """{"smallest", "nearest"}, default="smallest"
    A drawn vote goes to the smallest label, or to the class with the nearest member.""",
    "copy_X": """bool, default=True
    If False, the model reads the training array in place, so it must not change afterwards.""",
    "verify": """"auto", bool or int, default="auto"
    Checks results against `cknn.oracle`. "auto" spot-checks the first search and large batches.
    A number checks that many queries against every row, and True checks all.""",
    "progress": """bool or callable, default=False
    True shows a tqdm bar. A function is called with (done, total).""",
    "contamination": """"auto" or float, default="auto"
    The share of the training rows that are outliers, up to 0.5. "auto" takes factors above 1.5.""",
    "novelty": """bool, default=False
    True gives `predict`, `decision_function` and `score_samples` for new rows, and False gives
    `fit_predict` for the training rows.""",
    "missing_values": """number, NaN or None, default=nan
    The value that marks a gap.""",
    "copy": """bool, default=True
    If False, `transform` fills an array of floats in place.""",
    "add_indicator": """bool, default=False
    Whether to add a column that marks the gaps, for each column that had any in training.""",
    "keep_empty_features": """bool, default=False
    Whether a column that had no value in training is filled with 0, rather than dropped.""",
    # Where one estimator differs:
    "LocalOutlierFactor.n_neighbors": """int, default=20
    K, the number of neighbours.""",
    "KNNImputer.metric": """{"nan_euclidean", "mixed", "gower"} or callable, default="nan_euclidean"
    A function takes two rows and the keyword `missing_values`.""",
}
ATTRIBUTES = """effective_metric_ : str or callable
    The metric in use, such as "euclidean" for Minkowski with p = 2.
effective_metric_params_ : dict
    Its parameters, including any that were estimated from the rows.
feature_names_in_ : ndarray of str
    The columns' names, if they all had one.
n_features_in_ : int
    The number of columns.
n_samples_fit_ : int
    The number of training rows, less any that were removed."""


def documented(cls: Class) -> Class:
    """Fill in ``{parameters}``, in the constructor's order, and ``{attributes}``."""
    names = inspect.signature(cls).parameters
    parameters = "\n".join(
        f"{name} : {PARAMETERS.get(f'{cls.__name__}.{name}', PARAMETERS[name])}" for name in names
    )
    text = inspect.cleandoc(cls.__doc__ or "")  # python -OO drops docstrings
    cls.__doc__ = text.replace("{parameters}", parameters).replace("{attributes}", ATTRIBUTES)
    return cls
