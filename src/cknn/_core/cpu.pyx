"""The instruction sets that this CPU can run. Compiled with none of them."""

cdef extern from "simd/cpu.h":
    bint HAS_AVX2, HAS_AVX512, HAS_AVX512VNNI


def usable():
    """Their names, fastest first."""
    found = {"avx512vnni": HAS_AVX512VNNI, "avx512": HAS_AVX512, "avx2": HAS_AVX2, "baseline": True}
    return [name for name, present in found.items() if present]
