"""A model among other threads and processes, and how many threads it takes."""

import _thread
import math
import multiprocessing
import os
import pickle
import signal
import sys
import sysconfig
import threading
import time
import traceback
import warnings
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cknn
from cknn import _cpus as cpus
from cknn import _threads as threads
from cknn._core import USABLE_ISAS
from cknn._cpus import thread_count

rng = np.random.default_rng(1)
X, QUERIES = rng.normal(size=(2, 6000, 12))
Y = rng.integers(0, 5, len(X))


def fitted(**params):
    return cknn.KNeighborsClassifier(n_jobs=2, **params).fit(X, Y)


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("is_loaded", [False, True], ids=["indexed", "indexed on first use"])
def test_one_model_serves_many_threads(algorithm, is_loaded):
    model = fitted(algorithm=algorithm)
    expected = model.predict_proba(QUERIES[:1500])
    model = pickle.loads(pickle.dumps(model)) if is_loaded else model
    start = threading.Barrier(8)

    def serve(thread):
        start.wait()
        for size in (1000, 1, 70, 400):
            part = slice(thread * 60, thread * 60 + size)
            assert np.array_equal(model.predict_proba(QUERIES[part]), expected[part])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(serve, range(8)))


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_the_gil_stays_off(python):
    script = "import sys, cknn, cknn.spatial; print(sys._is_gil_enabled())"
    for isa in USABLE_ISAS:
        assert python("-c", script, CKNN_ISA=isa) == "False\n"


def test_each_span_is_claimed_once():
    claimed = []
    spans = [(first, first + 1) for first in range(200_000)]
    threads.run_spans(lambda *span_and_check: claimed.append(span_and_check[:2]), spans, 4)
    assert sorted(claimed) == spans


def predict_on_threads(model):
    labels = model.predict(QUERIES)
    assert any(thread.name == "cknn" for thread in threading.enumerate())
    return labels


def share_with_children(method):
    """The children start while another thread is in the middle of a search."""
    model, finished = fitted(), threading.Event()
    expected = predict_on_threads(model)

    def keep_searching():
        while not finished.is_set():
            model.predict(QUERIES)

    threading.Thread(target=keep_searching, daemon=True).start()
    if method == "os.fork":
        if not (child := os.fork()):
            os._exit(not np.array_equal(predict_on_threads(model), expected))
        assert os.waitpid(child, 0)[1] == 0
    elif method == "joblib":
        from joblib import Parallel, delayed

        results = Parallel(2)(delayed(model.predict)(part) for part in np.split(QUERIES, 2))
        assert np.array_equal(np.concatenate(results), expected)
    else:
        with multiprocessing.get_context(method).Pool(1) as pool:
            finished.set()
            assert np.array_equal(pool.apply(predict_on_threads, [model]), expected)
    finished.set()


@pytest.mark.parametrize("method", ["os.fork", "fork", "spawn", "joblib"])
def test_other_processes_after_a_threaded_call(method, in_fresh_process):
    if method == "joblib":
        pytest.importorskip("joblib")
    if "fork" in method and not hasattr(os, "fork"):
        pytest.skip("no fork here")
    in_fresh_process(share_with_children, method)


def search_after_the_main_thread_ends():
    def search():
        threading.main_thread().join()
        print(np.array_equal(fitted().predict(QUERIES), expected))

    expected = cknn.knn(QUERIES, X, Y, 5, n_jobs=1)
    threading.Thread(target=search).start()


def test_a_thread_may_outlive_the_main_one(in_fresh_process):
    assert in_fresh_process(search_after_the_main_thread_ends) == "True\n"


def test_a_search_goes_on_when_no_thread_can_start(monkeypatch):
    def refuse(function, arguments):
        raise RuntimeError("can't start new thread")

    expected = fitted().predict(QUERIES)
    monkeypatch.setattr(threads, "helpers", threads.Helpers())
    monkeypatch.setattr(_thread, "start_new_thread", refuse)
    assert np.array_equal(fitted().predict(QUERIES), expected)
    assert threads.helpers.loops.empty()


def test_a_thread_that_dies_as_it_starts_is_replaced(monkeypatch):
    monkeypatch.setattr(threads, "helpers", threads.Helpers())
    spans, both = [(0, 1), (1, 2)], threading.Barrier(2)
    with monkeypatch.context() as patch:
        patch.setattr(_thread, "start_new_thread", lambda function, arguments: None)
        threads.run_spans(lambda *_: None, spans, 2)
    threads.run_spans(lambda *_: both.wait(60), spans, 2)
    threads.helpers.stop_if_idle()


def test_ctrl_c_ends_a_wait_that_no_signal_can_wake():
    """Like Ctrl-C on Windows, `interrupt_main` only leaves a note for the main thread."""
    main, both, abandoned = threading.get_ident(), threading.Barrier(2), []

    def work(first, last, check):
        both.wait(60)
        if threading.get_ident() == main:
            return
        while "wait_for_helpers" not in (
            call.name for call in traceback.extract_stack(sys._current_frames()[main])
        ):
            time.sleep(0.001)
        _thread.interrupt_main()
        try:
            for _ in range(1000):
                time.sleep(0.01)
                check()
        except threads.AbandonedError:
            abandoned.append(first)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
    try:
        with pytest.raises(KeyboardInterrupt):
            threads.run_spans(work, [(0, 1), (1, 2)], 2)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert abandoned


