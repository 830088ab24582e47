"""Run SciPy's own tests of its k-d trees, with cknn's in their place.

    python tools/scipy_suite.py [pytest options]

docs/trees.md says what is left out, and why.
"""

import sys
from pathlib import Path

import pytest
from scipy import spatial

import cknn.spatial

LEFT_OUT = [
    "test_ckdtree_view",  # these walk the nodes
    "test_kdtree_comparisons",
    "test_kdtree_duplicated_inputs",
    "test_kdtree_tree_access",
    "test_kdtree_weights",  # calls a private method
    "test_query_pairs_eps",  # expects the inexact answer
    "test_ckdtree_parallel",  # expects an error if os.cpu_count() is None
]

spatial.KDTree, spatial.cKDTree = cknn.spatial.KDTree, cknn.spatial.cKDTree
file = Path(spatial.__file__).parent / "tests/test_kdtree.py"
chosen = f"not ({' or '.join(LEFT_OUT)})"
sys.exit(pytest.main([str(file), "-k", chosen, "-p", "no:cacheprovider", *sys.argv[1:]]))
