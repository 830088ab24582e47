"""Text and categories under Gower's distance: dates, numbers, spellings and types."""

import datetime
import pickle
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import cknn

CONTAINERS = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype(object),
    "pandas on arrow": lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_pandas,
    "arrow": pa.table,
}
each_container = pytest.mark.parametrize("hold", CONTAINERS.values(), ids=CONTAINERS)
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def column(values, dtype=None):
    """Beside a column that has no say, since a frame of one column is read in another way."""
    return pd.DataFrame({"c": pd.Series(values, dtype=dtype), "gaps": np.nan})


def distances(X, queries, **params):
    model = cknn.NearestNeighbors(metric="gower", metric_params=params, verify=True).fit(X)
    found, rows = pickle.loads(pickle.dumps(model)).kneighbors(queries, len(X))
    return np.take_along_axis(found, rows.argsort(axis=1), axis=1).tolist()


# Dates as text


@each_container
@pytest.mark.parametrize(
    "texts",
    [
        ["2007-11-11", " 2009-01-02", None, "1850-12-31"],
        ["2007-11", "2009-01", None, "2007-12"],
        ["2007/11/11", "2009/01/02", None, "2007/12/01"],
        ["2007-11-11T10:00", "2007-11-11 23:59:59.25", None, "2007-11-12"],
        ["2024-01-01T00:00:00.000000001", "2024-01-01T00:00:00.000000009", None, "2024-01-01"],
        ["2007-11-11T10:00:00Z", "2007-11-11T10:00:00+05:30", None, "2007-11-11T10:00:00-0100"],
    ],
)
def test_iso_dates_give_the_result_of_parsed_ones(hold, texts):
    parsed = column([text and pd.Timestamp(text).tz_localize(None) for text in texts])
    if texts[0].endswith("Z"):
        parsed = column([text and pd.Timestamp(text).tz_convert("UTC") for text in texts])
    expected, X = distances(parsed, parsed), hold(column(texts))
    assert 0 < sorted(expected[0])[1] < 1
    assert distances(X, X) == distances(X, parsed) == distances(parsed, X) == expected


def test_hours_minutes_and_seconds_are_a_duration():
    X = column(["02:00:00", "2:30:00.0", "04:00:00"])
    assert distances(X, column([datetime.time(2)])) == [[0, 0.25, 1]]


@pytest.mark.parametrize("hold", [*CONTAINERS.values(), pd.DataFrame.to_numpy])
@pytest.mark.parametrize(
    "texts",
    [
        ["2024-01-01", "2024-01-04", "2024-01-03"],
        ["2024-01", "2024-05", "2024-03"],
        ["2024-01-01 10:00+02:00", "2024-01-01 10:00Z", "2024-01-01T09:00:00Z"],
        ["01:00:00", "02:00:00", "01:30:00"],
    ],
)
def test_the_imputer_fills_a_column_of_such_text_with_text(hold, texts):
    X = hold(pd.DataFrame({"t": [*texts[:2], None], "x": [0.0, 2, 1]}))
    filled = cknn.KNNImputer(n_neighbors=2, metric="gower").fit_transform(X)
    assert np.asarray(filled[:, 0] if isinstance(X, np.ndarray) else filled["t"]).tolist() == texts


def test_ambiguous_dates_are_refused_until_they_are_converted_or_declared():
    X = column(["01/02/2024", "02/02/2024", "05/02/2024"])
    with pytest.raises(ValueError, match=r"'01/02/2024' in row 0.*to_datetime.*'categorical'"):
        distances(X, X)
    dates = X.assign(c=pd.to_datetime(X.c, format="%d/%m/%Y"))
    assert distances(dates, dates[:1]) == [[0, 0.25, 1]]
    assert distances(X, X[:1], categorical=["c"]) == [[0, 1, 1]]
    with pytest.raises(ValueError, match=r"'01/02/2024' in row 0.*same type.*as in 2024-01-31"):
        distances(dates, X)
    assert distances(dates, column(["2024-02-01"])) == [[0, 0.25, 1]]


@pytest.mark.parametrize("stray", ["?", "2024-02-30", "31 Jan 2024"])
def test_a_stray_among_dates_is_named(stray):
    X = column(["2024-01-01", "2024-01-05", stray])
    with pytest.raises(ValueError, match="in row 2") as error:
        distances(X, X)
    assert stray in str(error.value)
    assert distances(X.replace(stray, None), X[:1]) == [[0, 1, np.inf]]


