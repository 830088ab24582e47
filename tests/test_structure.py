"""The rules of the layout that docs/architecture.md describes, where a program can check them."""

import re
import sys
from importlib import import_module
from importlib.util import find_spec
from inspect import isfunction
from itertools import combinations
from pathlib import Path

import pytest

import cknn
from cknn.spatial import cKDTree

SOURCE = Path(__file__).parents[1] / "src/cknn"
CORE = SOURCE / "_core"
INCLUDES = re.findall(r'include "(.*)"', (CORE / "kernels.pyx").read_text())


def text_of(*folders):
    files = (file for folder in folders for file in folder.iterdir() if file.is_file())
    return {file: file.read_text(encoding="utf-8") for file in files if file.suffix != ".so"}


@pytest.mark.parametrize("name", INCLUDES[1:])
def test_each_include_names_what_it_uses_and_comes_after_it(name):
    uses = re.search(r"# Uses: ([^.]*)\.", (CORE / name).read_text(encoding="utf-8"))[1]
    earlier = [f"/{path}" for path in INCLUDES[: INCLUDES.index(name)]]
    for used in set(re.findall(r"[\w/]+", uses)) - {"nothing"}:
        assert any(path.endswith(f"/{used}.pxi") for path in earlier), used


def test_no_engine_asks_which_metric_it_has():
    kernels = "".join(text_of(CORE / "metrics").values())
    names = set(re.findall(r"cdef class (\w+)\(", kernels))
    assert "Cosine" in names
    asks = rf"metric\.name|isinstance\([^)]*\b({'|'.join(names)})\b|<({'|'.join(names)})>"
    folders = CORE / "engines", CORE / "structures", CORE / "select", SOURCE / "_engines"
    assert [file for file, text in text_of(*folders).items() if re.search(asks, text)] == []


def test_only_the_result_set_reads_its_fields():
    for file, text in text_of(CORE / "engines", CORE / "structures", CORE / "select").items():
        code = re.sub(r"#.*", "", text)
        assert bool(re.search(r"\bresults\.\w", code)) == (file.name == "result_set.pxi"), file


def test_only_the_row_filter_reads_its_fields():
    for file, text in text_of(CORE / "engines", CORE / "structures", CORE / "select").items():
        reads = re.search(r"\b(allowed|row_filter)\.\w", re.sub(r"#.*", "", text))
        assert not reads or file.name == "row_filter.pxi", file


def estimators():
    modules = [cknn, *([import_module("cknn.dask")] if find_spec("dask") else [])]
    public = (getattr(module, name) for module in modules for name in module.__all__)
    return [each for each in public if hasattr(each, "fit")]


def test_no_estimator_has_more_than_five_ancestors():
    assert max(len(each.__mro__[1:-1]) for each in estimators()) <= 5


def test_the_hooks_that_estimators_override():
    def private_methods(cls):
        return {n for n, v in vars(cls).items() if isfunction(v) and re.match("_[a-z]", n)}

    hooks = {
        name
        for estimator in estimators()
        for later, earlier in combinations(estimator.__mro__, 2)
        for name in private_methods(later) & private_methods(earlier)
    }
    assert hooks == {
        "_request",
        "_check_parameters",
        "_metric_params",
        "_read_targets",
        "_new_state",
        "_learn",
        "_vote_options",
    }


def python_calls(action):
    """The Python functions that a second run enters, other than the action itself."""
    action()
    events = []
    sys.setprofile(lambda frame, event, _: events.append(event))
    try:
        action()
    finally:
        sys.setprofile(None)
    return events.count("call") - 1


def test_small_jobs_make_few_python_calls(rng):
    X, y = rng.random((1000, 3)), rng.integers(0, 3, 1000)
    tree, model = cKDTree(rng.random((10_000, 3))).build_index(), cknn.NearestNeighbors().fit(X)
    assert python_calls(lambda: cknn.KNeighborsClassifier().fit(X, y).predict(X[:10])) <= 110
    assert python_calls(lambda: cKDTree(X[:12]).query_pairs(0.3)) <= 50
    assert python_calls(lambda: tree.query_ball_point(X[0], 0.08)) <= 12
    with_two_indexes = cknn.KNeighborsClassifier().fit(X[:300], y[:300]).build_index()
    with_one = cknn.KNeighborsClassifier(algorithm="kd_tree").fit(X, y)
    most = python_calls(lambda: with_one.predict(X[:1]))
    assert python_calls(lambda: with_two_indexes.predict(X[:1])) <= most
    assert python_calls(lambda: model.partial_fit(X[:1])) <= 30


def test_no_attribute_waits_for_a_lock_that_a_fork_can_leave_held():
    imports = re.compile("import .*cached_property")
    assert [file for file in SOURCE.rglob("*.py") if imports.search(file.read_text("utf-8"))] == []
