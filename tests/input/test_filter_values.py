"""What a Column may hold and be compared with, and the messages for what it may not."""

import datetime as dt
import enum
import itertools
from decimal import Decimal

import numpy as np
import pytest
from rules import SIGNS
from scipy import sparse

import cknn
from cknn import Column, oracle
from cknn._input.masks import Sides, read_mask

pd, pl, pa = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))


def allowed(mask, n_rows, n_queries=1):
    model = cknn.NearestNeighbors().fit(np.zeros((n_rows, 1)))
    graph = model.radius_neighbors_graph(np.zeros((n_queries, 1)), mask=mask)
    return graph.toarray().astype(bool).tolist()


def check(held, values, other, wanted):
    column = Column(held)
    for sign, compare in SIGNS.items():
        verdicts = [[oracle.matches(value, sign, each) for value in values] for each in wanted]
        assert allowed(compare(column, other), len(values), len(wanted)) == verdicts, sign


def masked(values):
    filled = [values[0] if value is None else value for value in values]
    return np.ma.array(filled, mask=[value is None for value in values])


UTC, EAST = dt.timezone.utc, dt.timezone(dt.timedelta(hours=9))
VALUES = {
    "integers": [3, None, -1, 3, 0],
    "large": [2**60 + 1, 2**60, None, 2**60 + 2, 5],
    "floats": [0.0, -0.0, None, np.inf, 0.1],
    "booleans": [True, False, None, True],
    "text": ["b", "a", None, "ab", "é", "B"],
    "days": [dt.date(2024, 1, 2), None, dt.date(2024, 1, 1), dt.date(9999, 12, 31)],
    "times": [dt.datetime(2024, 1, 1, 0, 0, 0, 1), dt.datetime(2024, 1, 1), None],
    "zoned": [dt.datetime(2024, 1, 1, 9, tzinfo=EAST), None, dt.datetime(2024, 1, 1, tzinfo=EAST)],
    "durations": [dt.timedelta(1), dt.timedelta(0, 5), None],
    "decimals": [Decimal("0.1"), Decimal("2.0"), None],
}
CONTAINERS = {
    "list": list,
    "tuple": tuple,
    "objects": lambda values: np.array(values, object),
    "masked": masked,
    "pandas": lambda values: pd.Series(pd.array(values)),
    "bare": pd.array,
    "index": lambda values: pd.Index(pd.array(values)),
    "categories": lambda values: (
        pd.Series(values, dtype=object).astype("category").cat.as_ordered()
    ),
    "frame": lambda values: pd.DataFrame({"a": pd.array(values)}),
    "pandas-arrow": lambda values: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values))),
    "polars": pl.Series,
    "arrow": lambda values: pa.chunked_array([pa.array(values)]),
    "dictionary": lambda values: pa.array(values).dictionary_encode(),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", VALUES)
def test_every_kind_in_every_container(kind, container):
    for values in (VALUES[kind], [value for value in VALUES[kind] if value is not None]):
        held = CONTAINERS[container](values)
        check(held, values, values, values)
        check(values, values, held, values)
        check(held, values, values[0], values[:1])


def test_numbers_of_different_types_compare_without_rounding():
    columns = [
        np.array([2**53 + 1, 2**53, 0, 2**63 - 1, -(2**63)]),
        np.array([2**64 - 1, 2**53 + 1, 0], np.uint64),
        np.array([2.0**53, 0.5, 2.0**63, 2.0**64, -np.inf]),
        np.array([0, 1, 200], np.uint8),
        np.array([0.5, 0.1], np.float32),
        np.array([10**400, 0.5, 2**53 + 1], object),
    ]
    for held in columns:
        for other in columns:
            check(held, held.tolist(), other, other.tolist())


