"""SciPy is retiring its sparse matrices in favour of sparse arrays."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal
from scipy import sparse

import cknn
from cknn.spatial import cKDTree

X = np.random.default_rng(0).integers(0, 3, (40, 5)).astype(float)


def retire_matrices(monkeypatch):
    for layout in ("csr", "csc", "coo", "dok"):
        monkeypatch.delattr(sparse, f"{layout}_matrix")


@pytest.mark.parametrize(
    "make_graph",
    [
        lambda: cknn.kneighbors_graph(X, 3, mode="distance"),
        lambda: cknn.radius_neighbors_graph(X, 2),
        lambda: cknn.KNeighborsTransformer().fit_transform(X),
    ],
)
def test_graphs_are_matrices_while_scipy_has_them(monkeypatch, make_graph):
    matrix = make_graph()
    assert type(matrix) is sparse.csr_matrix
    retire_matrices(monkeypatch)
    array = make_graph()
    assert type(array) is sparse.csr_array
    assert array.indices.dtype == array.indptr.dtype == np.int32
    for name in ("data", "indices", "indptr"):
        assert_array_equal(getattr(array, name), getattr(matrix, name))


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="no such setting")
def test_whoever_asks_for_arrays_meets_no_deprecated_matrix(monkeypatch):
    monkeypatch.setattr(sparse, "csr_matrix", lambda *_, **__: pytest.fail("made a matrix"))
    with sklearn.config_context(sparse_interface="sparray"):
        assert type(cknn.kneighbors_graph(X, 3)) is sparse.csr_array


def test_a_model_stored_with_a_matrix_still_opens(monkeypatch):
    model = cknn.NearestNeighbors().fit(sparse.csr_matrix(X))
    stored, expected = pickle.dumps(model), model.kneighbors()
    assert b"scipy" not in stored
    retire_matrices(monkeypatch)
    assert_array_equal(pickle.loads(stored).kneighbors(), expected)


def test_a_sparse_frame_needs_no_matrix(monkeypatch):
    frame = pd.DataFrame(X).astype(pd.SparseDtype(float, 0))
    retire_matrices(monkeypatch)
    found, expected = (cknn.NearestNeighbors().fit(rows).kneighbors() for rows in (frame, X))
    assert_array_equal(found, expected)


@pytest.mark.parametrize("layout", ["dok", "coo"])
def test_distances_between_trees(monkeypatch, layout):
    tree = cKDTree(X)
    matrix = tree.sparse_distance_matrix(tree, 2, output_type=f"{layout}_matrix")
    assert type(matrix) is getattr(sparse, f"{layout}_matrix")
    retire_matrices(monkeypatch)
    for container in ("array", "matrix"):
        array = tree.sparse_distance_matrix(tree, 2, output_type=f"{layout}_{container}")
        assert type(array) is getattr(sparse, f"{layout}_array")
        assert_array_equal(array.toarray(), matrix.toarray())


def with_nan_as_fill_value(values):
    """What `DataFrame.sparse.from_spmatrix` gives in pandas 3.0."""
    return pd.DataFrame(np.where(values == 0, np.nan, values)).astype(pd.SparseDtype(float))


@pytest.mark.parametrize(
    "options", [{}, {"algorithm": "kd_tree"}, {"metric": "correlation"}, {"metric": "seuclidean"}]
)
def test_a_sparse_frame_is_0_where_it_stores_nothing(options):
    frame, model = with_nan_as_fill_value(X), cknn.NearestNeighbors(**options)
    expected = model.fit(X).kneighbors(X)
    assert_array_equal(model.kneighbors(frame), expected)
    assert_array_equal(model.fit(frame).kneighbors(frame), expected)


def test_a_fill_value_of_nan_is_a_gap_where_gaps_are_taken_or_a_column_is_dense():
    frame, model = with_nan_as_fill_value(X), cknn.NearestNeighbors(metric="nan_euclidean")
    gaps = np.where(X == 0, np.nan, X)
    assert_array_equal(model.fit(frame).kneighbors(frame), model.fit(gaps).kneighbors(gaps))
    assert_array_equal(*(cknn.KNNImputer().fit_transform(each) for each in (frame, gaps)))
    frame[5] = 1.0
    with pytest.raises(ValueError, match="NaN"):
        cknn.NearestNeighbors().fit(frame)
