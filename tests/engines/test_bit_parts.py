"""Hashes within a few bits: the parts find what counting every row finds, with far less work."""

from itertools import product

import numpy as np
import pytest
from engines import Metric, collect, index_on, work_of
from numpy.testing import assert_array_equal, assert_equal

import cknn
from cknn._data.row_filter import RowFilter
from cknn._engines import bit_parts
from cknn._types import Request

HAMMING = Metric("hamming", {"packed": True})


def hashes(rng, count, n_bits=64):
    """A tenth of them are others, but for a few bits."""
    bits = rng.random((count, n_bits)) < 0.5
    bits[::10] = bits[1::10] ^ (rng.random((count // 10, n_bits)) < 3 / n_bits)
    return np.packbits(bits, axis=1)


@pytest.mark.parametrize("name", ["hamming", "jaccard"])
def test_every_way_to_spread_the_differing_bits_over_the_parts(name, rng, monkeypatch):
    monkeypatch.setattr(bit_parts, "SCAN_SHARE", np.inf)
    query = rng.random(64) < 0.3
    # Setting only more bits makes the bound on Jaccard's reach tight.
    unset = [16 * part + np.flatnonzero(~query[16 * part :][:16]) for part in range(4)]
    rows = np.tile(query, (6**4, 1))
    for row, counts in zip(rows, product(range(6), repeat=4), strict=True):
        for columns, count in zip(unset, counts, strict=True):
            row[rng.permutation(columns)[:count]] = True
    parts, bits = (index_on(engine, rows, Metric(name, {})) for engine in ("parts", "bits"))
    radii = np.unique(collect(bits, query[None], Request(len(rows))).distances)
    for reach, radius in enumerate(radii.tolist()):
        request = Request(radius=radius)
        assert_equal(collect(parts, query[None], request), collect(bits, query[None], request))
        assert (work_of(parts, query[None], request)[0] > 0) == (reach < 16)


@pytest.mark.parametrize(
    ("n_bits", "reach", "ceiling"),
    [(64, 3, (4, 9, 1.6)), (64, 5, (36, 40, 1.8)), (256, 15, (16, 32, 1.8))],
)
def test_work_stays_under_its_ceiling(n_bits, reach, ceiling, rng):
    X = hashes(rng, 40_000, n_bits)
    parts, bits = (index_on(engine, X, HAMMING) for engine in ("parts", "bits"))
    for request in (Request(radius=reach / n_bits), Request(1, reach / n_bits)):
        assert (work_of(parts, X[:500], request) <= ceiling).all()
        assert_equal(collect(parts, X[:500], request), collect(bits, X[:500], request))


def test_pairs_are_looked_at_once(rng):
    parts = index_on("parts", hashes(rng, 40_000), HAMMING)
    assert work_of(parts, None, Request(radius=3 / 64, filter=RowFilter(later_only=True)))[1] < 2


def test_words_that_all_rows_share_are_no_parts(rng):
    X = hashes(rng, 40_000)
    X[:, 2:6] = 7
    assert work_of(index_on("parts", X, HAMMING), X[:500], Request(radius=3 / 64))[1] < 40


def test_only_the_queries_of_a_crowded_bucket_count_every_row(rng):
    X = hashes(rng, 40_000)
    X[:8000, :2] = 0
    parts, bits = (index_on(engine, X, HAMMING) for engine in ("parts", "bits"))
    request = Request(radius=3 / 64)
    assert work_of(parts, X[:200], request)[0] == 0
    assert work_of(parts, X[-200:], request)[0] == 4
    assert_equal(collect(parts, X[7900:8100], request), collect(bits, X[7900:8100], request))


def test_duplicates_are_those_of_the_scan(rng, monkeypatch):
    X = hashes(rng, 40_000).view(np.uint64)

    def answers():
        model = cknn.NearestNeighbors(metric="hamming", metric_params={"packed": True}).fit(X)
        found = [f(3 / 64) for f in (model.pairs, model.duplicate_groups, model.representatives)]
        model.partial_fit(X[:50]).remove(np.arange(0, 99, 3))
        return [*found, model.count_neighbors(X[:200], 3 / 64)]

    found = answers()
    monkeypatch.setattr(bit_parts, "FEWEST_ROWS", np.inf)
    for ours, expected in zip(found, answers(), strict=True):
        assert_array_equal(ours, expected)