@pytest.mark.parametrize(
    "hold",
    [
        np.asarray,
        list,
        pl.Series,
        lambda values: pa.array(values, from_pandas=True),
        lambda values: pa.array(values).dictionary_encode(),
        lambda values: values.astype(">f4"),
        *(
            lambda values, dtype=dtype: pd.Series(values).astype(dtype)
            for dtype in ("category", "Float32", "float[pyarrow]", "Sparse[float32]")
        ),
    ],
)
def test_a_python_float_takes_the_column_s_precision(hold):
    column = Column(hold(np.float32([np.nan, 0.1, 0.2])))
    assert allowed(column == 0.1, 3) == [[False, True, False]]


@pytest.mark.parametrize("longest", [1, 4, 60])
def test_limits_on_two_columns(rng, longest):
    start = rng.integers(40, size=100).astype(float)
    end, times = start + rng.integers(longest + 1, size=100), np.arange(-1, 45.0)
    start[:5] = end[3:9] = times[7] = np.nan
    columns = Column(start), Column(end)
    for first, second in itertools.product([SIGNS[s] for s in ("<", "<=", ">", ">=")], repeat=2):
        for a, b in (times, times), (20, times), (times, 20):
            mask = first(columns[0], a) & second(columns[1], b)
            expected = first(start[:, None], a) & second(end[:, None], b)
            assert allowed(mask, 100, len(times)) == expected.T.tolist()


def test_the_rows_that_are_valid_at_a_time_make_a_short_list():
    times = np.arange(1000)
    mask = (Column(times) <= times) & (Column(times + 10) > times)
    _, rules = read_mask(mask, Sides(1000, None, None, 1000, None, False))
    assert rules.spans(0, 1000)[1].max() == 10


def test_dates_of_different_units_and_zones():
    days = np.array(["2024-01-01", "9999-12-31", "NaT"], "M8[D]")
    just_after = np.datetime64("2024-01-01T00:00:00.000000001")
    assert allowed(Column(days) < just_after, 3) == [[True, False, False]]
    assert allowed(Column(np.array([just_after])) > days, 1, 3) == [[True], [False], [False]]
    for same in (
        np.datetime64("2024-01"),
        dt.date(2024, 1, 1),
        pd.Timestamp(2024, 1, 1),
        "2024-01-01",
    ):
        assert allowed(Column(days) == same, 3) == [[True, False, False]]
    tokyo = pd.Series(pd.to_datetime(["2024-01-01 09:00", "2024-01-01 00:00"])).dt.tz_localize(EAST)
    assert allowed(Column(tokyo) == dt.datetime(2024, 1, 1, tzinfo=UTC), 2) == [[True, False]]
    with pytest.raises(TypeError, match="Give both a time zone, or neither"):
        _ = Column(tokyo) < days[0]


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, pd.NaT, np.ma.masked, "", pa.scalar(None)])
def test_a_gap_matches_nothing(gap):
    for compare in SIGNS.values():
        assert allowed(compare(Column(["a", None]), gap), 2) == [[False, False]]
    assert allowed(Column([None, np.nan]) != "a", 2) == [[False, False]]


def test_ordered_categories_compare_in_their_own_order():
    levels = ["low", "mid", "high"]
    for held in (
        pd.Categorical(["high", "low", None], levels, ordered=True),
        pl.Series(["high", "low", None], dtype=pl.Enum(levels)),
    ):
        assert allowed(Column(held) < "mid", 3) == [[False, True, False]]
        assert allowed(Column(held) != "other", 3) == [[True, True, False]]
        with pytest.raises(ValueError, match="'other' is not among"):
            _ = Column(held) < "other"


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pd.Index, pd.array, pa.array])
def test_other_objects_on_the_left(form):
    column = Column([1, 2, 3])
    assert allowed(form([2, 3]) == column, 3, 2) == [[0, 1, 0], [0, 0, 1]]
    assert allowed(form([2, 3]) != column, 3, 2) == [[1, 0, 1], [1, 1, 0]]
    assert allowed(form([2, 3]) > column, 3, 2) == [[1, 0, 0], [1, 1, 0]]
    is_old_arrow = form is pa.array and int(pa.__version__.split(".")[0]) < 27
    if not is_old_arrow:  # Arrow 25 never leaves & to the other side.
        assert allowed(form([True, False, True]) & (np.int8(1) < column), 3) == [[0, 0, 1]]
    assert allowed(sparse.csr_array([[True, True, False]]) & (column > 1), 3) == [[0, 1, 0]]


