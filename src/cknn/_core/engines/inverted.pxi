# Sparse rows. A query meets only the rows that share a column with it, through the columns' lists
# of entries, and adds up its *overlap* with each:
#
#     Euclidean    |x - q|^2 = |x|^2 + |q|^2 - 2 * sum(x * q)
#     Manhattan    |x - q|_1 = |x|_1 + |q|_1 - 2 * sum(min(|x|, |q|), where the signs agree)
#
# Both cancel, so they only add_candidates. Each of the three sums is within a factor of `tolerance` of
# its true value and the overlap is at most half the sizes, hence the margin in `add_candidates`. Under
# cosine and Jaccard the overlap is the contract's dot product itself: the same terms in the same
# order, less zeros. Other metrics measure every row.

cdef enum:
    SPARSE_REVIEW = 2048  # rows between looks at the nominees: measuring is dear here


@cython.final
cdef class InvertedSearch(Search):
    """`longest_pair` is the most entries that a row and a query can have between them."""

    cdef SparseMatrix rows, queries
    cdef InvertedIndex postings
    cdef const double[::1] sizes
    cdef Py_ssize_t n_rows
    cdef double* overlaps
    cdef double* panel
    cdef double* point
    cdef double* weights

    def __init__(self, rows, postings, sizes, longest_pair, distance, has_tiny, queries):
        self.rows, self.postings, self.sizes, self.distance = rows, postings, sizes, distance
        self.has_tiny, self.queries = has_tiny, queries
        self.n_rows, self.batch_size = len(self.rows.starts) - 1, 1
        self.overlaps = <double*>self.allocate(len(sizes) * sizeof(double))
        self.panel = self.allocate_panel(longest_pair)
        self.point = <double*>self.allocate(longest_pair * sizeof(double))
        self.weights = <double*>self.allocate(longest_pair * sizeof(double))

    cdef int explore(self, Py_ssize_t count) except -1 nogil:
        cdef Query* query = self.batch
        cdef f64v size = f64_splat(self.queries.size(query.number, self.distance.norm))
        cdef f64v overlaps, sizes, distances
        cdef bint is_filtered = self.distance.formula == PLAIN and self.distance.norm != LMAX
        cdef Py_ssize_t first
        query.slack = self.distance.floor
        self.update_threshold(query)
        if is_filtered or self.distance.by_angle:
            self.add_overlaps(query.number)
        for first in range(0, self.n_rows, 8):
            if self.distance.by_angle:
                overlaps, sizes = f64_load(self.overlaps + first), f64_load(&self.sizes[first])
                distances = from_products(self.distance, overlaps, sizes, size)
                self.offer(query, distances, first, self.n_rows - first)
                continue
            self.add_candidates(query, first, size, is_filtered)
            if (first + LANES) % SPARSE_REVIEW == 0:
                self.refine_if_due(query)
        self.rows_filtered += self.n_rows
        return self.spend(self.n_rows)

    cdef int add_overlaps(self, Py_ssize_t query) except -1 nogil:
        cdef double* overlaps = self.overlaps
        cdef const int32_t* rows = &self.postings.rows[0]
        cdef const double* values = &self.postings.values[0]
        cdef Py_ssize_t entry, place, i, start, end
        cdef double q, low, high
        memset(overlaps, 0, self.sizes.shape[0] * sizeof(double))
        for entry in range(self.queries.starts[query], self.queries.starts[query + 1]):
            q = self.queries.values[entry]
            place = self.postings.place_of(self.queries.indices[entry])
            start, end = self.postings.starts[place], self.postings.starts[place + 1]
            if self.distance.norm == L2:
                for i in range(start, end):
                    overlaps[rows[i]] += values[i] * q
            else:
                low, high = min(q, 0.0), max(q, 0.0)
                for i in range(start, end):
                    overlaps[rows[i]] += fabs(min(max(values[i], low), high))
            self.spend(2 * (end - start))
        return 0

    cdef inline int add_candidates(
        self, Query* query, Py_ssize_t first, f64v size, bint is_filtered
    ) except -1 nogil:
        cdef f64v bounds = f64_splat(0), both, overlap
        if is_filtered:
            both = f64_add(f64_load(&self.sizes[first]), size)
            overlap = f64_load(self.overlaps + first)
            bounds = f64_mul(both, f64_splat(1 - 2 * (self.distance.tolerance - 1)))
            bounds = f64_sub(bounds, f64_add(overlap, overlap))
            # Sizes that overflowed make a NaN, which becomes 0.
            bounds = f64_max(f64_add(bounds, f64_sub(both, both)), f64_splat(0))
        self.collect_run(query, &query.candidates, bounds, query.threshold, first, self.n_rows - first)
        return 0

    cdef f64v exact_distances_to(
        self, Query* query, const int64_t* rows, Py_ssize_t count
    ) noexcept nogil:
        cdef double distances[LANES]
        cdef Py_ssize_t lane
        cdef Pairs pairs = Pairs(self.panel, self.point, NULL, 0)
        if self.distance.weights:
            pairs.weights = self.weights
        for lane in range(LANES):
            distances[lane] = INFINITY
            if lane < count:
                pairs.n_columns = self.merge_columns(rows[lane], query.number)
                distances[lane] = f64_least(measure(self.distance, &pairs, query.results.worst_distance))
                self.cycles += 16 * pairs.n_columns
        return f64_load(distances)

    cdef Py_ssize_t merge_columns(self, Py_ssize_t row, Py_ssize_t query) noexcept nogil:
        """Lay out a row (in every lane) and a query over the columns where either has an entry."""
        cdef Py_ssize_t i = self.rows.starts[row], i_end = self.rows.starts[row + 1]
        cdef Py_ssize_t j = self.queries.starts[query], j_end = self.queries.starts[query + 1]
        cdef Py_ssize_t count = 0
        cdef int64_t row_column, query_column
        cdef double x, q
        while i < i_end or j < j_end:
            row_column = self.rows.indices[i] if i < i_end else self.distance.n_columns
            query_column = self.queries.indices[j] if j < j_end else self.distance.n_columns
            x = self.rows.values[i] if row_column <= query_column else 0
            q = self.queries.values[j] if query_column <= row_column else 0
            f64_store(self.panel + count * LANES, f64_splat(x))
            self.point[count] = q
            if self.distance.weights:
                self.weights[count] = self.distance.weights[min(row_column, query_column)]
            i += row_column <= query_column
            j += query_column <= row_column
            count += 1
        return count
