# Which rows may answer a query: the twin of `cknn._data.row_filter`. Only this file reads the
# fields, so a new kind of filter is added here or in query_rules.pxi, and in no engine.
#
# `admits` is the definition. The other tests give the same verdicts for many rows at a time. An
# engine that takes a threshold from rows, or takes a whole subtree on trust, must first ask
# `leaves_out_others`, since the rows that it relies on might be dropped later.
#
# Uses: primitives, task, query_rules.


cdef struct RowFilter:
    const uint8_t* mask  # marks the rows that take part; NULL if all do
    const int64_t* groups  # NULL if each row is a group of its own
    const int64_t* own_groups  # that of each query; NULL if query i is row i
    const Rules* rules  # NULL if there are none
    bint skips_own  # the queries are rows, and each leaves out its own group
    bint later_only  # and also the rows before it, so that a pair is found once
    const int64_t* parts  # unless it is NULL, "before" goes by each row's part, and then its number
    # These three are set by `filter_for_query`.
    int64_t own_group  # -1 if no group is left out
    int64_t lowest_row
    int64_t query  # as the rules know it


cdef RowFilter read_filter(given) except *:
    """The caller keeps `given` alive. None admits every row."""
    cdef RowFilter allowed = RowFilter(NULL, NULL, NULL, NULL, False, False, NULL, -1, 0, 0)
    if given is not None:
        allowed.mask = <const uint8_t*>data_of(given.mask, 1)
        allowed.groups = integers_of(given.groups)
        allowed.own_groups = integers_of(given.own_groups)
        allowed.skips_own, allowed.later_only = given.skips_own, given.later_only
        allowed.parts = integers_of(given.parts)
        if given.rules is not None:
            allowed.rules = &(<CoreRules?>given.rules.core).rules
    return allowed


cdef inline RowFilter filter_for_query(RowFilter shared, int64_t number) noexcept nogil:
    if shared.skips_own:
        if shared.own_groups:
            shared.own_group = shared.own_groups[number]
        else:
            shared.own_group = shared.groups[number] if shared.groups else number
        shared.lowest_row = number + 1 if shared.later_only else 0
    if unlikely(shared.rules != NULL):
        shared.query = shared.rules.queries[number] if shared.rules.queries else number
        fetch_rules(shared.rules, shared.query)
    return shared


cdef inline bint admits(const RowFilter* allowed, int64_t row) noexcept nogil:
    if allowed.rules and not passes_rules(allowed.rules, allowed.query, row):
        return False
    return admits_but_for_rules(allowed, row)


cdef inline bint admits_but_for_rules(const RowFilter* allowed, int64_t row) noexcept nogil:
    if allowed.mask and not allowed.mask[row]:
        return False
    if unlikely(allowed.parts != NULL) and allowed.parts[row] != own_part(allowed):
        if not admits_part(allowed, row):
            return False
    elif row < allowed.lowest_row:
        return False
    return (allowed.groups[row] if allowed.groups else row) != allowed.own_group


cdef inline int64_t own_part(const RowFilter* allowed) noexcept nogil:
    return allowed.parts[allowed.lowest_row - 1]


cdef inline bint admits_part(const RowFilter* allowed, int64_t row) noexcept nogil:
    """Whether any rows in the same part as this one may be admitted."""
    return not allowed.parts or allowed.parts[row] >= own_part(allowed)


cdef inline bint leaves_out_own(const RowFilter* allowed) noexcept nogil:
    return allowed.skips_own


cdef inline bint leaves_out_others(const RowFilter* allowed) noexcept nogil:
    """Whether rows other than the query's own may be left out."""
    return needs_lookup(allowed) or allowed.later_only


cdef inline bint needs_lookup(const RowFilter* allowed) noexcept nogil:
    """Whether a row's number is not enough to tell if it is admitted."""
    return allowed.mask or allowed.groups or allowed.rules or allowed.parts


cdef inline int64_t lowest_admitted(const RowFilter* allowed) noexcept nogil:
    """No row with a lower number is admitted."""
    return 0 if allowed.parts else allowed.lowest_row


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
        return lanes
    return admitted_by_number(allowed, n_vectors, rows, lanes)


