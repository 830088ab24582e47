from pathlib import Path

import numpy as np
import pytest

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def real_data():
    """Loads (X, y, queries, their labels) of a set that is not in the repository, or skips."""

    def load(name):
        path = REAL_DATA / f"{name}.npz"
        if not path.exists():
            pytest.skip(f"{path} is absent")
        with np.load(path) as arrays:
            return tuple(arrays[key] for key in ("X_train", "y_train", "X_test", "y_test"))

    return load
