"""Ctrl-C stops the work, leaves no thread at it, and leaves a fitted model usable.

The signal is sent, and the wait is measured, by the CPU time of all threads together. That is at
least the time on the clock of an idle machine, and a busy one does not stretch it.
"""

import gc
import itertools
import signal
import sys
import time
from contextlib import suppress

import numpy as np
import pytest

import cknn

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs interval timers")

HEAD_START, LONGEST_WAIT = 0.1, 0.5
VALUES = np.random.default_rng(0).random(24_000_000, dtype=np.float32)
NARROW, WIDE = VALUES.reshape(-1, 3), VALUES.reshape(-1, 200)
LABELS = np.arange(len(NARROW), dtype=np.int32) % 3


def interrupt(job):
    previous = signal.signal(signal.SIGPROF, lambda *_: signal.raise_signal(signal.SIGINT))
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    # Python drops an exception that lands in the finaliser of another test's garbage. Collection
    # stays off to the end, since catching up would count as work that went on.
    gc.disable()
    sent = time.process_time() + HEAD_START
    signal.setitimer(signal.ITIMER_PROF, HEAD_START, 4 * LONGEST_WAIT)  # again, rather than hang
    try:
        with pytest.raises(KeyboardInterrupt):
            job()
        signal.setitimer(signal.ITIMER_PROF, 0)
        stopped = time.process_time()
        time.sleep(0.05)
        afterwards = time.process_time() - stopped
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
        signal.signal(signal.SIGINT, usual)
        gc.enable()
    assert stopped - sent < LONGEST_WAIT
    assert afterwards < 0.01


def sparse(rows):
    return pytest.importorskip("scipy.sparse").csr_matrix(rows * (rows > 0.9))


def slow_metric(a, b):
    return sum(abs(x - y) for x, y in zip(a, b, strict=True))


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(
    ("rows", "params"),
    [
        pytest.param(lambda: VALUES.reshape(-1, 12)[:100_000], {"algorithm": "kd_tree"}, id="tree"),
        pytest.param(lambda: WIDE[:60_000], {"algorithm": "brute"}, id="scan"),
        pytest.param(lambda: WIDE[:20_000], {"p": 3.5}, id="powers"),
        pytest.param(lambda: sparse(WIDE[:30_000]), {"metric": "cosine"}, id="sparse"),
        pytest.param(lambda: WIDE[:3000], {"metric": "jensenshannon"}, id="scipy"),
        pytest.param(lambda: WIDE[:1000], {"metric": slow_metric}, id="callable"),
        pytest.param(lambda: NARROW[:200_000], {"n_neighbors": 150_000}, id="huge K"),
        pytest.param(lambda: NARROW[:20_000], {"verify": True}, id="verification"),
    ],
)
def test_search(rows, params, n_jobs):
    pytest.importorskip("scipy")
    rows = rows()
    model = cknn.KNeighborsRegressor(n_jobs=n_jobs, **params).fit(rows, VALUES[: rows.shape[0]])
    before = model.predict(rows[:1])
    interrupt(lambda: model.predict(rows))
    assert model.predict(rows[:1]) == before


def test_huge_radius():
    model = cknn.RadiusNeighborsClassifier(9.0, n_jobs=2).fit(NARROW[:500_002], LABELS[:500_002])
    interrupt(lambda: model.predict(NARROW))
    assert model.predict(NARROW[:1]) == [0]


def test_few_queries_against_rows_without_an_index():
    rows = np.broadcast_to(WIDE[0], (5_000_000, 200))
    interrupt(lambda: cknn.knn(WIDE[:2], rows, LABELS[: len(rows)], 1, n_jobs=2))


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        pytest.param(cknn.KNeighborsClassifier(algorithm="kd_tree"), NARROW, id="tree"),
        pytest.param(cknn.KNeighborsClassifier(algorithm="brute"), NARROW, id="scan"),
        pytest.param(cknn.KNeighborsClassifier(metric="seuclidean"), NARROW, id="variances"),
        pytest.param(cknn.KNeighborsClassifierCV(), NARROW[:500_000], id="leave one out"),
        pytest.param(cknn.KNeighborsRegressorCV(cv=3), WIDE[:60_000], id="folds"),
    ],
)
def test_fit(model, rows):
    model.set_params(n_jobs=2).fit(NARROW[:60], LABELS[:60])
    before = model.predict(NARROW[:100])
    interrupt(lambda: model.fit(rows, LABELS[: len(rows)]))
    assert np.array_equal(model.predict(NARROW[:100]), before)


def test_sparse_fit():
    rows = pytest.importorskip("scipy.sparse").csr_matrix(
        (VALUES, np.resize(np.arange(200) * 999, len(VALUES)), np.arange(len(WIDE) + 1) * 200)
    )
    interrupt(lambda: cknn.NearestNeighbors(metric="cosine").fit(rows))


def interrupt_each_call_in_turn():
    """Python looks for signals as a function starts, and as one written in C returns."""
    signal.alarm(60)  # This ends the process if it hangs.
    model = cknn.NearestNeighbors(n_jobs=2).fit(NARROW[:5000]).build_index()
    expected = model.kneighbors(NARROW[:20_000])
    for n_passing in itertools.count():
        calls = itertools.count()

        def watch(frame, event, argument, calls=calls, n_passing=n_passing):
            if event in ("call", "c_return") and next(calls) == n_passing:
                raise KeyboardInterrupt

        with suppress(KeyboardInterrupt):
            sys.setprofile(watch)
            model.kneighbors(NARROW[:20_000])
            sys.setprofile(None)
            break
    assert n_passing > 50
    np.testing.assert_equal(model.kneighbors(NARROW[:20_000]), expected)


def test_wherever_it_lands_no_lock_stays_held(in_fresh_process):
    in_fresh_process(interrupt_each_call_in_turn)
