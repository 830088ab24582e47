# Brute force for sparse rows, term at a time. A *full pass* reads every posting, column by column,
# and so adds up each row's terms in the formula's own order. That gives all the exact distances,
# far more quickly than merging each row's entries with the query's.
#
# Each row has `width` running sums: one, or a vector of them for up to eight queries, which then
# share the reading. A lane adds 0 in the columns that only other lanes' queries have.
#
# Uses: primitives, task, norms, postings.

cdef enum:
    POSTINGS_AHEAD = 32  # whose sums are asked for from memory before their turn


@cython.final
cdef class FullPass:
    """Afterwards, `sums[row * width + lane]` is a reduced distance."""

    cdef list memory
    cdef Py_ssize_t n_rows
    cdef double* sums
    cdef double* set_aside  # see `add_column`

    def __init__(self, Py_ssize_t n_rows, Py_ssize_t most_queries):
        self.memory, self.n_rows = [], round_up(n_rows, LANES)
        cdef size_t size = self.n_rows * most_queries * sizeof(double)
        self.sums = <double*>aligned_array(self.memory, size)
        self.set_aside = <double*>aligned_array(self.memory, size)

    cdef int run(
        self, Task task, InvertedIndex index, SparseMatrix queries, const int64_t* numbers,
        int count,
    ) except -1 nogil:
        cdef Norm norm = index.metric.norm
        cdef Py_ssize_t entries[LANES]
        cdef double values[LANES]
        cdef Py_ssize_t column, done = 0, n_columns = index.starts.shape[0] - 1
        cdef int lane, width = 1 if count == 1 else LANES
        memset(self.sums, 0, self.n_rows * width * sizeof(double))
        for lane in range(count):
            entries[lane] = queries.starts[numbers[lane]]
        while True:
            column = n_columns
            for lane in range(count):
                if entries[lane] < queries.starts[numbers[lane] + 1]:
                    column = min(column, queries.column(entries[lane]))
            task.spend(self.n_rows * width + 2 * (index.starts[column] - done))
            if norm == L2:
                self.add_own_terms(L2, width, index.postings, done, index.starts[column])
            else:
                self.add_own_terms(norm, width, index.postings, done, index.starts[column])
            if column == n_columns:
                return self.fill_in_copies(index, width)
            f64_store(values, f64_splat(0))
            for lane in range(count):
                if entries[lane] < queries.starts[numbers[lane] + 1]:
                    if queries.column(entries[lane]) == column:
                        values[lane] = queries.values[entries[lane]]
                        entries[lane] += 1
            self.add_column(norm, width, index, column, values)
            done = index.starts[column + 1]

    cdef int fill_in_copies(self, InvertedIndex index, int width) noexcept nogil:
        cdef Py_ssize_t row, copy, lane
        for row in range(0 if index.next_copies is None else index.rows.n_rows):
            copy = index.next_copies[row]
            for lane in range(width if copy else 0):
                self.sums[copy * width + lane] = self.sums[row * width + lane]
        return 0

    # always inline
    cdef inline void add_own_terms(
        self, Norm norm, int width, const Posting* postings, Py_ssize_t start, Py_ssize_t end
    ) noexcept nogil:
        """For the postings of columns where the queries are 0."""
        cdef double* sums = self.sums
        cdef double* at
        cdef Py_ssize_t i
        if width == 1:
            for i in range(start, end):
                at = sums + postings[i].row
                at[0] = with_term(norm, at[0], postings[i].value)
        else:
            for i in range(start, end):
                prefetch(sums + postings[min(i + POSTINGS_AHEAD, end - 1)].row * LANES)
                at = sums + postings[i].row * LANES
                f64_store(at, accumulate(norm, f64_load(at), f64_splat(postings[i].value)))

    cdef void add_column(
        self, Norm norm, int width, InvertedIndex index, Py_ssize_t column, const double* values
    ) noexcept nogil:
        """Add the terms of a column in which the queries have these `values`. Most rows are 0
        there, so all get that term at once. The right sums of the others are set aside first."""
        cdef const Posting* postings = index.postings + index.starts[column]
        cdef double* sums = self.sums
        cdef Py_ssize_t i, lane, length = index.length(column)
        cdef f64v gaps = f64_splat(values[0]) if width == 1 else f64_load(values)
        for lane in range(width):
            for i in range(length):
                self.set_aside[i * width + lane] = with_term(
                    norm, sums[postings[i].row * width + lane], postings[i].value - values[lane]
                )
        for i in range(0, self.n_rows * width, 8):
            f64_store(sums + i, accumulate(norm, f64_load(sums + i), gaps))
        for lane in range(width):
            for i in range(length):
                sums[postings[i].row * width + lane] = self.set_aside[i * width + lane]


# always inline
cdef inline double with_term(Norm norm, double total, double gap) noexcept nogil:
    """`accumulate`, for one row."""
    if norm == L2:
        return total + gap * gap
    return total + fabs(gap) if norm == L1 else max(total, fabs(gap))
