"""Work on files larger than memory, and what happens when memory runs out.

RLIMIT_DATA caps a process's private memory. Pages of a file mapped read-only do not count.
"""

import re
import signal
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

import cknn
from cknn._threads import run_spans

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's RLIMIT_DATA")

MB = 1 << 20
# Otherwise glibc keeps freed blocks, and a job could reuse them unseen.
EXACT_MALLOC = {"MALLOC_MMAP_THRESHOLD_": "65536", "OPENBLAS_NUM_THREADS": "1"}


def private_memory():
    return int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10


@contextmanager
def capped(total):
    import resource

    before = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (total, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def room_for(size):
    return capped(private_memory() + size)


def rows_of(n_rows, n_columns, seed=0):
    return np.random.default_rng(seed).random((n_rows, n_columns), dtype=np.float32)


def small_model(n_columns, n_rows=300, **params):
    model = cknn.KNeighborsClassifier(n_jobs=2, **params)
    return model.fit(100 * rows_of(n_rows, n_columns), np.arange(n_rows, dtype=np.int32) % 7)


def job_on(rows, role):
    if role == "queries":
        return small_model(rows.shape[1]).predict(rows)
    model = cknn.NearestNeighbors(copy_X=False, n_jobs=2).fit(rows)
    return np.array(model.kneighbors(100 * rows_of(100, rows.shape[1], seed=2)))


def job_below_the_file_s_size(folder, role):
    rows = np.load(Path(folder, "rows.npy"), mmap_mode="r")
    with capped(rows.nbytes * 3 // 4):
        with pytest.raises(MemoryError):
            np.array(rows)
        np.save(Path(folder, f"{role}.npy"), job_on(rows, role))


def test_a_file_larger_than_memory(tmp_path, in_fresh_process):
    rows = rows_of(320_000, 256, seed=1)
    rows *= 100
    np.save(tmp_path / "rows.npy", rows)
    for role in ("queries", "training"):
        in_fresh_process(job_below_the_file_s_size, str(tmp_path), role, **EXACT_MALLOC)
        assert np.array_equal(np.load(tmp_path / f"{role}.npy"), job_on(rows, role))
    (tmp_path / "rows.npy").unlink()


def stream_each_type(folder):
    """The files are sparse: only their last rows are written, and the rest read as zeros."""
    model, last = small_model(512, n_rows=10), (100 * rows_of(50, 512, seed=3)).astype(np.int8)
    types = ["?", "u1", "i2", "f2", ">f4", "u8", "longdouble"]
    for dtype, order in [*((dtype, "C") for dtype in types), ("f4", "F")]:
        path, shape = Path(folder, "queries"), (60_000, 512)
        np.memmap(path, dtype, "w+", shape=shape, order=order)[-50:] = last
        zero, *expected = model.predict(np.vstack([np.zeros(512), last.astype(dtype)]))
        queries = np.memmap(path, dtype, "r", shape=shape, order=order)
        with room_for(100 * MB):  # as float64, they would take 234 MB
            predicted = model.predict(queries)
        assert predicted.tolist() == [zero] * (len(queries) - 50) + expected, dtype
        path.unlink()


def test_mapped_queries_of_any_type_are_streamed(tmp_path, in_fresh_process):
    in_fresh_process(stream_each_type, str(tmp_path), **EXACT_MALLOC)


def search_in_little_room():
    queries = 100 * rows_of(1_000_000, 2)
    for params, n_queries in [
        ({"algorithm": "kd_tree"}, 1_000_000),
        ({"algorithm": "brute", "weights": "distance"}, 1_000_000),
        ({"n_neighbors": 250, "distance_ties": "all"}, 30_000),
        ({"metric": "canberra"}, 50_000),
    ]:
        model = small_model(2, **params)
        model.predict(queries[:5000])  # starts the threads, whose stacks count too
        for search, bytes_each in [(model.predict, 4), (model.predict_proba, 7 * 8)]:
            with room_for(n_queries * bytes_each + 32 * MB):
                assert len(search(queries[:n_queries])) == n_queries
    model = small_model(2)
    with room_for(len(queries) * (5 * 16 + 8) + 16 * MB):
        assert model.kneighbors(queries)[1].shape == (len(queries), 5)


def test_a_search_adds_its_output_and_a_fixed_amount(in_fresh_process):
    pytest.importorskip("scipy")
    in_fresh_process(search_in_little_room, **EXACT_MALLOC)


def ask_for_too_much():
    calls = []
    queries = np.broadcast_to(np.float32(1), (20_000_000, 2))

    def metric(a, b):
        calls.append(1)
        return 1.0

    classifier = small_model(2, metric=metric)
    regressor = cknn.KNeighborsRegressor(metric=metric).fit(rows_of(9, 2), range(9))
    for search in (
        classifier.kneighbors,
        classifier.kneighbors_graph,
        classifier.predict,
        classifier.predict_proba,
        regressor.predict,
    ):
        with room_for(40 * MB), pytest.raises(MemoryError):
            search(queries)
        assert not calls


def test_outputs_are_allocated_before_the_work(in_fresh_process):
    in_fresh_process(ask_for_too_much, **EXACT_MALLOC)


def squeeze(kind):
    """Raise the cap step by step, so that each larger allocation gets its turn to fail."""
    rows = rows_of(60_000, 3 if kind == "kd_tree" else 12)
    if kind == "sparse":
        from scipy.sparse import csr_matrix

        rows = csr_matrix(rows * (rows > 0.7))
    algorithm = "auto" if kind == "sparse" else kind

    def job(n_jobs):
        model = cknn.NearestNeighbors(algorithm=algorithm, n_jobs=n_jobs).fit(rows)
        return model.kneighbors(rows[:4], 50_000)[1], *model.radius_neighbors(rows[:9], 9)[1]

    expected, room = job(1), MB // 4
    while True:
        try:
            with room_for(room):
                result = job(2)
            break
        except MemoryError:
            room += room // 6
    assert room > 4 * MB
    np.testing.assert_equal(result, expected)


@pytest.mark.parametrize("kind", ["kd_tree", "brute", "sparse"])
def test_a_failed_allocation_is_a_memory_error(kind, in_fresh_process):
    pytest.importorskip("scipy")
    in_fresh_process(squeeze, kind, **EXACT_MALLOC)


def start_a_thread_in_little_room():
    """Raise the cap page by page, past the point where a thread's stack just fits."""
    signal.alarm(60)  # This ends the process if it hangs.
    stack = MB
    threading.stack_size(stack)
    for room in range(stack - 16_384, stack + 131_072, 4096):
        done = []
        with room_for(room), suppress(MemoryError):
            run_spans(lambda first, *_, done=done: done.append(first), [(0, 1), (1, 2)], 2)
            assert sorted(done) == [0, 1]


def test_room_for_a_thread_s_stack_and_little_more(in_fresh_process):
    in_fresh_process(start_a_thread_in_little_room, **EXACT_MALLOC)


def search_with_heavy_queries():
    rng = np.random.default_rng(0)
    rows, queries = rng.normal(size=(200_000, 8)), rng.normal(size=(3000, 8))
    rows[::2], queries[:400] = 3 + 1e-9 * rows[::2].round(-1), 3  # 100,000 neighbours for each
    y = np.arange(len(rows)) % 3000
    for model in [
        cknn.RadiusNeighborsClassifier(0.5, outlier_label=0, n_jobs=2),
        cknn.RadiusNeighborsClassifier(0.5, outlier_label=0, n_jobs=2, algorithm="kd_tree"),
        cknn.KNeighborsClassifier(distance_ties="all", n_jobs=2),
    ]:
        model.fit(rows, y).predict(queries[1000:])  # starts the threads
        with room_for(100 * MB):
            assert not model.predict(queries)[:400].any()


def test_a_few_queries_with_very_many_neighbours(in_fresh_process):
    in_fresh_process(search_with_heavy_queries, **EXACT_MALLOC)


def list_a_large_radius():
    rows = rows_of(5000, 2)
    model = cknn.NearestNeighbors(radius=0.4, n_jobs=2).fit(rows)
    size = sum(part.nbytes for part in model.radius_neighbors(rows, return_distance=False))
    assert size > 60 * MB
    with room_for(size * 3 // 2):
        model.radius_neighbors(rows, return_distance=False)


def test_row_numbers_need_little_beyond_themselves(in_fresh_process):
    in_fresh_process(list_a_large_radius, **EXACT_MALLOC)
