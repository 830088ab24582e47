# What a metric gives the engines: its formula, and a lower-bounding embedding that filters for it.
#
# Indexes know only three norms. `embed` maps each row to a *point*, such that a row within some
# distance of a query has its point within `proxy_radius` of the query's point, in one of those
# norms. That norm of the points is the metric's *proxy*. Engines read a metric's properties and
# call its methods, and never ask which metric it is.
#
# Each subclass proves its radius in exact arithmetic. Rounding is then covered here, by widening
# the radius to
#
#     proxy_radius * gain + floor + precision * (the L1 length of the query's point)
#
# `gain` includes `tolerance`, for the relative error of the formula's sum and of the proxy's.
# `floor` is for terms that underflow. `precision` is for the rounding of the points themselves,
# which is relative to their size: a row that matters is no larger than the query plus the radius.
#
# Uses: primitives, matrix, norms.

cdef extern from *:
    const double EPSILON "(DBL_EPSILON / 2)"  # 2**-53: the relative error of one rounding
    const double UNDERFLOW "(DBL_MIN * 4194304)"  # 2**-1000: more than a sum's terms can lose

cdef enum Quantizer:  # how the scan turns points into bytes: see quantizers.pxi
    L2_CODES, L1_CODES, LMAX_CODES, NAN_L2_CODES, NAN_L1_CODES, HAMMING_CODES

cdef struct Pairs:
    # Eight rows and one query, after `Metric.prepare`. Sparse ones omit columns where both are 0.
    const double* panel
    const double* query
    const double* weights
    Py_ssize_t n_columns

cdef struct Products:
    double dot[LANES]
    double aa[LANES]
    double bb[LANES]

cdef struct Terms:
    # The formula, as one term for each column, for sparse rows: see terms.pxi.
    # A term is weight * |gap| ** power. Power 0 counts the gaps. Terms are added up, except that at
    # infinity the largest is taken.
    double power
    const double* weights  # NULL if all are 1
    bint divides  # the weights are divisors
    double underflow  # more than all the terms of a sum can err by, where they underflow
    double to_rdist  # the power of the sum that is a reduced distance

cdef struct Margins:
    double gain, floor, precision
    double ceiling  # points are clamped to this, so a query as large rules nothing out
    const double* gap_shares  # what a query's NaN on each axis adds to all its distances, or NULL


cdef class Metric:
    """The defaults describe a metric whose points are its rows, and whose proxy is `norm`."""

    cdef readonly Py_ssize_t n_columns, n_axes  # of a row, and of a point
    cdef readonly int64_t cycles  # for one exact distance, roughly
    cdef readonly Norm norm
    cdef Quantizer quantizer
    cdef double tolerance
    cdef Margins margins
    cdef const double[::1] weights  # the formula's, one for each column, or None
    cdef readonly object importance  # by how much each column's variance grows in the proxy
    cdef readonly object gap_values  # what the partition takes each column's NaN for, or None

    cdef readonly bint has_proxy  # False if the proxy is too loose to be worth an index
    cdef readonly bint needs_embedding  # `prepare` or `embed` changes a row
    cdef readonly bint normalises_rows  # a point is its row, shifted and scaled to length 1
    cdef readonly bint stretches_queries  # see `embed_queries`
    # Set by `validate_rows` if the metric stretches queries. Until then its proxy is no bound.
    cdef double longest_row
    cdef bint has_zero_rows  # once prepared; set by `validate_rows` if the metric normalises rows
    cdef readonly bint boxes_bound_it  # the distance to a box of points is a useful bound
    cdef readonly bint filter_is_exact  # the proxy's reduced distance is the formula's own sum
    cdef readonly bint sums_squares  # and that is the plain sum of squared gaps
    cdef bint takes_root  # the distance is the square root of the reduced distance
    cdef bint proxy_is_tight  # a row within `proxy_radius` of the query is within the distance
    cdef bint keeps_integers  # points with integer values are at integer reduced distances
    cdef bint counts_columns  # the formula's sum is a count of mismatches, and so always an integer
    cdef bint follows_from_products  # `from_products` is the formula
    cdef readonly bint sums_products  # and they are the stored rows' own, unless tiny or huge

    def __init__(self, Py_ssize_t n_columns, Norm norm=L2):
        self.n_columns = self.n_axes = n_columns
        self.cycles, self.norm, self.weights = n_columns // 2 + 2, norm, None
        self.quantizer = L2_CODES if norm == L2 else L1_CODES if norm == L1 else LMAX_CODES
        # A sum of d terms, each a few operations, is within (d + 4) epsilon, and a root by `pow`
        # adds up to 745 more. Four times that leaves room for the proxy's own sum.
        self.tolerance = 1 + 4 * (n_columns + 1024) * EPSILON
        self.margins = Margins(self.tolerance, sqrt(UNDERFLOW), 0, 1e300, NULL)
        self.has_proxy = self.boxes_bound_it = True

    @property
    def has_l2_codes(self):
        """Whether the proxy is the plain Euclidean distance between points."""
        return self.quantizer == L2_CODES

    def reduced(self, double distance):
        """The reduced distance, in the proxy, that stands for this one, without any margins."""
        return threshold_for(self, distance, 1, 0)

    cdef Terms terms(self) noexcept:
        cdef double power = 2 if self.norm == L2 else 1 if self.norm == L1 else INFINITY
        return Terms(0 if self.counts_columns else power, NULL, False, UNDERFLOW, 1)

    cdef f64v prepare(self, double* panel, bint is_float64) noexcept nogil:
        """Do, in place, what the formula does to each row alone, such as centring it. Returns the
        amount taken off each row's values. Only rows stored as float64 can hold values so tiny or
        huge that they need rescaling."""
        return f64_splat(0)

    cdef unsigned usable_rows(self, const double* panel) noexcept nogil:
        """A bit for each prepared row that the formula is defined on."""
        return finite_rows(panel, self.n_columns)

    cdef f64v distances(self, const Pairs* pairs, double worst_distance) noexcept nogil:
        """The formula, operation for operation as in cknn.oracle. A distance that exceeds
        `worst_distance` may come back as infinity."""
        return f64_splat(NAN)

    @cython.final
    cdef inline f64v from_products(self, f64v dot, f64v aa, f64v bb) noexcept nogil:
        """The formula, given a.b, a.a and b.b. They go on by address: GCC copies the arguments of a
        call in halves of a register, and loading those whole then stalls."""
        cdef Products products
        f64_store(products.dot, dot)
        f64_store(products.aa, aa)
        f64_store(products.bb, bb)
        return self.from_stored(&products)

    cdef f64v from_stored(self, const Products* products) noexcept nogil:
        return f64_splat(NAN)

    cdef void embed(self, double* panel) noexcept nogil:
        """Turn prepared rows into points, in place. Afterwards the panel has `n_axes` columns."""

    cdef void embed_queries(self, double* panel, double* stretches) noexcept nogil:
        """As `embed`, for queries. A metric that `stretches_queries` also gives each a factor, by
        which its distances are multiplied on their way to `proxy_radius`."""
        self.embed(panel)

    cdef double proxy_radius(self, double distance) noexcept nogil:
        return distance

    cdef double inner_radius(self, double distance) noexcept nogil:
        """A row whose point is within this of the query's is within the distance. 0 is no claim."""
        return self.proxy_radius(distance) if self.proxy_is_tight or self.filter_is_exact else 0

    cdef double from_rdist(self, double rdist) noexcept nogil:
        """The least distance of a row at this reduced distance, where those are integers."""
        return sqrt(rdist) if self.takes_root else rdist

    cdef bint is_equidistant(self, const double* query) noexcept nogil:
        """Whether every row is equally far from this prepared query, so that no bound can help."""
        return False


