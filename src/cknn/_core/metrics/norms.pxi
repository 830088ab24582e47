# The three norms that indexes work in, from a point to rows and to boxes.
#
# They give *reduced distances* (rdist), as in scikit-learn: for L2 the sum of squares, without its
# root, and for the others the norm itself. Reduced distances rank rows as distances do.
#
# Uses: primitives.

cpdef enum Norm:
    L2
    L1
    LMAX


cdef inline f64v accumulate(Norm norm, f64v total, f64v difference) noexcept nogil:
    if norm == L2:
        return f64_add_product(total, difference, difference)
    if norm == L1:
        return f64_add(total, f64_abs(difference))
    return f64_max(f64_abs(difference), total)


cdef inline void rdist_to_rows_in(
    Norm norm, int n_vectors, const stored* columns, Py_ssize_t stride, Py_ssize_t n_columns,
    const double* point, f64v* totals,
) noexcept nogil:
    cdef Py_ssize_t column
    cdef int i
    cdef f64v coordinate, values
    for i in range(n_vectors):
        totals[i] = f64_splat(0)
    for column in range(n_columns):
        coordinate = f64_splat(point[column])
        for i in range(n_vectors):
            values = f64_widen(columns + column * stride + i * LANES)
            totals[i] = accumulate(norm, totals[i], f64_sub(values, coordinate))


cdef inline void rdist_to_rows(
    Norm norm, int n_vectors, const stored* columns, Py_ssize_t stride, Py_ssize_t n_columns,
    const double* point, f64v* totals,
) noexcept nogil:
    """The reduced distances to `n_vectors` x 8 rows, whose columns lie `stride` apart."""
    # Passing a constant to an inline function compiles one loop for each. The core does this
    # wherever a choice has to leave an inner loop.
    if norm == L2 and n_vectors > 1 and n_columns == 2:
        rdist_to_rows_in(L2, n_vectors, columns, stride, 2, point, totals)
    elif norm == L2 and n_vectors > 1 and n_columns == 3:
        rdist_to_rows_in(L2, n_vectors, columns, stride, 3, point, totals)
    elif norm == L2:
        rdist_to_rows_in(L2, n_vectors, columns, stride, n_columns, point, totals)
    elif norm == L1:
        rdist_to_rows_in(L1, n_vectors, columns, stride, n_columns, point, totals)
    else:
        rdist_to_rows_in(LMAX, n_vectors, columns, stride, n_columns, point, totals)


cdef inline f64v min_rdist_to_boxes_in(
    Norm norm, const stored* boxes, Py_ssize_t n_columns, const double* point
) noexcept nogil:
    cdef f64v total = f64_splat(0), coordinate, below, above, gap
    cdef Py_ssize_t column
    for column in range(n_columns):
        coordinate = f64_splat(point[column])
        below = f64_sub(f64_widen(boxes + 2 * LANES * column), coordinate)
        above = f64_sub(coordinate, f64_widen(boxes + 2 * LANES * column + LANES))
        gap = f64_max(f64_max(below, above), f64_splat(0))  # NaN becomes 0
        total = accumulate(norm, total, gap)
    return total


cdef inline f64v min_rdist_to_boxes(
    Norm norm, const stored* boxes, Py_ssize_t n_columns, const double* point
) noexcept nogil:
    """The reduced distances to eight boxes, given as eight lows and eight highs a column.

    Rounding never reverses an order, so even as computed, no row in a box is nearer than the box.
    """
    if norm == L2 and n_columns == 2:
        return min_rdist_to_boxes_in(L2, boxes, 2, point)
    if norm == L2 and n_columns == 3:
        return min_rdist_to_boxes_in(L2, boxes, 3, point)
    if norm == L2:
        return min_rdist_to_boxes_in(L2, boxes, n_columns, point)
    if norm == L1:
        return min_rdist_to_boxes_in(L1, boxes, n_columns, point)
    return min_rdist_to_boxes_in(LMAX, boxes, n_columns, point)


cdef inline f64v infinite_if_disjoint(
    const double* boxes, Py_ssize_t n_columns, const double* point
) noexcept nogil:
    """Infinity for each of eight boxes that has no column in common with the point, and else a
    number up to 0. A box is NaN in the columns that all its rows lack."""
    cdef f64v widest = f64_splat(-INFINITY), gap
    cdef Py_ssize_t column
    for column in range(n_columns):
        gap = f64_sub(f64_load(boxes + 2 * LANES * column), f64_splat(point[column]))
        widest = f64_max(f64_abs(gap), widest)  # which passes over NaN
    return f64_sub(f64_splat(0), widest)


cdef inline f64v max_abs_values(const double* panel, Py_ssize_t n_columns) noexcept nogil:
    """Each row's largest absolute value, passing over NaN."""
    cdef f64v largest = f64_splat(0)
    cdef Py_ssize_t column
    for column in range(n_columns):
        largest = accumulate(LMAX, largest, f64_load(panel + column * LANES))
    return largest


cdef inline f64v squared_lengths(const double* panel, Py_ssize_t n_columns) noexcept nogil:
    cdef f64v total = f64_splat(0)
    cdef Py_ssize_t column
    for column in range(n_columns):
        total = accumulate(L2, total, f64_load(panel + column * LANES))
    return total


cdef inline bint is_zero(const double* row, Py_ssize_t n_columns) noexcept nogil:
    cdef Py_ssize_t column
    for column in range(n_columns):
        if row[column]:
            return False
    return True
