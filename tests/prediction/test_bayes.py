"""On two Gaussians the best possible classifier is known, and kNN must approach it."""

import math

import numpy as np
import pytest

import cknn

# Unit Gaussians at -1 and +1 in the first column: the best rule is that column's sign.
BAYES_ERROR = math.erfc(1 / math.sqrt(2)) / 2
SIZES = [50, 1_000, 20_000]


def two_gaussians(count, seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=count)
    return rng.normal(np.column_stack([2 * labels - 1, np.zeros(count)])), labels


QUERIES, LABELS = two_gaussians(20_000, seed=0)
POSTERIOR = 1 / (1 + np.exp(-2 * QUERIES[:, 0]))


def expected_error(model):
    """Averaging the true chance of a miss leaves out the noise of the test labels."""
    return np.mean(np.where(model.predict(QUERIES) == 1, 1 - POSTERIOR, POSTERIOR))


@pytest.fixture(scope="module")
def models():
    return [
        cknn.KNeighborsClassifier(math.isqrt(size) | 1).fit(*two_gaussians(size, seed=size))
        for size in SIZES
    ]


def test_error_falls_to_the_bayes_error(models):
    small, medium, large = map(expected_error, models)
    assert small > medium > large
    assert large == pytest.approx(BAYES_ERROR, abs=0.004)
    assert 1 - models[-1].score(QUERIES, LABELS) == pytest.approx(BAYES_ERROR, abs=0.008)


def test_probabilities_approach_the_posterior(models):
    small, medium, large = (
        np.mean(abs(model.predict_proba(QUERIES)[:, 1] - POSTERIOR)) for model in models
    )
    assert small > medium > large
    assert large < 0.025


def test_one_neighbor_stays_above_the_bayes_error():
    """Its limit is the chance that two labels drawn at the same point differ."""
    model = cknn.KNeighborsClassifier(1).fit(*two_gaussians(SIZES[-1], seed=1))
    limit = np.mean(2 * POSTERIOR * (1 - POSTERIOR))
    assert expected_error(model) == pytest.approx(limit, abs=0.01)
