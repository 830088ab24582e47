"""What setup.py builds and when, and how the builds look to tools that go through the package."""

import dis
import os
import platform
import re
import runpy
import subprocess
import sys
import sysconfig
from pathlib import Path
from types import CodeType, SimpleNamespace

import pytest
from setuptools import Distribution, Extension

from cknn._core import USABLE_ISAS, cpu, isa

ROOT = Path(__file__).parents[2]
setup = SimpleNamespace(**runpy.run_path(str(ROOT / "setup.py")))
X86 = ["avx512vnni", "avx512", "avxvnni", "avx2", "baseline"]
ARM = ["neondot", "neon", "baseline"]


@pytest.fixture
def build_for(monkeypatch, tmp_path):
    """Sets the platform and the variables of a build, which runs in an empty folder."""

    def set_up(name, **variables):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(os, "environ", variables)
        monkeypatch.setattr(
            sysconfig, "get_platform", lambda: variables.get("_PYTHON_HOST_PLATFORM", name)
        )

    return set_up


@pytest.mark.parametrize(
    ("name", "supported", "asked", "built"),
    [
        ("linux-x86_64", X86, "", ["avx512vnni", "avx2", "baseline"]),
        ("win-amd64", X86[2:], "", ["avxvnni", "avx2", "baseline"]),
        ("linux-x86_64", ["baseline"], "", ["avx2", "baseline"]),
        ("linux-x86_64", [], "", X86),
        ("linux-x86_64", ["baseline"], "all", X86),
        ("linux-x86_64", X86, "baseline,avx512", ["avx512", "baseline"]),
        ("linux-aarch64", ARM, "", ARM),
        ("win-arm64", [], "", ARM),
        ("linux-ppc64le", ["baseline"], "", ["baseline"]),
        ("win32", ["baseline"], "", ["baseline"]),
    ],
)
def test_which_instruction_sets_are_built(build_for, name, supported, asked, built):
    build_for(name, CKNN_BUILD=asked)
    assert setup.wanted_sets(supported) == built


def test_an_sdist_builds_every_instruction_set(build_for):
    build_for("linux-x86_64")
    Path("PKG-INFO").touch()
    assert setup.wanted_sets(["avx2", "baseline"]) == X86


def test_an_instruction_set_of_another_family_is_refused(build_for):
    build_for("linux-x86_64", CKNN_BUILD="avx2,neon")
    with pytest.raises(SystemExit, match=",".join(X86)):
        setup.wanted_sets(X86)


@pytest.mark.parametrize(
    ("python", "flags", "compiled_with", "tag", "built"),
    [
        ("10.9-universal2", None, "-arch arm64", "11.0-arm64", ARM),
        ("10.9-universal2", "", "-arch arm64", "11.0-arm64", ARM),
        ("10.9-universal2", "-Wno-error", "-arch arm64 -Wno-error", "11.0-arm64", ARM),
        ("10.9-universal2", "-arch arm64 -Wno-error", "-arch arm64 -Wno-error", "11.0-arm64", ARM),
        ("10.13-universal2", "-arch  x86_64", "-arch  x86_64", "10.13-x86_64", X86),
        ("14.0-arm64", "-arch x86_64", "-arch x86_64", "14.0-x86_64", X86),
        ("14.0-x86_64", None, "-arch x86_64", "14.0-x86_64", X86),
    ],
)
def test_a_mac_builds_for_one_architecture(
    build_for, monkeypatch, python, flags, compiled_with, tag, built
):
    build_for(f"macosx-{python}", **({} if flags is None else {"ARCHFLAGS": flags}))
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    setup.settle_on_one_mac_architecture()
    assert os.environ["ARCHFLAGS"] == compiled_with
    assert sysconfig.get_platform() == f"macosx-{tag}"
    assert setup.possible_sets() == built


def test_a_mac_refuses_two_architectures(build_for):
    build_for("macosx-10.9-universal2", ARCHFLAGS="-arch x86_64 -arch arm64")
    with pytest.raises(SystemExit, match="one -arch at a time"):
        setup.settle_on_one_mac_architecture()


def test_a_step_is_repeated_only_if_its_inputs_change_or_it_failed(tmp_path):
    source, target, made = tmp_path / "source", tmp_path / "build/target", []

    def make(text, flag, fails=False):
        def recipe():
            made.append(text + flag)
            target.write_text(text)
            if fails:
                raise OSError

        source.write_text(text)
        setup.make(target, [source, flag], recipe)

    for text, flag in ["a1", "a1", "b1", "b2", "b2"]:
        make(text, flag)
    with pytest.raises(OSError):  # noqa: PT011
        make("c", "2", fails=True)
    make("b", "2")
    target.unlink()
    make("b", "2")
    assert made == ["a1", "b1", "b2", "c2", "b2", "b2"]