def test_dates_with_and_without_a_zone_do_not_mix():
    with pytest.raises(ValueError, match="both with and without a time zone"):
        distances(column(["2024-01-01T10:00Z", "2024-01-01T10:00"]), None)


# Numbers as text


@each_container
@pytest.mark.parametrize(
    "levels", [["1", "2", "3", "4+"], [*map(str, range(2, 11)), *"JQKA"], ["1.2.10", "1.2.11"]]
)
def test_a_few_numbers_are_categories(hold, levels):
    X = hold(column(levels))
    assert distances(X, X) == (1 - np.eye(len(levels))).tolist()


def test_a_batch_of_such_categories_may_have_been_read_as_numbers():
    X = column(["1", "2", "4+"])
    assert distances(X, column([2, None])) == [[1, 0, 1], [np.inf] * 3]
    assert distances(X, column([3])) == [[1, 1, 1]]
    padded = column(["01", "2", "4+"])
    with pytest.raises(ValueError, match=r"holds 1, but in training .* same type in both"):
        distances(padded, column([1]))
    assert distances(padded, column(["01"])) == [[0, 1, 1]]


@each_container
def test_many_numbers_as_text_are_refused_until_they_are_converted_or_declared(hold):
    X = column([*map(str, range(33)), "?"])
    with pytest.raises(ValueError, match=r"also '\?' in row 33.*make it a gap.*'categorical'"):
        distances(hold(X), None)
    with pytest.raises(ValueError, match=r"such as '0' in row 0.*to_numeric"):
        distances(hold(X.replace("?", None)), None)
    numbers = hold(X.assign(c=pd.to_numeric(X.c.replace("?", None))))
    assert distances(numbers, numbers[:1]) == [[*np.arange(33) / 32, np.inf]]
    assert distances(hold(X), hold(X[:1]), categorical=["c"]) == [[0] + [1] * 33]


def test_many_numbers_as_text_are_refused_in_any_portions():
    model = cknn.NearestNeighbors(metric="gower").partial_fit([["?"]])
    for number in range(20):
        model.partial_fit([[f"{number}.5"]])
    with pytest.raises(ValueError, match="numbers or dates as text"):
        model.partial_fit([["20.5"]])


# Spellings


@each_container
@pytest.mark.parametrize("params", [{}, {"categorical": ["c"]}])
def test_spaces_and_unicode_form_never_count(hold, params):
    X = hold(column(["caf\u00e9", " cafe\u0301\u00a0", "tea"]))
    assert distances(X, X, **params) == [[0, 0, 1], [0, 0, 1], [1, 1, 0]]


def test_case_counts_in_training_with_one_warning():
    X = pd.DataFrame({"gene": ["AaBb", "AABB", "aabb"], "town": ["LaFayette", "Lafayette", "X"]})
    with pytest.warns(UserWarning, match="'AABB' and 'AaBb'.*spell them alike") as caught:
        assert distances(X, X[:1]) == [[0, 1, 1]]
    assert len(caught) == 1
    assert distances(X, X[:1], categorical=["gene", "town"]) == [[0, 1, 1]]
    alike = X.assign(town=X.town.str.lower())
    assert distances(alike, alike[:1], categorical=["gene"]) == [[0, 0.5, 1]]
    with pytest.warns(UserWarning, match="'OSLO' and 'Oslo'"):
        cknn.NearestNeighbors(metric="gower").fit([["Oslo"]]).partial_fit([["OSLO"]])


@each_container
def test_a_query_is_the_one_category_that_it_matches_in_any_batch(hold):
    X = column(["owner", "Aa", "AA"], "category")
    answers = {"owner ": 0, "OWNER": 0, "Owner.": 0, " AA": 2, "aa": 3, "Paris": 3, "PARIS": 3}
    expected = (1 - np.eye(4, 3))[[*answers.values()]].tolist()
    assert distances(X, hold(column([*answers] * 10))) == expected * 10
    assert [distances(X, hold(column([text])))[0] for text in answers] == expected


def test_an_ordered_column_needs_a_rank_for_each_value():
    sizes = pd.CategoricalDtype(["S", "M", "L"], ordered=True)
    X = column(["S", "L"], sizes)
    assert distances(X, column(["m "])) == [[0.5, 0.5]]
    with pytest.raises(ValueError, match=r"no place in the order .* Add it to those"):
        distances(X, column(["XL"]))
    assert distances(X.assign(c=X.c.cat.add_categories("XL")), column(["XL"])) == [[1.5, 0.5]]


