"""A fit keeps `n_jobs` cores busy and no more: that many threads work, each with one BLAS thread."""

import threading

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

import soslasso as sl
from soslasso.solvers.fitter import Fitter

MODELS = {
    "LassoCV": lambda n_jobs: sl.LassoCV(n_jobs=n_jobs),
    "SparseRegressorCV": lambda n_jobs: sl.SparseRegressorCV(n_alphas=10, n_jobs=n_jobs),
    "StabilitySelection": lambda n_jobs: sl.StabilitySelection(n_pairs=10, random_state=0, n_jobs=n_jobs),
}


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("name", MODELS)
def test_threads_do_not_multiply(name, n_jobs, monkeypatch):
    random = np.random.default_rng(0)
    X = random.standard_normal((60, 80))
    y = X[:, :3].sum(axis=1) + random.standard_normal(60)
    model = MODELS[name](n_jobs)
    blas = ThreadpoolController().select(user_api="blas")
    if not blas.info():
        pytest.skip("this BLAS does not report its threads")
    solve, blas_threads, workers = Fitter.solve, set(), set()

    def watched(*arguments, **options):
        blas_threads.update(library["num_threads"] for library in blas.info())
        workers.add(threading.current_thread())
        assert sum(worker.is_alive() for worker in workers - {threading.main_thread()}) <= (n_jobs if n_jobs > 1 else 0)
        return solve(*arguments, **options)

    monkeypatch.setattr(Fitter, "solve", watched)
    with blas.limit(limits=2):
        before = [library["num_threads"] for library in blas.info()]  # SCS brings a BLAS that stays at 1
        assert 2 in before
        model.fit(X, y)
        assert [library["num_threads"] for library in blas.info()] == before
    assert blas_threads == {1}
