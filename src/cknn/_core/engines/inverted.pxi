# Sparse rows, through an inverted index. A query adds up its overlap with the rows that it meets in
# its columns' postings. The other rows are *disjoint* from it: their overlap is 0, so the least
# size in a zone of them can rule out the whole zone.
#
# Size and overlap give a row's exact distance in these cases:
#
#   - Under cosine and Jaccard they are the formula's own sums, less zeros.
#   - Sums of integers below 2**53 do not round, in any order.
#   - From an empty query, a row's size is the formula's own sum.
#   - The largest gap from a disjoint row is the greater of the two sizes.
#
# Otherwise they give a lower bound. A row's *key* is that distance or that bound. Candidates are
# refined by merging their entries with the query's.
#
# No bound can part rows that differ only in rounding, as disjoint rows of unit length do. So when
# many candidates remain, one full pass gives every row's exact distance instead.
#
# Uses: primitives, norms, metrics/base, terms, partial_sort, result_set, row_filter, candidates,
# postings, accumulators, full_pass, search.

cdef enum:
    ROWS_PER_TEST = LANES * ZONE_ROWS  # in the eight zones that one vector tests
    ROWS_PER_MERGE = 16  # a full pass over so many rows costs as much as merging one
    SPARSE_BATCH = 64  # queries, among which some may share a full pass
    # A shared pass reads the postings once, but makes each query's entries dearer. It pays if the
    # rows are longer than a query by this factor.
    SHARING_RATIO = 4

cdef double[ZONE_ROWS] NO_OVERLAPS  # all 0


