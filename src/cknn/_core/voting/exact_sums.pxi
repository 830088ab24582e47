# Sums without rounding (a Kulisch accumulator), so that a score cannot depend on how rows fall into
# blocks and threads.
#
# Every double is a whole number of units of 2^-1074. A sum is that number in base 2^32, with each
# digit held in 64 bits, so that 2^31 terms can be added before any carry is needed.

SUM_DIGITS = 66  # the 2,098 bits that doubles span
cdef uint64_t DIGIT = 0xFFFFFFFFULL


def add_errors(const double[:, :, ::1] means, const double[:, :] truth, bint are_squared,
               int64_t[:, :, ::1] sums):
    """Add the size of means[query, k, output] - truth[query, output], or its square, to
    sums[k, output]."""
    cdef Py_ssize_t query, k, output
    cdef double error
    cdef uint64_t bits = 0, exponent, mantissa, upper
    cdef int64_t* digits
    with nogil:
        for query in range(means.shape[0]):
            for k in range(means.shape[1]):
                for output in range(means.shape[2]):
                    error = means[query, k, output] - truth[query, output]
                    error *= error if are_squared else 1.0
                    memcpy(&bits, &error, 8)  # of which the sign is not read
                    exponent = max((bits >> 52) & 0x7FF, 1ULL) - 1
                    mantissa = (bits << 1 >> 1) - (exponent << 52)  # with its leading 1, if any
                    digits = &sums[k, output, exponent // 32]
                    upper = mantissa >> (32 - exponent % 32)
                    digits[0] += (mantissa << (exponent % 32)) & DIGIT
                    digits[1] += upper & DIGIT
                    digits[2] += upper >> 32