def test_sparse_booleans_may_be_unsorted_and_store_false():
    marks = sparse.csr_array(([True, False, True, True], [2, 1, 0, 2], [0, 4]), shape=(1, 4))
    assert allowed(marks, 4) == [[1, 0, 1, 0]]
    assert allowed(cknn.excluding(marks), 4) == [[0, 1, 0, 1]]
    assert marks.indices.tolist() == [2, 1, 0, 2]


def test_a_column_keeps_the_values_that_it_was_given():
    values = np.array([1.0, 2.0])
    column, values[:] = Column(values), 0
    assert allowed(column == 2, 2) == [[False, True]]


A, B, TWO = Column([1, 2, 3]), Column(["a", "b", "c"]), np.array([1, 2])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: A == TWO & A < 2, "parentheses"),
        (lambda: (A == TWO) & A < 2, "parentheses"),
        (lambda: (A == TWO) & 2 < A, "parentheses"),
        (lambda: (A == TWO) & TWO < A, "parentheses"),
        (lambda: (A == 1) & np.ones(3, bool) == A, "parentheses"),
        (lambda: (A == 1) and (A == 2), "'and', 'or'"),
        (lambda: 1 < A < 3, "chain"),
        (lambda: (A == 1) | (A == 2), "only with &"),
        (lambda: ~(A == 1), "only with &"),
        (lambda: cknn.excluding(A == 1), "opposite comparison"),
        (lambda: A, "until it is compared"),
        (lambda: A == "1", "number values, which cannot be compared with text"),
        (lambda: B != TWO, "text values, which cannot be compared with number"),
        (lambda: Column([1]) < np.datetime64("2024"), "compared with date"),
        (lambda: Column([1, "a", 2]), "both number and text"),
        (lambda: Column(np.eye(3)), "one column"),
        (lambda: Column(3), "one column"),
        (lambda: Column([1]) < {1, 2}, "one column"),
        (lambda: Column([1, 2, 3]) == [1], "each of the 2 queries, but .* a column of 1"),
        (lambda: Column([1, 2]) == 1, "each of the 3 training rows, but holds 2"),
        (lambda: A == A, "only with X=None"),
        (lambda: np.ones((3, 2), bool), r"in shape \(2, 3\), but holds bool in shape \(3, 2\)"),
        (lambda: sparse.csr_array(np.ones((2, 3))), r"astype\(bool\)"),
        (lambda: cknn.excluding([0, 2]), "True or False for each of the 3"),
    ],
)
def test_messages(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        allowed(make(), 3, 2)


def test_indexes_in_another_order_are_refused():
    train = pd.DataFrame({"x": [0.0, 1, 2], "shop": [1, 2, 3]}, index=[*"abc"])
    test, shop = train.iloc[:2], Column(train.shop)
    model = cknn.NearestNeighbors(n_neighbors=1).fit(train[["x"]])
    table = pd.DataFrame(np.eye(2, 3, dtype=bool), test.index, train.index)
    for mask in (shop == test.shop, table):
        assert model.kneighbors(test[["x"]], mask=mask)[1].tolist() == [[0], [1]]
    for mask in (
        Column(train.shop[::-1]) == 1,
        shop == test.shop[::-1],
        (shop > 0) & (train.shop > 0)[::-1],
        cknn.excluding(table[::-1]),
        table.iloc[:, ::-1],
    ):
        for _ in range(2):
            with pytest.raises(ValueError, match="in another order"):
                model.kneighbors(test[["x"]], mask=mask)
    with pytest.raises(ValueError, match="in another order"):
        model.fit(train[["x"]][::-1]).kneighbors(test[["x"]], mask=shop == 1)
    with pytest.raises(ValueError, match="in another order"):
        allowed((shop == 1) & (Column(train.shop[::-1]) == 1), 3)


def backtest(days):
    """For each row, which rows come before it."""
    day, model = Column(days), cknn.NearestNeighbors().fit(np.zeros((len(days), 1)))
    return [rows.tolist() for rows in model.radius_neighbors(mask=day < day)[1]]


IN_TURN = [[], [0], [0, 1]]


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pl.Series, pa.array])
def test_iso_text_is_dates(form):
    clocks_go_back = ["2024-10-27T02:30+02:00", "2024-10-27T02:10+01:00", "2024-10-27T01:20Z"]
    assert backtest(form(clocks_go_back)) == IN_TURN
    assert backtest(form(["9:00:00", "10:00:00", "11:00:00"])) == IN_TURN
    day = Column(form(["2024-01-02 09:00:00", "", "2024/01/01"]))
    for eight in ("2024-01-02T08:00:00", dt.datetime(2024, 1, 2, 8)):
        assert allowed(day < eight, 3) == [[0, 0, 1]]
    assert allowed(day == "2024-01-01", 3) == [[0, 0, 1]]
    assert allowed(Column(form(["2024-01", "never"])) == "2024-01", 2) == [[1, 0]]
    with pytest.raises(TypeError, match="both date and zoned date"):
        Column(form(["2024-01-02T09:00", "2024-01-02T09:00Z"]))


