"""The batch example runs, and the page on batch jobs shows its code."""

import re
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SCRIPT = ROOT / "examples" / "batch.py"


def test_the_example_runs(python):
    for library in ("distributed", "joblib", "tqdm"):
        pytest.importorskip(library)
    assert python(SCRIPT).splitlines() == [
        "labelled 5,000 queries from mapped files",
        "the stored model agrees: True",
        "the cluster agrees: True",
    ]


def test_the_page_shows_the_example_s_code():
    page = (ROOT / "docs" / "batch-jobs.md").read_text("utf-8")
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    script = SCRIPT.read_text("utf-8")
    assert blocks
    assert [block for block in blocks if textwrap.indent(block, "    ") not in script] == []
