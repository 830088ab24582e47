# What the searches of the k-d tree and of the scan share. Each query starts in its *home leaf*, the
# one that it would be filed in. That holds most of its neighbours, so the threshold falls at once.
#
# Uses: primitives, matrix, result_set, row_filter, candidates, boxes, dense.


cdef class IndexedSearch(DenseSearch):
    """Its queries are a matrix, their homes from `BoxTree.locate`, and the row filter's summaries
    from `BoxTree.summarise`. The last two may be None."""

    cdef BoxTree tree
    cdef const int32_t* known_homes
    cdef const int64_t* summaries
    cdef int32_t* homes  # the slot of each query of the batch
    cdef bint starts_at_home

    def __init__(self, BoxTree tree):
        self.tree, self.rows, self.metric, self.margins = tree, tree.rows, tree.metric, tree.margins
        self.starts_at_home = True

    cdef int take_queries(self, queries, Py_ssize_t first, Py_ssize_t last) except -1:
        self.queries, homes, summaries = queries or (None, None, None)
        self.known_homes = <const int32_t*>data_of(homes, sizeof(int32_t))
        self.summaries = integers_of(summaries)
        return 0

    cdef int set_up(self) except -1:
        self.homes = <int32_t*>self.allocate(self.batch_size * sizeof(int32_t))
        return DenseSearch.set_up(self)

    cdef int load(self, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i
        cdef Query* query
        DenseSearch.load(self, count)
        for i in range(count):
            query = &self.batch[i]
            if self.known_homes:
                self.homes[i] = self.known_homes[query.number]
            elif i % LANES == 0 and self.starts_at_home:
                self.tree.find_homes(query.point, min(count - i, LANES), self.homes + i)
            if not self.metric.filter_is_exact and self.metric.is_equidistant(query.values):
                self.add_tied(query, NULL, self.rows.n_rows)
                query.threshold = -1  # nothing is left to explore
        return 0

    cdef void fetch_queries(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(first, min(first + FETCH_AHEAD, last)):
            prefetch(self.queries.address(self.order[i], 0))
            if self.known_homes:
                prefetch(self.known_homes + self.order[i])

    @cython.final
    cdef inline bint skips(self, const Query* query, Py_ssize_t slot) noexcept nogil:
        """Whether the row filter leaves out all the rows under this slot."""
        return self.summaries != NULL and skips_subtree(&query.allowed, self.summaries[slot])

    @cython.final
    cdef int add_tied(self, Query* query, const int32_t* rows, Py_ssize_t count) except -1 nogil:
        """Add rows that are all equally far, for the price of one exact distance. They are listed
        in ascending order or, if there is no list, are the first `count`."""
        cdef Py_ssize_t i, first = 0, wanted = results_wanted_ties(&query.results)
        cdef double distances[LANES]
        cdef int64_t numbers[LANES]
        cdef uint64_t lanes
        numbers[0] = rows[0] if rows else 0
        f64_store(distances, self.distances_to(query, numbers, 1))
        self.exact_distances += 1
        if self.count_tied(query, distances[0], rows, count):
            return self.spend(LANES * self.metric.cycles)
        while first < count and wanted > 0 and distances[0] <= results_worst(&query.results):
            for i in range(LANES):
                numbers[i] = rows[min(first + i, count - 1)] if rows else first + i
            lanes = admitted(&query.allowed, 1, numbers, first_lanes(count - first))
            self.add_rows(query, 1, distances, numbers, lanes)
            first, wanted = first + LANES, wanted - count_bits(lanes)
        return self.spend(LANES * self.metric.cycles + first)
