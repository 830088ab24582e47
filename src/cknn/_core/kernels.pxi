# The search kernels, in reading order. Each file uses only those above it.

cimport cython
from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport INFINITY, NAN, asin, cos, fabs, floor, isnan, pow, sin, sqrt
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t,
)
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

import numpy as np

include "simd/primitives.pxi"
include "task.pxi"

include "distance/matrix.pxi"
include "distance/norms.pxi"
include "distance/formulas.pxi"
include "distance/proxy.pxi"
include "distance/survey.pxi"

include "select/pool.pxi"
include "select/partial_sort.pxi"
include "select/selector.pxi"

include "index/partition.pxi"
include "index/boxes.pxi"
include "index/leaves.pxi"
include "index/codes.pxi"
include "index/cells.pxi"
include "index/postings.pxi"

include "engines/search.pxi"
include "engines/table.pxi"
include "engines/sparse.pxi"
include "engines/dense_search.pxi"
include "engines/direct.pxi"
include "engines/index_search.pxi"
include "engines/tree.pxi"
include "engines/tile.pxi"
include "engines/scan.pxi"
