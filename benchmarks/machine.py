"""Sets every library to full strength, or to AVX2, and confirms that it listened. Linux only."""

import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

CORES = len(os.sched_getaffinity(0))
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
AVX2_SETTINGS = {
    "CKNN_ISA": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_SIMD_LEVEL": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",  # the BLAS inside oneDAL
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}
PACKAGES = (
    "numpy",
    "scikit-learn",
    "scikit-learn-intelex",
    "faiss-cpu",
    "scipy",
    "pykdtree",
    "pynanoflann",
)


def cpu(field):
    return re.search(rf"^{field}\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[1]


def onedal_instruction_set():
    """oneDAL announces its choice as it starts. It has no switch but that of its BLAS."""
    script = "import numpy, sklearnex.neighbors as n; n.NearestNeighbors().fit(numpy.eye(9))"
    banner = subprocess.check_output(
        [sys.executable, "-c", script],
        env={**os.environ, "ONEDAL_VERBOSE": "1"},
        stderr=subprocess.STDOUT,
        text=True,
    )
    return re.search("Processor optimization: (.*)", banner)[1]


def configure(avx2):
    """Must run before NumPy or any peer is imported."""
    for name in {*THREAD_LIMITS, *AVX2_SETTINGS} - {"CKNN_ISA"}:
        os.environ.pop(name, None)
    # Faiss bundles an OpenBLAS that takes recent CPUs for very old ones, unless it is told.
    os.environ["OPENBLAS_CORETYPE"] = "SkylakeX" if "avx512vl" in cpu("flags") else "Haswell"
    cache = Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text()
    os.environ["OPENBLAS_L2_SIZE"] = cache.strip().removesuffix("K")
    if avx2:
        os.environ.update(AVX2_SETTINGS)


def describe():
    """What the loaded libraries say of themselves. Stops if one of them is held back."""
    import faiss
    from threadpoolctl import threadpool_info

    import cknn._core

    lines = [
        f"{cpu('model name')}, {CORES} cores",
        ", ".join(f"{name} {version(name)}" for name in PACKAGES),
        f"cknn {cknn.__version__} runs {cknn._core.ISA}, Faiss {faiss.SIMDConfig.get_level_name()}",
        f"oneDAL runs {onedal_instruction_set()}, its own choice for this CPU",
    ]
    wanted = os.environ["OPENBLAS_CORETYPE"]
    for pool in threadpool_info():
        owner = Path(pool["filepath"]).parent.name.removesuffix(".libs")
        if pool["num_threads"] < CORES or pool.get("architecture", wanted) != wanted:
            sys.exit(f"{owner} is not at full strength ({wanted}, {CORES} threads): {pool}")
        if pool["user_api"] == "blas":
            lines.append(
                f"{owner}: {pool['internal_api']} {pool['version']}, {pool.get('architecture')}, "
                f"{pool['num_threads']} threads"
            )
    return "\n".join(f"- {line}" for line in lines)
