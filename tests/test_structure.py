"""The rules of the layout that docs/architecture.md describes, where a program can check them."""

import re
from pathlib import Path

import pytest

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
