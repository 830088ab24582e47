# Minkowski distances: the p-norm of the gaps between two rows, with or without column weights.
#
# Uses: primitives, norms, base, rescaling.

cdef enum:
    # `least_powers` is a table of t**p, looked up by t's leading bits, for t from 2**-64 to 2**64.
    POWER_STEP_BITS = 6
    POWER_OCTAVES = 128


@cython.final
cdef class PlainNorm(Metric):
    """Euclidean, squared Euclidean, Manhattan and Chebyshev. Each is its own proxy."""

    def __init__(self, n_columns, Norm norm, bint is_squared=False):
        super().__init__(n_columns, norm)
        self.takes_root = norm == L2 and not is_squared
        self.filter_is_exact = self.keeps_integers = True
        self.sums_squares = norm == L2

    cdef f64v distances(self, const Pairs* pairs, double worst_distance) noexcept nogil:
        cdef f64v sums
        rdist_to_rows(self.norm, 1, pairs.panel, LANES, pairs.n_columns, pairs.query, &sums)
        return square_roots(pairs, sums, 1, False) if self.takes_root else sums

    cdef double proxy_radius(self, double distance) noexcept nogil:
        return sqrt(distance) if self.norm == L2 and not self.takes_root else distance


cdef class WeightedNorm(Metric):
    """p is 1, 2 or infinity, and each column's term has a weight, or with `divides` a divisor.

    Embedding: stretch each column by the p-th root of its weight. The plain norm of the stretched
    gaps is then the distance itself. Stretching less, or clamping, only brings points closer.
    """

    cdef double p
    cdef double heaviest  # the largest weight, or 1 if that is more
    cdef bint divides
    cdef const double[::1] stretch

    def __init__(self, n_columns, double p, weights, bint divides=False):
        # `Minkowski` passes other values of p. It gets the norm that is closest on Gaussian rows.
        super().__init__(n_columns, L1 if p < 2 else L2 if p <= 6 else LMAX)
        self.p, self.heaviest, self.divides, self.weights = p, 1, divides, weights
        if weights is None:
            return
        with np.errstate(over="ignore", under="ignore"):
            self.heaviest = (1 / weights if divides else weights).max(initial=1)
            stretch = 1 / np.sqrt(weights) if divides else weights ** (1 / p) * (weights > 0)
            stretch = np.minimum(stretch, 1e100)  # so that points stay finite
            stretch[stretch < UNDERFLOW] = 0  # a denormal has lost its precision
            self.stretch, self.importance = stretch, stretch * stretch
        self.needs_embedding, self.margins.precision = True, 4 * EPSILON

    cdef Terms terms(self) noexcept:
        return Terms(
            self.p, address_of(self.weights), self.divides, UNDERFLOW * self.heaviest,
            (2 if self.norm == L2 else 1) / self.p if self.p < INFINITY else 1,
        )

    cdef f64v distances(self, const Pairs* pairs, double worst_distance) noexcept nogil:
        cdef f64v sums = f64_splat(0), term, weight
        cdef Py_ssize_t column
        for column in range(pairs.n_columns):
            if pairs.weights[column] == 0:
                continue
            term = accumulate(self.norm, f64_splat(0), pair_gaps(pairs, column))
            weight = f64_splat(pairs.weights[column])
            if self.norm == LMAX:
                sums = f64_max(sums, term)
            elif self.divides:
                sums = f64_add(sums, f64_div(term, weight))
            else:
                sums = f64_add_product(sums, weight, term)
        return square_roots(pairs, sums, self.heaviest, self.divides) if self.norm == L2 else sums

    cdef void embed(self, double* panel) noexcept nogil:
        cdef double ceiling = self.margins.ceiling
        cdef Py_ssize_t axis
        cdef f64v values
        for axis in range(self.n_axes if self.needs_embedding else 0):
            values = f64_mul(f64_splat(self.stretch[axis]), f64_load(panel + axis * LANES))
            f64_store(panel + axis * LANES, f64_clamp(values, -ceiling, ceiling))


@cython.final
cdef class Minkowski(WeightedNorm):
    """Any other p, with or without weights.

    Bound: with r for the proxy's norm and d columns, Hölder's inequality gives
    |t|_r <= d**max(1/r - 1/p, 0) * |t|_p.
    """

    cdef const double[::1] least_powers

    def __init__(self, n_columns, double p, weights):
        super().__init__(n_columns, p, weights)
        cdef double per_r = 1 if self.norm == L1 else 0.5 if self.norm == L2 else 0
        self.cycles, self.least_powers = 20 * n_columns, least_powers(p)
        self.tolerance = 1 + (self.tolerance - 1) * max(1 / p, 1.0)  # a root magnifies it if p < 1
        self.margins.gain = self.tolerance * pow(n_columns, max(per_r - 1 / p, 0.0))
        if p < 1:  # these sums are not rescaled, and a weight magnifies what a term has lost
            self.margins.floor = max(self.margins.floor, pow(UNDERFLOW * self.heaviest, 1 / p))
            self.has_proxy = n_columns <= 6  # with more, L1 lies too far below the distance

    cdef f64v distances(self, const Pairs* pairs, double worst_distance) noexcept nogil:
        cdef unsigned wanted = self.may_be_within(pairs, worst_distance), lanes = wanted
        cdef double sums[LANES]
        cdef double results[LANES]
        cdef double weight, gap
        cdef Py_ssize_t column
        cdef int lane
        f64_store(sums, f64_splat(0))
        f64_store(results, f64_splat(INFINITY))
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            for column in range(pairs.n_columns):
                weight = pairs.weights[column] if pairs.weights else 1
                gap = fabs(pairs.panel[column * LANES + lane] - pairs.query[column])
                if weight:
                    sums[lane] += weight * pow(gap, self.p)
            results[lane] = pow(sums[lane], 1 / self.p)
        lanes = wanted & ~sums_in_range(f64_load(sums), self.heaviest)
        if lanes and self.p > 1:
            rescale_lanes(pairs, sums, results, lanes, self.p, False)
        return f64_load(results)

    cdef inline unsigned may_be_within(self, const Pairs* pairs, double distance) noexcept nogil:
        """`pow` is slow, so first rule out rows by a lower bound on their sums, from the table."""
        cdef double most = pow(distance * self.tolerance + self.margins.floor, self.p)
        cdef double gaps[LANES]
        cdef double bounds[LANES]
        cdef double weight
        cdef Py_ssize_t lane, column
        f64_store(bounds, f64_splat(0))
        for column in range(pairs.n_columns):
            weight = pairs.weights[column] if pairs.weights else 1
            f64_store(gaps, f64_clamp(f64_abs(pair_gaps(pairs, column)), 2.0**-64, 2.0**63))
            for lane in range(LANES):
                bounds[lane] += weight * self.least_powers[
                    (bits_of(gaps[lane]) - bits_of(2.0**-64)) >> (52 - POWER_STEP_BITS)
                ]
        return f64_at_most(f64_load(bounds), f64_splat(most * self.tolerance + UNDERFLOW))


@lru_cache(maxsize=8)
def least_powers(p):
    """t**p at the bottom of each step of t. The first step also takes everything below it."""
    steps = 1 << POWER_STEP_BITS
    octave, step = np.divmod(np.arange(POWER_OCTAVES * steps), steps)
    with np.errstate(over="ignore", under="ignore"):
        powers = np.ldexp(1 + step / steps, octave - POWER_OCTAVES // 2) ** p
    powers[0] = 0
    powers[powers < UNDERFLOW] = 0
    return np.minimum(powers, 1e300)