cdef inline f64v pair_gaps(const Pairs* pairs, Py_ssize_t column) noexcept nogil:
    return f64_sub(f64_load(pairs.panel + column * LANES), f64_splat(pairs.query[column]))


cdef inline unsigned finite_rows(const double* panel, Py_ssize_t n_columns) noexcept nogil:
    """x * 0 is NaN unless x is finite. Four columns at a time keep the chain of additions short."""
    cdef f64v zero = f64_splat(0), total = zero, four
    cdef Py_ssize_t column, i
    for column in range(0, n_columns, 4):
        four = zero
        for i in range(4):
            four = f64_mul_add(f64_load(panel + min(column + i, n_columns - 1) * LANES), zero, four)
        total = f64_add(total, four)
    return f64_at_most(total, zero)


cdef Margins margins_for(Metric metric, Element element) noexcept:
    """The margins of an index that stores the metric's points in this type."""
    cdef Margins margins = metric.margins
    if metric.needs_embedding and element == FLOAT32:
        margins.precision += 2.0**-23
        margins.floor, margins.ceiling = max(margins.floor, 1e-36), 1e38
    margins.gain *= 1 + margins.precision * metric.n_axes  # for the radius's part in a row's size
    return margins


cdef inline double slack_for(
    const Margins* margins, const double* point, Py_ssize_t n_axes
) noexcept nogil:
    """A query's *slack*: the part of the widening that does not depend on the radius."""
    cdef double size = 0
    cdef Py_ssize_t axis
    if margins.gap_shares:  # no distance is below this sum, so the gain covers its rounding
        for axis in range(n_axes):
            size += margins.gap_shares[axis] if isnan(point[axis]) else 0
        return margins.floor - size
    if margins.precision == 0:
        return margins.floor
    for axis in range(n_axes):
        size += fabs(point[axis])
    return margins.floor + margins.precision * size if size < margins.ceiling else INFINITY


cdef inline double threshold_for(
    Metric metric, double distance, double gain, double slack
) noexcept nogil:
    """The greatest reduced distance, in the proxy, of any row that is within `distance`."""
    cdef double radius = metric.proxy_radius(distance) * gain + slack
    return radius * radius if metric.norm == L2 else radius


cdef double surely_within(Metric metric, double distance, double gain, double slack) noexcept nogil:
    """`threshold_for` with its margins turned inwards, or -1. Requires a proxy in L2, for which the
    errors that the margins cover are as large one way as the other."""
    cdef double radius = min(metric.inner_radius(distance) / gain - slack, 1e150)
    return radius * radius if radius > 0 else -1
