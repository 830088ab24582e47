# Sparse rows, and their inverted index: for each column, the *postings* (row, value) of the rows
# that have an entry there.
#
# Uses: primitives, task, norms.


@cython.final
cdef class SparseMatrix:
    """A view of compressed rows, each with its columns in ascending order."""

    cdef const int64_t[::1] starts, indices
    cdef const double[::1] values

    def __init__(self, starts, indices, values):
        self.starts, self.indices, self.values = starts, indices, values

    cdef double norm(self, Py_ssize_t row, Norm norm) noexcept nogil:
        cdef double total = 0
        cdef Py_ssize_t i
        for i in range(self.starts[row], self.starts[row + 1]):
            total += self.values[i] * self.values[i] if norm == L2 else fabs(self.values[i])
        return total

    def norms(self, Norm norm):
        """Each row's reduced distance from 0, with zeros after them to fill a vector."""
        cdef Py_ssize_t row, n_rows = len(self.starts) - 1
        cdef double[::1] norms = np.zeros(round_up(n_rows, LANES))
        with nogil:
            for row in range(n_rows):
                norms[row] = self.norm(row, norm)
        return norms.base


@cython.final
cdef class InvertedIndex:
    """The entries of a sparse matrix, listed by column. Where there are far more columns than
    entries, as with hashed features, the lists are places in a hash table."""

    cdef int64_t[::1] starts
    cdef int32_t[::1] rows
    cdef double[::1] values
    cdef int64_t[::1] columns  # the one that has each place, or -1; None if each is in its own
    cdef readonly double postings_per_query  # the entries in the lists of a typical row's columns

    def __init__(self, SparseMatrix matrix, int64_t n_columns, check):
        cdef Task task = Task()
        cdef Py_ssize_t n_rows = len(matrix.starts) - 1, n_entries = matrix.starts[n_rows]
        cdef Py_ssize_t row, entry, place, at, n_places = min(n_columns, 2 * n_entries + 1)
        task.check = check
        self.columns = np.full(n_places, -1, np.int64) if n_places < n_columns else None
        self.starts = np.zeros(n_places + 2, np.int64)
        self.rows, self.values = np.empty(n_entries, np.int32), np.empty(n_entries)
        with nogil:  # a counting sort
            for entry in range(n_entries):
                place = self.place_of(matrix.indices[entry])
                if self.columns is not None:
                    self.columns[place] = matrix.indices[entry]
                self.starts[place + 2] += 1
                task.spend(64)
            for place in range(2, n_places + 2):
                self.postings_per_query += <double>self.starts[place] * self.starts[place] / n_rows
                self.starts[place] += self.starts[place - 1]
            for row in range(n_rows):
                for entry in range(matrix.starts[row], matrix.starts[row + 1]):
                    place = self.place_of(matrix.indices[entry]) + 1
                    at = self.starts[place]
                    self.rows[at], self.values[at] = row, matrix.values[entry]
                    self.starts[place] += 1
                    task.spend(128)

    cdef inline Py_ssize_t place_of(self, int64_t column) noexcept nogil:
        """Where the column's list is. A column with no entries gets an empty one."""
        cdef Py_ssize_t place
        if self.columns is None:
            return column
        place = (<uint64_t>column * 0x9E3779B97F4A7C15ULL >> 16) % <uint64_t>self.columns.shape[0]
        while self.columns[place] != column and self.columns[place] >= 0:
            place = place + 1 if place + 1 < self.columns.shape[0] else 0
        return place
