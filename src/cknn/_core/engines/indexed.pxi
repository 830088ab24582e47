# What the searches of both indexes share: home leaves, and rows that are all equally far.


cdef class IndexedSearch(DenseSearch):
    """A search that starts each query in its home leaf, where its limit falls fastest."""

    cdef BoxTree tree
    cdef const int32_t[::1] known_homes  # from `locate`, or None
    cdef const int64_t[::1] subtree_groups  # from the tree's method, or None
    cdef int32_t* homes

    cdef int bind(self, BoxTree tree, Matrix queries, homes, subtree_groups) except -1:
        self.subtree_groups = subtree_groups
        self.tree, self.rows, self.distance = tree, tree.rows, tree.distance
        self.has_tiny, self.queries, self.known_homes = tree.has_tiny, queries, homes
        return 0

    cdef int set_up(self) except -1:
        self.homes = <int32_t*>self.allocate(self.batch_size * sizeof(int32_t))
        return DenseSearch.set_up(self)

    cdef int load(self, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i
        DenseSearch.load(self, count)
        for i in range(count):
            if self.known_homes is not None:
                self.homes[i] = self.known_homes[self.batch[i].number]
            elif i % LANES == 0:
                self.tree.find_homes(
                    self.batch[i].point, min(count - i, LANES), self.homes + i
                )
            if self.distance.by_angle and self.distance.formula != JACCARD:
                self.answer_if_zero(&self.batch[i])
        return 0

    @cython.final
    cdef inline bint skips(self, const Query* query, Py_ssize_t slot) noexcept nogil:
        if self.subtree_groups is None:
            return False
        return self.subtree_groups[slot] == NO_ROWS or self.subtree_groups[slot] == query.group

    @cython.final
    cdef int answer_if_zero(self, Query* query) except -1 nogil:
        """Every row is at 1 from a zero vector, and no bound could rule any out."""
        cdef Py_ssize_t column
        for column in range(self.distance.n_columns):
            if query.values[column]:
                return 0
        self.offer_tied(query, NULL, self.rows.n_rows)
        query.threshold = -1
        return 0

    @cython.final
    cdef int offer_tied(self, Query* query, const int32_t* rows, Py_ssize_t count) except -1 nogil:
        """Offer ascending rows (the first `count`, if there is no list) that are all equally far.
        Only the first k of them can be in the answer."""
        cdef ResultSet* results = &query.results
        cdef Py_ssize_t i = 0, wanted = count if results.keep_ties else min(results.k, count)
        cdef int64_t row = rows[0] if rows else 0
        cdef double distance = f64_least(self.exact_distances_to(query, &row, 1))
        self.exact_distances += 1
        if distance > results.worst_distance:
            return 0
        list_reserve(&results.best, wanted)
        for i in range(count):
            row = rows[i] if rows else i
            if self.admits(query, row):
                list_append(&results.best, distance, row)
                wanted -= 1
                if wanted == 0:
                    break
        self.tighten(query)
        return self.spend(self.distance.cycles + i)
