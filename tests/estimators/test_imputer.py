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
from cknn._index.index import NeighborIndex
from cknn._prediction import donors

FRAME = pd.DataFrame({"a": [0.0, 1, 10, 11], "b": [5.0, 0, 7, 90]})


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


def patterned(rng, n_rows, n_columns, pattern):
    """Tables in which a row's nearest rows lack the same columns as it does."""
    rows, columns = np.ogrid[:n_rows, :n_columns]
    draws, cohort = rng.random((n_rows, n_columns)), (rows % 2 == 1) & (columns % 2 == 1)
    gaps = {
        "mostly gaps": draws < 0.8,
        "cohorts": cohort,
        "cohorts and gaps": cohort | (draws < 0.1),
        "cohorts with exceptions": cohort & (draws > 0.03),
        "dropping out": columns >= n_columns * (rows % 4 + 1) // 4,
    }[pattern]
    return np.where(gaps, np.nan, rng.normal(size=gaps.shape) + 9 * (rows % 4))


PATTERNS = ["mostly gaps", "cohorts", "cohorts and gaps", "cohorts with exceptions", "dropping out"]


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize(("n_columns", "k"), [(6, 1), (40, 3)])
def test_gaps_that_share_a_search_get_their_own_donors(rng, monkeypatch, pattern, n_columns, k):
    monkeypatch.setattr(donors, "NEIGHBORS_PER_CHUNK", 2000)
    X = patterned(rng, 240, n_columns, pattern)
    filled = cknn.KNNImputer(n_neighbors=k).fit_transform(X)
    assert_allclose(filled, impute.KNNImputer(n_neighbors=k).fit_transform(X), atol=1e-12)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_row_is_searched_a_few_times_however_many_gaps_it_has(rng, monkeypatch, pattern):
    searched, collect = [], NeighborIndex.collect

    def counting(index, queries, *arguments):
        searched.append(queries.shape[0])
        return collect(index, queries, *arguments)

    monkeypatch.setattr(NeighborIndex, "collect", counting)
    assert not np.isnan(cknn.KNNImputer().fit_transform(patterned(rng, 600, 100, pattern))).any()
    assert sum(searched) <= 3 * 600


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


