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


def test_frames_name_the_channels_of_series():
    pd = pytest.importorskip("pandas")
    frames = [pd.DataFrame({"x": [0.0, n], "y": [5.0, 5]}) for n in range(3)]
    model = cknn.dask.NearestNeighbors(
        n_neighbors=1, metric="dtw", metric_params={"channel_axis": 2}
    )
    assert model.fit(frames).kneighbors(frames[2:])[1].compute().tolist() == [[2]]
    with pytest.raises(ValueError, match="same order"):
        model.kneighbors([frames[2][["y", "x"]]])
