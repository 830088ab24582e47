# Two ways of grouping rows, from blocks of their neighbours within a radius. In both, each row
# points to a lower one of its group, or to itself. Only one thread may update them at a time.
#
# Uses: task, output.


cdef inline int64_t root_row(int64_t* parents, int64_t row) noexcept nogil:
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row


def unite(int64_t[::1] parents, rows, found):
    """Connected components, by union-find with path halving: join these rows to their neighbours.
    A component's root is its lowest row."""
    cdef Answers near = read_answers(found)
    cdef Numbers numbers = read_numbers(rows)
    cdef Py_ssize_t i, at
    cdef int64_t root, other
    with nogil:
        for i in range(near.n_queries):
            root = root_row(&parents[0], number_at(numbers, i))
            for at in range(near.offsets[i], near.offsets[i + 1]):
                other = root_row(&parents[0], near.indices[at])
                parents[max(root, other)] = min(root, other)
                root = min(root, other)


def represent(int64_t[::1] representatives, rows, found):
    """In turn, each of these rows that still represents itself takes its later neighbours, unless
    a lower row has them."""
    cdef Answers near = read_answers(found)
    cdef Numbers numbers = read_numbers(rows)
    cdef Py_ssize_t i, at
    cdef int64_t row, other
    with nogil:
        for i in range(near.n_queries):
            row = number_at(numbers, i)
            if representatives[row] == row:
                for at in range(near.offsets[i], near.offsets[i + 1]):
                    other = near.indices[at]
                    representatives[other] = min(representatives[other], row)


def point_to_roots(int64_t[::1] parents):
    """Point every row at its root. A parent comes before its children, so one pass is enough."""
    cdef Py_ssize_t row
    with nogil:
        for row in range(parents.shape[0]):
            parents[row] = parents[parents[row]]
