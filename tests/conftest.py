import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cknn
from cknn._index import verification

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def as_in_a_new_process():
    """A process owes each engine one spot check, and no test may depend on who took it."""
    verification.checked.clear()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def letter():
    """The rows and labels of the letter data."""
    table = np.loadtxt(ROOT / "data" / "letter.csv", str, delimiter=",", skiprows=1)
    return table[:, :-1].astype(float), table[:, -1]


@pytest.fixture
def real_data():
    """Loads (X, y, queries, their labels) of a set that is not in the repository, from NAME.npz in
    the folder that CKNN_TEST_DATA names. Without that variable, the test is skipped."""

    def load(name):
        if "CKNN_TEST_DATA" not in os.environ:
            pytest.skip("CKNN_TEST_DATA is not set")
        with np.load(Path(os.environ["CKNN_TEST_DATA"], f"{name}.npz")) as arrays:
            return tuple(arrays[key] for key in ("X_train", "y_train", "X_test", "y_test"))

    return load


@pytest.fixture
def python():
    """Run a fresh interpreter with these arguments, and return what it prints."""

    def run(*arguments, **variables):
        environment = {**os.environ, "PYTHONPATH": str(Path(cknn.__file__).parents[1])}
        environment.pop("OMP_NUM_THREADS", None)
        command = [sys.executable, *map(str, arguments)]
        return subprocess.check_output(command, env=environment | variables, text=True, timeout=300)

    return run


@pytest.fixture
def in_fresh_process(python, request):
    """Call a function of the test's own module, with literal arguments, in a new interpreter."""

    def call(function, *arguments, **variables):
        script = (
            f"import sys; sys.path.insert(0, {str(request.path.parent)!r}); "
            f"import {request.path.stem} as module; module.{function.__name__}(*{arguments!r})"
        )
        return python("-c", script, **variables)

    return call
