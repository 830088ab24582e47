"""Random filters for each query, written as users write them, beside the oracle's verdicts."""

import operator

import numpy as np
import scipy.sparse

import cknn
from cknn import oracle
from cknn._input.masks import Sides, read_mask

SIGNS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def random_comparisons(rng, n_rows, n_queries, are_own):
    """One or two, with the same column. Its values may follow the rows' order, or have gaps."""
    most = rng.choice([2, 5, 40, 10_000])
    values = rng.integers(0, most, n_rows).astype(float)
    values = np.sort(values) if rng.random() < 0.3 else values
    values[rng.random(n_rows) < rng.choice([0, 0, 0.2])] = np.nan
    column = cknn.Column(values)
    for _ in range(rng.choice([1, 1, 2])):
        sign, draw = rng.choice([*SIGNS, "==", "=="]), rng.random()
        other = wanted = rng.choice(values, n_queries) + rng.choice([0, 0, 0, 0.5], n_queries)
        if draw < 0.15:
            other, wanted = wanted[0], wanted[:1].repeat(n_queries)
        elif draw < 0.6 and are_own:
            other, wanted = column, values
        own = values.tolist()
        verdicts = {v: [oracle.matches(x, sign, v) for x in own] for v in set(wanted) if v == v}
        lines = [verdicts.get(value, [False] * n_rows) for value in wanted]
        yield SIGNS[sign](column, other), np.array(lines)


def random_marks(rng, n_rows, n_queries):
    marks = rng.random((n_queries, n_rows)) < rng.choice([0.02, 0.1, 0.5, 0.98])
    given = (np.asarray, np.asfortranarray, scipy.sparse.csr_array, scipy.sparse.coo_matrix)
    mask = given[rng.integers(len(given))](marks)
    yield (cknn.excluding(mask), ~marks) if rng.random() < 0.4 else (mask, marks)


def random_mask(rng, n_rows, n_queries, are_own=False):
    """A `mask`, and a table of the rows that it allows each query."""
    terms = []
    for _ in range(rng.choice([1, 1, 1, 2])):
        if rng.random() < 0.6:
            terms += random_comparisons(rng, n_rows, n_queries, are_own)
        else:
            terms += random_marks(rng, n_rows, n_queries)
    (mask, allowed), *others = terms
    for other, verdicts in others:
        if not hasattr(mask, "terms"):
            mask = cknn.excluding(np.zeros(n_rows, bool)) & mask
        mask, allowed = mask & other, allowed & verdicts
    return mask, allowed


def random_rules(rng, n_rows, n_queries, are_own):
    """The same, with the mask in the form that engines get."""
    mask, allowed = random_mask(rng, n_rows, n_queries, are_own)
    return read_mask(mask, Sides(n_rows, None, None, n_queries, None, are_own))[1], allowed
