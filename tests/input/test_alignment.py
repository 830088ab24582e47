"""Labelled rows and columns are never paired with the wrong ones."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import cknn
from cknn import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

PREDICTORS = [
    KNeighborsClassifier(1),
    KNeighborsRegressor(1),
    cknn.RadiusNeighborsClassifier(2),
    cknn.RadiusNeighborsRegressor(2),
]
INDEXES = [
    pd.RangeIndex(4),
    pd.Index([7, 3, 3, 5]),
    pd.Index(list("wxyz")),
    pd.Index(["w", 1, (2, 3), None]),
    pd.date_range("2020-01-01", periods=4, tz="UTC"),
    pd.MultiIndex.from_product([["a", "b"], [1, 2]]),
    pd.CategoricalIndex(list("wxyz")),
]
COLUMNS = [
    pd.Index([2020, 2021]),
    pd.Index([0.5, np.nan]),
    pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]),
    pd.date_range("2020-01-01", periods=2),
    pd.period_range("2020-01", periods=2, freq="M"),
]
F = pd.DataFrame({"a": [0, 1, 10, 11]})
Y = pd.Series([0, 0, 1, 1])
as_fitted_and_stored = pytest.mark.parametrize(
    "keep", [lambda model: model, lambda model: pickle.loads(pickle.dumps(model))]
)
FRAME = pd.DataFrame({"a": [0.0, 1, 10, 11], "b": [5.0, 0, 7, 90]})


def reordered(name):
    return pytest.raises(ValueError, match=rf"^{name} has the index .* {name}\.to_numpy\(\)")


@pytest.mark.parametrize("model", PREDICTORS, ids=repr)
def test_what_goes_with_the_rows_must_be_in_their_order(model):
    with reordered("y"):
        model.fit(F, Y[::-1])
    with reordered("row_weight"):
        model.fit(F, Y, row_weight=Y[::-1] + 1)
    model.fit(F, Y)
    for X in (F, None):
        with reordered("y"):
            model.score(X, Y[::-1])
        with reordered("sample_weight"):
            model.score(X, Y.to_numpy(), Y[::-1] + 1)
    assert model.score(F[::-1], Y[::-1]) == 1


def test_labels_and_weights_are_held_against_each_other():
    with pytest.raises(ValueError, match="row_weight has the index of y in another order"):
        KNeighborsClassifier(1).fit(F.to_numpy(), Y, row_weight=Y[::-1] + 1)


def test_unrelated_indexes_pair_by_position():
    model = KNeighborsClassifier(1).fit(F, Y.set_axis([9, 2, 1, 0]))
    assert model.predict(F).tolist() == Y.tolist()


@as_fitted_and_stored
@pytest.mark.parametrize("index", INDEXES, ids=lambda index: type(index).__name__)
@pytest.mark.parametrize("method", ["kneighbors", "radius_neighbors_graph"])
def test_a_mask_is_held_against_the_training_index(keep, index, method):
    model = keep(NearestNeighbors(n_neighbors=1).fit(F.set_axis(index)))
    mask = pd.Series([False, False, True, True], index)
    with reordered("mask"):
        getattr(model, method)(F, mask=mask[::-1])
    for good in (mask, mask.set_axis([10, 11, 12, 13])):
        assert model.kneighbors(F[:1], mask=good)[1].tolist() == [[2]]


def test_a_stored_model_needs_no_pandas():
    table = pd.DataFrame(np.eye(4, 2), INDEXES[4], COLUMNS[3])
    assert b"pandas" not in pickle.dumps(NearestNeighbors().fit(table))


def test_radii_must_be_in_the_order_of_the_queries():
    model, radii = NearestNeighbors().fit(F), pd.Series([0, 1, 2, 3])[::-1]
    for X in (F, None):
        with reordered("radius"):
            model.radius_neighbors(X, radii)
    with reordered("radius"):
        cknn.radius_neighbors_graph(F, radii)
    assert [*map(len, model.radius_neighbors(F[::-1], radii)[1])] == [2, 2, 2, 1]


def test_precomputed_columns_must_be_in_the_order_of_the_rows():
    table = pd.DataFrame(np.abs(F.to_numpy() - F.to_numpy().T), list("wxyz"), list("wxyz"))
    model = NearestNeighbors(n_neighbors=1, metric="precomputed").fit(table)
    assert model.kneighbors(table[::-1])[1].ravel().tolist() == [3, 2, 1, 0]
    for method in (model.fit, model.kneighbors):
        with pytest.raises(ValueError, match="training rows in another order"):
            method(table[list("zyxw")])


@as_fitted_and_stored
@pytest.mark.parametrize("columns", [*COLUMNS, pd.RangeIndex(2)], ids=lambda c: str(c.dtype))
def test_names_need_not_be_strings(keep, columns):
    table = pd.DataFrame([[0, 5], [5, 0]], columns=columns)
    model = keep(NearestNeighbors(n_neighbors=1).fit(table))
    assert not hasattr(model, "feature_names_in_")
    for queries in (table, table.to_numpy(), pd.DataFrame(table.to_numpy())):
        assert model.kneighbors(queries)[1].tolist() == [[0], [1]]
    with pytest.raises(ValueError, match="same order"):
        model.kneighbors(table.iloc[:, ::-1])
    with pytest.raises(ValueError, match="same order"):
        cknn.knn(table.iloc[:, ::-1], table, [0, 1], 1)


def test_other_years_are_other_columns():
    model = NearestNeighbors(n_neighbors=1).fit(pd.DataFrame({2020: [0], 2021: [1]}))
    with pytest.raises(ValueError, match=r"new are \['2022'\], and missing are \['2020'\]"):
        model.kneighbors(pd.DataFrame({2021: [0], 2022: [1]}))


@pytest.mark.parametrize("columns", [list("abc"), [2020, 2021, 2022], [0, 1, 2]])
@pytest.mark.parametrize(
    ("metric", "key", "measure"),
    [
        ("minkowski", "w", pd.DataFrame.var),
        ("cosine", "w", pd.DataFrame.var),
        ("seuclidean", "V", pd.DataFrame.var),
        ("mahalanobis", "V", pd.DataFrame.cov),
        ("mahalanobis", "VI", pd.DataFrame.cov),
    ],
)
def test_values_for_columns_are_matched_by_name(rng, columns, metric, key, measure):
    table = pd.DataFrame(rng.random((30, 3)) * [1, 5, 25], columns=columns)

    def search(value):
        return NearestNeighbors(metric=metric, metric_params={key: value}).fit(table).kneighbors()

    value = measure(table)
    expected, moved = search(value.to_numpy()), [2, 0, 1]
    assert_array_equal(search(value.iloc[moved]), expected)
    assert_array_equal(search(value.reset_index(drop=True)), expected)
    if value.ndim == 2:
        assert_array_equal(search(value.iloc[moved, [1, 0, 2]]), expected)


def test_values_for_other_columns_are_refused():
    model = NearestNeighbors(metric_params={"w": pd.Series({"a": 1, "z": 0})})
    with pytest.raises(ValueError, match=r"between w and the training rows: new are \['z'\]"):
        model.fit(F.assign(b=1))


def test_a_default_index_beside_reordered_numbers_is_ambiguous():
    model = NearestNeighbors(metric_params={"w": pd.Series([1, 0])})
    with pytest.raises(ValueError, match="positions or names"):
        model.fit(pd.DataFrame(np.eye(2), columns=[1, 0]))


def test_a_polars_matrix_is_matched_by_name():
    polars = pytest.importorskip("polars")
    VI = polars.DataFrame({"b": [4, 0], "a": [0, 1]})
    model = NearestNeighbors(metric="mahalanobis", metric_params={"VI": VI})
    model.fit(polars.DataFrame({"a": [0], "b": [0]}))
    assert model.effective_metric_params_["VI"].tolist() == [[1, 0], [0, 4]]


@as_fitted_and_stored
@pytest.mark.parametrize("model", PREDICTORS, ids=repr)
def test_outputs_are_scored_in_the_order_of_fit(keep, model):
    y = pd.DataFrame({"u": Y, "v": 1 - Y})
    with pytest.raises(ValueError, match="same order"):
        keep(model.fit(F, y)).score(F, y[["v", "u"]])
    assert model.fit(F, y[["v", "u"]].to_numpy()).score(F, y[["v", "u"]]) == 1


def test_a_row_of_a_frame_keeps_its_names():
    table = F.assign(b=0)
    with pytest.raises(ValueError, match="same order"):
        NearestNeighbors(n_neighbors=1).fit(table).kneighbors([table.iloc[3][["b", "a"]]])


@as_fitted_and_stored
def test_the_likelier_way_to_pair_comes_first_and_only_ways_that_work(keep):
    def advice(X, y):
        with pytest.raises(ValueError, match="another order") as caught:
            keep(KNeighborsClassifier(1).fit(X, Y.to_numpy())).score(None, y)
        return re.findall(r"y\.(loc|to_numpy)", str(caught.value))

    assert advice(F, Y[::-1]) == ["to_numpy", "loc"]
    assert advice(F[::-1], Y) == ["loc", "to_numpy"]
    repeated = [7, 3, 3, 5]
    assert advice(F.set_axis(repeated), Y.set_axis(repeated)[::-1]) == ["to_numpy"]


def test_an_updated_model_refuses_a_mask_in_another_order():
    mask = pd.Series([True, True, False, False])
    removed = cknn.NearestNeighbors(n_neighbors=1).fit(FRAME).remove(0)
    grown = cknn.NearestNeighbors(n_neighbors=1).fit(FRAME[:2]).partial_fit(FRAME[2:]).remove(0)
    for model in (removed, grown, pickle.loads(pickle.dumps(grown))):
        assert model.kneighbors(FRAME[3:], mask=mask)[1].tolist() == [[1]]
        with pytest.raises(ValueError, match="another order"):
            model.kneighbors(FRAME, mask=mask[::-1])
