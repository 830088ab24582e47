# Brute force under a user's compiled function. Nothing is known of it, so it gets every pair.
#
# Uses: primitives, row_filter, candidates, search.

ctypedef double (*RowFunction)(const double*, const double*, Py_ssize_t) noexcept nogil

cdef enum:
    FUNCTION_BATCH = 32  # queries that share each trip to memory for the rows
    FUNCTION_ANSWERS = 1 << 15
    FUNCTION_RUN = 4 * LANES  # consecutive calls, before their results are looked at


def capsule_address(capsule):
    return <uintptr_t>PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))


def call_function(uintptr_t address, const double[::1] query, const double[:, ::1] rows):
    """What the function gives for each of these rows."""
    cdef double[::1] values = np.empty(rows.shape[0])
    cdef Py_ssize_t i
    with nogil:
        for i in range(rows.shape[0]):
            values[i] = (<RowFunction>address)(&query[0], &rows[i, 0], rows.shape[1])
    return values.base


@cython.final
cdef class FunctionSearch(Search):
    """Its queries come with a function `check_value(query, value)`, which is told of each value
    below 0, or NaN. Unless that raises, the value counts as 0."""

    cdef RowFunction function
    cdef const double[:, ::1] rows, queries
    cdef int64_t call_cycles
    cdef object check_value

    def __init__(self, uintptr_t address, call_cycles, rows):
        self.function, self.call_cycles, self.rows = <RowFunction>address, call_cycles, rows
        self.largest_batch, self.batch_answers = FUNCTION_BATCH, FUNCTION_ANSWERS

    cdef int take_queries(self, queries, Py_ssize_t first, Py_ssize_t last) except -1:
        self.queries, self.check_value = queries or (None, None)
        return 0

    cdef int explore(self, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, first = 0, n_rows = self.rows.shape[0]
        while first < n_rows:
            for i in range(count):
                self.measure_run(&self.batch[i], first, min(n_rows - first, FUNCTION_RUN))
            first += FUNCTION_RUN
        self.exact_distances += count * n_rows
        return 0

    cdef inline int measure_run(
        self, Query* query, Py_ssize_t first, Py_ssize_t count
    ) except -1 nogil:
        cdef RowFunction function = self.function
        cdef const double* point = &self.queries[query.number, 0]
        cdef const double* rows = &self.rows[first, 0]
        cdef Py_ssize_t i, n_columns = self.rows.shape[1]
        cdef double distances[FUNCTION_RUN]
        cdef double distance
        for i in range(count):
            distance = function(point, rows + i * n_columns, n_columns)
            if unlikely(not distance > 0):
                if distance != 0 and admits(&query.allowed, first + i):
                    self.report(query.number, distance)
                distance = 0
            distances[i] = distance
        for i in range(count, round_up(count, LANES)):
            distances[i] = INFINITY
        for i in range(0, count, 8):
            self.add_run(query, f64_load(distances + i), first + i, count - i)
        return self.spend(count * self.call_cycles)

    cdef int report(self, Py_ssize_t query, double value) except -1 with gil:
        self.check_value(query, value)
        return 0
