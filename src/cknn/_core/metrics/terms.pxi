# A formula seen as one *term* for each column, which is 0 where the two rows agree. A search of
# sparse rows can then leave out the columns where neither row has an entry.
#
# Uses: task, norms, base.


cdef inline double term_of(const Terms* terms, double gap, int64_t column) noexcept nogil:
    cdef double weight = terms.weights[column] if terms.weights else 1, term = fabs(gap)
    if weight == 0:
        return 0
    if terms.power == INFINITY:
        return term
    if terms.power == 0:
        return term != 0
    if terms.power == 2:
        term *= term
    elif terms.power != 1:
        term = pow(term, terms.power)
    return term / weight if terms.divides else weight * term
