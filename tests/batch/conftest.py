import os
import subprocess
import sys
from pathlib import Path

import pytest

import cknn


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
