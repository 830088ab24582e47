# The part of a row filter that differs from query to query: the twin of `cknn._data.query_rules`,
# which describes each kind of rule. Only row_filter.pxi calls these functions.
#
# Rules know a row by the user's number for it, and engines by its position among their rows.
#
# Uses: primitives, task.

cdef enum:
    MOST_TESTED = 48  # rows in one call of `passing_rules`, which is a leaf of the k-d tree
    TESTED_VECTORS = 12  # that they fill, at most
    SHORT_LIST = 128  # Up to here, vectors go through a whole list quicker than it can be bisected.

cdef enum RuleKind:
    INTERVAL, LISTING, TABLE

ctypedef fused ordered:
    int32_t
    int64_t
    double


cdef struct Bounds:  # a query admits the places from `low` up to `high`, other than `hole`
    int32_t low, high, hole


cdef struct Rule:
    RuleKind kind
    bint is_excluded  # whether a listing or a table marks the rows to leave out
    const int32_t* numbers  # an interval's order, or a listing's entries
    const int32_t* places
    const Bounds* bounds
    const int64_t* starts
    const char* table
    Py_ssize_t query_step, row_step  # through the bounds or the table


cdef struct Rules:
    const Rule* each
    int count
    const int64_t* queries  # the rules' own number for each query; NULL if that is the same
    const int64_t* numbers  # of the rows, ascending; NULL if they count up from `first_number`
    int64_t first_number, n_numbers


cdef struct RowList:  # some rows, by the user's numbers
    const int32_t* first
    const int32_t* last


@cython.final
cdef class CoreRules(Task):
    """The addresses in a `QueryRules`, which must outlive this."""

    cdef Rules rules

    def __init__(self, given):
        cdef Rule* each = <Rule*>self.allocate(len(given.rules) * sizeof(Rule))
        cdef Rule* rule = each
        cdef const uint8_t[:, :] table
        for one in given.rules:
            memset(rule, 0, sizeof(Rule))
            if hasattr(one, "bounds"):
                rule.kind, rule.query_step = INTERVAL, len(one.bounds) > 1
                rule.places = <const int32_t*>data_of(one.places, 4)
                rule.numbers = <const int32_t*>data_of(one.order, 4)
                rule.bounds = <const Bounds*>data_of(one.bounds, 4)
            elif hasattr(one, "starts"):
                rule.kind, rule.is_excluded = LISTING, one.is_excluded
                rule.starts = integers_of(one.starts)
                rule.numbers = <const int32_t*>data_of(one.numbers, 4)
            else:
                table = one.table.view(BYTE)
                rule.kind, rule.is_excluded = TABLE, one.is_excluded
                rule.table = <const char*>&table[0, 0]
                rule.query_step, rule.row_step = table.strides[0], table.strides[1]
            rule += 1
        self.rules = Rules(
            each, rule - each, integers_of(given.queries), integers_of(given.numbers),
            given.first_number, 0 if given.numbers is None else len(given.numbers),
        )


cdef inline Py_ssize_t count_below(
    const ordered* values, Py_ssize_t count, ordered wanted
) noexcept nogil:
    """Binary search of ascending values, with no branch that depends on them."""
    cdef Py_ssize_t half, first = 0
    while count > 1:
        half = count >> 1
        first += half & -<Py_ssize_t>(values[first + half - 1] < wanted)
        count -= half
    return first + 1 if count and values[first] < wanted else first


def counts_below(ascending, wanted):
    """NumPy's `searchsorted` for float64 or int64, whose mispredicted branches would take as long
    as the search of a k-d tree."""
    array = np.zeros(len(wanted), INTEGER)
    cdef int64_t* counts = integers_of(array)
    cdef const void* values = data_of(ascending, 8)
    cdef const void* keys = data_of(wanted, 8)
    cdef Py_ssize_t n_values = len(ascending), n_keys = len(wanted)
    cdef bint are_floats = ascending.dtype.kind == "f"
    with nogil:
        if are_floats:
            count_each(<const double*>values, n_values, <const double*>keys, n_keys, counts)
        else:
            count_each(<const int64_t*>values, n_values, <const int64_t*>keys, n_keys, counts)
    return array


cdef void count_each(
    const ordered* values, Py_ssize_t count, const ordered* wanted, Py_ssize_t n_wanted,
    int64_t* counts,
) noexcept nogil:
    """`count_below`, one step at a time for all, so that their waits for memory overlap."""
    cdef Py_ssize_t i, half
    while count:
        half = max(count >> 1, 1)
        for i in range(n_wanted):
            counts[i] += half & -<int64_t>(values[counts[i] + half - 1] < wanted[i])
        count -= half


cdef inline int32_t number_of(const Rules* rules, int64_t row) noexcept nogil:
    return rules.numbers[row] if rules.numbers else rules.first_number + row


cdef inline int64_t position_of(const Rules* rules, int64_t number) noexcept nogil:
    """It is out of range if the rules are not for that row."""
    if not rules.numbers:
        return number - rules.first_number
    cdef Py_ssize_t at = count_below(rules.numbers, rules.n_numbers, number)
    return at if at < rules.n_numbers and rules.numbers[at] == number else -1


cdef inline Bounds bounds_for(const Rule* rule, int64_t query) noexcept nogil:
    return rule.bounds[query * rule.query_step]


cdef inline bint is_within(Bounds bounds, int32_t place) noexcept nogil:
    return (place >= bounds.low) & (place < bounds.high) & (place != bounds.hole)


