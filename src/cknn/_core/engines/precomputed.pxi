# Selection among distances that are already known: precomputed ones, or a user's function's.
#
# Uses: primitives, result_set, candidates, search.


@cython.final
cdef class PrecomputedSearch(Search):
    """Its queries are a function of (first, last, check), which gives a block's `starts`, `keys`
    and `rows`. Query `first + i` chooses among `keys[starts[i]:starts[i + 1]]`, whose rows are
    listed beside them or, if there is no such list, count from 0. Negative keys count as 0."""

    cdef const int64_t[::1] starts, rows
    cdef const double[::1] keys
    cdef Py_ssize_t first

    cdef int take_queries(self, queries, Py_ssize_t first, Py_ssize_t last) except -1:
        entries = (None, None, None) if queries is None else queries(first, last, self.check)
        self.starts, self.keys, self.rows = entries
        self.first = first
        return 0

    cdef int explore(self, Py_ssize_t count) except -1 nogil:
        cdef Query* query = self.batch
        cdef Py_ssize_t i, start = self.starts[query.number - self.first], n_held = 0
        cdef Py_ssize_t end = self.starts[query.number - self.first + 1]
        cdef double distances[LANES]
        cdef int64_t rows[LANES]
        memset(distances, 0, sizeof(distances))
        for i in range(start, end):
            if self.keys[i] <= results_worst(&query.results):
                distances[n_held] = max(self.keys[i], 0.0) + 0.0  # which makes -0 into 0
                rows[n_held] = i - start if self.rows is None else self.rows[i]
                n_held += 1
                if n_held == LANES:
                    self.add_rows(query, 1, distances, rows, 255)
                    n_held = 0
        self.add_rows(query, 1, distances, rows, first_lanes(n_held))
        return self.spend(end - start)
