# Finding the values that a formula has no answer for, as rows go by.

cdef double SMALLEST_LENGTH = 2.0**-250  # so that a product of two squared lengths is in range
SHORTEST_LENGTH = SMALLEST_LENGTH
cdef double HALF_PI = 1.5707963705062866  # as float32 rounds it, which is upwards
cdef double LARGEST_LONGITUDE = 64  # beyond it, rounding a difference outgrows the proxy's floor


class UnusableRow(Exception):
    """Its argument is the row's position in the matrix."""


cdef int refuse(Py_ssize_t row) except -1 with gil:
    raise UnusableRow(row)


cdef int load_checked(
    Matrix matrix, Distance distance, const int64_t* rows, Py_ssize_t count, double* panel,
    f64v* shifts,
) except -1 nogil:
    """Gather and prepare rows, or refuse one. Says whether a value is so small, though not 0,
    that a distance might vanish."""
    cdef f64v zero = f64_splat(0), peak = zero, poison = zero, tiny = zero, size, threshold
    cdef Py_ssize_t column
    cdef unsigned usable
    matrix.gather(rows, count, panel)
    threshold = f64_splat(distance.tiny)
    for column in range(distance.n_columns):
        size = f64_abs(f64_load(panel + column * LANES))
        peak = f64_max(size, peak)
        poison = f64_add(poison, size)  # keeps the NaN that `max` drops
        tiny = f64_max(f64_min(size, f64_sub(threshold, size)), tiny)
    usable = f64_at_most(peak, f64_splat(DBL_MAX))
    if distance.formula != NAN_EUCLIDEAN:
        usable &= f64_at_most(zero, poison)
    shifts[0] = prepare(distance, panel)
    if distance.formula == HAVERSINE:
        usable &= f64_at_most(f64_abs(f64_load(panel)), f64_splat(HALF_PI))
        usable &= f64_at_most(peak, f64_splat(LARGEST_LONGITUDE))
    elif distance.by_angle:
        usable &= have_usable_lengths(panel, distance.n_columns)
    if usable != first_bits(LANES):
        refuse(rows[lowest_bit(~usable)])
    return f64_at_most(tiny, zero) != first_bits(LANES)


cdef unsigned have_usable_lengths(const double* panel, Py_ssize_t n_columns) noexcept nogil:
    cdef f64v zero = f64_splat(0), size = zero, squares = zero, length
    cdef Py_ssize_t column
    for column in range(n_columns):
        size = fold(L1, size, f64_load(panel + column * LANES))
        squares = fold(L2, squares, f64_load(panel + column * LANES))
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
            count = min(last - first, <Py_ssize_t>LANES)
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
