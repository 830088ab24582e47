"""The instruction sets that this CPU can run. Compiled with none of them."""

from importlib.util import find_spec

cdef extern from *:
    """
    /* threadpoolctl tells this file from others of its name by an exported symbol. */
    Py_EXPORTED_SYMBOL int cknn_controls_threads = 1;
    """

cdef extern from "simd/cpu.h":
    bint HAS_AVX2, HAS_AVXVNNI, HAS_AVX512, HAS_AVX512VNNI, HAS_NEON, HAS_NEONDOT


def usable():
    """The names of those that were also built, fastest first."""
    found = {
        "avx512vnni": HAS_AVX512VNNI,
        "avx512": HAS_AVX512,
        "avxvnni": HAS_AVXVNNI,
        "avx2": HAS_AVX2,
        "neondot": HAS_NEONDOT,
        "neon": HAS_NEON,
        "baseline": True,
    }
    return [name for name in found if found[name] and find_spec(f"cknn._core.isa.{name}")]
