# Sparse rows, and their inverted index: for each column, the *postings* (row, value) of the rows
# that have an entry there. A row's *size* is the sum of its terms: its own distance from 0, before
# any root is taken.
#
# Of rows that are *copies* of each other, only the first need have postings. The later ones hang on
# it in a chain, so any number of them cost a query as much as one.
#
# Uses: primitives, task, metrics/base, terms.

cdef enum:
    ZONE_ROWS = 64  # a *zone* is so many consecutive rows, one for each bit of a word

cdef enum Values:  # what is known of some values; each implies those before it
    FINITE
    MODERATE  # 0, or from 2**-200 to 2**200 in size, so that no squared gap leaves float64's range
    INTEGERS

cdef packed struct Posting:
    int32_t row
    double value


@cython.final
cdef class SparseMatrix:
    """A view of compressed rows, each with its columns in ascending order."""

    cdef const int64_t[::1] starts
    cdef const int32_t[::1] narrow_columns
    cdef const int64_t[::1] wide_columns
    cdef const double[::1] values
    cdef Py_ssize_t n_rows
    cdef bint is_wide

    def __init__(self, starts, columns, values):
        self.starts, self.values, self.n_rows = starts, values, len(starts) - 1
        self.is_wide = columns.itemsize == 8
        if self.is_wide:
            self.wide_columns = columns
        else:
            self.narrow_columns = columns

    cdef inline int64_t column(self, Py_ssize_t entry) noexcept nogil:
        return self.wide_columns[entry] if self.is_wide else self.narrow_columns[entry]

    cdef inline double size(self, Py_ssize_t row, const Terms* terms) noexcept nogil:
        cdef Py_ssize_t entry, first = self.starts[row], last = self.starts[row + 1]
        cdef double total = 0, term
        if terms.power == 2 and terms.weights == NULL:
            for entry in range(first, last):
                total += self.values[entry] * self.values[entry]
            return total
        for entry in range(first, last):
            term = term_of(terms, self.values[entry], self.column(entry))
            total = max(total, term) if terms.power == INFINITY else total + term
        return total

    cdef Values classify(self, Py_ssize_t first_row, Py_ssize_t last_row) noexcept nogil:
        cdef const double* values = &self.values[0]
        cdef int64_t is_extreme = 0, has_fraction = 0  # as wide as the values, so it vectorises
        cdef Py_ssize_t entry
        cdef double x
        for entry in range(self.starts[first_row], self.starts[last_row]):
            x = fabs(values[entry])
            is_extreme |= (x > 2.0**200) | ((x < 2.0**-200) & (x != 0))
            has_fraction |= x + 2.0**52 - 2.0**52 != x
        return FINITE if is_extreme else MODERATE if has_fraction else INTEGERS

    def next_copies(self, const int64_t[::1] chosen):
        """For each of these rows, the place of its next copy among them, or 0 if there is none."""
        cdef Py_ssize_t i, slot, count = chosen.shape[0], n_bits = highest_bit(count) + 2
        cdef int32_t[::1] following = np.zeros(count, np.int32)
        cdef int32_t[::1] latest = np.full(<int64_t>1 << n_bits, -1, np.int32)  # a hash table
        with nogil:
            for i in range(count):
                slot = self.hash_of(chosen[i]) >> 64 - n_bits
                while latest[slot] >= 0 and not self.are_copies(chosen[latest[slot]], chosen[i]):
                    slot = slot + 1 & first_bits(n_bits)
                if latest[slot] >= 0:
                    following[latest[slot]] = i
                latest[slot] = i
        return following.base

    cdef inline uint64_t hash_of(self, Py_ssize_t row) noexcept nogil:
        cdef uint64_t mixed = 0, odd = 0x9E3779B97F4A7C15u
        cdef Py_ssize_t entry
        for entry in range(self.starts[row], self.starts[row + 1]):
            mixed ^= bits_of(self.values[entry]) + self.column(entry) * odd
            mixed = (mixed ^ mixed >> 32) * odd
        return mixed

    cdef inline bint are_copies(self, Py_ssize_t row, Py_ssize_t other) noexcept nogil:
        cdef Py_ssize_t i, shift = self.starts[other] - self.starts[row]
        if self.starts[other + 1] - self.starts[row + 1] != shift:
            return False
        for i in range(self.starts[row], self.starts[row + 1]):
            if self.column(i) != self.column(i + shift) or self.values[i] != self.values[i + shift]:
                return False
        return True


