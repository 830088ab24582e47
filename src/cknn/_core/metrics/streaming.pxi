# The commonest formulas, taken straight from the stored rows. A panel is written and then read
# once, which is most of the cost of refining a wide row. Here eight columns of eight rows are
# transposed in registers and added at once, still in column order.
#
# Uses: primitives, matrix, base, rescaling.

cdef enum:
    FEWEST_STREAMED = 2 * LANES  # columns


cdef bint can_stream(Matrix rows, Metric metric) noexcept:
    return (
        (metric.sums_squares or metric.sums_products)
        and rows.element in (FLOAT64, FLOAT32, FLOAT16, UINT8)
        and rows.column_stride == rows.item_size
        and rows.n_columns >= FEWEST_STREAMED
    )


cdef bint stream_distances(
    Matrix matrix, Metric metric, const int64_t* rows, Py_ssize_t count, const double* query,
    double query_square, double* distances,
) noexcept nogil:
    """The formula for the first eight of these rows, while the next eight are fetched. Returns
    False if some are so tiny or huge that they need a panel, to be rescaled."""
    cdef const char* starts[2 * LANES]
    cdef f64v sums[2]
    cdef int lane
    for lane in range(2 * LANES):
        starts[lane] = matrix.address(rows[min(lane, count - 1)], 0)
    if metric.sums_products:
        stream_sums(True, matrix, starts, query, sums)
        f64_store(distances, metric.from_products(sums[0], sums[1], f64_splat(query_square)))
        # `moderate_rows` leaves alone any row whose squared length is in this range.
        return matrix.element != FLOAT64 or (
            f64_least(sums[1]) >= 2.0**-300 and f64_greatest(sums[1]) <= 2.0**300
        )
    stream_sums(False, matrix, starts, query, sums)
    f64_store(distances, f64_sqrt(sums[0]) if metric.takes_root else sums[0])
    return not metric.takes_root or sums_in_range(sums[0], 1) == 255


cdef inline void stream_sums(
    bint of_products, Matrix matrix, const char** starts, const double* query, f64v* sums
) noexcept nogil:
    """Each row's sum of squared gaps, or else its products with the query and with itself."""
    if matrix.element == FLOAT64:
        stream_sums_as(FLOAT64, 8, of_products, starts, query, matrix.n_columns, sums)
    elif matrix.element == FLOAT32:
        stream_sums_as(FLOAT32, 4, of_products, starts, query, matrix.n_columns, sums)
    elif matrix.element == FLOAT16:
        stream_sums_as(FLOAT16, 2, of_products, starts, query, matrix.n_columns, sums)
    else:
        stream_sums_as(UINT8, 1, of_products, starts, query, matrix.n_columns, sums)


cdef inline void stream_sums_as(
    Element element, Py_ssize_t size, bint of_products, const char** starts, const double* query,
    Py_ssize_t n_columns, f64v* sums,
) noexcept nogil:
    cdef f64v square[LANES]
    cdef Py_ssize_t column, lane
    cdef double values[LANES]
    sums[0] = sums[1] = f64_splat(0)
    for column in range(0, n_columns - 7, 8):
        unroll_first(size, LANES, fetch_line, size, starts + LANES, column)
        unroll(LANES, read_line, element, size, starts, column, square)
        f64_transpose(square)
        unroll(LANES, add_column, element, of_products, square, query + column, sums)
    for column in range(n_columns - n_columns % LANES, n_columns):
        for lane in range(LANES):
            values[lane] = read_value(element, starts[lane] + column * size)
        square[0] = f64_load(values)
        add_column(0, element, of_products, square, query + column, sums)


# always inline
cdef inline void fetch_line(
    int i, size_t size, const char** starts, size_t column
) noexcept nogil:
    """A square holds `size` cache lines' worth, so that many of the rows take their turn."""
    prefetch(starts[(column // LANES * size + i) % LANES] + column * size)


cdef inline void read_line(
    int lane, Element element, Py_ssize_t size, const char** starts, Py_ssize_t column, f64v* square
) noexcept nogil:
    square[lane] = read_vector(element, starts[lane] + column * size, size)


cdef inline void add_column(
    int i, Element element, bint of_products, const f64v* square, const double* query, f64v* sums
) noexcept nogil:
    if not of_products:
        sums[0] = accumulate(L2, sums[0], f64_sub(square[i], f64_splat(query[i])))
        return
    sums[0] = f64_add_product(sums[0], square[i], f64_splat(query[i]))
    if element == FLOAT64:
        sums[1] = f64_add_product(sums[1], square[i], square[i])
    else:  # the square of a narrower number is exact, so fusing changes nothing
        sums[1] = f64_mul_add(square[i], square[i], sums[1])
