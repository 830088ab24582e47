# A periodic box, in which each axis wraps round. The metric is a plain Minkowski one, which is
# given each gap the shorter way round. An axis that does not wrap has an infinite period.
#
# Uses: primitives, norms, base.


cdef inline f64v shorter_way(f64v difference, f64v period) noexcept nogil:
    cdef f64v direct = f64_abs(difference)
    return f64_min(f64_sub(period, direct), direct)  # infinity less itself gives `direct`


cdef inline void wrap_gaps(const Pairs* pairs, const double* periods, double* gaps) noexcept nogil:
    """Fill a panel with rows that are as far from 0 as the pairs' are from their query."""
    cdef Py_ssize_t axis
    for axis in range(pairs.n_columns):
        f64_store(
            gaps + axis * LANES, shorter_way(pair_gaps(pairs, axis), f64_splat(periods[axis]))
        )


cdef inline void wrap_range(f64v* least, f64v* most, f64v period) noexcept nogil:
    """From the range of a direct gap t to that of the shorter way. Rounding never reverses an
    order, so the way round, period - t, lies between period - most and period - least."""
    cdef f64v back = f64_sub(period, least[0])
    least[0], most[0] = f64_min(f64_sub(period, most[0]), least[0]), f64_min(back, most[0])


cdef inline void periodic_rdists(
    Norm norm, int n_vectors, const double* columns, Py_ssize_t stride, Py_ssize_t n_axes,
    const double* point, const double* periods, f64v* rdists,
) noexcept nogil:
    """As `rdist_to_rows`."""
    cdef Py_ssize_t axis, i
    cdef f64v gap
    for i in range(n_vectors):
        rdists[i] = f64_splat(0)
    for axis in range(n_axes):
        for i in range(n_vectors):
            gap = f64_sub(f64_load(columns + axis * stride + i * LANES), f64_splat(point[axis]))
            rdists[i] = accumulate(norm, rdists[i], shorter_way(gap, f64_splat(periods[axis])))