@pytest.mark.parametrize(
    ("text", "convert"),
    [
        (["12/30/2023", "12/31/2023", "01/02/2024"], pd.to_datetime),
        (["2024/1/8", "2024/1/9", "2024/1/10"], pd.to_datetime),
        (["8", "9", "10"], pd.to_numeric),
        (["-2", "-1", "+1"], pd.to_numeric),
    ],
)
def test_other_text_that_spells_quantities_has_no_order(text, convert):
    assert allowed(Column(text) == text[1], 3) == [[0, 1, 0]]
    assert allowed(Column(text) != text[1], 3) == [[1, 0, 1]]
    for sign in ("<", "<=", ">", ">="):
        with pytest.raises(ValueError, match=r"as text, such as .* row 0.*to_numeric.*Categorical"):
            SIGNS[sign](Column(text), text[1])
    assert backtest(convert(text)) == IN_TURN
    assert backtest(pd.Categorical(text, text, ordered=True)) == IN_TURN


@pytest.mark.parametrize(
    "text",
    [
        ["12/2023", "01/2024", "02/2024"],
        ["Dec 2023", "Jan 2024", "Feb 2024"],
        ["Dec-23", "Jan-24", "Feb-24"],
        ["2024-8", "2024-9", "2024-10"],
        ["Q4 2023", "Q1 2024", "Q2 2024"],
        ["2024-W8", "2024-W9", "2024-W10"],
    ],
)
def test_periods_as_text_have_no_order(text):
    assert allowed(Column(text) == text[1], 3) == [[0, 1, 0]]
    with pytest.raises(ValueError, match=r"periods as text.*to_datetime.*Categorical"):
        backtest(text)
    assert backtest(pd.Categorical(text, text, ordered=True)) == IN_TURN


def test_periods_of_one_pattern_with_the_year_first_are_in_order():
    assert backtest(["2023Q4", "2024Q1", "2024Q2"]) == IN_TURN
    assert backtest(["2024-W09", "2024-W10", "2025-W01"]) == IN_TURN
    assert backtest(pd.to_datetime(["12/2023", "01/2024", "02/2024"], format="%m/%Y")) == IN_TURN