@cython.final
cdef class InvertedSearch(Search):
    """Its queries come with the most entries that a row and a query can have between them."""

    cdef InvertedIndex index
    cdef SparseMatrix rows, queries
    cdef Accumulator accumulator
    cdef FullPass full_pass
    cdef Py_ssize_t longest_sharer  # the most entries of a query that shares its full pass
    cdef double* panel
    cdef double* point
    cdef double* weights
    cdef Py_ssize_t most_entries  # that those three have room for
    # Of the query under way:
    cdef double size
    cdef bint is_exact  # `keys_for` gives distances, and not bounds
    cdef bint allows_full_pass

    def __init__(self, InvertedIndex index):
        self.index, self.rows, self.metric = index, index.rows, index.metric
        # The bounds are on the formula's own sum, so a proxy's looseness needs no allowance.
        self.margins = self.metric.margins
        self.margins.gain = self.metric.tolerance
        cdef Py_ssize_t n_rows = self.rows.n_rows
        if self.metric.filter_is_exact and n_rows * sizeof(f64v) <= BATCH_BYTES:
            self.longest_sharer = self.rows.starts[n_rows] // (SHARING_RATIO * n_rows)
        self.largest_batch = SPARSE_BATCH if self.longest_sharer else 1
        self.batch_answers = ANSWERS_PER_CALL
        self.accumulator = Accumulator(n_rows)
        self.full_pass = FullPass(n_rows, LANES if self.longest_sharer else 1)

    cdef int take_queries(self, queries, Py_ssize_t first, Py_ssize_t last) except -1:
        cdef Py_ssize_t longest_pair
        self.queries, longest_pair = queries or (None, 0)
        if longest_pair >= self.most_entries:
            self.most_entries = max(longest_pair + 1, 2 * self.most_entries)
            self.panel = self.allocate_panel(self.most_entries)
            self.point = <double*>self.allocate(self.most_entries * sizeof(double))
            self.weights = <double*>self.allocate(self.most_entries * sizeof(double))
        return 0

    cdef bint is_worth_keeping(self) noexcept:
        """New working memory costs more the more rows there are, however few the queries."""
        return True

    cdef int explore(self, Py_ssize_t count) except -1 nogil:
        cdef Query* sharers[LANES]
        cdef Query* query
        cdef Py_ssize_t i, length
        cdef int n_sharers = 0
        for i in range(count):
            query = &self.batch[i]
            length = self.queries.starts[query.number + 1] - self.queries.starts[query.number]
            if self.filter_rows(query):
                continue
            if length > self.longest_sharer or not self.longest_sharer:
                self.add_every_row(&query, 1)
                continue
            sharers[n_sharers], n_sharers = query, (n_sharers + 1) % LANES
            if not n_sharers:
                self.add_every_row(sharers, LANES)
        return self.add_every_row(sharers, n_sharers) if n_sharers else 0

    cdef int filter_rows(self, Query* query) except -1 nogil:
        """Returns False if it gives up in favour of a full pass, as do those that it calls."""
        cdef Py_ssize_t number = query.number
        cdef Values values = min(self.index.values, self.queries.classify(number, number + 1))
        self.size = self.queries.size(number, &self.index.terms)
        self.allows_full_pass = self.metric.filter_is_exact and values >= MODERATE
        self.is_exact = (
            self.metric.follows_from_products
            or self.metric.counts_columns
            or self.allows_full_pass and self.size == 0
            or self.metric.keeps_integers and values == INTEGERS and self.metric.norm != LMAX
            and self.size + self.index.greatest_size <= 2.0**51
        )
        query.slack = self.margins.floor
        self.update_threshold(query)
        self.accumulator.find_overlaps(self, self.index, self.queries, number)
        if self.accumulator.is_listing:
            if not self.add_listed(query):
                return False
            self.is_exact |= self.index.terms.power == INFINITY
        return self.add_unlisted(query)

    cdef int add_listed(self, Query* query) except -1 nogil:
        """Without a limit, take few rows at first, while the threshold falls fastest."""
        cdef Py_ssize_t first, count, fewest, n_listed = self.accumulator.n_listed
        cdef const double* sizes = self.accumulator.listed_sizes
        cdef double* keys = self.accumulator.listed_sums  # which they replace
        for first in range(0, n_listed, 8):
            f64_store(keys + first, self.keys_for(f64_load(sizes + first), f64_load(keys + first)))
        fewest = ZONE_ROWS if self.limit_by_piles(query, keys, n_listed) else 2 * LANES
        first = 0
        while first < n_listed:
            count = min(max(first, fewest), ZONE_ROWS, n_listed - first)
            self.add_some(query, NULL, keys + first, self.accumulator.listed_rows + first, count, 0)
            first += count
        return self.narrow_down(query)

    cdef inline bint limit_by_piles(
        self, Query* query, const double* keys, Py_ssize_t count
    ) noexcept nogil:
        """Bound the K-th distance without sorting, if the keys are distances. Deal them into piles:
        if K piles have their least within some distance, then so have K rows."""
        cdef Py_ssize_t first, half, n_wanted = self.k + leaves_out_own(&query.allowed)
        cdef double minima[RANK_BLOCK]
        cdef f64v least
        if not self.is_exact or leaves_out_others(&query.allowed):
            return False
        if not n_wanted <= RANK_BLOCK <= count:
            return False
        for half in range(0, RANK_BLOCK, 8):
            least = f64_load(keys + half)
            for first in range(1, count // RANK_BLOCK):
                least = f64_min(least, f64_load(keys + first * RANK_BLOCK + half))
            f64_store(minima + half, f64_max(least, f64_splat(0)))  # inner products can be below
        results_limit(&query.results, bound_on_kth(minima, n_wanted))
        return True

    cdef int add_unlisted(self, Query* query) except -1 nogil:
        """Go through the other rows, in order. A disjoint row's key never falls as its size grows,
        so the key of a zone's least size is a lower bound for the whole zone."""
        cdef Py_ssize_t start, first, i, n_rows = self.rows.n_rows
        cdef f64v zero = f64_splat(0), keys = zero
        cdef f64v least = self.keys_for(f64_splat(self.index.least_size), zero)
        cdef int64_t rows[ZONE_ROWS]
        cdef unsigned zones
        cdef bint are_disjoint = self.accumulator.is_listing
        for start in range(0, n_rows, 512):
            zones = first_lanes((n_rows - start + ZONE_ROWS - 1) // ZONE_ROWS)
            if are_disjoint:
                if not self.may_matter_from(query, least, start):
                    break
                keys = self.keys_for(f64_load(&self.index.least_sizes[start // ZONE_ROWS]), zero)
                zones &= self.may_matter_from(query, keys, start)
                self.nodes_visited += 1
            while zones:
                first = start + ZONE_ROWS * lowest_bit(zones)
                for i in range(ZONE_ROWS):
                    rows[i] = first + i
                self.add_some(
                    query, &self.index.sizes[first],
                    &NO_OVERLAPS[0] if are_disjoint else self.accumulator.sums + first,
                    rows, min(n_rows - first, ZONE_ROWS),
                    self.accumulator.marks[first // ZONE_ROWS]
                    | self.index.later_copies[first // ZONE_ROWS],
                )
                zones &= zones - 1
                if are_disjoint:
                    zones &= self.may_matter_from(query, keys, first + ZONE_ROWS)
            if query.candidates.size >= query.refine_at and not self.narrow_down(query):
                return False
            self.spend(ROWS_PER_TEST)
        return self.narrow_down(query)

    # always inline
    cdef inline int add_some(
        self, Query* query, const double* sizes, const double* sums, const int64_t* rows,
        Py_ssize_t count, uint64_t left_out,
    ) except -1 nogil:
        """Add those of up to 64 rows that may be in the answer. Without sizes, `sums` are keys."""
        cdef double keys[ZONE_ROWS]
        cdef int64_t last_row = results_last_row(&query.results)
        cdef uint64_t lanes = 0
        cdef int at, n_vectors = round_up(count, LANES) // LANES
        cdef f64v found
        for at in range(0, count, 8):
            found = f64_load(sums + at)
            if sizes:
                found = self.keys_for(f64_load(sizes + at), found)
            f64_store(keys + at, found)
            lanes |= <uint64_t>self.may_matter(query, found, rows_up_to(rows + at, last_row)) << at
        lanes &= ~left_out & ~<uint64_t>0 >> (ZONE_ROWS - count)
        self.rows_filtered += count
        if not lanes:
            return 0
        if self.index.next_copies is not None:
            self.add_copies(query, keys, rows, lanes)
        return self.add_keyed(query, n_vectors, keys, rows, lanes)

    cdef int add_copies(
        self, Query* query, const double* keys, const int64_t* rows, uint64_t lanes
    ) except -1 nogil:
        """The later copies of the marked rows tie with them, so only the first K can matter. A row
        that could not matter has no copy that could, since those would lose any tie to it."""
        cdef const int32_t* following = &self.index.next_copies[0]
        cdef double tied[LANES]
        cdef int64_t copies[LANES]
        cdef Py_ssize_t copy, count, wanted
        while lanes:
            copy, wanted = following[rows[lowest_bit(lanes)]], results_wanted_ties(&query.results)
            while copy and wanted:
                f64_store(tied, f64_splat(keys[lowest_bit(lanes)]))
                number_lanes(copies, 0)
                count = 0
                while copy and count < min(wanted, LANES):
                    copies[count] = copy
                    count, copy = count + admits(&query.allowed, copy), following[copy]
                    self.rows_filtered += 1
                    self.spend(8)
                self.add_keyed(query, 1, tied, copies, first_lanes(count))
                wanted -= count
            lanes &= lanes - 1
        return 0

    # always inline
    cdef inline int add_keyed(
        self, Query* query, int n_vectors, const double* keys, const int64_t* rows, uint64_t lanes
    ) except -1 nogil:
        if self.is_exact:
            return self.add_rows(query, n_vectors, keys, rows, lanes)
        return self.add_candidates(query, n_vectors, keys, rows, lanes)

    cdef inline unsigned may_matter(self, Query* query, f64v keys, unsigned early) noexcept nogil:
        """Which keys could be in the answer. Only the `early` lanes can win a tie."""
        cdef f64v worst = f64_splat(results_worst(&query.results))
        if not self.is_exact:
            return f64_at_most(keys, f64_splat(query.threshold))
        return f64_at_most(keys, worst) & (early | ~f64_at_most(worst, keys))

    cdef inline unsigned may_matter_from(self, Query* query, f64v keys, int64_t row) noexcept nogil:
        """The same, for rows of this number or higher."""
        return self.may_matter(query, keys, 255 if row <= results_last_row(&query.results) else 0)

    cdef inline f64v keys_for(self, f64v sizes, f64v sums) noexcept nogil:
        """Distances or bounds, from rows' sizes and overlaps."""
        cdef f64v size = f64_splat(self.size), both, total
        if self.metric.follows_from_products:
            return self.metric.from_products(sums, sizes, size)
        if self.index.terms.power == INFINITY:
            # Where the largest value is, the gap is at least that value less the column's overlap.
            both = f64_max(sizes, size)
            total = f64_sub(both, sums)
        else:
            both = f64_add(sizes, size)
            total = f64_sub(both, f64_add(sums, sums))
        return self.distances_from(total) if self.is_exact else self.bounds_from(total, both)

    cdef inline f64v distances_from(self, f64v sums) noexcept nogil:
        if self.metric.counts_columns:
            return f64_div(sums, f64_splat(self.metric.n_columns))
        return f64_sqrt(sums) if self.metric.takes_root else sums

    cdef inline f64v bounds_from(self, f64v total, f64v both) noexcept nogil:
        """Lower bounds on reduced distances, where `total` is `both` sizes less the overlap.

        That subtraction loses digits, but its error is relative to what goes into it. The rows' own
        terms go in at most twice, which `margin` covers. The terms of the gaps in shared columns
        come to no more than the true sum, so the threshold's `gain` covers those.
        """
        cdef const Terms* terms = &self.index.terms
        cdef double bounds[LANES]
        cdef int lane
        cdef f64v margin = f64_mul(both, f64_splat(2 * (self.metric.tolerance - 1)))
        total = f64_sub(total, f64_add(margin, f64_splat(terms.underflow)))
        # Anything that overflowed makes a NaN, which becomes 0.
        total = f64_max(f64_add(total, f64_sub(total, total)), f64_splat(0))
        if terms.to_rdist == 1:
            return total
        f64_store(bounds, total)
        for lane in range(LANES):
            bounds[lane] = pow(bounds[lane], terms.to_rdist)
        return f64_load(bounds)

    cdef int narrow_down(self, Query* query) except -1 nogil:
        """Refine the K likeliest candidates. Returns whether the rest are few enough to merge."""
        if self.k != NO_K:
            self.refine(query, self.k)
        query.refine_at = 2 * (query.candidates.size + min(round_up(self.k, LANES), ROWS_PER_TEST))
        return (
            not self.allows_full_pass or query.candidates.size * ROWS_PER_MERGE <= self.rows.n_rows
        )

    cdef int add_every_row(self, Query** queries, int count) except -1 nogil:
        """Start these queries afresh, and add every row."""
        cdef int64_t numbers[LANES]
        cdef f64v square[LANES]
        cdef double transposed[LANES * LANES]
        cdef const double* sums
        cdef Py_ssize_t first, lane, n_rows = self.rows.n_rows
        cdef f64v distances
        for lane in range(count):
            numbers[lane], queries[lane].candidates.size = queries[lane].number, 0
            self.begin_query(queries[lane], numbers[lane])
        self.full_pass.run(self, self.index, self.queries, numbers, count)
        self.is_exact = True
        for first in range(0, n_rows, 8):
            sums = self.full_pass.sums + first
            if count > 1:
                for lane in range(LANES):
                    square[lane] = f64_load(self.full_pass.sums + (first + lane) * LANES)
                f64_store_transposed(transposed, square)
                sums = transposed
            for lane in range(count):
                distances = self.distances_from(f64_load(sums + lane * LANES))
                if self.may_matter_from(queries[lane], distances, first):
                    self.add_run(queries[lane], distances, first, n_rows - first)
        self.exact_distances += count * n_rows
        return 0

    cdef f64v distances_to(
        self, Query* query, const int64_t* rows, Py_ssize_t count
    ) noexcept nogil:
        cdef double found[LANES]
        cdef Py_ssize_t lane
        cdef double worst = results_worst(&query.results)
        cdef Pairs pairs = Pairs(self.panel, self.point, NULL, 0)
        if self.metric.weights is not None:
            pairs.weights = self.weights
        for lane in range(LANES):
            found[lane] = INFINITY
            if lane < count:
                pairs.n_columns = self.merge_columns(rows[lane], query.number)
                found[lane] = f64_least(self.metric.distances(&pairs, worst))
                self.cycles += 16 * pairs.n_columns
        return f64_load(found)

    cdef Py_ssize_t merge_columns(self, Py_ssize_t row, Py_ssize_t query) noexcept nogil:
        """Lay out a row (in every lane) and a query over the columns where either has an entry."""
        cdef Py_ssize_t i = self.rows.starts[row], i_end = self.rows.starts[row + 1]
        cdef Py_ssize_t j = self.queries.starts[query], j_end = self.queries.starts[query + 1]
        cdef Py_ssize_t count = 0
        cdef int64_t row_column, query_column, past_all = self.index.starts.shape[0]
        cdef const double* weights = self.index.terms.weights
        cdef double x, q
        while i < i_end or j < j_end:
            row_column = self.rows.column(i) if i < i_end else past_all
            query_column = self.queries.column(j) if j < j_end else past_all
            # Multiplying by 0 or 1 spares a branch that no CPU could predict.
            x = (self.rows.values[i] if i < i_end else 0) * <int>(row_column <= query_column)
            q = (self.queries.values[j] if j < j_end else 0) * <int>(query_column <= row_column)
            f64_store(self.panel + count * LANES, f64_splat(x))
            self.point[count] = q
            if weights:
                self.weights[count] = weights[min(row_column, query_column)]
            i += row_column <= query_column
            j += query_column <= row_column
            count += 1
        return count


cdef inline unsigned rows_up_to(const int64_t* rows, int64_t last_row) noexcept nogil:
    """Which of eight rows are at most `last_row`. Read as doubles, their bits keep their order."""
    cdef double numbers[LANES]
    cdef double last
    copy_marked(numbers, rows, 255)  # GCC's memcpy stores in halves, which would stall the load
    memcpy(&last, &last_row, sizeof(last))
    return f64_at_most(f64_load(numbers), f64_splat(last))
