# Putting answers together: those for blocks of queries, and those from parts of the rows.
#
# Uses: task, partial_sort, result_set.


cdef struct Answers:  # the arrays of a `Neighbors`
    Py_ssize_t n_queries
    int64_t* offsets
    double* distances  # NULL in a form without them
    int64_t* indices


cdef Answers read_answers(found) except *:
    offsets, distances, indices = found
    if not len(distances):
        distances = None
    return Answers(
        len(offsets) - 1, integers_of(offsets), doubles_of(distances), integers_of(indices)
    )


cdef struct Numbers:  # those of a block's queries: listed, or else counted from `first`
    const int64_t* listed
    int64_t first


cdef Numbers read_numbers(queries) except *:
    if isinstance(queries, slice):
        return Numbers(NULL, queries.start)
    return Numbers(integers_of(queries), 0)


cdef inline int64_t number_at(Numbers numbers, Py_ssize_t place) noexcept nogil:
    return numbers.listed[place] if numbers.listed else numbers.first + place


def offsets_of(list blocks, Py_ssize_t n_queries):
    """Where each query's neighbours would start, if these blocks were joined."""
    array = np.zeros(n_queries + 1, INTEGER)
    cdef int64_t* offsets = integers_of(array)
    cdef Answers part
    cdef Numbers numbers
    cdef Py_ssize_t i
    for block in blocks:
        numbers, part = read_numbers(block[0]), read_answers(block[1])
        for i in range(part.n_queries):
            offsets[number_at(numbers, i) + 1] = part.offsets[i + 1] - part.offsets[i]
    for i in range(n_queries):
        offsets[i + 1] += offsets[i]
    return array


def place(table, block):
    """Copy the neighbours of a block's queries to their places in a table for all the queries."""
    cdef Answers whole = read_answers(table), part = read_answers(block[1])
    cdef Numbers numbers = read_numbers(block[0])
    cdef Py_ssize_t i = 0, to, start, count, step = part.n_queries
    with nogil:
        # Consecutive queries that fill all their places are copied in one step.
        to = whole.offsets[numbers.first + step] - whole.offsets[numbers.first]
        step = step if not numbers.listed and to == part.offsets[step] - part.offsets[0] else 1
        while i < part.n_queries:
            to, start = whole.offsets[number_at(numbers, i)], part.offsets[i]
            i += step
            count = part.offsets[i] - start
            if count and part.distances:
                memcpy(whole.distances + to, part.distances + start, count * sizeof(double))
            if count:
                memcpy(whole.indices + to, part.indices + start, count * sizeof(int64_t))


def join(list blocks, Py_ssize_t n_queries):
    """The neighbours of all the queries, in their order. It empties the list as it goes."""
    if len(blocks) == 1 and isinstance(blocks[0][0], slice):
        return blocks.pop()[1]
    offsets = offsets_of(blocks, n_queries)
    cdef Py_ssize_t size = integers_of(offsets)[n_queries], n_distances = 0
    for block in blocks:
        n_distances += len(block[1][1])
    table = new_tuple(Neighbors, (offsets, np.empty(n_distances), np.empty(size, INTEGER)))
    while blocks:
        place(table, blocks.pop())
    return table


def place_pairs(table, offsets, list blocks, Py_ssize_t first, Py_ssize_t last, check):
    """The same for some blocks, and a table with a line (query, neighbour) for each pair."""
    cdef int64_t* pairs = integers_of(table)
    cdef const int64_t* starts = integers_of(offsets)
    cdef Answers part
    cdef Numbers numbers
    cdef Py_ssize_t i, at, to, number
    for block in blocks[first:last]:
        numbers, part = read_numbers(block[0]), read_answers(block[1])
        with nogil:
            for i in range(part.n_queries):
                number = number_at(numbers, i)
                to = starts[number] - part.offsets[i]
                for at in range(part.offsets[i], part.offsets[i + 1]):
                    pairs[2 * (to + at)], pairs[2 * (to + at) + 1] = number, part.indices[at]


def radii_left(found, k, radius):
    """How far each query must look among other rows. One that has K neighbours needs none beyond
    the last of them. `radius` is None, one for all, or one for each."""
    cdef Answers part = read_answers(found)
    array = np.empty(part.n_queries)
    cdef double* radii = doubles_of(array)
    cdef Py_ssize_t i, wanted = k or NO_K
    if radius is not None:
        array[:] = radius
    for i in range(part.n_queries):
        if part.offsets[i + 1] - part.offsets[i] >= wanted:
            radii[i] = part.distances[part.offsets[i + 1] - 1]
        elif radius is None:
            radii[i] = INFINITY
    return array


def merge(found, more, int64_t shift, k, bint keep_ties):
    """One answer from two of the same queries, by the step of a merge sort. The second answer is
    from other rows, whose numbers are raised by `shift`."""
    cdef Answers a = read_answers(found), b = read_answers(more)
    cdef Py_ssize_t size = a.offsets[a.n_queries] + b.offsets[b.n_queries], wanted = k or NO_K
    cdef bint is_measured = a.distances or b.distances, takes_a
    if not keep_ties:
        size = min(size, a.n_queries * wanted)
    offsets, indices = np.empty(a.n_queries + 1, INTEGER), np.empty(size, INTEGER)
    distances = np.empty(size if is_measured else 0)
    cdef Answers out = read_answers((offsets, distances, indices))
    cdef Py_ssize_t query, i, j, at = 0
    cdef double distance = 0
    with nogil:
        for query in range(a.n_queries):
            i, j, out.offsets[query] = a.offsets[query], b.offsets[query], at
            while i < a.offsets[query + 1] or j < b.offsets[query + 1]:
                takes_a = i < a.offsets[query + 1]
                if takes_a and j < b.offsets[query + 1] and is_measured:
                    takes_a = precedes(
                        a.distances[i], a.indices[i], b.distances[j], b.indices[j] + shift
                    )
                if is_measured:
                    distance = a.distances[i] if takes_a else b.distances[j]
                if at - out.offsets[query] >= wanted:
                    if not keep_ties or distance > out.distances[at - 1]:
                        break
                if is_measured:
                    out.distances[at] = distance
                out.indices[at] = a.indices[i] if takes_a else b.indices[j] + shift
                i, j, at = i + <int>takes_a, j + <int>(not takes_a), at + 1
        out.offsets[a.n_queries] = at
    if at < size:
        distances, indices = distances[:at], indices[:at]
    return new_tuple(Neighbors, (offsets, distances, indices))