def test_headers_are_not_judged():
    one = pd.DataFrame({"yes|no": ["yes", "no"]})
    assert distances(one, one[:1]) == [[0, 1]]
    assert distances(pd.concat([one, one], keys=["a", "b"]), one[:1]) == [[0, 1, 0, 1]]


# Types

DAYS = pd.Series(pd.to_datetime(["2024-01-01 12:00", "2024-07-01 12:00"]))
ZONED = DAYS.dt.tz_localize("Etc/GMT-2")
WAITS = pd.Series(pd.to_timedelta([1, 90], "s"))
NANOSECONDS = pd.to_timedelta([1, 2], "ns")
CODES = pd.Series([0.1, 1 / 3])
COPIES = {
    "zones": (ZONED, ZONED.dt.tz_convert("UTC").dt.as_unit("ns")),
    "dates": (DAYS.dt.as_unit("s"), DAYS.dt.as_unit("ns")),
    "days": (DAYS.dt.date, DAYS.dt.normalize()),
    "nanoseconds": (DAYS[0] + NANOSECONDS,) * 2,
    "zoned nanoseconds": (ZONED[0] + NANOSECONDS,) * 2,
    "durations": (WAITS.dt.as_unit("ns"), WAITS.dt.as_unit("us")),
    "short durations": (NANOSECONDS,) * 2,
    "floats": (CODES.astype("f4"), CODES),
    "decimals": ([Decimal("0.1"), Decimal(2)], [0.1, 2.0]),
    "large integers": (pd.array([2**60 + 1, 2**60 + 2], "Int64"),) * 2,
}


@each_container
@pytest.mark.parametrize("copies", COPIES.values(), ids=COPIES)
def test_a_category_is_at_0_from_its_copy_in_any_type(hold, copies):
    for first, second in (copies, copies[::-1]):
        typed, other = column(first, "category"), hold(column(second))
        assert distances(typed, other) == [[0, 1], [1, 0]]
        assert distances(other, typed, categorical=["c"]) == [[0, 1], [1, 0]]


def test_codes_in_an_array_match_across_precisions_but_are_not_rounded():
    codes = np.array([[0.1], [1 / 3], [2**24]])
    for X, queries in ((codes, codes.astype("f4")), (codes.astype("f4"), codes)):
        assert distances(X, queries, categorical=[0]) == (1 - np.eye(3)).tolist()
    assert distances(codes, [[0.1 + 1e-12], [2**24 + 1]], categorical=[0]) == [[1, 1, 1]] * 2


def test_categories_with_and_without_a_zone_do_not_mix():
    with pytest.raises(ValueError, match="same type in both"):
        distances(column(ZONED, "category"), column(DAYS))
    assert distances(column(ZONED, "category"), column(DAYS.dt.tz_localize("Etc/GMT-2"))[:1]) == [
        [0, 1]
    ]


def test_a_column_of_vectors_is_refused_until_it_is_spread_out():
    X = pl.DataFrame({"v": np.array([[0.0, 0], [1, 4], [2, 4]])})
    with pytest.raises(ValueError, match="Give each its own column"):
        distances(X, X)
    X = X.select(pl.col("v").arr.to_struct()).unnest("v")
    assert distances(X, X[:1]) == [[0, 0.75, 1]]


@pytest.mark.parametrize("dtype", ["Int64", "category", "int64[pyarrow]"])
def test_a_short_frame_keeps_large_integers_beside_a_gap(dtype):
    X = column(pd.array([2**60 + 1, 2**60 + 2, None], "Int64"), dtype)
    for table in (X, X[["c"]]):
        assert distances(table, table, categorical=["c"])[1] == [1, 0, np.inf]


def test_a_query_of_one_row_takes_few_more_calls_than_one_of_numbers():
    def calls(X, metric):
        model, query, events = cknn.NearestNeighbors(n_neighbors=1, metric=metric), X[:1], []
        model.fit(X).kneighbors(query)
        sys.setprofile(lambda _, event, __: events.append(event))
        model.kneighbors(query)
        sys.setprofile(None)
        return events.count("call")

    numbers = pd.DataFrame({"a": [1, 2], "b": [0.5, 1], "c": [3, 4], "d": [1.0, 2]})
    mixed = numbers.assign(c=["x", "y"], d=pd.Categorical(["u", "v"]))
    assert calls(mixed, "gower") < 2 * calls(numbers, "euclidean")
