# The commonest formulas' sums for eight unrelated pairs of rows, one pair in each lane. Elsewhere
# the lanes share one query, which wastes seven of them if a query has a single candidate.
#
# Uses: primitives, matrix.

cdef enum:
    BLOCK_COLUMNS = 128  # Wide rows are gathered so many columns at a time, to stay in the cache.


cdef inline f64v pair_term(bint of_products, f64v a, f64v b) noexcept nogil:
    return f64_mul(a, b) if of_products else f64_mul(f64_sub(a, b), f64_sub(a, b))


cdef inline f64v pair_sums(
    bint of_products, Matrix a, const int64_t* a_rows, Matrix b, const int64_t* b_rows,
    uintptr_t upcoming,
) noexcept nogil:
    """Of the products or else the squared gaps, in column order. Meanwhile it may fetch the bytes
    of four rows, from `upcoming` on."""
    cdef double a_panel[BLOCK_COLUMNS * LANES]
    cdef double b_panel[BLOCK_COLUMNS * LANES]
    cdef f64v total = f64_splat(0), term
    cdef Py_ssize_t i, width, done = a.n_columns & -LANES
    if not (done and a.element == b.element and a.column_stride == b.column_stride == a.item_size):
        done = 0
    elif a.element == FLOAT32:
        total = sums_in_place(of_products, FLOAT32, 4, a, a_rows, b, b_rows, upcoming)
    elif a.element == FLOAT64:
        total = sums_in_place(of_products, FLOAT64, 8, a, a_rows, b, b_rows, upcoming)
    else:
        done = 0
    while done < a.n_columns:
        width = min(a.n_columns - done, BLOCK_COLUMNS)
        a.gather_columns(a_rows, LANES, done, width, a_panel)
        b.gather_columns(b_rows, LANES, done, width, b_panel)
        for i in range(0, width * LANES, 8):
            term = pair_term(of_products, f64_load(a_panel + i), f64_load(b_panel + i))
            total = f64_add(total, term)
        done += width
    return total


cdef inline f64v sums_in_place(
    bint of_products, Element element, Py_ssize_t size, Matrix a, const int64_t* a_rows, Matrix b,
    const int64_t* b_rows, uintptr_t upcoming,
) noexcept nogil:
    """For whole eights of columns. Transposing the terms is half the work of transposing both."""
    cdef const char* a_starts[LANES]
    cdef const char* b_starts[LANES]
    cdef double terms[LANES * LANES]
    cdef f64v square[LANES]
    cdef f64v total = f64_splat(0)
    cdef Py_ssize_t column, i
    for i in range(LANES):
        a_starts[i], b_starts[i] = a.address(a_rows[i], 0), b.address(b_rows[i], 0)
    for column in range(0, a.n_columns & -LANES, 8):
        for i in range(size // 2):
            prefetch_far(<const char*>(upcoming + 4 * size * column + 64 * i))
        for i in range(LANES):
            square[i] = pair_term(
                of_products, read_vector(element, a_starts[i] + column * size, size),
                read_vector(element, b_starts[i] + column * size, size),
            )
        f64_store_transposed(terms, square)
        for i in range(LANES):
            total = f64_add(total, f64_load(terms + i * LANES))
    return total
