"""The metrics with engines of their own, or with negative distances, over shards."""

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cknn
import cknn.dask


@pytest.mark.parametrize(
    ("metric", "params", "convert"),
    [
        ("inner_product", None, np.array),
        ("dtw", {"window": 2}, np.array),
        ("jaccard", None, lambda values: values > 0),
        ("hamming", {"packed": True}, lambda values: ~(9 * abs(values)).astype(np.uint64)),
    ],
)
def test_shards_answer_as_one_model_does(metric, params, convert, rng):
    X = convert(rng.normal(size=(90, 11)))
    plain = cknn.NearestNeighbors(metric=metric, metric_params=params).fit(X)
    sharded = cknn.dask.NearestNeighbors(metric=metric, metric_params=params, verify=2)
    sharded.fit(da.from_array(X, chunks=(40, 11)))
    for queries in (None, X[:9]):
        assert_array_equal(dask.compute(*sharded.kneighbors(queries)), plain.kneighbors(queries))
    radius = plain.kneighbors(X[:1])[0][0, -1]
    found = sharded.radius_neighbors(X[:1], radius, return_distance=False).compute()
    assert_array_equal(found[0], plain.radius_neighbors(X[:1], radius)[1][0])


@pytest.mark.parametrize(("of_rows", "of_queries"), [("f4", "f8"), ("f8", "f4"), ("f4", "f4")])
def test_a_marker_is_found_in_any_precision(of_rows, of_queries):
    X = np.array([[0, 100], [10, 200], [20, -50], [10, -999.9]], of_rows)
    model = cknn.dask.NearestNeighbors(
        metric="nan_euclidean", metric_params={"missing_values": -999.9}
    )
    found = model.fit(da.from_array(X, 2)).kneighbors(np.array([[10, -999.9]], of_queries), 2)
    assert np.array(found).tolist() == [[[0, 0]], [[1, 3]]]