@pytest.mark.parametrize(
    ("groups", "files", "quota"),
    [
        (None, {}, math.inf),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/pod/job", {"pod/cpu.max": "2000 1000", "pod/job/cpu.max": "8000 1000"}, 2),
        ("0::/my job", {"my job/cpu.max": "3000 1000"}, 3),
        ("0::/job", {"other/cpu.max": "1000 1000"}, math.inf),
        ("4:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "9"}, math.inf),
        ("4:cpu:/host/path", {"cpu/cpu.cfs_quota_us": "500", "cpu/cpu.cfs_period_us": "1000"}, 0.5),
        (
            "5:memory:/other\n4:cpu:/",
            {"cpu/other/cpu.cfs_quota_us": "500", "cpu/other/cpu.cfs_period_us": "1000"},
            math.inf,
        ),
    ],
)
def test_container_quota(tmp_path, groups, files, quota):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups} if groups else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpus.container_quota(str(tmp_path)) == quota


@pytest.mark.parametrize(
    ("text", "limit"), [("3", 3), (" 4,2", 4), ("", math.inf), ("0", math.inf), ("all", math.inf)]
)
def test_openmp_limit(monkeypatch, text, limit):
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    assert cpus.openmp_limit() == limit


@pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity")
def test_default_thread_count(python):
    script = """
import os
from cknn._cpus import thread_count

before = thread_count(None)
os.environ["OMP_NUM_THREADS"] = "1"
after = thread_count(None)
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
print(before, after, thread_count(None), thread_count(3))
"""
    usable = math.ceil(min(len(os.sched_getaffinity(0)), cpus.container_quota()))
    assert python("-c", script) == f"{usable} {usable} 1 3\n"
    assert python("-c", script, OMP_NUM_THREADS="1") == "1 1 1 3\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity")
def test_negative_counts_leave_cores_free(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16))
    monkeypatch.setattr(cpus, "LIMIT", 6)
    monkeypatch.setattr(cpus._threadpoolctl, "limit", 16)
    assert [thread_count(n_jobs) for n_jobs in (None, -1, -2, -99, 8)] == [6, 6, 5, 1, 8]


@pytest.mark.parametrize(
    ("imports", "limit", "variables"),
    [
        ("cknn, joblib", "joblib.parallel_config(n_jobs=1)", {}),
        ("cknn, threadpoolctl", "threadpoolctl.threadpool_limits(1)", {}),
        ("threadpoolctl, cknn", "threadpoolctl.threadpool_limits(1)", {}),
        ("cknn, contextlib", "contextlib.nullcontext()", {"PYTHON_CPU_COUNT": "1"}),
    ],
)
def test_the_usual_limits_on_threads(python, imports, limit, variables):
    script = f"""
import {imports}, numpy
X = numpy.random.default_rng(0).random((20_000, 3))
with {limit}:
    model = cknn.NearestNeighbors().fit(X)
    model.kneighbors()
helpers = cknn._threads.helpers  # `threading` would miss one that has been started but has not run
print(1 + len(helpers.threads))
model.kneighbors()
print(len(helpers.threads) > 0)
"""
    has_more_after = not variables and thread_count(None) > 1
    assert python("-c", script, **variables) == f"1\n{has_more_after}\n"


@pytest.mark.parametrize("hint", [{}, {"prefer": "threads"}, {"require": "sharedmem"}])
@pytest.mark.parametrize(("setting", "count"), [({}, 6), ({"n_jobs": 2}, 2), ({"n_jobs": -2}, 5)])
def test_joblib_s_choice_of_backend_does_not_matter(monkeypatch, hint, setting, count):
    monkeypatch.setattr(cpus, "usable_cores", lambda: 6)
    with pytest.importorskip("joblib").parallel_config(**hint, **setting):
        assert thread_count(None) == count


@pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity")
@pytest.mark.parametrize("user_api", ["blas", None])
def test_a_block_of_threadpoolctl_leaves_no_limit_behind(monkeypatch, user_api):
    threadpoolctl = pytest.importorskip("threadpoolctl")
    monkeypatch.setattr(cpus._threadpoolctl, "limit", 16)
    monkeypatch.setattr(cpus, "LIMIT", 16)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(2))
    with threadpoolctl.threadpool_limits(1, user_api):
        assert thread_count(None) == (2 if user_api else 1)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    assert thread_count(None) == 8


def test_other_imports_are_left_alone(python, tmp_path):
    with zipfile.ZipFile(tmp_path / "both.zip", "w") as archive:
        archive.write(pytest.importorskip("threadpoolctl").__file__, "threadpoolctl.py")
        archive.writestr("plugin.py", "def register(): pass")
    script = f"""
import sys
sys.path.insert(0, {str(tmp_path / "both.zip")!r})
finders = list(sys.meta_path)
import cknn, threadpoolctl, plugin
with threadpoolctl.threadpool_limits(1):
    print(sys.meta_path == finders, cknn._cpus.thread_count(None))
"""
    assert python("-c", script) == "True 1\n"


def test_threadpoolctl_is_optional(python):
    script = "import sys; sys.modules['threadpoolctl'] = None; import cknn; print('done')"
    assert python("-c", script) == "done\n"


def fork_after_a_search():
    model = fitted()
    expected = predict_on_threads(model)
    with warnings.catch_warnings(record=True) as caught:  # `fork` swallows a warning that raises
        warnings.simplefilter("always")
        if not (child := os.fork()):
            os._exit(0)
    assert not caught
    print(len(os.listdir("/proc/self/task")))  # what Python 3.12 counts before it warns
    os.waitpid(child, 0)
    assert np.array_equal(predict_on_threads(model), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_idle_threads_end_before_a_fork(in_fresh_process):
    assert in_fresh_process(fork_after_a_search, OPENBLAS_NUM_THREADS="1") == "1\n"
