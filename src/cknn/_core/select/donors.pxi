# For the imputer: a gap's *donors* are the first of its row's neighbours that have a value there.
#
# Uses: nothing.


def first_donors(
    const int64_t[:, ::1] neighbors, const int64_t[::1] queries, const uint8_t[::1] is_donor,
    Py_ssize_t k,
):
    """For each of these queries, where its first K donors are in the flattened table of neighbours.
    If it has fewer, its last place is -1."""
    cdef int64_t[:, ::1] places = np.empty((queries.shape[0], k), np.int64)
    cdef Py_ssize_t i, at, count, width = neighbors.shape[1]
    cdef const int64_t* rows = &neighbors[0, 0]
    with nogil:
        for i in range(queries.shape[0]):
            count = 0
            for at in range(queries[i] * width, (queries[i] + 1) * width):
                places[i, count] = at
                count += is_donor[rows[at]] != 0
                if count == k:
                    break
            else:
                places[i, k - 1] = -1
    return places.base
