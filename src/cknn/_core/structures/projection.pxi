# A lower bound from the leading principal axes (PCA), for wide rows under L2.
#
# Real rows of hundreds of columns mostly vary along a few dozen directions. A point x, less the
# mean, is *projected* to y = (B x, r): its coordinates along those axes, and the length of what is
# left, r**2 = |x|**2 - |B x|**2. Projections are short, and nearly as far apart as the points.
#
# They are never further apart. All that this needs of B is that it lengthens no vector, so the axes
# may be rough. I - B'B is then positive semi-definite, and by Cauchy-Schwarz in its inner product
#
#     x.q = B x . B q + x'(I - B'B) q <= B x . B q + r_x r_q = y_x . y_q.
#
# Since |y| = |x|, it follows that |y_x - y_q| <= |x - q|.
#
# Rounding. B x is computed in float32, to within eta |x|. That moves the product above by at most
# 1.5 eta S, where S = |x|**2 + |q|**2. To be sure that r is not too small, we take |y|**2 as
# (1 + 4 eta) |x|**2, which is at most (1 + 5 eta) |x|**2 once r is a float32. So |y_x - y_q|**2 is
# at most |x - q|**2 + 8 eta S. For a row within the threshold T, S <= 3 |q|**2 + 2 T.
#
# Uses: primitives, task, matrix, base, loading.

cdef enum:
    SUMMED_COLUMNS = 64  # in one running sum: adding up such sums keeps eta small for any width

cpdef enum:
    AXIS_MULTIPLE = 16  # a basis is padded to this, which is whole vectors on every CPU


cdef inline void clear_products(int i, f32v* sums) noexcept nogil:
    sums[2 * i] = sums[2 * i + 1] = f32_splat(0)


cdef inline void add_products(
    int i, int n_vectors, const float* left, Py_ssize_t row_stride, const float* right, f32v* sums
) noexcept nogil:
    cdef f32v value = f32_splat(left[i * row_stride])
    sums[2 * i] = f32_mul_add(value, f32_load(right), sums[2 * i])
    if n_vectors == 2:
        sums[2 * i + 1] = f32_mul_add(value, f32_load(right + WORD_LANES), sums[2 * i + 1])


cdef inline void store_products(
    int i, int n_vectors, const f32v* sums, Py_ssize_t width, float* out
) noexcept nogil:
    out += i * width
    f32_store(out, f32_mul_add(f32_splat(1), sums[2 * i], f32_load(out)))
    if n_vectors == 2:
        out += WORD_LANES
        f32_store(out, f32_mul_add(f32_splat(1), sums[2 * i + 1], f32_load(out)))


# always inline
cdef inline void multiply_tile(
    int n_vectors, const float* left, Py_ssize_t row_stride, Py_ssize_t column_stride,
    Py_ssize_t n_columns, const float* right, Py_ssize_t width, float* out,
) noexcept nogil:
    """Add to a tile of `out` the product of TILE_QUERIES rows and `n_vectors` of columns."""
    cdef f32v sums[2 * TILE_QUERIES]
    unroll(TILE_QUERIES, clear_products, sums)
    for _ in range(n_columns):
        unroll(TILE_QUERIES, add_products, n_vectors, left, row_stride, right, sums)
        left, right = left + column_stride, right + width
    unroll(TILE_QUERIES, store_products, n_vectors, sums, width, out)


