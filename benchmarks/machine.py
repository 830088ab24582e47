"""Sets every library to full strength, or to AVX2, and confirms that it listened. Linux only."""

import ctypes
import os
import re
import subprocess
import sys
from importlib import import_module
from importlib.metadata import files, version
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
ONEDAL_CPU_IDS = {0: "SSE2", 2: "SSE4.2", 4: "AVX2", 6: "AVX-512"}


def cpu(field):
    return re.search(rf"^{field}\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[1]


def onedal_cpu_id(method, argument):
    """Call `setCpuId` or `getCpuId` of oneDAL's Environment, which has no Python binding."""
    import_module("onedal")  # loads what the core library needs
    path = next(file for file in files("daal") if file.name.startswith("libonedal_core.so"))
    core = ctypes.CDLL(str(path.locate()))
    prefix = "_ZN4daal8services10interface111Environment"
    instance = core[f"{prefix}11getInstanceEv"]
    instance.restype = ctypes.c_void_p
    return core[f"{prefix}8{method}Ei"](ctypes.c_void_p(instance()), argument)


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
        onedal_cpu_id("setCpuId", 4)


def describe():
    """What the loaded libraries say of themselves. Stops if one of them is held back."""
    import faiss
    from threadpoolctl import threadpool_info

    ours = subprocess.run([sys.executable, "-m", "cknn"], capture_output=True, text=True)
    lines = [
        f"{cpu('model name')}, {CORES} cores",
        ", ".join(f"{name} {version(name)}" for name in PACKAGES),
        " ".join(ours.stdout.split()),
        f"Faiss runs {faiss.SIMDConfig.get_level_name()}, "
        f"oneDAL {ONEDAL_CPU_IDS[onedal_cpu_id('getCpuId', 0)]}",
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
