"""Memory in use stays level over thousands of calls of each kind."""

import ctypes
import gc
import platform
import sys
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
from engines import ENGINES, Metric, collect, in_miniature, index_on

import cknn
from cknn._types import Request


class HeapReport(ctypes.Structure):
    """glibc's `struct mallinfo`."""

    _fields_ = [("counts", ctypes.c_int * 10)]
    MAPPED, ALLOCATED = 4, 7


def in_use():
    """Bytes from `malloc`, and Python's own small blocks."""
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo
    mallinfo.restype = HeapReport
    counts = mallinfo().counts
    return np.array(
        [counts[HeapReport.MAPPED] + counts[HeapReport.ALLOCATED], sys.getallocatedblocks()]
    )


def refused(call):
    with suppress(ValueError):
        call()
        pytest.fail("NaN was accepted")


def calls(rng):
    """Each with its number of repeats: searches, failed searches, builds, threads and votes."""
    rows, metric = rng.normal(size=(40, 3)), Metric("euclidean", {})
    for engine in ENGINES:
        search = partial(collect, index_on(engine, rows, metric))
        repeats = 1000 if engine == "inverted" else 15_000
        yield partial(search, rows[:1], Request(3)), repeats
        yield partial(search, rows[:1], Request(radius=np.full(1, 9.0))), repeats
        yield partial(refused, partial(search, np.full((1, 3), np.nan), Request(3))), 1000
        yield partial(index_on, engine, rows, metric), 1000
    with in_miniature(16):
        yield (
            partial(collect, index_on("kd_tree", rows, metric), None, Request(3), n_threads=2),
            1000,
        )
    yield partial(cknn.KNeighborsClassifier().fit(rows, rows[:, 0] > 0).predict, rows[:2]), 1000


def stays_level(call, repeats):
    before = in_use()
    for _ in range(repeats):
        call()
    n_bytes, n_blocks = in_use() - before
    return n_bytes < 16 * repeats and n_blocks < repeats / 2  # the least that malloc gives is 32


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="reads glibc's heap statistics")
def test_no_leak(rng):
    before = in_use()
    held = bytes(50_000)
    assert (in_use() - before)[0] > len(held) / 2, "the gauge sees nothing"
    for call, repeats in calls(rng):
        for _ in range(200):  # caches fill
            call()
        # Other threads may allocate during one round, but a leak shows in every one.
        assert any(stays_level(call, repeats) for _ in range(3)), call
