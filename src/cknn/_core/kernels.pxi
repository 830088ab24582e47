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

include "matrix.pxi"
include "metrics/norms.pxi"
include "metrics/formulas.pxi"
include "metrics/proxy.pxi"
include "metrics/survey.pxi"

include "select/pair_list.pxi"
include "select/partial_sort.pxi"
include "select/result_set.pxi"

include "index/partition.pxi"
include "index/boxes.pxi"
include "index/leaves.pxi"
include "index/quantizers.pxi"
include "index/cells.pxi"
include "index/inverted.pxi"

include "engines/search.pxi"
include "engines/precomputed.pxi"
include "engines/inverted.pxi"
include "engines/dense.pxi"
include "engines/brute.pxi"
include "engines/indexed.pxi"
include "engines/kd_tree.pxi"
include "engines/scan_kernel.pxi"
include "engines/quantized_scan.pxi"