def test_a_stray_among_the_queries_dates_is_named():
    day = Column(["2024-01-05", "2024-02-01"])
    with pytest.raises(TypeError, match=r"'unknown' is not in ISO 8601.*None for any gap"):
        allowed(day == ["2024-02-01", "unknown"], 2)
    assert (day == ["2024-02-01", None]).terms[0].bounds.tolist() == [[1, 2, -1], [0, 0, -1]]


def test_a_stray_among_dates_is_named():
    with pytest.raises(ValueError, match=r"also '\?' in row 1. Correct that, or make it a gap"):
        backtest(["2024-01-01", "?", "2024-01-03"])
    assert backtest(["2024-01-01", None, "2024-01-03"]) == [[], [], [0]]


def test_digits_of_one_width_have_one_order():
    assert backtest(["20231231", "20240101", "20240102"]) == IN_TURN
    with pytest.raises(ValueError, match="as text"):
        _ = Column(["08", "10"]) < "9"


LEVELS = ["low", "mid", "high"]


@pytest.mark.parametrize(
    "ordered",
    [pd.Categorical(LEVELS, LEVELS, ordered=True), pl.Series(LEVELS, dtype=pl.Enum(LEVELS))],
)
def test_the_queries_order_of_categories_counts_too(ordered):
    plain, model = Column(LEVELS), cknn.NearestNeighbors().fit(np.zeros((3, 1)))
    assert allowed(plain < ordered, 3, 3) == np.tri(3, k=-1).tolist()
    assert [*map(list, model.radius_neighbors(mask=plain < Column(ordered))[1])] == IN_TURN
    backwards = pd.Categorical(LEVELS, LEVELS[::-1], ordered=True)
    assert allowed(plain > backwards, 3, 3) == np.tri(3, k=-1).tolist()
    assert allowed(plain < "low", 3) == [[0, 0, 1]]
    assert allowed(Column(["low", "other"]) == ordered[:1], 2) == [[1, 0]]
    with pytest.raises(ValueError, match="'other' is not among"):
        _ = Column(["low", "other"]) < ordered
    with pytest.raises(ValueError, match=r"differently\. Give both the same type"):
        _ = Column(backwards) < ordered
    assert allowed(Column(ordered) < ordered, 3, 3) == np.tri(3, k=-1).tolist()


def test_unordered_categories_of_pandas_have_no_order():
    held = pd.Series([*"abc"], dtype="category")
    assert allowed(Column(held) == held, 3, 3) == np.eye(3).tolist()
    for rows, queries in ((held, "b"), ([*"abc"], held), ([*"abc"], Column(held))):
        with pytest.raises(
            TypeError, match=r"Unordered categories.*astype\(object\).*ordered=True"
        ):
            _ = Column(rows) < queries
    assert backtest(held.astype(object)) == IN_TURN
    assert backtest(pd.Categorical(held, [*"cba"], ordered=True)) == [[1, 2], [2], []]
    assert backtest(pl.Series([*"abc"], dtype=pl.Categorical)) == IN_TURN


@pytest.mark.parametrize("container", ["list", "objects", "pandas-arrow", "polars", "arrow"])
def test_decimals_beside_floats_are_floats(container):
    decimals = [Decimal("19.99"), Decimal(5), None, Decimal("0.1"), Decimal("0.1" + "0" * 20 + "1")]
    held, floats = CONTAINERS[container](decimals), [19.99, 5.0, None, 0.1, 0.1]
    check(held, floats, floats, floats)
    check(held, floats, 19.99, [19.99])
    check(floats, floats, held, floats)
    check(np.array(floats, float), floats, decimals[0], [19.99])
    check(held, decimals, decimals, decimals)
    assert allowed(Column([Decimal("19.99"), 19.99]) == Decimal("19.99"), 2) == [[1, 1]]
    assert allowed(Column(np.float32([19.99, 5])) == Decimal("19.99"), 2) == [[1, 0]]
    assert allowed(Column([5]) < Decimal("5." + "0" * 20 + "1"), 1) == [[1]]


