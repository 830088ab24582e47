# Connected components, by union-find with path halving. Each row points to a lower one of its
# component, or to itself, so that a component's root is its lowest row.
#
# Uses: nothing.


cdef inline int64_t root_row(int64_t* parents, int64_t row) noexcept nogil:
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row


def unite(
    int64_t[::1] parents, const int64_t[::1] rows, const int64_t[::1] offsets,
    const int64_t[::1] neighbors,
):
    """Join each of these rows to its neighbours. Only one thread may do so at a time."""
    cdef Py_ssize_t i, at
    cdef int64_t root, other
    with nogil:
        for i in range(rows.shape[0]):
            root = root_row(&parents[0], rows[i])
            for at in range(offsets[i], offsets[i + 1]):
                other = root_row(&parents[0], neighbors[at])
                parents[max(root, other)] = min(root, other)
                root = min(root, other)


def point_to_roots(int64_t[::1] parents):
    """Point every row at its root. A parent comes before its children, so one pass is enough."""
    cdef Py_ssize_t row
    with nogil:
        for row in range(parents.shape[0]):
            parents[row] = parents[parents[row]]