# always inline
cdef inline uint64_t admitted_by_number(
    const RowFilter* allowed, int n_vectors, const int64_t* rows, uint64_t lanes
) noexcept nogil:
    cdef int i
    if allowed.skips_own:  # test every lane: a fixed loop is never mispredicted
        for i in range(n_vectors * LANES):
            lanes &= ~(
                <uint64_t>((rows[i] == allowed.own_group) | (rows[i] < allowed.lowest_row)) << i
            )
    return lanes


# always inline
cdef inline unsigned admitted_again(
    const RowFilter* allowed, const int64_t* rows, unsigned lanes
) noexcept nogil:
    """The same for eight rows that have passed already, unless one is the query's own."""
    return lanes if allowed.groups else admitted_by_number(allowed, 1, rows, lanes)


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


cdef uint64_t admitted_of(
    const RowFilter* allowed, const int32_t* rows, Py_ssize_t count
) noexcept nogil:
    """A bit for each of up to MOST_TESTED rows, with no branch that depends on a verdict."""
    cdef const uint8_t* mask = allowed.mask
    cdef uint64_t lanes = 0
    cdef Py_ssize_t i
    if allowed.skips_own:
        for i in range(count):
            lanes |= <uint64_t>admits_but_for_rules(allowed, rows[i]) << i
    elif mask:
        for i in range(count):
            lanes |= <uint64_t>(mask[rows[i]] != 0) << i
    else:
        lanes = first_bits(count)
    if allowed.rules:
        lanes &= passing_rules(allowed.rules, allowed.query, rows, count)
    return lanes


