"""Compile the core: the search kernels once for each instruction set, and the portable modules.

CKNN_BUILD, a list such as "avx2,baseline", builds only those instruction sets.
"""

import os
import platform
import re
import subprocess
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CORE = Path("src/cknn/_core")

AVX2 = ["-mavx2", "-mfma", "-mf16c", "-mbmi", "-mbmi2"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mprefer-vector-width=512"]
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

# The contract rounds every product, so no module may fuse a multiplication with an addition.
MSVC_FLAGS = ["/fp:precise", "/FIsimd/unfused.h", "/DFORCE_INLINE=__forceinline"]
UNIX_FLAGS = [
    *["-fno-fast-math", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden"],
    *["-DFORCE_INLINE=inline __attribute__((always_inline))", "-Wno-unused-function"],
]
# A tile stays in registers only if its loops are unrolled completely, past the default limits,
# and if its steps are not interleaved before registers are assigned, as GCC does on Arm.
GCC_TILE_FLAGS = ["--param=max-completely-peeled-insns=2000", "-fno-schedule-insns"]
CLANG_TILE_FLAGS = ["-mllvm", "-unroll-threshold=2000"]


def instruction_sets() -> list[str]:
    machine = sysconfig.get_platform().rpartition("-")[2]
    if machine == "universal2":  # a Mac's Python for both families: build for one of them
        machine = os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}").split()[-1]
    family = FAMILIES.get(machine)
    possible = [isa for isa, (needs, *_) in INSTRUCTION_SETS.items() if needs in (None, family)]
    wanted = os.environ.get("CKNN_BUILD", ",".join(possible)).split(",")
    if not set(wanted) <= set(possible):
        raise SystemExit(f"CKNN_BUILD must be a list from {','.join(possible)}")
    return wanted


def with_forced_inlining(generated: Path) -> Path:
    """A copy of Cython's output in which each `cdef inline` function is always inlined.

    The kernels need that, as they specialise their loops by passing constants. Cython marks its own
    helpers with the same macro, and forcing those only makes the build slow.
    """
    code = re.sub(rb"CYTHON_INLINE(?=[^(\n]*__pyx_f_)", b"FORCE_INLINE", generated.read_bytes())
    copy = generated.with_suffix(".inlined.c")
    # Each `pip install` reruns Cython. An untouched copy spares it the C compiler.
    if not copy.exists() or copy.read_bytes() != code:
        copy.write_bytes(code)
    return copy


class BuildCore(build_ext):
    """Adds the flags, which depend on a compiler that is not known until now."""

    def build_extensions(self) -> None:
        is_msvc = self.compiler.compiler_type == "msvc"
        flags = MSVC_FLAGS if is_msvc else UNIX_FLAGS + self.unix_optimisation()
        for module in self.extensions:
            _, unix, msvc = INSTRUCTION_SETS.get(module.name.rpartition(".")[2], (None, [], []))
            module.extra_compile_args = flags + (msvc if is_msvc else unix)
            module.sources = [str(with_forced_inlining(Path(file))) for file in module.sources]
        super().build_extensions()

    def unix_optimisation(self) -> list[str]:
        if self.debug:
            return ["-O1", "-g1"]
        version = subprocess.check_output([*self.compiler.compiler, "--version"])
        return ["-O3", "-g0", *(CLANG_TILE_FLAGS if b"clang" in version else GCC_TILE_FLAGS)]


def extension(source: Path, *macros: str) -> Extension:
    return Extension(
        ".".join(source.with_suffix("").parts[1:]),
        [source.as_posix()],
        include_dirs=[CORE.as_posix()],
        depends=["setup.py", *(header.as_posix() for header in CORE.glob("simd/*.h"))],
        define_macros=[(macro, None) for macro in macros],
    )


if __name__ == "__main__":
    kernels = [
        extension(CORE / f"isa/{isa}.pyx", f"CKNN_{isa.upper()}") for isa in instruction_sets()
    ]
    setup(
        ext_modules=cythonize(
            [*kernels, *map(extension, sorted(CORE.glob("*.pyx")))],
            build_dir="build/cython",
            include_path=[str(CORE)],
            nthreads=min(os.cpu_count() or 1, 8),
            compiler_directives={
                "language_level": 3,
                "boundscheck": False,
                "wraparound": False,
                "initializedcheck": False,
                "cdivision": True,
                "cpow": True,
                "auto_pickle": False,
                "freethreading_compatible": True,
            },
        ),
        cmdclass={"build_ext": BuildCore},
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
