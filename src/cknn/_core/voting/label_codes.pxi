# Numbering labels in order of first appearance, by hashing: sorting them would cost more than
# building the index does.

# 2^64 over the golden ratio: multiplying by it spreads consecutive integers over the top bits.
cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15ULL
cdef enum:
    FIRST_TABLE_BITS = 10
    ITEMS_BETWEEN_CHECKS = 1 << 17  # for Ctrl-C


cdef struct Slot:
    uint64_t digest
    int64_t code_plus_one  # 0 marks a free slot


cdef inline uint64_t digest_of(const uint8_t* item, Py_ssize_t width) noexcept nogil:
    """A hash that, for items of up to 8 bytes, is different for different items."""
    cdef uint64_t digest = 0, word = 0
    cdef Py_ssize_t i
    while width >= 8:
        memcpy(&word, item, 8)
        digest = (digest ^ (digest >> 29) ^ word) * GOLDEN
        item += 8
        width -= 8
    if width == 0:
        return digest
    word = 0
    for i in range(width):
        word = word << 8 | item[i]
    return (digest ^ (digest >> 29) ^ word) * GOLDEN


# always inline
cdef inline Py_ssize_t number_in_table(
    const uint8_t* items,
    Py_ssize_t n_items,
    Py_ssize_t width,
    Slot* table,
    int bits,
    int32_t* codes,
    int64_t* firsts,
) except -2 nogil:
    """Return the number of distinct items, or -1 if they would fill over half of the table."""
    cdef uint64_t digest, at, last = (<uint64_t> 1 << bits) - 1
    cdef Py_ssize_t i, code, n_distinct = 0
    for i in range(n_items):
        if i % ITEMS_BETWEEN_CHECKS == ITEMS_BETWEEN_CHECKS - 1:
            with gil:
                PyErr_CheckSignals()
        digest = digest_of(items + i * width, width)
        at = digest >> (64 - bits)
        while True:
            code = table[at].code_plus_one - 1
            if code < 0:
                if <uint64_t> n_distinct > last // 2:
                    return -1
                code = n_distinct
                n_distinct += 1
                table[at] = Slot(digest, n_distinct)
                firsts[code] = i
                break
            if table[at].digest == digest and (
                width <= 8 or memcmp(items + firsts[code] * width, items + i * width, width) == 0
            ):
                break
            at = (at + 1) & last
        codes[i] = <int32_t> code
    return n_distinct


def number_items(const uint8_t[:, ::1] items, int32_t[::1] codes, int64_t[::1] firsts):
    """Give equal rows of bytes equal codes, note each code's first row, and count the codes."""
    cdef Py_ssize_t n = items.shape[0], width = items.shape[1], n_distinct = -1
    cdef const uint8_t* data = &items[0, 0]
    cdef int bits = FIRST_TABLE_BITS
    cdef Slot* table
    while n_distinct < 0:
        table = <Slot*> calloc(<size_t> 1 << bits, sizeof(Slot))
        if table == NULL:
            raise MemoryError
        try:
            with nogil:
                # A constant width lets the compiler drop the loops over bytes for usual labels.
                if width == 8:
                    n_distinct = number_in_table(data, n, 8, table, bits, &codes[0], &firsts[0])
                else:
                    n_distinct = number_in_table(data, n, width, table, bits, &codes[0], &firsts[0])
        finally:
            free(table)
        bits += 3
    return n_distinct


def number_objects(items, int32_t[::1] codes, int64_t[::1] firsts):
    """As `number_items`, for hashable objects."""
    cdef dict seen = {}
    cdef Py_ssize_t i = 0
    for item in items:
        if i % ITEMS_BETWEEN_CHECKS == 0:
            PyErr_CheckSignals()
        code = seen.get(item)
        if code is None:
            firsts[len(seen)] = i
            code = len(seen)
            seen[item] = code
        codes[i] = code
        i += 1
    return len(seen)


def renumber(int32_t[::1] codes, const int32_t[::1] new_codes):
    cdef Py_ssize_t i
    with nogil:
        for i in range(codes.shape[0]):
            codes[i] = new_codes[codes[i]]
