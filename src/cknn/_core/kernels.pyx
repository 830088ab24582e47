# The search kernels, in reading order. Each file uses only those above it, and names them.
#
# They are includes and not modules, so that one compilation can inline them all, once for each
# instruction set. The price is one namespace.
#
# `cdef inline` is only a hint. setup.py makes it an order if the function takes or returns vectors,
# which must stay in registers, or if it is directly under the comment `always inline`. That is for
# callers that pass constants to specialise its loops, and for calls that are measured to cost time.
# Marking any other function only makes the build slow, above all with MSVC.
#
# Searches work by *filter and refine*. A filter gives each row, or each box of rows, a cheap lower
# bound on its distance. Rows whose bounds are within the query's *threshold* are *candidates*, and
# only they get exact distances. A filter can only rule rows out, so it never changes an answer.
#
#   metrics/     each distance's formula, and a lower bound for it in one of three norms
#   select/      a query's row filter, candidates and result set, and the sorting that those need
#   structures/  what is built from the rows: a k-d tree for few columns, cells of byte codes for
#                many (the *quantised scan*, or just the scan), bit slices, and an inverted index
#   engines/     the search of each index
#
# The *formula* is a distance exactly as cknn.oracle computes it, rounding included. A *gap* is the
# difference between two values in one column.

cimport cython
from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer,
)
from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer
from libc.float cimport DBL_MAX, DBL_MIN, FLT_MAX
from libc.math cimport (
    INFINITY, M_PI, NAN, asin, ceil, cos, fabs, floor, frexp, isnan, ldexp, pow, sin, sqrt,
)
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t,
)
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from functools import lru_cache

import numpy as np

from cknn._types import Block, Neighbors

include "simd/primitives.pxi"
include "task.pxi"
include "matrix.pxi"
include "series.pxi"

include "metrics/norms.pxi"
include "metrics/base.pxi"
include "metrics/rescaling.pxi"
include "metrics/minkowski.pxi"
include "metrics/mahalanobis.pxi"
include "metrics/angular.pxi"
include "metrics/haversine.pxi"
include "metrics/hamming.pxi"
include "metrics/nan_euclidean.pxi"
include "metrics/gower.pxi"
include "metrics/mixed.pxi"
include "metrics/inner_product.pxi"
include "metrics/time_warping.pxi"
include "metrics/periodic.pxi"
include "metrics/terms.pxi"
include "metrics/loading.pxi"
include "metrics/streaming.pxi"
include "metrics/pair_sums.pxi"

include "select/pair_list.pxi"
include "select/partial_sort.pxi"
include "select/radix_sort.pxi"
include "select/shortlist.pxi"
include "select/result_set.pxi"
include "select/query_rules.pxi"
include "select/row_filter.pxi"
include "select/candidates.pxi"

include "output.pxi"
include "objects.pxi"
include "select/union_find.pxi"
include "select/donors.pxi"

include "structures/splits.pxi"
include "structures/partition.pxi"
include "structures/boxes.pxi"
include "structures/leaves.pxi"
include "structures/reach.pxi"
include "structures/quantizers.pxi"
include "structures/cells.pxi"
include "structures/projection.pxi"
include "structures/short_codes.pxi"
include "structures/bit_slices.pxi"
include "structures/postings.pxi"
include "structures/accumulators.pxi"
include "structures/full_pass.pxi"

include "engines/search.pxi"
include "engines/precomputed.pxi"
include "engines/inverted.pxi"
include "engines/function.pxi"
include "engines/bits.pxi"
include "engines/bit_parts.pxi"
include "engines/dense.pxi"
include "engines/envelopes.pxi"
include "engines/brute.pxi"
include "engines/listed.pxi"
include "engines/few_rows.pxi"
include "engines/indexed.pxi"
include "engines/kd_tree.pxi"
include "engines/ball.pxi"
include "engines/guessing.pxi"
include "engines/scan_kernel.pxi"
include "engines/hits.pxi"
include "engines/quantized_scan.pxi"
include "engines/projected_scan.pxi"