@pytest.mark.parametrize("in_place", [False, True])
def test_an_earlier_build_of_a_set_that_is_left_out_is_deleted(tmp_path, monkeypatch, in_place):
    monkeypatch.chdir(tmp_path)
    module = Extension("cknn._core.isa.avx512", sources=[])
    command = setup.BuildCore(Distribution({"ext_modules": [module]}))
    command.ensure_finalized()
    command.builds_in_place = in_place
    files = [Path(top, command.get_ext_filename(module.name)) for top in (command.build_lib, "src")]
    for file in files:
        file.parent.mkdir(parents=True)
        file.touch()
    command.leave_out([module])
    assert [file.exists() for file in files] == [False, not in_place]
    assert command.extensions == []


def test_only_marked_functions_and_those_with_vectors_are_always_inlined():
    source = "# always inline\ncdef inline int add(\n    # always inline\n    cdef inline T* step("
    ours = "__pyx_f_4cknn_5_core_7kernels_"
    expected = {
        f"int {ours}add(int a)": "ALWAYS_INLINE",
        f"int __pyx_fuse_1{ours}add(int a)": "ALWAYS_INLINE",
        f"T *{ours}6KdTree_step(void)": "ALWAYS_INLINE",
        f"f64v {ours}load(void)": "ALWAYS_INLINE",
        f"void {ours}store(i32v const *)": "ALWAYS_INLINE",
        f"int {ours}results_add(int a)": "__inline",
        f"int {ours}6KdTree_first_step(void)": "__inline",
        "int __Pyx_add(int a)": "CYTHON_INLINE",
    }
    code = "".join(f"static CYTHON_INLINE {function};\n" for function in expected)
    assert re.findall(r"static (\w+)", setup.with_inlining(code, source)) == [*expected.values()]


def test_every_mark_is_directly_above_an_inline_function():
    for file in (ROOT / setup.CORE).rglob("*.p[xy][ix]"):
        source = file.read_text(encoding="utf-8")
        marks = re.findall(r"(?i)# *always.inline", source)
        assert len(marks) == len(setup.MARKED_FUNCTION.findall(source)), file


def test_bundlers_see_an_import_of_every_build():
    """They read the bytecode, and do not run it."""
    module = compile(Path(isa.__file__).read_bytes(), "isa", "exec")
    functions = [each for each in module.co_consts if isinstance(each, CodeType)]
    steps = [step for function in functions for step in dis.get_instructions(function)]
    assert {step.argval for step in steps if step.opname == "IMPORT_FROM"} == {*X86, *ARM}
    assert {*setup.INSTRUCTION_SETS} == {*X86, *ARM}


def test_every_build_can_be_imported_or_raises_an_import_error():
    """The emulations repeat this on CPUs that lack some of the builds."""
    program = """
import importlib, pkgutil, cknn._core.isa as isa
for module in pkgutil.iter_modules(isa.__path__):
    try:
        importlib.import_module(f"{isa.__name__}.{module.name}")
        print(module.name)
    except ImportError as error:
        assert "that the CPU lacks" in str(error)
"""
    imported = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert sorted(imported.split()) == sorted(USABLE_ISAS)


@pytest.mark.skipif(sysconfig.get_platform() != "linux-x86_64", reason="reads Linux's x86 flags")
def test_the_cpu_is_read_as_linux_reads_it():
    flags = set(re.search(r"flags\s*:(.*)", Path("/proc/cpuinfo").read_text())[1].split())
    avx2 = {"avx2", "fma", "f16c", "bmi1", "bmi2"}
    avx512 = avx2 | {"avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl"}
    needs = [avx512 | {"avx512_vnni"}, avx512, avx2 | {"avx_vnni"}, avx2, set()]
    expected = {name for name, needed in zip(X86, needs, strict=True) if needed <= flags}
    # Kernels before 5.11 have no name for AVX-VNNI.
    assert expected <= set(cpu.SETS) <= expected | {"avxvnni"}


@pytest.mark.parametrize(
    ("missing", "asked", "advice"),
    [("isa.", "", "without CKNN_BUILD"), ("isa.baseline", "baseline", "with CKNN_BUILD=all")],
)
@pytest.mark.skipif(len(cpu.SETS) == 1, reason="this CPU has only the fallback")
def test_a_missing_build_is_explained(missing, asked, advice):
    program = (
        "import importlib.util; "
        f"importlib.util.find_spec = lambda name: {missing!r} not in name; import cknn"
    )
    run = subprocess.run(
        [sys.executable, "-c", program],
        env={**os.environ, "CKNN_ISA": asked},
        capture_output=True,
        text=True,
    )
    assert advice in run.stderr
