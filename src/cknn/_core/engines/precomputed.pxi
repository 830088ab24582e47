# Selection among distances that are already known: precomputed ones, those from a user's function,
# or the partial answers of searches over parts of the rows.
#
# Uses: primitives, result_set, candidates, search.


@cython.final
cdef class PrecomputedSearch(Search):
    """Query `first + i` chooses among `keys[starts[i]:starts[i + 1]]`, whose rows are listed beside
    them or, if there is no such list, count from 0. Keys below `least` count as that."""

    cdef const int64_t[::1] starts, rows
    cdef const double[::1] keys
    cdef Py_ssize_t first
    cdef double least

    def __init__(self, starts, keys, rows, first, least=-INFINITY):
        self.starts, self.keys, self.rows, self.first = starts, keys, rows, first
        self.batch_size, self.least = 1, least

    cdef int explore(self, Py_ssize_t count) except -1 nogil:
        cdef Query* query = self.batch
        cdef Py_ssize_t i, start = self.starts[query.number - self.first], n_held = 0
        cdef Py_ssize_t end = self.starts[query.number - self.first + 1]
        cdef double distances[LANES]
        cdef int64_t rows[LANES]
        memset(distances, 0, sizeof(distances))
        for i in range(start, end):
            if self.keys[i] <= results_worst(&query.results):
                distances[n_held] = max(self.keys[i], self.least) + 0.0  # which makes -0 into 0
                rows[n_held] = i - start if self.rows is None else self.rows[i]
                n_held += 1
                if n_held == LANES:
                    self.add_rows(query, 1, distances, rows, 255)
                    n_held = 0
        self.add_rows(query, 1, distances, rows, first_lanes(n_held))
        return self.spend(end - start)


def scatter(found, const int64_t[::1] starts, double[::1] to_distances, int64_t[::1] to_indices):
    """Copy each query's neighbours, and their distances if any, to its start in a larger table."""
    cdef const int64_t[::1] offsets = found.offsets, indices = found.indices
    cdef const double[::1] distances = found.distances
    cdef Py_ssize_t i, count
    with nogil:
        for i in range(starts.shape[0]):
            count = offsets[i + 1] - offsets[i]
            if count and distances.shape[0]:
                memcpy(&to_distances[starts[i]], &distances[offsets[i]], count * sizeof(double))
            if count:
                memcpy(&to_indices[starts[i]], &indices[offsets[i]], count * sizeof(int64_t))


def scatter_pairs(
    const int64_t[::1] queries, found, const int64_t[::1] starts, int64_t[:, ::1] pairs
):
    """Write each query's (query, neighbour) pairs from its start in a table of all."""
    cdef const int64_t[::1] offsets = found.offsets, indices = found.indices
    cdef Py_ssize_t i, at, to
    with nogil:
        for i in range(queries.shape[0]):
            to = starts[queries[i]] - offsets[i]
            for at in range(offsets[i], offsets[i + 1]):
                pairs[to + at, 0], pairs[to + at, 1] = queries[i], indices[at]