cdef inline bint passes_rule(const Rule* rule, int64_t query, int32_t number) noexcept nogil:
    cdef const int32_t* listed
    cdef Py_ssize_t at, count
    if rule.kind == INTERVAL:
        return is_within(bounds_for(rule, query), rule.places[number])
    if rule.kind == TABLE:
        at = query * rule.query_step + number * rule.row_step
        return (rule.table[at] != 0) != rule.is_excluded
    listed, count = rule.numbers + rule.starts[query], rule.starts[query + 1] - rule.starts[query]
    at = count_below(listed, count, number)
    return (at < count and listed[at] == number) != rule.is_excluded


cdef bint passes_rules(const Rules* rules, int64_t query, int64_t row) noexcept nogil:
    cdef int i
    for i in range(rules.count - 1):
        if not passes_rule(&rules.each[i], query, number_of(rules, row)):
            return False
    return passes_rule(&rules.each[rules.count - 1], query, number_of(rules, row))


cdef uint64_t passing_rules(
    const Rules* rules, int64_t query, const int32_t* rows, Py_ssize_t count
) noexcept nogil:
    """A bit for each of up to MOST_TESTED rows that passes. The bits past them mean nothing."""
    cdef int32_t numbers[MOST_TESTED]
    cdef int32_t places[MOST_TESTED]
    cdef uint64_t passing = ~(<uint64_t>0), marked
    cdef const Rule* rule
    cdef Py_ssize_t i, r
    memset(numbers, 0, sizeof(numbers))
    if rules.numbers:
        for i in range(count):
            numbers[i] = rules.numbers[rows[i]]
    else:
        for i in range(count):
            numbers[i] = <int32_t>rules.first_number + rows[i]
    for r in range(rules.count):
        rule, marked = &rules.each[r], 0
        if rule.kind == INTERVAL:
            for i in range(round_up(count, WORD_LANES)):
                places[i] = rule.places[numbers[i]]
            marked = places_within(bounds_for(rule, query), places, count)
        elif rule.kind == LISTING and rule.starts[query + 1] - rule.starts[query] <= SHORT_LIST:
            marked = listed_among(rule, query, numbers) ^ (0 - <uint64_t>rule.is_excluded)
        else:
            for i in range(count):
                marked |= <uint64_t>passes_rule(rule, query, numbers[i]) << i
        passing &= marked
    return passing


cdef inline void find_places(
    const Rules* rules, int which, const int32_t* rows, Py_ssize_t count, int32_t* places
) noexcept nogil:
    """Under one of the rules, which is an interval."""
    cdef Rules own = rules[0]  # A copy can stay in registers.
    cdef const int32_t* by_number = own.each[which].places
    cdef Py_ssize_t i
    for i in range(count):
        places[i] = by_number[number_of(&own, rows[i])]


# always inline
cdef inline uint64_t places_within(
    Bounds bounds, const int32_t* places, Py_ssize_t count
) noexcept nogil:
    cdef uint64_t marked = 0
    cdef unsigned lanes
    cdef Py_ssize_t v
    cdef i32v some
    for v in range(round_up(count, WORD_LANES) // WORD_LANES):
        some = i32_load(<const uint32_t*>places + v * WORD_LANES)
        lanes = i32_below(some, i32_splat(bounds.high)) & ~i32_below(some, i32_splat(bounds.low))
        lanes &= i32_below(some, i32_splat(bounds.hole)) | i32_below(i32_splat(bounds.hole), some)
        marked |= <uint64_t>lanes << v * WORD_LANES
    return marked


cdef inline uint64_t listed_among(
    const Rule* rule, int64_t query, const int32_t* numbers
) noexcept nogil:
    """No number is negative. So ~a ^ b always is, and it is -1 only if they are equal."""
    cdef uint64_t marked = 0
    cdef Py_ssize_t v, at, n_vectors = MOST_TESTED // WORD_LANES
    cdef i32v flipped[TESTED_VECTORS]
    cdef i32v greatest[TESTED_VECTORS]
    cdef i32v entry, unequal = i32_splat(<uint32_t>-2)
    for v in range(n_vectors):
        entry = i32_load(<const uint32_t*>numbers + v * WORD_LANES)
        flipped[v], greatest[v] = i32_xor(entry, i32_splat(<uint32_t>-1)), unequal
    for at in range(rule.starts[query], rule.starts[query + 1]):
        entry = i32_splat(rule.numbers[at])
        for v in range(n_vectors):
            greatest[v] = i32_max(greatest[v], i32_xor(flipped[v], entry))
    for v in range(n_vectors):
        marked |= <uint64_t>i32_below(unequal, greatest[v]) << v * WORD_LANES
    return marked


cdef inline void fetch_rules(const Rules* rules, int64_t query) noexcept nogil:
    """Queries are searched in another order than they came in, so their rules are scattered."""
    cdef const Rule* rule = rules.each
    cdef Py_ssize_t at
    if rule.kind == INTERVAL:
        prefetch(rule.bounds + query * rule.query_step)
    elif rule.kind == LISTING:
        at = rule.starts[query]
        while at < min(rule.starts[query + 1] + 15, rule.starts[query] + SHORT_LIST):
            prefetch(rule.numbers + at)
            at += 16


cdef RowList shortest_list(const Rules* rules, int64_t query) noexcept nogil:
    """Of those that a rule has of all the rows that it admits. Requires that some rule has one."""
    cdef RowList shortest = RowList(NULL, NULL), own
    cdef const Rule* rule
    cdef Bounds bounds
    cdef int i
    for i in range(rules.count):
        rule = &rules.each[i]
        if rule.kind == INTERVAL:
            bounds = bounds_for(rule, query)
            own = RowList(rule.numbers + bounds.low, rule.numbers + bounds.high)
        elif rule.kind == LISTING and not rule.is_excluded:
            own = RowList(rule.numbers + rule.starts[query], rule.numbers + rule.starts[query + 1])
        else:
            continue
        if not shortest.first or own.last - own.first < shortest.last - shortest.first:
            shortest = own
    return shortest
