"""A metric of the user's own, called through its address."""

import ctypes
import math
import pickle
import re
from ctypes import CFUNCTYPE, POINTER, c_double, c_float, c_int16, c_ssize_t
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from scipy import LowLevelCallable
from sklearn.model_selection import cross_val_score

import cknn

ROW = POINTER(c_double)
Function = CFUNCTYPE(c_double, ROW, ROW, c_ssize_t)


def lopsided(a, b, n):
    """It shows which argument is the query."""
    total = 0.0
    for i in range(n):
        total += abs(a[i] - 2 * b[i])
    return total


def from_numba():
    numba = pytest.importorskip("numba")
    row = numba.types.CPointer(numba.float64)
    return numba.cfunc(numba.float64(row, row, numba.intp))(lopsided)


KINDS = [lambda: Function(lopsided), lambda: LowLevelCallable(Function(lopsided)), from_numba]


@pytest.mark.parametrize("make", KINDS)
def test_it_answers_as_the_python_function_does(make, rng):
    X, y = np.asfortranarray(rng.integers(0, 9, (75, 3), np.uint8)), np.arange(75) % 3
    queries = scipy.sparse.csr_matrix(rng.random((40, 3), np.float32))
    compiled, plain = (
        cknn.KNeighborsClassifier(metric=metric, verify=3)
        for metric in (make(), lambda a, b: lopsided(a, b, 3))
    )
    assert_array_equal(
        compiled.fit(X, y).kneighbors(queries), plain.fit(X, y).kneighbors(queries.toarray())
    )
    assert_array_equal(compiled.kneighbors(mask=y > 0), plain.kneighbors(mask=y > 0))
    assert_array_equal(cross_val_score(compiled, X, y, cv=2), cross_val_score(plain, X, y, cv=2))


def never_called(*arguments):
    raise SystemExit


@pytest.mark.parametrize("wrap", [lambda function: function, LowLevelCallable])
@pytest.mark.parametrize(
    "types",
    [
        (c_float, ROW, ROW, c_ssize_t),
        (c_double, POINTER(c_float), ROW, c_ssize_t),
        (c_double, ROW, ROW, c_int16),
        (c_double, ROW, ROW),
    ],
)
def test_a_wrong_signature_is_refused(types, wrap):
    with pytest.raises(ValueError, match=r"must have the signature .* this one is"):
        cknn.NearestNeighbors(metric=wrap(CFUNCTYPE(*types)(never_called))).fit(np.eye(3))


@pytest.mark.parametrize(
    ("metric", "params", "message"),
    [
        (Function(), None, "null pointer"),
        (Function(never_called), {"p": 1}, "takes no metric_params"),
        (LowLevelCallable(Function(never_called), ctypes.c_void_p(8)), None, "user_data"),
        (ctypes.PYFUNCTYPE(c_double, ROW, ROW, c_ssize_t)(never_called), None, "without the GIL"),
        (ctypes.pythonapi["Py_IsInitialized"], None, "argtypes and restype must be set"),
    ],
)
def test_what_cannot_be_called_is_refused(metric, params, message):
    with pytest.raises(ValueError, match=message):
        cknn.NearestNeighbors(metric=metric, metric_params=params).fit(np.eye(3))


@pytest.mark.parametrize(("value", "message"), [(math.nan, "NaN"), (-1.0, "Negative")])
def test_what_is_no_distance_is_an_error(value, message):
    function = Function(lambda a, b, n: value if a[0] == 7 else -1e-17)
    model = cknn.NearestNeighbors(n_neighbors=1, metric=function).fit([[0], [1]])
    assert_array_equal(model.kneighbors([[5]]), ([[0]], [[0]]))
    with pytest.raises(ValueError, match=f"{message} .* query 1"):
        model.kneighbors([[5], [7]])


def test_pickling_is_refused():
    with pytest.raises(TypeError, match="compiled metric cannot be pickled"):
        pickle.dumps(cknn.NearestNeighbors(metric=Function(lopsided)))


def test_under_the_manual_s_decorator_0_over_0_is_an_error():
    numba = pytest.importorskip("numba")
    manual = (Path(__file__).parents[2] / "docs" / "special-metrics.md").read_text("utf-8")
    decorator = eval(re.search("@(cfunc.*)", manual)[1], vars(numba.types) | {"cfunc": numba.cfunc})
    canberra = decorator(lambda a, b, n: abs(a[0] - b[0]) / (abs(a[0]) + abs(b[0])))
    with pytest.raises(ValueError, match="NaN"):
        cknn.NearestNeighbors(n_neighbors=1, metric=canberra).fit([[1], [0]]).kneighbors([[0]])