cdef void hide_left_out(
    const RowFilter* allowed, double* distances, const int32_t* rows, Py_ssize_t count
) noexcept nogil:
    """Move the rows that are left out to infinity, so that they displace no others."""
    cdef Py_ssize_t i, n_rows
    cdef uint64_t failing
    while count > 0:
        n_rows = min(count, MOST_TESTED)
        failing = ~admitted_of(allowed, rows, n_rows)
        for i in range(0, n_rows - LANES + 1, 8):
            f64_store(distances + i, hidden(f64_load(distances + i), failing >> i))
        for i in range(n_rows // LANES * LANES, n_rows):
            distances[i] += HIDING[failing >> i & 1][0]
        distances, rows, count = distances + n_rows, rows + n_rows, count - n_rows


cdef inline f64v hidden(f64v distances, uint64_t lanes) noexcept nogil:
    """With the marked lanes at infinity."""
    return f64_add(distances, f64_load(HIDING[lanes & 255]))


# For each set of lanes, a vector that is infinite in those, and 0 in the others.
cdef double HIDING[256][LANES]
HIDING[:] = [[INFINITY if lanes >> i & 1 else 0.0 for i in range(LANES)] for lanes in range(256)]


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


# Some filters have, for each query, a list that holds all the rows that it may have.


cdef inline RowList listed_rows(const RowFilter* allowed) noexcept nogil:
    return shortest_list(allowed.rules, allowed.query)


cdef inline bint admits_all_listed(const RowFilter* allowed) noexcept nogil:
    """Whether no other test than the list's own will leave out many rows. It is only a hint."""
    return allowed.rules.count == 1 and not (allowed.mask or allowed.groups)


cdef inline bint admits_from_list(const RowFilter* allowed, int64_t row) noexcept nogil:
    """For a row of the query's own list, which need not be held against the rule that lists it."""
    cdef const Rule* rule = allowed.rules.each
    if allowed.rules.count > 1 or (
        rule.kind == INTERVAL and bounds_for(rule, allowed.query).hole >= 0
    ):
        return admits(allowed, row)
    return admits_but_for_rules(allowed, row)


cdef Py_ssize_t list_positions(
    const RowFilter* allowed, RowList listed, Py_ssize_t n_rows, int32_t* positions
) noexcept nogil:
    """Write where the listed rows are, less any that are not among the engine's, and count them."""
    cdef Py_ssize_t i, count = 0
    cdef int64_t position
    for i in range(listed.last - listed.first):
        position = position_of(allowed.rules, listed.first[i])
        positions[count] = <int32_t>position
        count += 0 <= position < n_rows
    return count


# Rows that many queries will test get their places under each interval side by side, as *keys*.

cdef enum:
    MOST_KEYS = 4  # for each row


cdef int count_keys(const RowFilter* allowed) noexcept nogil:
    """One for each rule, or 0 if keys would not say all that the filter does."""
    cdef int i
    for i in range(allowed.rules.count):
        if allowed.groups or i == MOST_KEYS or allowed.rules.each[i].kind != INTERVAL:
            return 0
    return allowed.rules.count


cdef inline void find_keys(
    const RowFilter* allowed, int rule, const int32_t* rows, Py_ssize_t count, int32_t* keys
) noexcept nogil:
    """A row that the mask leaves out gets -1, as a gap does."""
    cdef Py_ssize_t i
    find_places(allowed.rules, rule, rows, count, keys)
    for i in range(count if allowed.mask else 0):
        keys[i] |= -<int32_t>(not allowed.mask[rows[i]])


cdef inline void hide_by_keys(
    const RowFilter* allowed, int rule, double* distances, const int32_t* keys, Py_ssize_t count
) noexcept nogil:
    """As `hide_left_out`, for one rule. Both arrays have room for a multiple of 16 rows."""
    cdef Bounds bounds = bounds_for(&allowed.rules.each[rule], allowed.query)
    cdef uint64_t failing
    cdef Py_ssize_t i
    for i in range(0, count, 16):
        failing = ~places_within(bounds, keys + i, 16)
        f64_store(distances + i, hidden(f64_load(distances + i), failing))
        f64_store(distances + i + LANES, hidden(f64_load(distances + i + LANES), failing >> LANES))


# A tree keeps a summary of each subtree. Without one, a query would try every row of a region that
# is left out, since nothing there could lower its threshold.
#
# A *summary* is the least and the greatest *key* of the rows that the mask keeps. A row's key is
# its group if there are groups, and else its place under the first rule, if that is an interval.
# Each half of the word grows as the range widens.

cdef enum:
    NO_ROWS = 0
    LAST_KEY = 0x7FFFFFFF


cdef inline int64_t summary_between(int64_t least, int64_t greatest) noexcept nogil:
    return (LAST_KEY - least) << 32 | greatest


cdef inline bint has_places(const RowFilter* allowed) noexcept nogil:
    return not allowed.groups and allowed.rules and allowed.rules.each.kind == INTERVAL


cdef inline int64_t summary_of(
    const RowFilter* allowed, const int32_t* rows, Py_ssize_t count, int32_t* keys
) noexcept nogil:
    """If the keys are places, it also writes those."""
    cdef int32_t least = LAST_KEY, greatest = 0
    cdef Py_ssize_t i
    if has_places(allowed):
        find_keys(allowed, 0, rows, count, keys)
        for i in range(count):
            least, greatest = min(least, keys[i] & LAST_KEY), max(greatest, keys[i])
        return summary_between(least, greatest)
    for i in range(count):
        if not allowed.mask or allowed.mask[rows[i]]:
            if not allowed.groups or (least != LAST_KEY and allowed.groups[rows[i]] != least):
                return summary_between(0, LAST_KEY)  # which no query can skip
            least = greatest = allowed.groups[rows[i]]
    return summary_between(least, greatest)


# always inline
cdef inline uint64_t admitted_with_keys(
    const RowFilter* allowed, int n_lanes, const int32_t* rows, Py_ssize_t count,
    const int32_t* keys, const f64v* bounds, double threshold,
) noexcept nogil:
    """As `admitted_of`, but a query's own row may pass, as may lanes past the rows, and rows beyond
    the threshold may fail. The keys from `summary_of`, if any, spare it a lookup for each row."""
    cdef uint64_t near = 0
    cdef int i
    if keys and has_places(allowed) and allowed.rules.count == 1 and not allowed.later_only:
        return places_within(bounds_for(allowed.rules.each, allowed.query), keys, n_lanes)
    for i in range(n_lanes // LANES):
        near |= <uint64_t>f64_at_most(bounds[i], f64_splat(threshold)) << i * LANES
    return admitted_of(allowed, rows, count) if near & first_bits(count) else 0


cdef inline int64_t joint_summary(int64_t summary, int64_t other) noexcept nogil:
    return max(summary >> 32, other >> 32) << 32 | max(summary & LAST_KEY, other & LAST_KEY)


cdef inline bint skips_subtree(const RowFilter* allowed, int64_t summary) noexcept nogil:
    cdef int64_t least = LAST_KEY - (summary >> 32), greatest = summary & LAST_KEY
    cdef Bounds bounds = Bounds(0, LAST_KEY, allowed.own_group)
    if has_places(allowed):
        bounds = bounds_for(allowed.rules.each, allowed.query)
    return greatest < bounds.low or least >= bounds.high or least == greatest == bounds.hole
