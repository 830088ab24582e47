/* Which instruction sets the CPU has and the operating system allows. */
#include <float.h>
#if FLT_EVAL_METHOD == 2
#error "cknn needs doubles to round as doubles, which x87 does not do. Use a 64-bit Python."
#endif

#if defined(_MSC_VER) && defined(_M_X64)
#include <intrin.h>
enum { EBX = 1, ECX = 2 };
static int has_bits(int leaf, int word, unsigned bits) {
    int words[4];
    __cpuid(words, 0);
    if (words[0] < leaf) return 0;
    __cpuidex(words, leaf, 0);
    return (words[word] & bits) == bits;
}
#define SAVES(registers) ((_xgetbv(0) & registers) == registers)
/* F16C, AVX, OSXSAVE and FMA; 256-bit registers; BMI2, AVX2 and BMI. */
#define HAS_AVX2 (has_bits(1, ECX, 0x38001000) && SAVES(0x6) && has_bits(7, EBX, 0x128))
/* Mask and 512-bit registers; VL, BW, CD, DQ and F. */
#define HAS_AVX512 (HAS_AVX2 && SAVES(0xe0) && has_bits(7, EBX, 0xd0030000))
#define HAS_AVX512VNNI (HAS_AVX512 && has_bits(7, ECX, 0x800))
static int has_avx_vnni(void) { int words[4]; __cpuidex(words, 7, 1); return words[0] >> 4 & 1; }
#define HAS_AVXVNNI (HAS_AVX2 && has_avx_vnni())
#elif defined(__x86_64__)
#include <cpuid.h>
static int has_avx_vnni(void) { /* older compilers have no name for it, or for the next */
    unsigned a, b, c, d;
    return __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a >> 4 & 1);
}
#define HAS_AVXVNNI (HAS_AVX2 && has_avx_vnni())
#define HAS __builtin_cpu_supports
static int has_f16c(void) {
    unsigned a, b, c, d;
    return __get_cpuid(1, &a, &b, &c, &d) && (c >> 29 & 1);
}
#define HAS_AVX2 (HAS("avx2") && has_f16c() && HAS("fma") && HAS("bmi") && HAS("bmi2"))
#define HAS_AVX512 \
    (HAS_AVX2 && HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl"))
#define HAS_AVX512VNNI (HAS_AVX512 && HAS("avx512vnni"))
#else
#define HAS_AVX2 0
#define HAS_AVXVNNI 0
#define HAS_AVX512 0
#define HAS_AVX512VNNI 0
#endif

#if defined(__aarch64__) || defined(_M_ARM64)
#define HAS_NEON 1
#else
#define HAS_NEON 0
#endif

#if HAS_NEON && defined(__linux__)
#include <sys/auxv.h>
#define HAS_NEONDOT ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0)
#elif HAS_NEON && defined(_WIN32)
#include <windows.h>
#define HAS_NEONDOT IsProcessorFeaturePresent(PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE)
#elif HAS_NEON && defined(__APPLE__)
#define HAS_NEONDOT 1 /* on every Mac, since the M1 */
#else
#define HAS_NEONDOT 0
#endif
