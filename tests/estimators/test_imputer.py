"""Gaps are filled from the right donors, and tables come back in their own types."""

import datetime
import pickle
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import impute
from sklearn.base import clone
from sklearn.utils import estimator_checks

import cknn
from cknn import oracle
from cknn._estimators import donors


def with_gaps(rng, values, share):
    return np.where(rng.random(values.shape) < share, np.nan, values)


@pytest.mark.parametrize("share", [0.05, 0.4, [0, 0.1, 0.97, 0.5]])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_each_gap_gets_the_oracle_s_mean_of_its_own_donors(rng, monkeypatch, share, weights):
    monkeypatch.setattr(donors, "NEIGHBORS_PER_CHUNK", 300)
    X, reports = with_gaps(rng, rng.integers(6, size=(120, 4)), share), []
    model = cknn.KNNImputer(weights=weights, verify=3, progress=lambda *done: reports.append(done))
    filled, expected = model.fit_transform(X), X.copy()
    for i, j in np.argwhere(np.isnan(X)):
        ranked = oracle.rank(X[i].tolist(), X.tolist(), oracle.nan_euclidean)
        near = oracle.voters(oracle.without(ranked, set(np.flatnonzero(np.isnan(X[:, j]))))[:5])
        each = [oracle.inverse(d) if weights == "distance" else 1.0 for d, _ in near]
        values, votes = [X[row, j] for _, row in near], oracle.votes(each, [1.0] * len(each))
        expected[i, j] = oracle.mean(values, votes) if near else np.nanmean(X[:, j])
    assert_array_equal(filled, expected)
    assert reports[-1] == (np.isnan(X).any(axis=1).sum(),) * 2


@pytest.mark.parametrize(
    "options",
    [
        {"add_indicator": True},
        {"keep_empty_features": True, "weights": lambda d: 1 / (1 + d)},
        {"missing_values": -1, "add_indicator": True, "n_neighbors": 500},
        {"metric": lambda a, b, missing_values: np.abs(a - b)[0]},
    ],
)
def test_same_as_scikit_learn(rng, options):
    values = with_gaps(rng, rng.random((2, 70, 5)), [0.1, 0, 1, 0.2, 0.2])
    values = np.nan_to_num(values, nan=options.get("missing_values", np.nan))
    X, queries = (pd.DataFrame(each, range(5, 75), list("abcde")) for each in values)
    ours, theirs = (lib.KNNImputer(**options).fit(X) for lib in (cknn, impute))
    assert_allclose(ours.transform(queries), theirs.transform(queries))
    ours.keep_empty_features = theirs.keep_empty_features = False  # or theirs lacks a name
    with sklearn.config_context(transform_output="pandas"):
        pd.testing.assert_frame_equal(ours.transform(queries), theirs.transform(queries))
    if ours.add_indicator:
        assert_array_equal(ours.indicator_.features_, theirs.indicator_.features_)
    assert isinstance(clone(ours.set_output(transform="polars")).fit_transform(X), pl.DataFrame)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "check",
    [
        "set_output_transform",
        "set_output_transform_pandas",
        "set_output_transform_polars",
        "global_output_transform_pandas",
        "transformer_get_feature_names_out",
        "transformer_get_feature_names_out_pandas",
    ],
)
def test_scikit_learn_s_checks_of_outputs(check):
    getattr(estimator_checks, f"check_{check}")("KNNImputer", cknn.KNNImputer())


def test_without_a_copy_the_array_is_filled_in_place(rng):
    X = with_gaps(rng, rng.random((300, 3)), 0.2).astype(np.float32)
    expected = cknn.KNNImputer().fit_transform(X)
    assert np.isnan(X).any()
    assert cknn.KNNImputer(copy=False).fit_transform(X) is X
    assert_array_equal(X, expected)


