# The great-circle distance between (latitude, longitude) pairs, in radians.
#
# Uses: primitives, base.

cdef double LARGEST_LATITUDE = 1.5707963705062866  # pi / 2 as float32 rounds it, which is upwards
cdef double LARGEST_LONGITUDE = 64


@cython.final
cdef class Haversine(Metric):
    """Embedding: the point on the unit sphere. The chord of an arc is 2 sin(arc / 2)."""

    def __init__(self):
        super().__init__(2)
        self.n_axes, self.cycles, self.needs_embedding = 3, 200, True
        self.proxy_is_tight = True
        self.margins.floor = 2.0**-45  # the gap between two longitudes rounds by up to 2**-47

    cdef unsigned usable_rows(self, const double* panel) noexcept nogil:
        return (
            f64_at_most(f64_abs(f64_load(panel)), f64_splat(LARGEST_LATITUDE))
            & f64_at_most(f64_abs(f64_load(panel + LANES)), f64_splat(LARGEST_LONGITUDE))
        )

    cdef f64v distances(self, const Pairs* pairs, double worst_distance) noexcept nogil:
        cdef double north, east, h, unit, parallel = cos(pairs.query[0])
        cdef double results[LANES]
        cdef int lane
        for lane in range(LANES):
            north = sin(0.5 * (pairs.query[0] - pairs.panel[lane]))
            east = sin(0.5 * (pairs.query[1] - pairs.panel[LANES + lane]))
            unit = 1
            if max(fabs(north), fabs(east)) < 2.0**-400:  # their squares could underflow
                north, east, unit = north * 2.0**600, east * 2.0**600, 2.0**-600
            h = north * north + parallel * cos(pairs.panel[lane]) * (east * east)
            results[lane] = 2 * asin(min(unit * sqrt(max(h, 0.0)), 1.0))
        return f64_load(results)

    cdef void embed(self, double* panel) noexcept nogil:
        cdef double latitude, longitude
        cdef int lane
        for lane in range(LANES):
            latitude, longitude = panel[lane], panel[LANES + lane]
            panel[lane] = cos(latitude) * cos(longitude)
            panel[LANES + lane] = cos(latitude) * sin(longitude)
            panel[2 * LANES + lane] = sin(latitude)

    cdef double proxy_radius(self, double distance) noexcept nogil:
        return 2 * sin(0.5 * min(distance, M_PI)) if distance < INFINITY else INFINITY
