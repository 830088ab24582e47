"""The package as it is installed: its self-check, its imports, and the examples in its docs."""

import ast
import doctest
import inspect
import os
import pkgutil
import re
import subprocess
import sys
from importlib import import_module, resources
from pathlib import Path

import pytest

import cknn
from cknn import __main__ as self_check
from cknn._core import ISA, USABLE_ISAS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RECIPES = ROOT / "docs" / "recipes.md"
# The builds of the kernels are left out, since one that the CPU lacks cannot be imported.
MODULES = [
    module.name
    for module in pkgutil.walk_packages(cknn.__path__, "cknn.")
    if not module.name.startswith("cknn._core.isa.")
]


def python(*arguments, **variables):
    command, environment = [sys.executable, *arguments], {**os.environ, **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_self_check_passes_on_every_build_and_engine():
    run = python("-m", "cknn")
    assert run.returncode == 0, run.stdout + run.stderr
    version, isa, threads, *builds = run.stdout.splitlines()
    assert (version, isa) == (f"cknn {cknn.__version__}", f"instruction set: {ISA}")
    assert re.fullmatch(r"threads: [1-9]\d*", threads)
    engines = "bits, brute, envelopes, few_rows, inverted, kd_tree, projected, scan"
    verdict = f"equals the oracle ({engines})"
    assert builds == [f"{name}: {verdict}" for name in USABLE_ISAS]


def test_self_check_fails_on_a_mismatch(tmp_path, monkeypatch, capsys):
    fault = "from cknn import oracle\noracle.euclidean = oracle.manhattan"
    (tmp_path / "sitecustomize.py").write_text(fault)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    assert self_check.main() == 1
    assert capsys.readouterr().out.count("is wrong for euclidean") == len(USABLE_ISAS)


def test_an_instruction_set_that_cannot_run_is_refused():
    run = python("-c", "import cknn", CKNN_ISA="mmx")
    assert run.returncode == 1
    assert "'mmx'" in run.stderr
    assert ", ".join(USABLE_ISAS) in run.stderr


def test_collecting_the_tests_imports_no_build_but_the_chosen_one():
    program = (
        "import sys, pytest; status = pytest.main(['--collect-only', '-qq', sys.argv[1]]); "
        "print(status.name, *(name for name in sys.modules if name.startswith('cknn._core.isa.')))"
    )
    run = python("-c", program, str(ROOT / "tests"), CKNN_ISA=USABLE_ISAS[-1])
    assert run.stdout.splitlines()[-1] == f"OK cknn._core.isa.{USABLE_ISAS[-1]}"


def test_a_name_is_imported_on_first_use():
    program = "import sys, cknn; print(any('_estimators' in name for name in sys.modules))"
    assert python("-c", program).stdout == "False\n"
    assert all(getattr(cknn, name).__name__.endswith(name) for name in cknn.__all__)


def test_a_classification_imports_only_numpy_and_threadpoolctl():
    program = (
        "import sys, numpy; before = set(sys.modules); import cknn; "
        "cknn.KNeighborsClassifier(1).fit([[0], [1]], [0, 1]).score([[0]], [0]); "
        "print(*{name.partition('.')[0] for name in set(sys.modules) - before})"
    )
    imported = set(python("-c", program).stdout.split()) - sys.stdlib_module_names
    libraries = {name for name in imported if "cython" not in name}
    assert libraries - {"numpy", "threadpoolctl"} == {"cknn"}


@pytest.mark.parametrize("name", [name for name in cknn.__all__ if name != "oracle"])
def test_the_source_of_each_public_name_can_be_shown(name):
    assert re.search(rf"^(class|def) {name}\(", inspect.getsource(getattr(cknn, name)), re.M)


# A part of the package imports only from those on later lines.
LAYERS = [
    {"dask", "plot", "spatial", "_patch", "__main__"},
    {"_estimators"},
    {"_storage"},
    {"_sklearn"},
    {"_model"},
    {"_model_selection"},
    {"_prediction"},
    {"_index"},
    {"_engines"},
    {"_metrics"},
    {"_input"},
    {"_data"},
]


def is_only_for_types(node):
    return isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"


def test_imports_point_down():
    depth = {part: number for number, layer in enumerate(LAYERS) for part in layer}
    source, upward = ROOT / "src/cknn", []
    for path in source.rglob("*.py"):
        part = path.relative_to(source).parts[0].removesuffix(".py")
        module = ast.parse(path.read_text(encoding="utf-8"))
        module.body = [node for node in module.body if not is_only_for_types(node)]
        for node in ast.walk(module):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("cknn."):
                used = node.module.split(".")[1]
                is_above = used in depth and depth[used] <= depth.get(part, len(LAYERS))
                if is_above and part not in (used, "__init__"):
                    upward.append((part, used))
    assert upward == []


def test_types_are_shipped():
    package = resources.files("cknn")
    assert package.joinpath("py.typed").is_file()
    for stub in ROOT.glob("src/cknn/**/*.pyi"):
        assert package.joinpath(stub.relative_to(ROOT / "src/cknn").as_posix()).is_file()


def test_the_readme_links_every_page():
    readme, *pages = PAGES
    text = readme.read_text(encoding="utf-8")
    assert [page.name for page in pages if f"(docs/{page.name})" not in text] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    links = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for path, anchor in links:
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def examples_in_docstrings():
    finder = doctest.DocTestFinder()
    found = [test for name in MODULES for test in finder.find(import_module(name))]
    for name in cknn.__all__:  # functions give `cknn` as their module, so that the walk misses them
        found += finder.find(getattr(cknn, name), module=False)
    return {test.docstring: test for test in found if test.examples}.values()


def examples_in_pages():
    for page in PAGES:
        # A closing fence is no part of the output above it.
        text = re.sub(r"(?m)^```.*$", "", page.read_text(encoding="utf-8"))
        parts = {page.name: text}
        if page == RECIPES:  # each stands alone, after the page's first block
            start, *recipes = text.split("\n## ")
            parts = {f"recipe: {recipe.splitlines()[0]}": start + recipe for recipe in recipes}
        for name, part in parts.items():
            test = doctest.DocTestParser().get_doctest(part, {}, name, str(page), 0)
            if test.examples:
                yield test


@pytest.mark.parametrize(
    "examples", [*examples_in_docstrings(), *examples_in_pages()], ids=lambda test: test.name
)
def test_documented_examples(examples, monkeypatch):
    if examples.filename == str(RECIPES):
        for library in re.findall(r">>> (?:from|import) (\w+)", examples.docstring):
            pytest.importorskip(library)
    examples.globs["cknn"] = cknn
    monkeypatch.chdir(ROOT)
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    assert runner.run(examples).failed == 0