def test_memory_is_a_few_copies_of_the_table(rng, monkeypatch):
    monkeypatch.setattr(donors, "NEIGHBORS_PER_CHUNK", 1 << 12)
    X = with_gaps(rng, rng.random((20_000, 10)), 0.1)
    tracemalloc.start()
    cknn.KNNImputer(n_jobs=1).fit_transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * X.nbytes


def day(number):
    return datetime.datetime(2024, 1, number)


# Three donors' values, and what they give a gap.
COLUMNS = {
    "float32": ([1.0, 2.0, 4.5], 2.5, pa.float32()),
    "integer": ([1, 2, 5], 3, pa.int16()),
    "decimal": ([Decimal("1.5"), Decimal("2.0"), Decimal("4.0")], 2.5, pa.decimal128(3, 1)),
    "text": (["b", "a", "b"], "b", pa.string()),
    "drawn": (["z", "x", "y"], "x", pa.string()),
    "flag": ([True, False, True], True, pa.bool_()),
    "category": (["b", "a", "b"], "b", pa.dictionary(pa.int8(), pa.string())),
    "ordered": (["lo", "hi", "hi"], "hi", pa.dictionary(pa.int8(), pa.string(), ordered=True)),
    "time": ([day(1), day(2), day(6)], day(3), pa.timestamp("ms")),
    "zoned": ([day(1), day(2), day(6)], day(3), pa.timestamp("us", "Asia/Tokyo")),
    "date": ([day(n).date() for n in (1, 2, 6)], day(3).date(), pa.date32()),
    "duration": ([day(n) - day(1) for n in (1, 2, 6)], day(3) - day(1), pa.duration("us")),
    "clock": ([datetime.time(n) for n in (1, 2, 6)], datetime.time(3), pa.time64("us")),
}
CONTAINERS = {
    "arrow": lambda table: table,
    "polars": pl.from_arrow,
    "pandas": lambda table: table.to_pandas(types_mapper={pa.int16(): pd.Int16Dtype()}.get),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
}


def table_of(last):
    columns = {"key": [0.0, 1.0, 2.0, 1.0]}
    for name, (given, fill, kind) in COLUMNS.items():
        fill = Decimal(fill) if name == "decimal" else fill
        columns[name] = pa.array([*given, last(fill)], kind)
    return pa.table(columns)


@pytest.mark.parametrize("container", CONTAINERS)
def test_under_gower_a_table_keeps_its_types(container):
    X, expected = (CONTAINERS[container](table_of(last)) for last in (lambda _: None, lambda v: v))
    model = pickle.loads(pickle.dumps(cknn.KNNImputer(metric="gower", verify=True).fit(X)))
    filled = model.transform(X)
    if isinstance(X, pd.DataFrame):
        pd.testing.assert_frame_equal(filled, expected.astype({"flag": X["flag"].dtype}))
    else:
        assert (filled.schema, filled.equals(expected)) == (X.schema, True)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_column_of_only_gaps_takes_the_training_values(library):
    model = cknn.KNNImputer(metric="gower", n_neighbors=1, add_indicator=True)
    model.fit(library({"x": [0, 9, 5], "name": ["a", "b", None]}))
    for gap in (None, np.nan):
        filled = pa.table(model.transform(library({"x": [8], "name": [gap]})))
        assert filled.to_pydict() == {"x": [8], "name": ["b"], "missingindicator_name": [True]}


def test_lists_codes_and_categories_that_the_query_lacks():
    model = cknn.KNNImputer(metric="gower", n_neighbors=3)
    rows = [[0, "a"], [1, "b"], [2, "b"], [1, None]]
    assert model.fit_transform(rows)[3].tolist() == [1, "b"]
    query = pd.DataFrame({0: [1, 1], 1: pd.Categorical(["a", None])}, index=[7, 7])
    assert model.transform(query)[1].tolist() == ["a", "b"]
    model.set_params(metric_params={"categorical": [1]})
    assert model.fit_transform(np.array([[0, 9], [1, 2], [2, 9], [1, np.nan]]))[3, 1] == 9
