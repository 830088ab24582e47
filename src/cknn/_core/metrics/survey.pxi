# Finding the values that a formula has no answer for, as rows go by.

cdef double SMALLEST_LENGTH = 2.0**-250  # so that a product of two squared lengths is in range
SHORTEST_LENGTH = SMALLEST_LENGTH
cdef double SMALLEST_FLOAT32 = 2.0**-149
cdef double HALF_PI = 1.5707963705062866  # as float32 rounds it, which is upwards
cdef double LARGEST_LONGITUDE = 64  # beyond it, rounding a difference outgrows the proxy's floor


class UnusableRow(Exception):
    """Its arguments are the matrix and the row's position in it."""


cdef int refuse(Matrix matrix, Py_ssize_t row) except -1 with gil:
    raise UnusableRow(matrix, row)


cdef int load_checked(
    Matrix matrix, Distance distance, const int64_t* rows, Py_ssize_t count, double* panel,
    f64v* shifts,
) except -1 nogil:
    """Gather and prepare rows, or refuse one. Says whether a value is so small, though not 0,
    that a distance might vanish."""
    cdef Py_ssize_t n_columns = distance.n_columns
    cdef unsigned usable
    cdef bint has_tiny = False
    matrix.gather(rows, count, panel)
    if matrix.element == FLOAT64 or distance.tiny > SMALLEST_FLOAT32:
        has_tiny = has_values_below(panel, n_columns, distance.tiny)
    if distance.formula == NAN_EUCLIDEAN:
        usable = have_sizes_within(panel, n_columns, DBL_MAX)
    else:
        usable = are_finite(panel, n_columns)
    shifts[0] = prepare(distance, panel)
    if distance.formula == HAVERSINE:
        usable &= have_sizes_within(panel, 1, HALF_PI)
        usable &= have_sizes_within(panel + LANES, 1, LARGEST_LONGITUDE)
    elif distance.by_angle:
        usable &= have_usable_lengths(panel, n_columns)
    if usable != first_bits(LANES):
        refuse(matrix, rows[lowest_bit(~usable)])
    return has_tiny


cdef inline unsigned are_finite(const double* panel, Py_ssize_t n_columns) noexcept nogil:
    """x * 0 is NaN unless x is finite. Four columns at a time keep the chain of additions short."""
    cdef f64v zero = f64_splat(0), total = zero, four
    cdef Py_ssize_t column, i
    for column in range(0, n_columns, 4):
        four = zero
        for i in range(4):
            four = f64_mul_add(f64_load(panel + min(column + i, n_columns - 1) * LANES), zero, four)
        total = f64_add(total, four)
    return f64_at_most(total, zero)


cdef inline unsigned have_sizes_within(
    const double* panel, Py_ssize_t n_columns, double limit
) noexcept nogil:
    """Passes over NaN."""
    cdef f64v peak = f64_splat(0)
    cdef Py_ssize_t column
    for column in range(n_columns):
        peak = accumulate(LMAX, peak, f64_load(panel + column * LANES))
    return f64_at_most(peak, f64_splat(limit))


cdef inline bint has_values_below(
    const double* panel, Py_ssize_t n_columns, double limit
) noexcept nogil:
    cdef f64v zero = f64_splat(0), inside = zero, size
    cdef Py_ssize_t column
    for column in range(n_columns):
        size = f64_abs(f64_load(panel + column * LANES))
        inside = f64_max(f64_min(size, f64_sub(f64_splat(limit), size)), inside)
    return f64_at_most(inside, zero) != first_bits(LANES)


cdef unsigned have_usable_lengths(const double* panel, Py_ssize_t n_columns) noexcept nogil:
    cdef f64v zero = f64_splat(0), size = zero, squares = zero, length
    cdef Py_ssize_t column
    for column in range(n_columns):
        size = accumulate(L1, size, f64_load(panel + column * LANES))
        squares = accumulate(L2, squares, f64_load(panel + column * LANES))
    length = f64_sqrt(squares)
    return f64_at_most(size, zero) | (
        f64_at_most(f64_splat(SMALLEST_LENGTH), length)
        & f64_at_most(length, f64_splat(1 / SMALLEST_LENGTH))
    )


def survey(
    Matrix matrix, Distance distance, double[:, ::1] frames, Py_ssize_t first, Py_ssize_t last
):
    """Check these rows as `load_checked` does. If there are `frames`, note each row's shift and
    scale there: its point is (row - shift) * scale."""
    cdef Task task = Task()
    cdef double* panel = task.allocate_panel(distance.n_columns)
    cdef int64_t rows[LANES]
    cdef double shifts[LANES]
    cdef double scales[LANES]
    cdef f64v shift
    cdef Py_ssize_t lane, count
    cdef bint has_tiny = False, wants_frames = frames is not None
    with nogil:
        while first < last:
            count = min(last - first, LANES)
            for lane in range(LANES):
                rows[lane] = first + lane
            has_tiny |= load_checked(matrix, distance, rows, count, panel, &shift)
            if wants_frames:
                f64_store(shifts, shift)
                f64_store(scales, inverse_lengths(panel, distance.n_columns))
                for lane in range(count):
                    frames[first + lane, 0], frames[first + lane, 1] = shifts[lane], scales[lane]
            first += count
    return has_tiny
