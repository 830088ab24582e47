"""From neighbours to predictions: the weight of each vote, the majority vote, and the mean.

Query i's neighbours are at offsets[i]:offsets[i + 1], nearest first. Those at infinity have no
vote, and a query without voters is skipped. Given `ks`, rising values of K, `count_votes` and
`average` read off their running result at each, so that one pass answers them all.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcmp, memcpy

include "voting/label_codes.pxi"
include "voting/exact_sums.pxi"


cdef struct ClassTally:
    double votes
    uint64_t precedence  # the smaller wins a draw: its label, or where its nearest member is


cdef inline ClassTally update_leader(
    ClassTally leader, const ClassTally* tallies, const int32_t* labels, Py_ssize_t count
) noexcept nogil:
    """The leading class, now that neighbours with these labels have voted too.

    Tallies only grow, so only the old leader or one of these classes can lead. We find the most
    votes, and then the best precedence among the classes that have so many. The CPU could not
    predict a branch on that, so the other classes get a mask of all ones, the worst precedence.
    """
    cdef double most = leader.votes
    cdef uint64_t first
    cdef Py_ssize_t i
    for i in range(count):
        most = max(most, tallies[labels[i]].votes)
    first = leader.precedence | (0 - <uint64_t>(leader.votes < most))
    for i in range(count):
        leader = tallies[labels[i]]
        first = min(first, leader.precedence | (0 - <uint64_t>(leader.votes != most)))
    return ClassTally(most, first)


cdef const double* address(const double[::1] values) noexcept:
    if values is None:
        return NULL
    return &values[0]


cdef inline int64_t end_of_voters(
    int64_t start, int64_t end, const double* distances
) noexcept nogil:
    """Rows at infinity come last, and have no vote."""
    while end > start and distances[end - 1] == INFINITY:
        end -= 1
    return end


cdef inline int64_t end_of_first(
    int64_t start, int64_t end, int64_t k, int64_t reached, const double* tied
) noexcept nogil:
    """Where the first k neighbours end; given their distances in `tied`, where the k-th's ties do.

    Starting from what a smaller K `reached` keeps a long run of ties from being walked twice.
    """
    cdef int64_t stop = max(min(start + k, end), reached)
    while tied != NULL and stop < end and tied[stop] == tied[stop - 1]:
        stop += 1
    return stop


def weigh(
    const int64_t[::1] offsets,
    const int64_t[::1] indices,
    const double[::1] weights,
    bint invert,
    const double[::1] row_weight,
    const int32_t[::1] codes,
    const double[::1] class_weight,
    double[::1] votes,
):
    """Set each neighbour's vote to its weight (default 1), or the inverse, times the weights of its
    row and its class."""
    cdef Py_ssize_t query
    cdef int64_t j
    cdef double weight, scale
    cdef bint matched
    with nogil:
        for query in range(offsets.shape[0] - 1):
            matched = False
            for j in range(offsets[query], offsets[query + 1]):
                weight = 1.0 if weights is None else 1.0 / weights[j] if invert else weights[j]
                scale = 1.0 if row_weight is None else row_weight[indices[j]]
                if class_weight is not None:
                    scale *= class_weight[codes[indices[j]]]
                if scale == 0:
                    votes[j] = 0.0
                elif not isfinite(weight):
                    # Infinite weights outvote all others, and count as equals.
                    if not matched:
                        votes[offsets[query]:j] = 0.0
                        matched = True
                    votes[j] = scale
                else:
                    votes[j] = 0.0 if matched else weight * scale


def count_votes(
    const int64_t[::1] offsets,
    const double[::1] distances,
    const int64_t[::1] indices,
    const double[::1] votes,
    const int32_t[::1] codes,
    Py_ssize_t n_classes,
    bint nearest_wins,
    int64_t[::1] winners,
    const int64_t[::1] ks=None,
    bint keep_ties=False,
    double[:, ::1] shares=None,
    const int64_t[::1] places=None,
):
    """Write each query's winning code at each K, and its classes' shares to row places[query].

    Return the first query whose votes add up to 0 or overflow, or else -1, and the number of
    queries without voters.
    """
    cdef Py_ssize_t n_ks = 1 if ks is None else ks.shape[0]
    cdef const double* ties = &distances[0] if keep_ties else NULL
    cdef const double* vote_of = address(votes)
    cdef Py_ssize_t query, s, failed = -1, n_without_voters = 0
    cdef int64_t j, start, end, stop, reached, dissent
    cdef bint needs_only_winner = votes is None and ks is None and shares is None
    cdef double vote, total
    cdef ClassTally leader
    # Left uninitialised: a query resets only the classes that it meets, however many there are.
    cdef ClassTally* tallies = <ClassTally*> malloc(
        n_classes * sizeof(ClassTally) + indices.shape[0] * sizeof(int32_t)
    )
    if tallies == NULL:
        raise MemoryError
    cdef int32_t* labels = <int32_t*> (tallies + n_classes)
    with nogil:
        for j in range(indices.shape[0]):  # apart from the count, these cache misses can overlap
            labels[j] = codes[indices[j]]
        for query in range(offsets.shape[0] - 1):
            start = offsets[query]
            end = end_of_voters(start, offsets[query + 1], &distances[0])
            n_without_voters += start == end
            if start == end:
                winners[query * n_ks:(query + 1) * n_ks] = 0
                continue
            if needs_only_winner:  # most votes are unanimous, and then there is nothing to count
                dissent = 0
                for j in range(start + 1, end):
                    dissent |= labels[j] ^ labels[start]
                if dissent == 0:
                    winners[query] = labels[start]
                    continue

            # From the far end, so that a class keeps the position of its nearest member.
            for j in range(end - 1, start - 1, -1):
                tallies[labels[j]] = ClassTally(0.0, j if nearest_wins else labels[j])
            reached, total, leader = start, 0.0, tallies[labels[start]]
            for s in range(n_ks):
                stop = end if ks is None else end_of_first(start, end, ks[s], reached, ties)
                for j in range(reached, stop):
                    vote = 1.0 if vote_of == NULL else vote_of[j]
                    total += vote
                    tallies[labels[j]].votes += vote
                leader = update_leader(leader, tallies, labels + reached, stop - reached)
                reached = stop
                winners[query * n_ks + s] = (
                    labels[leader.precedence] if nearest_wins else <int64_t>leader.precedence
                )
                if not 0 < total < INFINITY and failed < 0:
                    failed = query

            if shares is not None:
                for j in range(start, reached):
                    shares[places[query], labels[j]] = tallies[labels[j]].votes / total
    free(tallies)
    return failed, n_without_voters


def average(
    const int64_t[::1] offsets,
    const double[::1] distances,
    const int64_t[::1] indices,
    const double[::1] votes,
    const double[:, :] targets,
    double[:, :, ::1] means,
    const int64_t[::1] ks=None,
    bint keep_ties=False,
):
    """Write the weighted mean of the targets to means[query, place in ks, output].

    Return the first query whose votes add up to 0 or whose sums overflow, or else -1, and the
    number of queries without voters.
    """
    cdef const double* ties = &distances[0] if keep_ties else NULL
    cdef const double* vote_of = address(votes)
    cdef Py_ssize_t query, output, s, failed = -1, n_without_voters = 0
    cdef int64_t j, start, end, stop, reached
    cdef double vote, total, weighted, mean
    with nogil:
        for query in range(offsets.shape[0] - 1):
            start = offsets[query]
            end = end_of_voters(start, offsets[query + 1], &distances[0])
            n_without_voters += start == end
            for output in range(targets.shape[1]):
                reached, total, weighted = start, 0.0, 0.0
                for s in range(means.shape[1]):
                    stop = (
                        end if ks is None else end_of_first(start, end, ks[s], reached, ties)
                    )
                    for j in range(reached, stop):
                        vote = 1.0 if vote_of == NULL else vote_of[j]
                        total += vote
                        weighted += vote * targets[indices[j], output]
                    reached = stop
                    mean = weighted / total  # NaN without voters
                    means[query, s, output] = mean
                    if not (isfinite(mean) and isfinite(total)) and start < end and failed < 0:
                        failed = query
    return failed, n_without_voters