def test_keys_of_several_parts():
    index = pd.MultiIndex.from_tuples([(2, "a"), (1, None), (1, "b"), (1, "a")])
    assert allowed(Column(index) == index[1:3], 4, 2) == [[0, 0, 0, 0], [0, 0, 1, 0]]
    assert allowed(Column(index) < [(2, "a")], 4) == [[0, 0, 1, 1]]


Size = enum.Enum("Size", "S M L")


@pytest.mark.parametrize(
    "values", [[*Size], [*map(frozenset, ("a", "b", "c"))], [(1, "a"), ("a", 1), (2, 2)]]
)
def test_values_without_an_order_compare_for_equality(values):
    a, b, c = values
    assert allowed(Column([b, a, None, b]) == [b, c], 4, 2) == [[1, 0, 0, 1], [0, 0, 0, 0]]
    assert allowed(Column([b, a, None, b]) != [b, c], 4, 2) == [[0, 1, 0, 0], [1, 1, 0, 1]]
    with pytest.raises(TypeError, match="only by == and !="):
        _ = Column(values) < values


def test_members_of_an_enum():
    assert allowed(Column([Size.S]) != Size.M, 1) == [[1]]
    assert backtest(pd.Categorical([*Size], [*Size], ordered=True)) == IN_TURN


def test_integers_of_128_bits():
    values = [2**100 + 1, None, 2**100, 1]
    wide = pl.Series(values, dtype=pl.Int128)
    check(wide, values, wide, values)
    table = pl.DataFrame({"a": pl.Series([0, 3], dtype=pl.Int128)})
    for metric, far in (("euclidean", 3), ("gower", 1)):
        model = cknn.NearestNeighbors(n_neighbors=2, metric=metric).fit(table)
        assert model.kneighbors(table[:1])[0].tolist() == [[0, far]]


@pytest.mark.parametrize("values", [[1, 2], ["a", "b"], [dt.date(2024, 1, 1), dt.date(2025, 1, 1)]])
def test_polars_on_the_left_is_told_to_change_sides(values):
    series, column = pl.Series(values), Column(values)
    for compare in SIGNS.values():
        with pytest.raises(TypeError, match="on the left of its operator"):
            compare(series, column)
    assert allowed(column != series, 2, 2) == [[0, 1], [1, 0]]


def test_nullable_booleans():
    marks = [[True, False, True]]
    assert allowed(pd.DataFrame(marks, dtype="boolean"), 3) == marks
    assert allowed(cknn.excluding(pd.DataFrame(marks, dtype="bool[pyarrow]")), 3) == [[0, 1, 0]]
    for mask, fill in (
        (pd.Series([1, None, 1], dtype="Int64") > 0, "fillna"),
        (pd.Series([True, None, True]), "fillna"),
        (pd.DataFrame([[True, None, True]], dtype="boolean"), "fillna"),
        (pl.Series([1, None, 1]) > 0, "fill_null"),
        (pl.DataFrame({"a": [1], "b": [None], "c": [1]}).cast(pl.Boolean), "fill_null"),
        (pa.array([True, None, True]), "fill_null"),
        (masked([True, None, True]), "filled"),
    ):
        with pytest.raises(ValueError, match=rf"mask has a gap.*{fill}\(False\)"):
            allowed(mask, 3)
        assert allowed(getattr(mask, fill)(False), 3) == marks


@pytest.mark.parametrize("sign", SIGNS)
def test_keys_whose_parts_are_of_other_types(sign):
    with pytest.raises(TypeError, match=r"like \(1, 'a'\), which cannot be .* \('a', 1\)"):
        SIGNS[sign](Column([(1, "a"), (2, "b")]), [(2, "b"), ("a", 1)])
