# Which rows may answer a query: the twin of `cknn._row_filter.RowFilter`. Only this file reads the
# fields, so a new kind of filter is added here and in no engine.
#
# `admits` is the definition. The other tests give the same verdicts for many rows at a time. An
# engine that takes a threshold from rows, or takes a whole subtree on trust, must first ask
# `leaves_out_others`, since the rows that it relies on might be dropped later.
#
# Uses: primitives, task.

cdef enum:
    # A *summary* of some rows is the one group of those that the mask keeps, or one of these two.
    # They equal no query's group, which is -1 or more.
    MIXED = -2
    NO_ROWS = -3


cdef struct RowFilter:
    const uint8_t* mask  # marks the rows that take part; NULL if all do
    const int64_t* groups  # NULL if each row is a group of its own
    bint skips_own  # the queries are the rows, and each leaves out its own group
    bint later_only  # and also the rows before it, so that a pair is found once
    # These two are set by `filter_for_query`.
    int64_t own_group  # -1 if no group is left out
    int64_t lowest_row


cdef RowFilter read_filter(given) except *:
    """The caller keeps `given` alive. None admits every row."""
    if given is None:
        return RowFilter(NULL, NULL, False, False, -1, 0)
    return RowFilter(
        <const uint8_t*>data_of(given.mask, 1), integers_of(given.groups), given.skips_own,
        given.later_only, -1, 0,
    )


cdef inline RowFilter filter_for_query(RowFilter shared, int64_t number) noexcept nogil:
    if shared.skips_own:
        shared.own_group = shared.groups[number] if shared.groups else number
        shared.lowest_row = number + 1 if shared.later_only else 0
    return shared


cdef inline bint admits(const RowFilter* allowed, int64_t row) noexcept nogil:
    if (allowed.mask and not allowed.mask[row]) or row < allowed.lowest_row:
        return False
    return (allowed.groups[row] if allowed.groups else row) != allowed.own_group


cdef inline bint leaves_out_own(const RowFilter* allowed) noexcept nogil:
    return allowed.skips_own


cdef inline bint leaves_out_others(const RowFilter* allowed) noexcept nogil:
    """Whether rows other than the query's own may be left out."""
    return needs_lookup(allowed) or allowed.later_only


cdef inline bint needs_lookup(const RowFilter* allowed) noexcept nogil:
    """Whether a row's number is not enough to tell if it is admitted."""
    return allowed.mask or allowed.groups


cdef inline int64_t lowest_admitted(const RowFilter* allowed) noexcept nogil:
    """No row with a lower number is admitted."""
    return allowed.lowest_row


# always inline
cdef inline uint64_t admitted(
    const RowFilter* allowed, int n_vectors, const int64_t* rows, uint64_t lanes
) noexcept nogil:
    """Those of the marked rows, of `n_vectors` x 8, that are admitted."""
    cdef uint64_t unchecked = lanes
    cdef int i
    if needs_lookup(allowed):
        while unchecked:
            i = lowest_bit(unchecked)
            unchecked &= unchecked - 1
            lanes &= ~(<uint64_t>(not admits(allowed, rows[i])) << i)
    elif allowed.skips_own:  # test every lane: a fixed loop is never mispredicted
        for i in range(n_vectors * LANES):
            lanes &= ~(
                <uint64_t>((rows[i] == allowed.own_group) | (rows[i] < allowed.lowest_row)) << i
            )
    return lanes


# always inline
cdef inline uint64_t admitted_in_leaf(
    const RowFilter* allowed, int n_rows, const int32_t* rows, uint64_t lanes
) noexcept nogil:
    """The same for the 32-bit numbers of an index. `n_rows` fills whole registers."""
    cdef uint64_t unchecked = lanes
    cdef i32v first, last, numbers
    cdef int i
    if unlikely(needs_lookup(allowed)):
        while unchecked:
            i = lowest_bit(unchecked)
            unchecked &= unchecked - 1
            lanes ^= <uint64_t>(not admits(allowed, rows[i])) << i
    elif allowed.skips_own:  # which leaves out one span of numbers
        first = i32_splat(0 if allowed.later_only else allowed.own_group)
        last = i32_splat(allowed.own_group + 1)
        for i in range(n_rows // WORD_LANES):
            numbers = i32_load(<const uint32_t*>rows + i * WORD_LANES)
            unchecked = i32_below(numbers, last) & ~i32_below(numbers, first)
            lanes &= ~(unchecked << i * WORD_LANES)
    return lanes


cdef void hide_left_out(
    const RowFilter* allowed, double* distances, const int32_t* rows, Py_ssize_t count
) noexcept nogil:
    """Move the rows that are left out to infinity, so that they displace no others. A table does
    that without a branch, which could not be predicted."""
    cdef double[2] added = [INFINITY, 0]
    cdef const uint8_t* mask = allowed.mask
    cdef Py_ssize_t i
    if mask and not allowed.skips_own:
        for i in range(count):
            distances[i] += added[mask[rows[i]] != 0]
    else:
        for i in range(count):
            distances[i] += added[admits(allowed, rows[i])]


cdef Py_ssize_t count_admitted(
    const RowFilter* allowed, const int32_t* rows, Py_ssize_t count
) noexcept nogil:
    """Of rows that are listed in ascending order or, if there is no list, of all the rows. Requires
    a filter that leaves out no others than the query's own."""
    cdef Py_ssize_t first = 0, last = count - 1, middle
    if not allowed.skips_own:
        return count
    while rows and first < last:
        middle = (first + last) // 2
        first, last = (middle + 1, last) if rows[middle] < allowed.own_group else (first, middle)
    return count - 1 if not rows or rows[first] == allowed.own_group else count


# A tree keeps a summary of each subtree. Without one, a query would try every row of a region that
# is left out, since nothing there could lower its threshold.


cdef inline int64_t summary_of(
    const RowFilter* allowed, const int32_t* rows, Py_ssize_t count
) noexcept nogil:
    cdef int64_t summary = NO_ROWS
    cdef Py_ssize_t i
    for i in range(count):
        if not allowed.mask or allowed.mask[rows[i]]:
            summary = joint_summary(summary, allowed.groups[rows[i]] if allowed.groups else MIXED)
        if summary == MIXED:
            break
    return summary


cdef inline int64_t joint_summary(int64_t summary, int64_t other) noexcept nogil:
    if summary == NO_ROWS or other == NO_ROWS or summary == other:
        return max(summary, other)
    return MIXED


cdef inline bint skips_subtree(const RowFilter* allowed, int64_t summary) noexcept nogil:
    return summary == NO_ROWS or summary == allowed.own_group