MILLISECOND = datetime.timedelta(milliseconds=1)
# Three donors' values, and what they give a gap.
COLUMNS = {
    "float32": ([1.0, 2.0, 4.5], 2.5, pa.float32()),
    "integer": ([1, 2, 5], 3, pa.int16()),
    "decimal": ([Decimal("1.5"), Decimal("2.0"), Decimal("4.0")], 2.5, pa.decimal128(3, 1)),
    "text": (["b", "a", "b"], "b", pa.string()),
    "view": (["b", "a", "b"], "b", pa.string_view()),
    "drawn": (["z", "x", "y"], "x", pa.string()),
    "flag": ([True, False, True], True, pa.bool_()),
    "category": (["b", "a", "b"], "b", pa.dictionary(pa.int8(), pa.string())),
    "ordered": (["lo", "hi", "hi"], "hi", pa.dictionary(pa.int8(), pa.string(), ordered=True)),
    "time": ([day(1), day(2), day(6)], day(3), pa.timestamp("ms")),
    "zoned": ([day(1), day(2), day(6)], day(3), pa.timestamp("us", "Asia/Tokyo")),
    "date": ([day(n).date() for n in (1, 2, 6)], day(3).date(), pa.date32()),
    "late date": ([day(n).date() for n in (1, 2, 5)], day(3).date(), pa.date32()),
    "late duration": ([n * MILLISECOND for n in (1, 2, 5)], 3 * MILLISECOND, pa.duration("ms")),
    "late time": (
        [day(1) + n * MILLISECOND for n in (1, 2, 5)],
        day(1) + 3 * MILLISECOND,
        pa.timestamp("ms"),
    ),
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
        expected["flag"] = expected["flag"].astype(X["flag"].dtype)
        assert filled["view"].dtype == expected["view"].dtype  # which pandas cannot compare
        assert filled.pop("view").tolist() == expected.pop("view").tolist()
        pd.testing.assert_frame_equal(filled, expected)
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


def test_a_mean_of_periods_is_the_nearest():
    months = pd.PeriodIndex(["2024-01", "2024-02", "2024-05", None], freq="M")
    filled = cknn.KNNImputer(metric="gower").fit_transform(pd.DataFrame({"x": 0, "at": months}))
    assert str(filled["at"][3]) == "2024-03"


@pytest.mark.parametrize("container", CONTAINERS)
def test_only_an_empty_column_of_numbers_gets_zeros(container):
    kinds = {name: kind for name, (_, _, kind) in COLUMNS.items()}
    gaps = {name: pa.nulls(2, kind) for name, kind in kinds.items()}
    X = CONTAINERS[container](pa.table({"key": [0, 1], **gaps}))
    filled = cknn.KNNImputer(metric="gower", keep_empty_features=True).fit_transform(X)
    for name, values in pa.table(filled).drop_columns("key").to_pydict().items():
        assert values == ([0, 0] if name in ("float32", "integer") else [None, None]), name


def test_empty_categories_in_lists_and_arrays_stay_gaps():
    model = cknn.KNNImputer(metric="gower", keep_empty_features=True)
    assert model.fit_transform([["a", None], ["b", None]]).tolist() == [["a", None], ["b", None]]
    model.set_params(metric_params={"categorical": [1]})
    assert_array_equal(model.fit_transform(np.array([[1, np.nan, np.nan]])), [[1, np.nan, 0]])


PRECISIONS = {
    "big-endian": lambda rows: np.array(rows, ">f4"),
    "float16": lambda rows: np.array(rows, np.float16),
    "float32": lambda rows: np.array(rows, np.float32),
    "float64": np.array,
    "pandas": lambda rows: pd.DataFrame(rows).astype({0: float, 1: np.float32}),
    "arrow": lambda rows: pa.Table.from_pandas(PRECISIONS["pandas"](rows)),
}


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("marker", [-999.9, np.float32(-999.9)])
@pytest.mark.parametrize("training", PRECISIONS)
@pytest.mark.parametrize("querying", PRECISIONS)
def test_a_marker_is_found_in_any_precision(marker, training, querying):
    X = PRECISIONS[training]([[0, 100], [10, 200], [20, -50], [10, -999.9]])
    query = PRECISIONS[querying]([[10, -999.9]])
    imputer = cknn.KNNImputer(missing_values=marker, n_neighbors=1, verify=True).fit(X)
    search = cknn.NearestNeighbors(metric="nan_euclidean", metric_params={"missing_values": marker})
    for keep in (lambda model: model, lambda model: pickle.loads(pickle.dumps(model))):
        assert keep(imputer).transform(query).tolist() == [[10, 200]]
        found = keep(search.fit(X).partial_fit(query)).kneighbors(query, 3)
        assert_array_equal(found, ([[0, 0, 0]], [[1, 3, 4]]))


def test_a_true_value_that_a_narrower_marker_rounds_to_is_no_gap():
    X = np.array([[0, 1], [1, -999.9]], np.float16)  # which holds the marker as -1000
    model = cknn.KNNImputer(missing_values=-999.9, copy=False).fit(X)
    assert model.transform(np.array([[0, -1000.0]])).tolist() == [[0, -1000]]


def test_a_rounded_marker_keeps_the_array_s_type_and_place():
    X = np.array([[0, 1], [1, -999.9]], np.float32)
    assert cknn.KNNImputer(missing_values=-999.9, copy=False).fit_transform(X) is X
    assert X.tolist() == [[0, 1], [1, 1]]


def test_a_model_that_was_stored_with_a_rounded_marker():
    X = np.array([[0, 100], [10, -999.9]], np.float32)
    model = cknn.NearestNeighbors(metric="nan_euclidean", metric_params={"missing_values": -999.9})
    stored = model.fit(X).__getstate__()
    stored["model"]["rows"] = X
    model.__setstate__(stored | {"format": 2})
    assert_array_equal(model.kneighbors([[10, 5]], 1), ([[0]], [[1]]))


def test_a_function_is_shown_the_marker_itself():
    def count_gaps(a, b, missing_values):
        return float(np.sum(a == missing_values) + np.sum(b == missing_values))

    X = np.array([[-999.9]], np.float32)
    model = cknn.NearestNeighbors(metric=count_gaps, metric_params={"missing_values": -999.9})
    assert model.fit(X).kneighbors(X, 1)[0] == 2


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
