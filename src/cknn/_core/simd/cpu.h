/* Which instruction sets the CPU has and the operating system allows. */
#if defined(_MSC_VER) && defined(_M_X64)
#include <intrin.h>
static int has_bits(int leaf, int word, unsigned bits) {
    int words[4];
    __cpuid(words, 0);
    if (words[0] < leaf) return 0;
    __cpuidex(words, leaf, 0);
    return (words[word] & bits) == bits;
}
#define HAS_AVX2 (has_bits(1, 2, 0x18001000) && (_xgetbv(0) & 0x6) == 0x6 && has_bits(7, 1, 0x128))
#define HAS_AVX512 (HAS_AVX2 && (_xgetbv(0) & 0xe0) == 0xe0 && has_bits(7, 1, 0xd0030000))
#define HAS_AVX512VNNI (HAS_AVX512 && has_bits(7, 2, 0x800))
#elif defined(__x86_64__)
#define HAS __builtin_cpu_supports
#define HAS_AVX2 (HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2"))
#define HAS_AVX512 (HAS_AVX2 && HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl"))
#define HAS_AVX512VNNI (HAS_AVX512 && HAS("avx512vnni"))
#else
#define HAS_AVX2 0
#define HAS_AVX512 0
#define HAS_AVX512VNNI 0
#endif
