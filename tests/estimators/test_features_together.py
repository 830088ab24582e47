"""Awkward input keeps its meaning where one feature meets another."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import LeaveOneOut

import cknn
from cknn.spatial import KDTree

PACKED = {"metric": "hamming", "metric_params": {"packed": True}}
FRAME = pd.DataFrame({"a": [0.0, 1, 10, 11], "b": [5.0, 0, 7, 90]})


@pytest.mark.parametrize("unit", [1e-9, 1e-12, 1e-200])
def test_outliers_do_not_depend_on_the_unit(rng, unit):
    X, queries = rng.standard_t(2, (2, 60, 2))
    usual = cknn.LocalOutlierFactor(5, novelty=True).fit(X)
    tiny = cknn.LocalOutlierFactor(5, novelty=True, verify=True).fit(X * unit)
    assert_allclose(tiny.negative_outlier_factor_, usual.negative_outlier_factor_, rtol=1e-3)
    assert_allclose(tiny.score_samples(queries * unit), usual.score_samples(queries), rtol=1e-3)


@pytest.mark.parametrize("change", [{"n_neighbors": 3}, {"contamination": 0.5}])
def test_an_outlier_detector_notices_changed_parameters(change):
    model = cknn.LocalOutlierFactor(2, novelty=True).fit(FRAME).set_params(**change)
    for each in (model, pickle.loads(pickle.dumps(model))):
        with pytest.raises(ValueError, match="call fit again"):
            each.predict(FRAME)


def test_the_imputer_takes_sparse_columns():
    X = pd.get_dummies(pd.Series(list("aba")), sparse=True).assign(x=[1, 2, np.nan])
    assert cknn.KNNImputer(n_neighbors=1).fit_transform(X)[2].tolist() == [1, 0, 1]


def test_imputing_in_place_leaves_a_dropped_column_alone():
    X = np.array([[1, 7, np.nan]])
    cknn.KNNImputer(copy=False).fit([[1, np.nan, 1], [2, np.nan, 3]]).transform(X)
    assert X.tolist() == [[1, 7, 2]]


def test_a_filled_value_does_not_overflow_half_precision():
    imputer = cknn.KNNImputer(n_neighbors=1).fit([[1, 1e6], [2, 1e7]])
    assert imputer.transform(np.array([[1, np.nan]], np.float16)).tolist() == [[1, 1e6]]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_a_filled_value_does_not_wrap_around_narrow_integers(convert):
    imputer = cknn.KNNImputer(n_neighbors=1, metric="gower").fit(FRAME * 100)
    X = convert(pd.DataFrame({"a": [0, 1], "b": pd.array([None, 3], "Int8")}))
    with pytest.raises(ValueError, match="column 'b' of X gets 500"):
        imputer.transform(X)


def test_hashes_may_be_python_integers():
    model = cknn.NearestNeighbors(n_neighbors=1, **PACKED).fit([[2**64 - 1], [1]])
    distances, indices = model.partial_fit([[2**63], [7]]).kneighbors([[2**64 - 2], [7]])
    assert (64 * distances).tolist() == [[1], [0]]
    assert indices.tolist() == [[0], [3]]


def test_packed_words_are_not_drawn_as_coordinates():
    plt = pytest.importorskip("matplotlib.pyplot")
    X = np.array([[1, 2], [255, 9]], np.uint8)
    model = cknn.KNeighborsClassifier(2, **PACKED).fit(X, [0, 1])
    ax = cknn.plot.neighbors(model, X[0], plt.Figure().subplots())
    assert ax.get_xlabel() == "distance from the query"
    with pytest.raises(ValueError, match="packed bits has no points"):
        cknn.plot.decision_regions(model)


def test_a_graph_may_store_a_pair_under_either_row():
    graph = sparse.csr_array(([0.5, 0.5, 0.0, 9.0], ([0, 1, 2, 3], [1, 0, 0, 2])), shape=(4, 4))
    model = cknn.NearestNeighbors(metric="precomputed").fit(graph)
    assert model.pairs(1).tolist() == [[0, 1], [0, 2]]
    assert model.duplicate_groups(1).tolist() == [0, 0, 0, 3]


def test_scipy_s_tree_refuses_integers_that_rounding_would_merge():
    t = 1_700_000_000_000_000_000
    with pytest.raises(ValueError, match="cannot tell apart"):
        KDTree([[t + 100], [t + 1]])
    tree = pickle.loads(pickle.dumps(KDTree([[t], [t + 2**20]])))
    assert tree.query([t + 2**20]) == (0, 1)
    with pytest.raises(ValueError, match="cannot tell apart"):
        tree.query([t + 3])
    with pytest.raises(ValueError, match="cannot tell apart"):
        tree.count_neighbors(KDTree([[t + 3]]), 0)


def test_scipy_s_tree_refuses_labels_in_another_order():
    tree, swapped = KDTree(FRAME), FRAME[["b", "a"]]
    assert tree.query(FRAME.set_axis(["x", "y"], axis=1))[1].tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="same order"):
        tree.query(swapped)
    with pytest.raises(ValueError, match="same order"):
        tree.query_ball_tree(KDTree(swapped), 1)
    with pytest.raises(ValueError, match="another order"):
        tree.query_ball_point(FRAME, FRAME["a"][::-1])
    weights = pd.Series([1.0, 2.0, 3.0, 4.0])
    for copy in (tree, pickle.loads(pickle.dumps(tree))):
        assert copy.count_neighbors(copy, 0, weights=weights) == 30
        with pytest.raises(ValueError, match="another order"):
            copy.count_neighbors(copy, 0, weights=(None, weights[::-1]))


def test_an_updated_model_refuses_a_mask_in_another_order():
    mask = pd.Series([True, True, False, False])
    removed = cknn.NearestNeighbors(n_neighbors=1).fit(FRAME).remove(0)
    grown = cknn.NearestNeighbors(n_neighbors=1).fit(FRAME[:2]).partial_fit(FRAME[2:]).remove(0)
    for model in (removed, grown, pickle.loads(pickle.dumps(grown))):
        assert model.kneighbors(FRAME[3:], mask=mask)[1].tolist() == [[1]]
        with pytest.raises(ValueError, match="another order"):
            model.kneighbors(FRAME, mask=mask[::-1])


@pytest.mark.parametrize(
    "options", [{"metric": "gower"}, {"metric": "seuclidean"}, {"weights": np.ones_like}]
)
def test_leave_one_out_always_pools_r_squared(rng, options):
    X, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    given, default = (
        cknn.KNeighborsRegressorCV([1, 3], cv=cv, **options).fit(X, y).cv_results_
        for cv in (LeaveOneOut(), None)
    )
    assert_array_equal(given["mean_test_score"], default["mean_test_score"])


def test_scipy_s_tree_refuses_a_row_in_another_order():
    tree = KDTree(FRAME)
    assert tree.query(FRAME.iloc[2]) == (0, 2)
    with pytest.raises(ValueError, match="same order"):
        tree.query(FRAME.iloc[2][::-1])


@pytest.mark.parametrize("hold", [lambda X: pl.DataFrame({"e": X}), lambda X: pd.Series(list(X))])
def test_scipy_s_tree_takes_a_column_of_vectors(hold):
    X = hold(FRAME.to_numpy())
    assert KDTree(X).query(X)[1].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (np.array([["2020-01-01"], ["NaT"]], "M8[D]"), r"data\[1, 0\] is nan"),
        (FRAME.assign(b=pd.array([1, None, 2, 3], "Int64")), r"data\[1, 1\] is nan"),
        (FRAME.assign(b=list("wxyz")), "Column 'b' of data holds text"),
        (sparse.csr_array(np.eye(2)), "data is sparse"),
    ],
)
def test_scipy_s_tree_names_what_is_wrong_with_its_points(data, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        KDTree(data)


def test_scipy_s_tree_names_the_fields_of_a_structured_array():
    with pytest.raises(TypeError, match=r"structured array, with fields \('a', 'b'\)"):
        KDTree(FRAME.to_records(index=False))
