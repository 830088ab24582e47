"""What cknn.dask advises when it refuses something leads to the right answer.

The advice on the order of rows is followed in test_dask_frames.py, and that on progress in
test_dask_cluster.py.
"""

import ctypes
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cknn

da = pytest.importorskip("dask.array")

ROWS, Y = np.array([[0.0], [1], [5], [9]]), np.array([7, 7, 8, 9])
QUERIES, EXPECTED = np.array([[0.2], [8.0], [4.0]]), [7, 9, 8]
X = da.from_array(ROWS, chunks=2)


def sharded(**params):
    return cknn.dask.KNeighborsClassifier(1, **params).fit(X, Y)


def mapped(plain, queries):
    blocks = da.from_array(queries, chunks=(2, -1))
    return blocks.map_blocks(plain.predict, drop_axis=1, meta=Y[:0]).compute()


def test_precomputed_distances():
    with pytest.raises(ValueError, match="Pass the rows themselves, or map a plain estimator"):
        sharded(metric="precomputed")
    assert_array_equal(sharded().predict(QUERIES), EXPECTED)
    plain = cknn.KNeighborsClassifier(1, metric="precomputed").fit(abs(ROWS - ROWS.T), Y)
    assert_array_equal(mapped(plain, abs(QUERIES - ROWS.T)), EXPECTED)


def test_gower():
    with pytest.raises(ValueError, match="Fit a plain cknn estimator, and map it"):
        sharded(metric="gower")
    plain = cknn.KNeighborsClassifier(1, metric="gower").fit(X.compute(), Y)
    assert_array_equal(mapped(plain, QUERIES), EXPECTED)


def test_a_compiled_metric():
    def gap(a, b, n_columns=1):
        return abs(a[0] - b[0])

    row = ctypes.POINTER(ctypes.c_double)
    compiled = ctypes.CFUNCTYPE(ctypes.c_double, row, row, ctypes.c_ssize_t)(gap)
    with pytest.raises(ValueError, match="Fit a plain estimator, or pass a Python function"):
        sharded(metric=compiled)
    plain = cknn.KNeighborsClassifier(1, metric=compiled).fit(X.compute(), Y)
    assert_array_equal(plain.predict(QUERIES), EXPECTED)
    assert_array_equal(sharded(metric=gap).predict(QUERIES), EXPECTED)


def test_what_needs_the_rows_in_memory():
    pytest.importorskip("scipy")
    model = cknn.dask.NearestNeighbors(radius=1).fit(X)
    for call in (lambda: cknn.kneighbors_graph(model, 1), model.count_neighbors):
        with pytest.raises(TypeError, match="Fit a plain cknn estimator"):
            call()
    assert_array_equal(model.kneighbors_graph(n_neighbors=1).compute().indices, [1, 0, 1, 2])
    plain = cknn.NearestNeighbors(radius=1).fit(X.compute())
    assert_array_equal(plain.count_neighbors(), [1, 1, 0, 0])


def test_explaining():
    model = sharded()
    with pytest.raises(TypeError, match="Fit a plain cknn estimator"):
        model.explain(QUERIES)
    assert_array_equal(Y[model.kneighbors(QUERIES)[1].compute()[:, 0]], EXPECTED)
    plain = cknn.KNeighborsClassifier(1).fit(X.compute(), Y)
    assert_array_equal(plain.explain(QUERIES)["label"], EXPECTED)


def test_pickling(tmp_path):
    with pytest.raises(TypeError, match="Fit a plain cknn estimator"):
        pickle.dumps(sharded())
    da.to_npy_stack(tmp_path, X)
    again = cknn.dask.KNeighborsClassifier(1).fit(da.from_npy_stack(tmp_path), Y)
    assert_array_equal(again.predict(QUERIES), EXPECTED)


def test_without_dask(python):
    script = """
import sys
sys.modules["dask"] = None
try:
    import cknn.dask
except ImportError as error:
    print(error)
del sys.modules["dask"]
import cknn.dask
print(cknn.dask.KNeighborsClassifier(1).fit([[0], [5]], [7, 8]).predict([[4]]).compute())
"""
    advice, answer = python("-c", script).splitlines()
    assert advice.endswith('pip install "dask[array,distributed]"')
    assert answer == "[8]"
