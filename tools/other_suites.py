"""Run scikit-learn's and SciPy's own tests on cknn, and compare the failures with those expected.

    python tools/other_suites.py                      every suite, each in a process of its own
    python tools/other_suites.py patch [options]      one suite, with any options for pytest

It exits with 0 only if the tests that fail are exactly those of tools/expected_failures.py.
"""

import logging
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from expected_failures import EXPECTED

import cknn


def files_of(package, *names):
    return [str(Path(package.__file__).parent / name) for name in names]


def estimators():
    """cknn's estimators in the place of scikit-learn's."""
    import sklearn
    from sklearn import impute, neighbors

    from cknn._estimators.mixins import KNeighborsMixin

    for name in set(cknn.__all__) & set(neighbors.__all__):
        setattr(neighbors, name, getattr(cknn, name))
    impute.KNNImputer = impute._knn.KNNImputer = cknn.KNNImputer
    neighbors._base.KNeighborsMixin = KNeighborsMixin  # By this, one test tells the kinds apart.
    names = (f"neighbors/tests/test_{name}.py" for name in ("neighbors", "graph", "lof"))
    return files_of(sklearn, *names, "impute/tests/test_knn.py")


def trees():
    """cknn's trees in the place of scikit-learn's."""
    from sklearn import neighbors

    neighbors._kd_tree.KDTree, neighbors._ball_tree.BallTree = cknn.KDTree, cknn.BallTree
    return files_of(neighbors, "tests/test_neighbors_tree.py")


def spatial():
    """cknn's trees in the place of SciPy's."""
    import scipy.spatial

    scipy.spatial.KDTree, scipy.spatial.cKDTree = cknn.spatial.KDTree, cknn.spatial.cKDTree
    return files_of(scipy.spatial, "tests/test_kdtree.py")


def patch():
    """scikit-learn's own classes, patched. Its tests are small, so no call is left for its size."""
    import sklearn

    from cknn._patch import searches, trees

    searches.LEAST_QUERIES = searches.LEAST_PAIRS = trees.LEAST_ROWS = 1
    cknn.patch_sklearn()
    tests = {
        "neighbors": ["neighbors", "graph", "lof", "neighbors_pipeline"],
        "cluster": ["dbscan", "optics"],
        "manifold": ["isomap", "locally_linear", "spectral_embedding", "t_sne"],
        "semi_supervised": ["label_propagation"],
    }
    return files_of(sklearn, *(f"{f}/tests/test_{name}.py" for f in tests for name in tests[f]))


SUITES = {suite.__name__: suite for suite in (estimators, trees, spatial, patch)}


class Judge:
    """A pytest plugin. An expected failure is one only if its error has the expected words."""

    def __init__(self, expected):
        self.expected, self.unused = expected, set(expected)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item, call):
        report = yield
        entry = next((entry for entry in self.expected if is_about(entry, item.name)), None)
        self.unused.discard(entry)
        if entry is None or call.when != "call" or report.skipped:
            return report
        if report.passed:
            report.outcome, report.longrepr = "failed", f"It should fail, since {entry.reason}."
        elif call.excinfo is not None and entry.error in call.excinfo.exconly():
            report.outcome, report.wasxfail = "skipped", entry.reason
        return report


def is_about(entry, name):
    """A pattern is a test's name, and may go on with a space and a pattern for its parameters."""
    function, _, parameters = entry.tests.partition(" ")
    own_function, _, own_parameters = name.removesuffix("]").partition("[")
    return function == own_function and fnmatchcase(own_parameters, parameters or "*")


def run(name, options):
    judge, answered = Judge(EXPECTED[name]), []
    logger = logging.getLogger("cknn")
    logger.setLevel(logging.INFO)
    logger.addFilter(answered.append)  # It returns None, so the record goes no further.
    arguments = [*SUITES[name](), "-q", "--tb=short", "--disable-warnings", "-pno:cacheprovider"]
    faults = ["pytest failed"] if pytest.main([*arguments, *options], [judge]) else []
    if not options:  # which might select only some tests
        faults += [f"no test is named {entry.tests}" for entry in judge.unused]
        if name == "patch":
            print(f"cknn answered {len(answered):,} calls")
            faults += [] if answered else ["the patch was never used"]
    print(f"{name}: {'; '.join(faults) or 'the failures are those expected'}")
    return 1 if faults else 0


def main(name=None, *options):
    if name is None:
        return max(abs(subprocess.call([sys.executable, __file__, name])) for name in SUITES)
    return run(name, options) if name in SUITES else f"{__doc__}\nSuites: {', '.join(SUITES)}."


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
