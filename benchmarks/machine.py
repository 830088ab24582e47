"""Sets every library to full strength, or to AVX2, and confirms that it listened. Linux only."""

import os
import re
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

CORES = len(os.sched_getaffinity(0))
IS_ONE_THREAD = False
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
AVX2_SETTINGS = {
    "CKNN_ISA": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_SIMD_LEVEL": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",  # the BLAS inside oneDAL
    "ATEN_CPU_CAPABILITY": "avx2",  # torch's own kernels
    "ONEDNN_MAX_CPU_ISA": "AVX2",  # torch's int8 product
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


class Library(NamedTuple):
    package: str
    module: str


LIBRARIES = {
    "scikit-learn": Library("scikit-learn", "sklearn.neighbors"),
    "oneDAL": Library("scikit-learn-intelex", "sklearnex.neighbors"),
    "Faiss": Library("faiss-cpu", "faiss"),
    "torch": Library("torch", "torch"),
    "SciPy": Library("scipy", "scipy.spatial"),
    "pykdtree": Library("pykdtree", "pykdtree.kdtree"),
    "quitefastmst": Library("quitefastmst", "quitefastmst"),
    "vesin": Library("vesin", "vesin"),
    "sparse_dot_topn": Library("sparse-dot-topn", "sparse_dot_topn"),
    "NumKong": Library("numkong", "numkong"),
    "dtaidistance": Library("dtaidistance", "dtaidistance.subsequence.dtw"),
    "wildboar": Library("wildboar", "wildboar.distance"),
    "numba": Library("numba", "numba"),
}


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


def configure(avx2, one_thread=False):
    """Must run before NumPy, any peer or any suite is imported."""
    global CORES, IS_ONE_THREAD
    for name in {*THREAD_LIMITS, *AVX2_SETTINGS} - {"CKNN_ISA"}:
        os.environ.pop(name, None)
    # Faiss bundles an OpenBLAS that takes recent CPUs for very old ones, unless it is told.
    os.environ["OPENBLAS_CORETYPE"] = "SkylakeX" if "avx512vl" in cpu("flags") else "Haswell"
    cache = Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text()
    os.environ["OPENBLAS_L2_SIZE"] = cache.strip().removesuffix("K")
    if avx2:
        os.environ.update(AVX2_SETTINGS)
    if one_thread:
        CORES, IS_ONE_THREAD = 1, True
        os.environ.update(dict.fromkeys([*THREAD_LIMITS, "LOKY_MAX_CPU_COUNT"], "1"))


def describe(peers):
    """Loads the peers, for every fork to inherit, and returns what they say of themselves.

    Stops if one of them is held back.
    """
    from threadpoolctl import threadpool_info

    import cknn._core

    loaded = {name: import_module(LIBRARIES[name].module) for name in peers}
    packages = ["numpy", *(LIBRARIES[name].package for name in peers)]
    lines = [
        f"{cpu('model name')}, {CORES} core{'s' * (CORES > 1)}",
        ", ".join(f"{name} {version(name)}" for name in packages),
        f"cknn {cknn.__version__} runs {cknn._core.ISA}",
    ]
    if faiss := loaded.get("Faiss"):
        lines.append(f"Faiss runs {faiss.SIMDConfig.get_level_name()}")
    if torch := loaded.get("torch"):
        lines.append(f"torch runs {torch.backends.cpu.get_cpu_capability()}")
    if "oneDAL" in loaded:
        lines.append(f"oneDAL runs {onedal_instruction_set()}, its own choice for this CPU")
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
