# Answers as the Python objects that scikit-learn and SciPy return: an array or a list for each
# query. Among few rows, making these takes longer than the search.
#
# Uses: task, output.


def split(offsets, values):
    """An array that holds each query's part of the values, as a view. The empty ones are one."""
    cdef const int64_t* starts = integers_of(offsets)
    cdef Py_ssize_t i
    array, nothing = np.empty(len(offsets) - 1, object), values[:0]
    cdef object[::1] parts = array
    for i in range(len(parts)):
        parts[i] = values[starts[i]:starts[i + 1]] if starts[i] < starts[i + 1] else nothing
    return array


@cython.final
cdef class RowNumbers:
    """Row numbers as Python's integers. If they will repeat, each is made only once."""

    cdef list made

    def __cinit__(self, Py_ssize_t n_rows, Py_ssize_t n_wanted):
        self.made = list(range(n_rows)) if n_wanted > 2 * n_rows else None

    cdef inline object get(self, int64_t row):
        return row if self.made is None else self.made[row]


def as_lists(found, Py_ssize_t n_rows):
    """A list that holds a list of row numbers for each query."""
    cdef Answers answers = read_answers(found)
    cdef RowNumbers numbers = RowNumbers(n_rows, answers.offsets[answers.n_queries])
    cdef list rows, lists = []
    cdef Py_ssize_t query, i, start
    for query in range(answers.n_queries):
        start = answers.offsets[query]
        rows = [None] * (answers.offsets[query + 1] - start)
        for i in range(len(rows)):
            rows[i] = numbers.get(answers.indices[start + i])
        lists.append(rows)
        PyErr_CheckSignals()
    return lists


def as_pair_set(found, Py_ssize_t n_rows):
    """For queries that are the rows, a set that holds each pair as a tuple, lower row first."""
    cdef Answers answers = read_answers(found)
    cdef RowNumbers numbers = RowNumbers(n_rows, answers.offsets[answers.n_queries])
    cdef set pairs = set()
    cdef int64_t query, row, at
    for query in range(answers.n_queries):
        for at in range(answers.offsets[query], answers.offsets[query + 1]):
            row = answers.indices[at]
            pairs.add((numbers.get(min(query, row)), numbers.get(max(query, row))))
        PyErr_CheckSignals()
    return pairs
