# Where a query may have any row within a radius. If most queries lie far from all the rows, one bit
# of this map spares each of them the descent of a tree.
#
# Space is cut into cubes, whose side is a little over twice the radius. Under a plain norm, a query
# within the radius of a row differs from it by less than half a side on every axis. So it lies in
# one of the 2**d cubes that meet at the corner nearest to the row, and each row marks those. Cubes
# share their bits with distant ones, which only lets more queries through.
#
# Uses: primitives, task, matrix, metrics/base.

cdef enum:
    REACH_BITS = 21  # The map stays in the L2 cache.
    MOST_REACH_AXES = 3

# Up to so many sides from 0, rounding moves a point by less than the spare 2**-8 of a side.
cdef double MOST_SIDES = 2.0**40


@cython.final
cdef class Reach:
    cdef uint8_t marks[1 << REACH_BITS >> 3]
    cdef uint64_t strides[MOST_REACH_AXES]
    cdef double per_side

    def __init__(self, Matrix rows, Metric metric, double radius):
        cdef uint64_t corners[1 << MOST_REACH_AXES]
        cdef Py_ssize_t row, i, axis, n_axes = rows.n_columns
        cdef int64_t cube
        radius = metric.proxy_radius(radius) * metric.margins.gain + metric.margins.floor
        self.per_side, corners[0] = (0.5 - 2.0**-8) / radius, 0
        for axis in range(n_axes):
            self.strides[axis] = <uint64_t>pow(2, REACH_BITS * axis / <double>n_axes) | 1
            for i in range(1 << axis):
                corners[(1 << axis) + i] = corners[i] + self.strides[axis]
        with nogil:
            for row in range(rows.n_rows):
                cube = self.cube_of(rows, row, 0.5)
                if cube < 0:
                    memset(self.marks, 255, sizeof(self.marks))
                    break
                for i in range(1 << n_axes):
                    self.mark((cube + corners[i]) & first_bits(REACH_BITS))

    cdef inline void mark(self, uint64_t cube) noexcept nogil:
        self.marks[cube >> 3] |= 1 << (cube & 7)

    cdef inline int64_t cube_of(self, Matrix matrix, Py_ssize_t row, double shift) noexcept nogil:
        """The bit for a point that is moved down by so many sides, or -1 if it is too far out."""
        cdef uint64_t cube = 0
        cdef Py_ssize_t axis
        cdef double sides
        for axis in range(matrix.n_columns):
            sides = matrix.value(row, axis) * self.per_side - shift
            if not fabs(sides) < MOST_SIDES:
                return -1
            cube += <int64_t>floor(sides) * self.strides[axis]
        return cube & first_bits(REACH_BITS)

    cdef inline bint may_reach(self, Matrix queries, Py_ssize_t number) noexcept nogil:
        cdef int64_t cube = self.cube_of(queries, number, 0)
        return cube < 0 or self.marks[cube >> 3] >> (cube & 7) & 1
