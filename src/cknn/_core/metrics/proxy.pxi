# Indexes know only three norms. Any other metric is *filtered* through a proxy: `embed` maps rows
# to points, and a row within some distance of a query has its point within `proxy_limit` of the
# query's. `cknn._search.recipes` has the constants and their proofs.


cdef f64v inverse_lengths(const double* panel, Py_ssize_t n_columns) noexcept nogil:
    """Finite even for a zero vector, which so stays at the origin."""
    cdef f64v total = f64_splat(0)
    cdef Py_ssize_t column
    for column in range(n_columns):
        total = accumulate(L2, total, f64_load(panel + column * LANES))
    return f64_div(f64_splat(1), f64_sqrt(f64_max(total, f64_splat(2.0**-600))))


cdef void embed(Distance distance, double* panel) noexcept nogil:
    """Turn prepared rows into points, in place. Afterwards the panel has `n_axes` columns."""
    cdef Py_ssize_t axis, column, n = distance.n_columns
    cdef f64v scale, total
    if distance.by_angle:
        scale = inverse_lengths(panel, n)
        for axis in range(n):
            f64_store(panel + axis * LANES, f64_mul(f64_load(panel + axis * LANES), scale))
    elif distance.formula == HAVERSINE:
        embed_on_sphere(panel)
    elif distance.formula == HAMMING and distance.norm == L2:
        for axis in range(n):
            f64_store(panel + axis * LANES, f64_clamp(f64_load(panel + axis * LANES), 0, 1))
    elif distance.stretch:
        for axis in range(n):
            if distance.formula == MAHALANOBIS:  # an upper triangle needs only columns yet to come
                total = f64_splat(0)
                for column in range(axis, n):
                    scale = f64_splat(distance.stretch[axis * n + column])
                    total = f64_add_product(total, scale, f64_load(panel + column * LANES))
            else:
                total = f64_mul(f64_splat(distance.stretch[axis]), f64_load(panel + axis * LANES))
            # Clamping brings no two points further apart.
            f64_store(panel + axis * LANES, f64_clamp(total, -distance.ceiling, distance.ceiling))


cdef void embed_on_sphere(double* panel) noexcept nogil:
    cdef double latitude, longitude
    cdef int lane
    for lane in range(LANES):
        latitude, longitude = panel[lane], panel[LANES + lane]
        panel[lane] = cos(latitude) * cos(longitude)
        panel[LANES + lane] = cos(latitude) * sin(longitude)
        panel[2 * LANES + lane] = sin(latitude)


cdef void load_points(
    Matrix matrix, Distance distance, const int32_t* rows, Py_ssize_t count, double* panel
) noexcept nogil:
    """Fill a panel with the points of the first eight of these rows."""
    cdef int64_t numbers[LANES]
    cdef int lane
    for lane in range(LANES):
        numbers[lane] = rows[min(lane, count - 1)]
    for lane in range(LANES, min(count, 2 * LANES)):
        matrix.fetch(rows[lane])
    matrix.gather(numbers, LANES, panel)
    if distance.formula != PLAIN:
        prepare(distance, panel)
        embed(distance, panel)


cdef double proxy_slack(Distance distance, const double* point) noexcept nogil:
    """How far rounding may have moved a query's point, and as far again for a row's near it."""
    cdef double size = 0
    cdef Py_ssize_t axis
    if distance.precision == 0:
        return distance.floor
    for axis in range(distance.n_axes):
        size += fabs(point[axis])
    return distance.floor + distance.precision * size if size < distance.ceiling else INFINITY


cdef inline double proxy_limit(Distance distance, double worst_distance, double slack) noexcept nogil:
    """The greatest total, in the proxy's norm, of any row that is no further than `worst_distance`."""
    cdef double radius = worst_distance
    if distance.formula == PLAIN or distance.formula == HAMMING:
        if distance.norm == L2 and not distance.rooted:
            radius = sqrt(worst_distance)
    elif distance.formula == JACCARD:
        radius = sqrt(2 * worst_distance / (2 - min(worst_distance, 1.0)))
    elif distance.by_angle:
        radius = sqrt(2 * (worst_distance + (distance.tolerance - 1)))
    elif distance.formula == HAVERSINE:
        radius = 2 * sin(0.5 * worst_distance) if worst_distance < 3 else worst_distance
    radius = radius * distance.gain + slack
    return radius * radius if distance.norm == L2 else radius
