# Sparse rows, through an inverted index. A query reads the postings of its own columns, and adds up
# in an accumulator its *overlap* with each row that it meets there:
#
#     Euclidean    |x - q|^2 = |x|^2 + |q|^2 - 2 * sum(x * q)
#     Manhattan    |x - q|_1 = |x|_1 + |q|_1 - 2 * sum(min(|x|, |q|), where the signs agree)
#
# These subtractions lose digits, so they give only lower bounds. Each of the three sums is within a
# factor of `tolerance` of its true value, and the overlap is at most half the two norms, hence the
# margin in `filter_rows`. Under cosine and Jaccard the overlap is the formula's own dot product:
# the same terms in the same order, less zeros. Under other metrics every row is a candidate.
#
# Uses: primitives, norms, base, candidates, postings, search.

cdef enum:
    REFINE_ROWS = 2048  # rows between refinements, which are dear here


@cython.final
cdef class InvertedSearch(Search):
    """`longest_pair` is the most entries that a row and a query can have between them."""

    cdef SparseMatrix rows, queries
    cdef InvertedIndex postings
    cdef const double[::1] norms
    cdef Py_ssize_t n_rows
    cdef double* overlaps
    cdef double* panel
    cdef double* point
    cdef double* weights

    def __init__(self, rows, postings, norms, longest_pair, metric, queries):
        self.rows, self.postings, self.norms, self.metric = rows, postings, norms, metric
        self.queries, self.margins = queries, margins_for(metric, FLOAT64)
        self.n_rows, self.batch_size = len(self.rows.starts) - 1, 1
        self.overlaps = <double*>self.allocate(len(norms) * sizeof(double))
        self.panel = self.allocate_panel(longest_pair)
        self.point = <double*>self.allocate(longest_pair * sizeof(double))
        self.weights = <double*>self.allocate(longest_pair * sizeof(double))

    cdef int explore(self, Py_ssize_t count) except -1 nogil:
        cdef Query* query = self.batch
        cdef f64v size = f64_splat(self.queries.norm(query.number, self.metric.norm))
        cdef f64v overlaps, norms, distances
        cdef bint is_filtered = self.metric.filter_is_exact and self.metric.norm != LMAX
        cdef Py_ssize_t first
        query.slack = self.margins.floor
        self.update_threshold(query)
        if is_filtered or self.metric.follows_from_products:
            self.add_overlaps(query.number)
        for first in range(0, self.n_rows, 8):
            if self.metric.follows_from_products:
                overlaps, norms = f64_load(self.overlaps + first), f64_load(&self.norms[first])
                distances = self.metric.from_products(overlaps, norms, size)
                self.add_run(query, distances, first, self.n_rows - first)
                continue
            self.filter_rows(query, first, size, is_filtered)
            if (first + LANES) % REFINE_ROWS == 0:
                self.refine_if_due(query)
        self.rows_filtered += self.n_rows
        return self.spend(self.n_rows)

    cdef int add_overlaps(self, Py_ssize_t query) except -1 nogil:
        cdef double* overlaps = self.overlaps
        cdef const int32_t* rows = &self.postings.rows[0]
        cdef const double* values = &self.postings.values[0]
        cdef Py_ssize_t entry, place, i, start, end
        cdef double q, low, high
        memset(overlaps, 0, self.norms.shape[0] * sizeof(double))
        for entry in range(self.queries.starts[query], self.queries.starts[query + 1]):
            q = self.queries.values[entry]
            place = self.postings.place_of(self.queries.indices[entry])
            start, end = self.postings.starts[place], self.postings.starts[place + 1]
            if self.metric.norm == L2:
                for i in range(start, end):
                    overlaps[rows[i]] += values[i] * q
            else:
                low, high = min(q, 0.0), max(q, 0.0)
                for i in range(start, end):
                    overlaps[rows[i]] += fabs(min(max(values[i], low), high))
            self.spend(2 * (end - start))
        return 0

    cdef inline int filter_rows(
        self, Query* query, Py_ssize_t first, f64v size, bint is_filtered
    ) except -1 nogil:
        cdef f64v bounds = f64_splat(0), both, overlap
        if is_filtered:
            both = f64_add(f64_load(&self.norms[first]), size)
            overlap = f64_load(self.overlaps + first)
            bounds = f64_mul(both, f64_splat(1 - 2 * (self.metric.tolerance - 1)))
            bounds = f64_sub(bounds, f64_add(overlap, overlap))
            # Sizes that overflowed make a NaN, which becomes 0.
            bounds = f64_max(f64_add(bounds, f64_sub(both, both)), f64_splat(0))
        cdef unsigned lanes = f64_at_most(bounds, f64_splat(query.threshold))
        cdef double keys[LANES]
        cdef int64_t rows[LANES]
        if lanes:
            f64_store(keys, bounds)
            number_lanes(rows, first)
            self.add_candidates(query, 1, keys, rows, lanes & first_lanes(self.n_rows - first))
        return 0

    cdef f64v distances_to(
        self, Query* query, const int64_t* rows, Py_ssize_t count
    ) noexcept nogil:
        cdef double distances[LANES]
        cdef Py_ssize_t lane
        cdef double worst = results_worst(&query.results)
        cdef Pairs pairs = Pairs(self.panel, self.point, NULL, 0)
        if self.metric.weights is not None:
            pairs.weights = self.weights
        for lane in range(LANES):
            distances[lane] = INFINITY
            if lane < count:
                pairs.n_columns = self.merge_columns(rows[lane], query.number)
                distances[lane] = f64_least(self.metric.distances(&pairs, worst))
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
            row_column = self.rows.indices[i] if i < i_end else self.metric.n_columns
            query_column = self.queries.indices[j] if j < j_end else self.metric.n_columns
            x = self.rows.values[i] if row_column <= query_column else 0
            q = self.queries.values[j] if query_column <= row_column else 0
            f64_store(self.panel + count * LANES, f64_splat(x))
            self.point[count] = q
            if self.metric.weights is not None:
                self.weights[count] = self.metric.weights[min(row_column, query_column)]
            i += row_column <= query_column
            j += query_column <= row_column
            count += 1
        return count
