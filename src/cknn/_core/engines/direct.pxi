# The textbook engine: measure every row. It needs no index, so it serves small and one-off jobs.

cdef enum:
    DIRECT_BATCH = 32  # queries that share the cost of gathering each panel
    DIRECT_ANSWERS = 1 << 16


@cython.final
cdef class DirectSearch(DenseSearch):
    cdef Py_ssize_t first_row, last_row

    def __init__(
        self, Matrix rows, Distance distance, bint has_tiny, Matrix queries, first_row, last_row
    ):
        self.rows, self.distance, self.has_tiny, self.queries = rows, distance, has_tiny, queries
        self.first_row, self.last_row, self.batch_size = first_row, last_row, DIRECT_BATCH
        self.batch_answers = DIRECT_ANSWERS

    cdef int explore(self, Py_ssize_t count) except -1 nogil:
        cdef int64_t rows[LANES]
        cdef Py_ssize_t first, i
        for first in range(self.first_row, self.last_row, 8):
            for i in range(LANES):
                rows[i] = first + i
            self.load_rows(rows, self.last_row - first)
            for i in range(count):
                self.offer(
                    &self.batch[i], self.measure_panel(&self.batch[i]), first, self.last_row - first
                )
            self.spend(count * self.distance.cycles)
        return 0
