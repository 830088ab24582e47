"""Every engine equals the oracle, bit for bit, on small and awkward problems."""

import numpy as np
import pytest
from awkward_tables import normal, ties
from cases import DTYPES, METRICS, Problem, pick, random_metric, random_problem, random_values
from engines import Metric, collect, index_on

from cknn._types import Request

CODED_METRICS = ["euclidean", "manhattan", "chebyshev", "nan_euclidean", "hamming"]


def faults(problem, rng):
    return [verdict for verdict in problem.verdicts(rng) if verdict]


@pytest.mark.parametrize("name", METRICS)
def test_every_metric_on_every_type(name):
    rng = np.random.default_rng(METRICS.index(name))
    for dtype in DTYPES + ["f8"] * 8:
        assert not faults(random_problem(rng, name, dtype), rng)


@pytest.mark.parametrize("axis", ["rows", "queries", "columns"])
def test_every_size_past_the_edges_of_a_tile(axis, rng):
    for size in range(1, 100 if axis == "rows" else 35):
        n, n_queries, d = ({"rows": 50, "queries": 3, "columns": 5} | {axis: size}).values()
        name, dtype = pick(rng, CODED_METRICS), pick(rng, DTYPES[:4])
        values = random_values(rng, name, n + n_queries, d, dtype, [normal, ties])
        assert not faults(Problem(values[:n], values[n:], random_metric(rng, name, d)), rng)


@pytest.mark.parametrize("name", ["euclidean", "sqeuclidean", "cosine"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "u1"])
def test_several_gangs_of_queries_and_blocks_of_columns(name, dtype, rng):
    for n, n_queries, d in (3, 50, 2), (40, 35, 9), (9, 33, 129), (17, 17, 263):
        values = random_values(rng, name, n + n_queries, d, dtype)
        problem = Problem(values[:n], values[n:], random_metric(rng, name, d))
        assert not any(problem.verdicts(rng, ["few_rows"]))


def test_a_tie_that_only_the_root_makes_goes_to_the_lower_row():
    rows, queries = np.array([[1, 2.0**-26], [1, 0]]), np.zeros((20, 2))
    index = index_on("few_rows", rows, Metric("euclidean", {}))
    assert collect(index, queries, Request(1)).indices.tolist() == [0] * 20


def test_latitudes_mirrored_in_the_pole(rng):
    """float32 rounds pi/2 upwards, so latitudes may pass it, and have negative cosines."""
    beyond = 4e-8 * rng.random(60)
    rows = np.column_stack([np.pi / 2 + beyond, np.zeros(60)])
    assert not faults(Problem(rows, np.pi - rows, random_metric(rng, "haversine", 2)), rng)


def test_a_wrong_answer_is_noticed(rng):
    values = normal(rng, 40, 3)
    problem = Problem(values[:30], values[30:], random_metric(rng, "euclidean", 3))
    problem.rows = np.nextafter(problem.rows, np.inf)
    assert len(faults(problem, rng)) > 10


@pytest.mark.parametrize("name", ["euclidean", "cosine"])
@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_gang_names_its_first_unusable_query(name, k, value, rng):
    rows, queries = normal(rng, 10, 9), normal(rng, 60, 9)
    queries[[37, 44], 8] = value
    with pytest.raises(ValueError, match=r"\b37\b"):
        collect(index_on("few_rows", rows, Metric(name, {})), queries, Request(k))
