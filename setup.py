"""Compile the core: the search kernels once for each instruction set, and two portable modules."""

import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

CORE = Path("src/cknn/_core")
PLATFORM = sysconfig.get_platform()
IS_MSVC = PLATFORM.startswith("win")

AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mbmi2"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mprefer-vector-width=512"]
if PLATFORM == "win-amd64":
    VARIANTS = {"avx512vnni": ["/arch:AVX512"], "avx512": ["/arch:AVX512"], "avx2": ["/arch:AVX2"]}
elif PLATFORM.endswith("x86_64"):
    VARIANTS = {"avx512vnni": [*AVX512, "-mavx512vnni"], "avx512": AVX512, "avx2": AVX2}
else:
    VARIANTS = {}
VARIANTS["baseline"] = []

# The contract rounds every product, so nothing may be fused. Inlining is forced because the kernels
# specialise their loops by passing constants.
if IS_MSVC:
    FLAGS = ["/O2", "/fp:precise", "/DCYTHON_INLINE=__forceinline"]
else:
    FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden"]
    FLAGS += ["--param=max-completely-peeled-insns=2000"]
    FLAGS += ["-DCYTHON_INLINE=inline __attribute__((always_inline))"]


def extension(name: str, flags: list[str], macros: list[str]) -> Extension:
    return Extension(
        f"cknn._core.{name}",
        [f"{CORE.as_posix()}/{name.replace('.', '/')}.pyx"],
        include_dirs=[str(CORE)],
        depends=[path.as_posix() for path in CORE.glob("simd/*.h")],
        define_macros=[(macro, None) for macro in macros],
        extra_compile_args=FLAGS + flags,
    )


extensions = [extension(f"isa.{isa}", flags, [f"CKNN_{isa.upper()}"]) for isa, flags in VARIANTS.items()]
extensions += [extension(name, [], []) for name in ("cpu", "vote")]

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        include_path=[str(CORE)],
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
            "cpow": True,
            "auto_pickle": False,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
