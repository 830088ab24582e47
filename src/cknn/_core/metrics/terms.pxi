# A formula seen as one *term* for each column, which is 0 where the two rows agree. A search of
# sparse rows can then leave out the columns where neither row has an entry.
#
# Uses: task, norms, base, minkowski.


cdef struct Terms:
    # A term is weight * |gap| ** power. Power 0 counts the gaps. Terms are added up, except that at
    # infinity the largest is taken.
    double power
    const double* weights  # NULL if all are 1
    bint divides  # the weights are divisors
    double underflow  # more than all the terms of a sum can err by, where they underflow
    double to_rdist  # the power of the sum that is a reduced distance


cdef Terms terms_of(Metric metric) noexcept:
    cdef double power = 2 if metric.norm == L2 else 1 if metric.norm == L1 else INFINITY
    cdef Terms terms = Terms(0 if metric.counts_columns else power, NULL, False, UNDERFLOW, 1)
    cdef WeightedNorm norm
    if isinstance(metric, WeightedNorm):
        norm = <WeightedNorm>metric
        terms.power, terms.weights, terms.divides = norm.p, address_of(norm.weights), norm.divides
        terms.underflow *= norm.heaviest
        if norm.p < INFINITY:
            terms.to_rdist = (2 if norm.norm == L2 else 1) / norm.p
    return terms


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
