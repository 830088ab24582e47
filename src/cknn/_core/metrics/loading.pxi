# Reading rows for a metric: gather a panel, prepare it, and either validate it or embed it.
#
# Uses: primitives, task, matrix, norms, base, angular.

cdef enum:
    COPY_BYTES = 1 << 18  # Rows are copied this much at a time, and checked while in the cache.


class UnusableRow(Exception):
    """The formula is not defined on a row. The arguments are its matrix and its position there."""


cdef int raise_unusable(Matrix matrix, Py_ssize_t row) except -1 with gil:
    raise UnusableRow(matrix, row)


cdef inline f64v load_prepared(
    Matrix matrix, Metric metric, const int64_t* rows, Py_ssize_t count, double* panel
) noexcept nogil:
    """Fill a panel with the first eight of these rows. Returns what `Metric.prepare` does."""
    matrix.gather(rows, count, panel)
    if metric.needs_embedding:
        return metric.prepare(panel, matrix.element == FLOAT64)
    return f64_splat(0)


cdef inline int check_usable(
    Matrix matrix, Metric metric, const int64_t* rows, const double* panel
) except -1 nogil:
    cdef unsigned usable = metric.usable_rows(panel)
    if usable != 255:
        raise_unusable(matrix, rows[lowest_bit(~usable)])
    return 0


cdef void load_points(
    Matrix matrix, Metric metric, const int32_t* rows, Py_ssize_t count, double* panel
) noexcept nogil:
    """Fill a panel with the points of the first eight of these rows, and fetch the next eight."""
    cdef int64_t numbers[LANES]
    cdef int lane
    for lane in range(LANES):
        numbers[lane] = rows[min(lane, count - 1)]
    for lane in range(LANES, min(count, 2 * LANES)):
        matrix.fetch(rows[lane])
    load_prepared(matrix, metric, numbers, LANES, panel)
    if metric.needs_embedding:
        metric.embed(panel)


def validate_rows(
    Matrix matrix, Matrix source, Metric metric, row_transforms, Py_ssize_t first, Py_ssize_t last,
    check,
):
    """Raise UnusableRow for the first of these rows on which the formula is not defined. If there
    is a `source`, they are copied from it on the way.

    If the metric normalises rows, also note each row's shift and scale in `row_transforms`.
    Building a tree can then read one coordinate of a point as (value - shift) * scale.
    """
    cdef Task task = Task()
    cdef double* panel = task.allocate_panel(metric.n_columns)
    cdef double* transforms = doubles_of(row_transforms)
    cdef Py_ssize_t end, step = round_up(COPY_BYTES // matrix.item_size // matrix.n_columns + 1, 8)
    cdef double longest = 0
    task.check = check
    with nogil:
        while first < last:
            end = min(first + step, last)
            if source is not None:
                matrix.copy_from(source, first, end)
            # A metric with no embedding takes any finite row.
            if metric.needs_embedding or not matrix.are_known_finite(first, end):
                longest = max(longest, check_panels(matrix, metric, transforms, first, end, panel))
            task.spend(COPY_BYTES)
            first = end
    with cython.critical_section(metric):  # other threads validate other rows
        metric.longest_row = max(metric.longest_row, sqrt(longest))


cdef double check_panels(
    Matrix matrix, Metric metric, double* transforms, Py_ssize_t first, Py_ssize_t last,
    double* panel,
) except -1 nogil:
    """Returns the greatest squared length of these rows, if the metric stretches queries."""
    cdef int64_t rows[LANES]
    cdef double shifts[LANES]
    cdef double scales[LANES]
    cdef double longest = 0
    cdef Py_ssize_t lane, count
    while first < last:
        count = min(last - first, LANES)
        number_lanes(rows, first)
        f64_store(shifts, load_prepared(matrix, metric, rows, count, panel))
        check_usable(matrix, metric, rows, panel)
        if transforms:
            f64_store(scales, inverse_lengths(panel, metric.n_columns))
            for lane in range(count):
                transforms[2 * (first + lane)] = shifts[lane]
                transforms[2 * (first + lane) + 1] = scales[lane]
                if scales[lane] >= 2.0**300:
                    metric.has_zero_rows = True
        if metric.stretches_queries:
            longest = max(longest, f64_greatest(squared_lengths(panel, metric.n_columns)))
        first += count
    return longest
