"""Run scikit-learn's own tests of its neighbour estimators, with cknn's in their place.

    python tools/scikit_learn_suite.py [pytest options]

Some fail, for the differences that docs/scikit-learn.md lists.
"""

import sys
from pathlib import Path

import pytest
from sklearn import impute, neighbors

import cknn
from cknn._estimators.mixins import KNeighborsMixin

for name in set(cknn.__all__) & set(neighbors.__all__):
    setattr(neighbors, name, getattr(cknn, name))
impute.KNNImputer = impute._knn.KNNImputer = cknn.KNNImputer
neighbors._base.KNeighborsMixin = (
    KNeighborsMixin  # by this, one test tells K estimators from the others
)

folder = Path(neighbors.__file__).parent / "tests"
files = [str(folder / name) for name in ("test_neighbors.py", "test_graph.py", "test_lof.py")]
files.append(str(Path(impute.__file__).parent / "tests/test_knn.py"))
sys.exit(pytest.main([*files, "-p", "no:cacheprovider", *sys.argv[1:]]))
