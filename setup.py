"""Compile the core: the portable modules, and the search kernels once for each instruction set.

A checkout gets the best set that this CPU has, and those that a copy on another CPU would need. An
sdist, from which wheels are made, gets every set, and so does a build for another kind of machine.
CKNN_BUILD overrides the choice. It is "all", or a list such as "avx2,baseline".
"""

import hashlib
import os
import platform
import re
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CORE = Path("src/cknn/_core")

# The vector width is also that in which GCC copies an f64v. A load must wait for narrower stores.
X86 = ["-mavx2", "-mfma", "-mf16c", "-mbmi", "-mbmi2"]
AVX2 = [*X86, "-mprefer-vector-width=256"]
AVX512 = [*X86, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mprefer-vector-width=512"]
# Each instruction set's processor family, its flags for GCC and Clang, and those for MSVC.
INSTRUCTION_SETS = {
    "avx512vnni": ("x86", [*AVX512, "-mavx512vnni"], ["/arch:AVX512"]),
    "avx512": ("x86", AVX512, ["/arch:AVX512"]),
    "avxvnni": ("x86", AVX2, ["/arch:AVX2"]),
    "avx2": ("x86", AVX2, ["/arch:AVX2"]),
    "neondot": ("arm", ["-march=armv8.2-a+dotprod"], []),
    "neon": ("arm", [], []),
    "baseline": (None, [], []),
}
FAMILIES = {"x86_64": "x86", "amd64": "x86", "aarch64": "arm", "arm64": "arm"}
# With these, an install that is copied to another CPU is always right, and nearly always fast.
COMMON_SETS = ["avx2", "neon", "baseline"]

# The contract rounds every product, so no module may fuse a multiplication with an addition.
# /GL- keeps MSVC's work in the compiler, whose results are reused, and out of the linker.
MSVC_FLAGS = ["/fp:precise", "/FIsimd/unfused.h", "/DALWAYS_INLINE=__forceinline", "/GL-"]
UNIX_FLAGS = [
    *["-fno-fast-math", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden"],
    *["-DALWAYS_INLINE=inline __attribute__((always_inline))", "-Wno-unused-function"],
]
# GCC would spend a third of its time on inlining Cython's own helpers, and on this warning.
GCC_FLAGS = ["-DCYTHON_INLINE=", "-fno-inline-functions", "-Wno-misleading-indentation"]
# On Arm, GCC reorders instructions before it assigns registers, and so spills far more vectors.
GCC_SCHEDULING = ["-fno-schedule-insns"]

CYTHON_DIRECTIVES = [
    *["language_level=3", "boundscheck=False", "wraparound=False", "initializedcheck=False"],
    *["cdivision=True", "cpow=True", "auto_pickle=False", "freethreading_compatible=True"],
]
MARKED_FUNCTION = re.compile(r"# always inline\n *cdef inline [^(]*?(\w+)\(")


def settle_on_one_mac_architecture() -> None:
    """A Mac's Python may serve both families of processor, but a build of cknn serves one. Tell
    the compiler which, and have the wheel named after it."""
    system, *_, machine = parts = sysconfig.get_platform().split("-")
    if system != "macosx":
        return
    flags = os.environ.get("ARCHFLAGS", "")
    named = set(re.findall(r"-arch\s+(\S+)", flags))
    if len(named) > 1:
        sys.exit(f"ARCHFLAGS is {flags!r}, but cknn is built for one -arch at a time: name one")
    if named:
        machine = named.pop()
    else:
        machine = machine if machine in FAMILIES else platform.machine()
        os.environ["ARCHFLAGS"] = f"-arch {machine} {flags}".strip()
    # pip refuses a wheel for Arm that claims a release from before such Macs were made.
    release = "11.0" if machine == "arm64" and parts[1].startswith("10.") else parts[1]
    os.environ["_PYTHON_HOST_PLATFORM"] = f"macosx-{release}-{machine}"


def possible_sets() -> list[str]:
    """The instruction sets of the processor family that is built for, fastest first."""
    family = FAMILIES.get(sysconfig.get_platform().rpartition("-")[2])
    return [isa for isa, (needs, *_) in INSTRUCTION_SETS.items() if needs in (None, family)]


def wanted_sets(supported: list[str]) -> list[str]:
    """Those to build, given those of this CPU. There are none if it cannot run the result."""
    possible = possible_sets()
    asked = os.environ.get("CKNN_BUILD")
    if asked and asked != "all":
        wanted = asked.split(",")
        if not set(wanted) <= set(possible):
            sys.exit(f'CKNN_BUILD is {asked!r}, but must be "all" or from {",".join(possible)}')
    elif asked or not supported or Path("PKG-INFO").exists():  # only an sdist has that file
        wanted = possible
    else:
        wanted = [supported[0], *COMMON_SETS]
    return [isa for isa in possible if isa in wanted]


def make(target: Path, ingredients: list[object], recipe: Callable[[], object]) -> Path:
    """Follow the recipe, unless the target was last made from the same ingredients. Files count by
    their contents. Their dates would not do, since pip installs Cython afresh for each build."""
    contents = [each.read_bytes() if isinstance(each, Path) else each for each in ingredients]
    digest = hashlib.sha256(repr(contents).encode()).hexdigest()
    record = target.with_suffix(".sha256")
    if not (target.exists() and record.exists() and record.read_text() == digest):
        target.parent.mkdir(parents=True, exist_ok=True)
        record.unlink(missing_ok=True)  # a recipe that is interrupted may leave half a target
        recipe()
        record.write_text(digest)
    return target


def with_inlining(code: str, source: str) -> str:
    """Cython's C, with each `cdef inline` made a hint or an order, as kernels.pyx describes."""
    names = "|".join(MARKED_FUNCTION.findall(source))
    # A function's name in C follows those of its module and its class, each with its length.
    is_marked = rf"[^(\n]*__pyx_f_4cknn_5_core_\d+[a-z]+_(\d+[A-Z][A-Za-z0-9]*_)?({names})\("
    has_vectors = r".*\b(f64v|f32v|i32v)\b"
    code = re.sub(rf"CYTHON_INLINE(?={is_marked}|{has_vectors})", "ALWAYS_INLINE", code)
    return re.sub(r"CYTHON_INLINE(?=[^(\n]*__pyx_f_)", "__inline", code)


def translated(name: str) -> Path:
    """The C for one of the core's Cython modules."""
    module, target = CORE / f"{name}.pyx", Path(f"build/cython/{name}.c")
    sources = [module, *sorted(CORE.rglob("*.pxi"))]

    def translate() -> None:
        options = ["-X", ",".join(CYTHON_DIRECTIVES), "-I", CORE, "-o", target]
        subprocess.run([sys.executable, "-m", "cython", *options, module], check=True)
        source = "".join(file.read_text("utf-8") for file in sources)
        target.write_text(with_inlining(target.read_text("utf-8"), source), "utf-8")

    return make(target, [*sources, Path(__file__), version("Cython")], translate)


class BuildCore(build_ext):
    """Translates each module once, and compiles on every core whatever has changed."""

    def build_extensions(self) -> None:
        modules = {module.name.rpartition(".")[2]: module for module in self.extensions}
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            kernels = pool.submit(translated, "kernels")
            self.build_portable(modules["cpu"])
            wanted = wanted_sets(self.sets_of_this_cpu(modules["cpu"]))
            self.leave_out([modules[isa] for isa in possible_sets() if isa not in wanted])
            jobs = [pool.submit(self.build_portable, modules["vote"])]
            jobs += [pool.submit(self.build_kernels, modules[i], kernels.result()) for i in wanted]
            for job in jobs:
                job.result()

    def sets_of_this_cpu(self, cpu: Extension) -> list[str]:
        """Ask the module that was just built, which does not even load if it is cross-compiled."""
        folder = Path(self.get_ext_fullpath(cpu.name)).parent
        program = f"import sys; sys.path[0:0] = [{str(folder)!r}]; import cpu; print(*cpu.SETS)"
        child = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
        return child.stdout.split()

    def leave_out(self, modules: list[Extension]) -> None:
        """Also delete their earlier builds, which may be out of date and would still be used."""
        for module in modules:
            Path(self.get_ext_fullpath(module.name)).unlink(missing_ok=True)
            if self.builds_in_place:
                Path("src", self.get_ext_filename(module.name)).unlink(missing_ok=True)
            self.extensions.remove(module)

    def run(self) -> None:
        self.builds_in_place = self.inplace  # setuptools hides this while it builds
        super().run()

    def build_portable(self, module: Extension) -> None:
        name = module.name.rpartition(".")[2]
        self.link(module, [self.compiled(translated(name), name, self.flags(name))])

    def build_kernels(self, module: Extension, kernels: Path) -> None:
        isa = module.name.rpartition(".")[2]
        macros = [f"-DCKNN_{isa.upper()}", "-DCYTHON_NO_PYINIT_EXPORT"]
        entry_macros = [f"-DENTRY=PyInit_{isa}", f"-DIS_SUPPORTED=HAS_{isa.upper()}"]
        objects = [
            self.compiled(kernels, isa, self.flags(isa) + macros),
            self.compiled(CORE / "isa/entry.c", isa, entry_macros),
        ]
        self.link(module, objects)

    def flags(self, name: str) -> list[str]:
        """The compiler's flags for a portable module, or for the kernels of an instruction set."""
        _, unix, msvc = INSTRUCTION_SETS.get(name, (None, [], []))
        if self.compiler.compiler_type == "msvc":
            return MSVC_FLAGS + msvc
        is_clang = b"clang" in subprocess.check_output([*self.compiler.compiler, "--version"])
        flags = UNIX_FLAGS + unix + ([] if is_clang else GCC_FLAGS + GCC_SCHEDULING)
        if self.debug:
            return [*flags, "-O1", "-g1"]
        # In a family with vector code few CPUs need the fallback, which is slow to build at -O3.
        is_light = name == "baseline" and len(possible_sets()) > 1
        return [*flags, "-g0", *(["-O1", "-ftree-vectorize"] if is_light else ["-O3"])]

    def compiled(self, source: Path, name: str, flags: list[str]) -> str:
        """The object file for a source, which is kept apart from those of other modules."""
        sources, folder = [str(source)], str(Path(self.build_temp, name))
        (target,) = self.compiler.object_filenames(sources, output_dir=folder)
        command = getattr(self.compiler, "compiler_so", "msvc"), os.environ.get("ARCHFLAGS")
        make(
            Path(target),
            [source, *sorted(CORE.glob("simd/*.h")), command, flags, sys.version],
            lambda: self.compiler.compile(
                sources, folder, include_dirs=[str(CORE)], debug=self.debug, extra_postargs=flags
            ),
        )
        return target

    def link(self, module: Extension, objects: list[str]) -> None:
        self.compiler.link_shared_object(
            objects,
            self.get_ext_fullpath(module.name),
            libraries=self.get_libraries(module),
            export_symbols=self.get_export_symbols(module),
            debug=self.debug,
        )


if __name__ == "__main__":
    settle_on_one_mac_architecture()
    names = ["cpu", "vote", *(f"isa.{isa}" for isa in possible_sets())]
    setup(
        ext_modules=[Extension(f"cknn._core.{name}", sources=[]) for name in names],
        cmdclass={"build_ext": BuildCore},
    )
