import doctest
from pathlib import Path

import pytest

import cknn

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["reference.md", "scikit-learn.md"])
def test_page(page):
    failed, attempted = doctest.testfile(str(DOCS / page), module_relative=False, encoding="utf-8")
    assert attempted
    assert not failed


@pytest.mark.parametrize(
    "documented",
    [
        *(
            getattr(cknn, name)
            for name in cknn.__all__
            if name not in ("oracle", "VerificationError")
        ),
        cknn.NearestNeighbors.kneighbors,
        cknn.NearestNeighbors.radius_neighbors,
    ],
)
def test_docstring(documented):
    examples = doctest.DocTestParser().get_doctest(documented.__doc__, {"cknn": cknn}, "", None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted
    assert not failed