@cython.final
cdef class InvertedIndex:
    """Built by a counting sort, in which threads take different *parts* of the rows: `count` each
    part, `allot` room to the columns, `fill` it from each part, and `finish`. The postings are then
    in order of (column, row)."""

    cdef SparseMatrix rows
    cdef Metric metric
    cdef Terms terms
    cdef list memory
    cdef Posting* postings
    cdef int64_t[::1] starts  # of each column's postings
    cdef int64_t[:, ::1] cursors  # for each part and column: a count, and then where to write
    cdef uint8_t[::1] part_values
    cdef Values values
    cdef double[::1] sizes, least_sizes  # of each row and each zone, with zeros to fill a vector
    cdef double least_size, greatest_size
    cdef const int32_t[::1] next_copies  # for each row, or None if every row has postings
    cdef uint64_t[::1] later_copies  # for each zone, a bit for each row that has none
    cdef readonly double postings_per_query  # in the columns of a typical row

    def __init__(
        self, SparseMatrix rows, Py_ssize_t n_columns, Metric metric, Py_ssize_t n_parts,
        next_copies,
    ):
        cdef int32_t copy
        self.rows, self.metric, self.terms = rows, metric, metric.terms()
        self.memory = []
        self.postings = <Posting*>aligned_array(
            self.memory, rows.starts[rows.n_rows] * sizeof(Posting)
        )
        self.starts = np.empty(n_columns + 1, np.int64)
        self.cursors = np.zeros((n_parts, n_columns), np.int64)
        self.part_values = np.empty(n_parts, np.uint8)
        self.sizes = np.zeros(round_up(rows.n_rows, ZONE_ROWS))
        self.least_sizes = np.zeros(round_up(len(self.sizes) // ZONE_ROWS, LANES))
        self.next_copies = next_copies
        self.later_copies = np.zeros(len(self.sizes) // ZONE_ROWS, np.uint64)
        if next_copies is not None:
            for copy in self.next_copies:
                self.later_copies[copy // ZONE_ROWS] |= <uint64_t>(copy != 0) << copy % ZONE_ROWS

    cdef inline bint has_postings(self, size_t row) noexcept nogil:
        return not self.later_copies[row // ZONE_ROWS] >> row % ZONE_ROWS & 1

    cdef inline Py_ssize_t length(self, Py_ssize_t column) noexcept nogil:
        return self.starts[column + 1] - self.starts[column]

    cdef inline Py_ssize_t first_row(self, Py_ssize_t part) noexcept nogil:
        return self.rows.n_rows * part // self.part_values.shape[0]

    def count(self, Py_ssize_t part, check):
        cdef Task task = Task()
        cdef SparseMatrix rows = self.rows
        cdef Terms terms = self.terms
        cdef int64_t* counts = &self.cursors[part, 0]
        cdef Py_ssize_t row, entry, first = self.first_row(part), last = self.first_row(part + 1)
        task.check = check
        with nogil:
            self.part_values[part] = rows.classify(first, last)
            for row in range(first, last):
                self.sizes[row] = rows.size(row, &terms)
                task.spend(8 * (rows.starts[row + 1] - rows.starts[row]))
                if not self.has_postings(row):  # the loop below counts every entry
                    for entry in range(rows.starts[row], rows.starts[row + 1]):
                        counts[rows.column(entry)] -= 1
            for entry in range(rows.starts[first], rows.starts[last]):
                counts[rows.column(entry)] += 1

    def allot(self):
        cdef Py_ssize_t column, part, count, row, at = 0, n_rows = self.rows.n_rows
        cdef double size, squares = 0
        self.starts[0] = 0
        for column in range(self.cursors.shape[1]):
            for part in range(self.cursors.shape[0]):
                count, self.cursors[part, column] = self.cursors[part, column], at
                at += count
            self.starts[column + 1] = at
            squares += <double>self.length(column) * self.length(column)
        self.postings_per_query, self.values = squares / n_rows, min(self.part_values)
        self.least_sizes[:] = INFINITY
        for row in range(n_rows):
            size = self.sizes[row] if self.sizes[row] < INFINITY else 0  # an overflow tells nothing
            self.least_sizes[row // ZONE_ROWS] = min(self.least_sizes[row // ZONE_ROWS], size)
        self.least_size, self.greatest_size = np.min(self.least_sizes), np.max(self.sizes)

    def fill(self, Py_ssize_t part, check):
        cdef Task task = Task()
        cdef SparseMatrix rows = self.rows
        cdef int64_t* cursors = &self.cursors[part, 0]
        cdef Py_ssize_t row, entry, column
        task.check = check
        with nogil:
            for row in range(self.first_row(part), self.first_row(part + 1)):
                if not self.has_postings(row):
                    continue
                for entry in range(rows.starts[row], rows.starts[row + 1]):
                    column = rows.column(entry)
                    self.postings[cursors[column]] = Posting(row, rows.values[entry])
                    cursors[column] += 1
                task.spend(128 * (rows.starts[row + 1] - rows.starts[row]))

    def finish(self):
        self.cursors = None
