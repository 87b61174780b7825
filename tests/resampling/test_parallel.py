import threading

import joblib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from soslasso.tuning import parallel_map


def blas_threads(_=None):
    return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


@pytest.mark.parametrize("n_jobs", [None, 1, 2])
def test_blas_has_one_thread_inside_and_gets_its_own_back(n_jobs):
    with threadpool_limits(2):
        before = blas_threads()
        nested = parallel_map(lambda _: parallel_map(blas_threads, range(2), n_jobs), range(3), n_jobs)
        assert nested == [[1, 1]] * 3
        assert blas_threads() == before


def test_pieces_run_together_and_come_back_in_order():
    second_is_done = threading.Event()

    def work(item):
        return second_is_done.wait(30) if item == 0 else second_is_done.set()

    assert parallel_map(work, [0, 1], 2) == [True, None]


def test_processes():
    assert parallel_map(abs, [-1, -2, 3], 2, processes=True) == [1, 2, 3]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_error_reaches_the_caller_and_lifts_the_limit(n_jobs):
    with threadpool_limits(2):
        before = blas_threads()
        with pytest.raises(ZeroDivisionError):
            parallel_map(lambda item: 1 / item, [0, 1], n_jobs)
        assert blas_threads() == before


def test_the_number_of_threads_can_come_from_joblibs_settings():
    both = threading.Barrier(2, timeout=30)
    with joblib.parallel_config("threading", n_jobs=2):
        assert sorted(parallel_map(lambda _: both.wait(), range(2))) == [0, 1]


@pytest.mark.parametrize("kind", [ValueError, SystemExit, KeyboardInterrupt])
def test_an_error_does_not_wait_for_earlier_work(kind):
    released, waits = threading.Event(), []

    def work(item):
        if item:
            raise kind
        waits.append(released.wait(30))

    with pytest.raises(kind):
        parallel_map(work, [0, 1], 2)
    assert not waits
    released.set()
