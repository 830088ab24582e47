"""`tools/narrow_bounds.py` finds each error bound by its text, so that text must still be there."""

import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BOUNDS = runpy.run_path(ROOT / "tools/bounds.py")["BOUNDS"]


@pytest.mark.parametrize("path", BOUNDS)
def test_each_listed_bound_is_in_the_source(path):
    source = (ROOT / "src/cknn" / path).read_text(encoding="utf-8")
    assert [bound.name for bound in BOUNDS[path] if bound.text not in source] == []
