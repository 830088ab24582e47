"""The tests of exactness again, on each other build that this CPU can run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from cknn._core import ISA, USABLE_ISAS


@pytest.mark.skipif("CKNN_ISA" in os.environ, reason="one instruction set was asked for")
@pytest.mark.parametrize("isa", [name for name in USABLE_ISAS if name != ISA])
def test_other_builds_equal_the_oracle(isa):
    files = [*map(str, Path(__file__).parent.glob("test_*_cases.py"))]
    assert len(files) == 2
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *files]
    assert subprocess.run(command, env={**os.environ, "CKNN_ISA": isa}).returncode == 0