# always inline
cdef inline void multiply_eight(
    const float* left, Py_ssize_t row_stride, Py_ssize_t column_stride, Py_ssize_t n_columns,
    const float* right, Py_ssize_t width, float* out,
) noexcept nogil:
    """Eight rows of a matrix product. BLAS would do, but its threads keep spinning for some time
    after each call, and take the cores that the search is about to need."""
    cdef Py_ssize_t first = 0, count, row, at
    cdef const float* rows
    memset(out, 0, LANES * width * sizeof(float))
    while first < n_columns:
        count = min(n_columns - first, SUMMED_COLUMNS)
        for row in range(LANES // TILE_QUERIES):
            rows, at = left + row * TILE_QUERIES * row_stride + first * column_stride, 0
            while at + 2 * WORD_LANES <= width:
                multiply_tile(
                    2, rows, row_stride, column_stride, count, right + first * width + at, width,
                    out + row * TILE_QUERIES * width + at,
                )
                at += 2 * WORD_LANES
            if at < width:
                multiply_tile(
                    1, rows, row_stride, column_stride, count, right + first * width + at, width,
                    out + row * TILE_QUERIES * width + at,
                )
        first += count


def multiply(
    const float[:, :] left, const float[:, ::1] right, float[:, ::1] out, Py_ssize_t first,
    Py_ssize_t last,
):
    """These groups of eight rows of `out = left @ right`."""
    cdef Py_ssize_t i, rows = left.strides[0] // 4, columns = left.strides[1] // 4
    with nogil:
        for i in range(first, last):
            multiply_eight(
                &left[i * LANES, 0], rows, columns, left.shape[1], &right[0, 0], right.shape[1],
                &out[i * LANES, 0],
            )


def orthonormalise(double[:, ::1] axes):
    """Gram-Schmidt, in place, on rows whose length is a multiple of 8. One that follows from those
    before it becomes 0."""
    cdef Py_ssize_t i, j, column, n = axes.shape[1]
    cdef double before, after, factor
    with nogil:
        for i in range(axes.shape[0]):
            before = dot_product(&axes[i, 0], &axes[i, 0], n)
            for j in range(i):
                factor = dot_product(&axes[i, 0], &axes[j, 0], n)
                for column in range(n):
                    axes[i, column] -= factor * axes[j, column]
            after = dot_product(&axes[i, 0], &axes[i, 0], n)
            factor = 1 / sqrt(after) if after > 1e-12 * before else 0
            for column in range(n):
                axes[i, column] *= factor


def largest_stretch(const double[:, ::1] axes):
    """A bound on how much these axes can lengthen a vector, by Gershgorin's theorem for B B'."""
    cdef Py_ssize_t i, j
    cdef double total, largest = 0
    for i in range(axes.shape[0]):
        total = 0
        for j in range(axes.shape[0]):
            total += fabs(dot_product(&axes[i, 0], &axes[j, 0], axes.shape[1]))
        largest = max(largest, total)
    return sqrt(largest)


cdef inline double dot_product(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef f64v total = f64_splat(0)
    cdef Py_ssize_t i
    for i in range(0, n, 8):
        total = f64_mul_add(f64_load(a + i), f64_load(b + i), total)
    return f64_total(total)


cdef inline void embed_either(Metric metric, double* panel, bint are_queries) noexcept nogil:
    cdef double unused[LANES]
    if metric.needs_embedding and are_queries:
        metric.embed_queries(panel, unused)
    elif metric.needs_embedding:
        metric.embed(panel)


def points_of(Matrix rows, Metric metric, const int64_t[::1] numbers, bint are_queries):
    """The points of these rows, whose count is a multiple of 8, as an array."""
    cdef Task task = Task()
    cdef double* panel = task.allocate_panel(metric.n_axes)
    cdef double[:, ::1] points = np.empty((len(numbers), metric.n_axes))
    cdef Py_ssize_t first, lane
    with nogil:
        for first in range(0, numbers.shape[0], 8):
            load_prepared(rows, metric, &numbers[first], LANES, panel)
            embed_either(metric, panel, are_queries)
            for lane in range(LANES):
                copy_lane(panel + lane, metric.n_axes, &points[first + lane, 0])
    return points.base


@cython.final
cdef class Projection:
    """`basis` has a column for each axis, and then zeros. Points are scaled by `scale`, so that
    typical ones are about 1 long."""

    cdef Metric metric
    cdef const double[::1] mean
    cdef const float[:, ::1] basis
    cdef double scale, eta
    cdef readonly Py_ssize_t n_axes  # of a projection, the last of which is r

    def __init__(self, Metric metric, mean, double scale, basis, Py_ssize_t n_axes):
        self.metric, self.mean, self.scale, self.basis = metric, mean, scale, basis
        self.n_axes = n_axes
        cdef double n_roundings = SUMMED_COLUMNS + metric.n_axes // SUMMED_COLUMNS + 4
        self.eta = sqrt(n_axes) * n_roundings * 2.0**-24

    cdef inline double gain(self) noexcept nogil:
        """A threshold T for points becomes T * gain + slack for their projections."""
        return self.scale * self.scale * (1 + 16 * self.eta)

    cdef inline double slack(self, const double* projected) noexcept nogil:
        cdef double square = 0
        cdef Py_ssize_t axis
        for axis in range(self.n_axes):
            square += projected[axis] * projected[axis]
        return 24 * self.eta * square + 2.0**-60  # the last is for underflow in float32

    def project(
        self, Matrix rows, bint are_queries, float[:, ::1] out, Py_ssize_t first, Py_ssize_t last,
        check,
    ):
        """Queries are validated on the way."""
        cdef Task task = Task()
        cdef Py_ssize_t lane, width = self.basis.shape[1], n_columns = self.metric.n_axes
        cdef double* panel = task.allocate_panel(n_columns)
        cdef float* centred = <float*>task.allocate_panel(n_columns)
        cdef float* products = <float*>task.allocate_panel(width)
        cdef int64_t numbers[LANES]
        cdef double squares[LANES]
        task.check = check
        with nogil:
            while first < last:
                number_lanes(numbers, first)
                load_prepared(rows, self.metric, numbers, last - first, panel)
                if are_queries:
                    check_usable(rows, self.metric, numbers, panel)
                embed_either(self.metric, panel, are_queries)
                f64_store(squares, self.centre(panel, centred))
                multiply_eight(centred, 1, LANES, n_columns, &self.basis[0, 0], width, products)
                for lane in range(min(last - first, LANES)):
                    self.finish(products + lane * width, squares[lane], &out[first + lane, 0])
                task.spend(n_columns * width)
                first += LANES

    cdef inline f64v centre(self, const double* panel, float* centred) noexcept nogil:
        """Returns the squared lengths. A clamp, which moves no two points further apart, keeps
        the values within float32's range."""
        cdef f64v squares[2]
        cdef f64v values
        cdef Py_ssize_t axis
        squares[0] = squares[1] = f64_splat(0)
        for axis in range(self.metric.n_axes):
            values = f64_sub(f64_load(panel + axis * LANES), f64_splat(self.mean[axis]))
            values = f64_clamp(f64_mul(values, f64_splat(self.scale)), -2.0**30, 2.0**30)
            squares[0], squares[1] = squares[1], f64_mul_add(values, values, squares[0])
            f64_store_f32(centred + axis * LANES, values)
        return f64_add(squares[0], squares[1])

    cdef inline void finish(self, const float* products, double square, float* out) noexcept nogil:
        cdef f64v total = f64_splat(0), values
        cdef Py_ssize_t axis
        for axis in range(0, self.n_axes, 8):  # the basis's padding adds only zeros
            values = f64_widen(products + axis)
            total = f64_mul_add(values, values, total)
        memcpy(out, products, self.n_axes * sizeof(float))
        out[self.n_axes - 1] = <float>sqrt(max((1 + 4 * self.eta) * square - f64_total(total), 0.0))
