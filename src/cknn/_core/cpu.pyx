"""The instruction sets that this CPU can run. Compiled with none of them."""

cdef extern from *:
    """
    /* threadpoolctl tells this file from others of its name by an exported symbol. */
    Py_EXPORTED_SYMBOL int cknn_controls_threads = 1;
    """

cdef extern from "simd/cpu.h":
    bint HAS_AVX2, HAS_AVXVNNI, HAS_AVX512, HAS_AVX512VNNI, HAS_NEON, HAS_NEONDOT

found = {
    "avx512vnni": HAS_AVX512VNNI,
    "avx512": HAS_AVX512,
    "avxvnni": HAS_AVXVNNI,
    "avx2": HAS_AVX2,
    "neondot": HAS_NEONDOT,
    "neon": HAS_NEON,
    "baseline": True,
}
SETS = [name for name in found if found[name]]  # fastest first
