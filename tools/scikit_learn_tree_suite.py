"""Run the searches among scikit-learn's own tests of its trees, with cknn's in their place.

    python tools/scikit_learn_tree_suite.py [pytest options]

The other tests are of kernel density, and of its private heaps and sorts.
"""

import sys
from pathlib import Path

import pytest
from sklearn import neighbors

import cknn

neighbors._kd_tree.KDTree, neighbors._ball_tree.BallTree = cknn.KDTree, cknn.BallTree
file = Path(neighbors.__file__).parent / "tests/test_neighbors_tree.py"
chosen = "query or two_point or pickle"
sys.exit(pytest.main([str(file), "-k", chosen, "-p", "no:cacheprovider", *sys.argv[1:]]))
