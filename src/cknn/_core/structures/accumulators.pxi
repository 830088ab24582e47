# Term-at-a-time evaluation: a query reads one column's postings after another, and keeps a running
# sum for each row in an *accumulator*.
#
# A row's *overlap* with the query is half of what their shared columns take off their two sizes:
#
#     sum of terms(x - q)  =  size(x) + size(q) - 2 * overlap
#
# For squares that is the dot product. It needs only the postings of the query's own columns.
#
# Uses: primitives, task, terms, postings.

cdef enum:
    ROWS_PER_LISTED = 4  # going through so many rows costs as much as listing one
    LINES_AHEAD = 4  # of each column's postings, which are asked for from memory together

cdef enum OverlapKind:
    PRODUCTS, MINIMA, MATCHES, ANY_TERMS


@cython.final
cdef class Accumulator:
    """It has a sum for every row. A query with few postings leaves those alone, and *lists* the
    rows that it meets, so that its cost does not depend on how many others there are."""

    cdef list memory
    cdef Py_ssize_t n_rows, n_listed
    cdef bint is_listing
    cdef double* sums
    cdef uint64_t* marks  # a bit for each listed row
    cdef int32_t* places  # in the list, of each listed row
    cdef int64_t* listed_rows
    cdef double* listed_sums
    cdef double* listed_sizes

    def __init__(self, Py_ssize_t n_rows):
        cdef Py_ssize_t most_listed = n_rows // ROWS_PER_LISTED + ZONE_ROWS
        self.memory, self.n_rows = [], round_up(n_rows, ZONE_ROWS)
        self.sums = <double*>aligned_array(self.memory, self.n_rows * sizeof(double))
        self.marks = <uint64_t*>aligned_array(self.memory, self.n_rows // 8)
        self.places = <int32_t*>aligned_array(self.memory, n_rows * sizeof(int32_t))
        self.listed_rows = <int64_t*>aligned_array(self.memory, most_listed * sizeof(int64_t))
        self.listed_sums = <double*>aligned_array(self.memory, most_listed * sizeof(double))
        self.listed_sizes = <double*>aligned_array(self.memory, most_listed * sizeof(double))
        memset(self.marks, 0, self.n_rows // 8)

    cdef int find_overlaps(
        self, Task task, InvertedIndex index, SparseMatrix queries, Py_ssize_t query
    ) except -1 nogil:
        cdef Py_ssize_t first = queries.starts[query], last = queries.starts[query + 1]
        cdef Py_ssize_t entry, column, line, n_postings = 0
        cdef double power = index.terms.power
        for entry in range(first, last):
            column = queries.column(entry)
            for line in range(LINES_AHEAD):
                prefetch(<const char*>(index.postings + index.starts[column]) + line * CACHE_LINE)
            n_postings += index.length(column)
        self.begin(n_postings * ROWS_PER_LISTED < index.rows.n_rows)
        for entry in range(first, last):
            column = queries.column(entry)
            if power == 2:
                self.add_overlaps(PRODUCTS, index, column, queries.values[entry])
            elif power == 1 or power == INFINITY:
                self.add_overlaps(MINIMA, index, column, queries.values[entry])
            elif power == 0:
                self.add_overlaps(MATCHES, index, column, queries.values[entry])
            else:
                self.add_overlaps(ANY_TERMS, index, column, queries.values[entry])
            task.spend(16 + 8 * index.length(column))
        return 0

    cdef inline void begin(self, bint is_listing) noexcept nogil:
        cdef const int64_t* rows = self.listed_rows
        cdef uint64_t* marks = self.marks
        cdef Py_ssize_t i, n_listed = self.n_listed
        if n_listed * 8 * ZONE_ROWS > self.n_rows:  # a row for each cache line of marks
            memset(marks, 0, self.n_rows // 8)
        else:
            for i in range(n_listed):
                marks[rows[i] // ZONE_ROWS] = 0
        self.n_listed, self.is_listing = 0, is_listing
        if not is_listing:
            memset(self.sums, 0, self.n_rows * sizeof(double))

    # always inline
    cdef inline void add_overlaps(
        self, OverlapKind kind, InvertedIndex index, int64_t column, double q
    ) noexcept nogil:
        cdef Terms terms = index.terms
        cdef const Posting* postings = index.postings
        cdef const double* sizes = &index.sizes[0]
        cdef double* sums = self.listed_sums if self.is_listing else self.sums
        cdef uint64_t* marks = self.marks
        cdef int32_t* places = self.places
        cdef int64_t* listed_rows = self.listed_rows
        cdef double* listed_sizes = self.listed_sizes
        cdef double overlap, weight = term_of(&terms, 1, column)
        cdef Py_ssize_t i, start = index.starts[column], end = index.starts[column + 1]
        cdef Py_ssize_t place = self.n_listed
        cdef uint64_t row, bit
        if not self.is_listing:
            for i in range(start, end):
                overlap = overlap_of(kind, &terms, column, weight, postings[i].value, q)
                sums[postings[i].row] += overlap
            return
        for i in range(start, end):
            overlap = overlap_of(kind, &terms, column, weight, postings[i].value, q)
            row = postings[i].row
            bit = <uint64_t>1 << row % ZONE_ROWS
            if unlikely(marks[row // ZONE_ROWS] & bit != 0):
                sums[places[row]] += overlap
                continue
            marks[row // ZONE_ROWS] |= bit
            places[row], listed_rows[place] = place, row
            sums[place], listed_sizes[place] = overlap, sizes[row]
            place += 1
        self.n_listed = place


# always inline
cdef inline double overlap_of(
    OverlapKind kind, const Terms* terms, int64_t column, double weight, double x, double q
) noexcept nogil:
    """One column's part in an overlap. The last case defines it, and the others are shortcuts."""
    if kind == PRODUCTS:
        return x * (weight * q)
    if kind == MINIMA:  # min(|x|, |q|), where the signs agree
        return weight * fabs(min(max(x, min(q, 0.0)), max(q, 0.0)))
    if kind == MATCHES:
        return 0.5 * (<int>(x != 0) + <int>(q != 0) - <int>(x != q))
    return 0.5 * (
        term_of(terms, x, column) + term_of(terms, q, column) - term_of(terms, x - q, column)
    )
