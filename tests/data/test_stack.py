"""Copies of columns are released without changing any result."""

import weakref

import numpy as np
import pytest
from scipy import sparse

import soslasso as sl
from soslasso.data import stack as stacks
from soslasso.data.dense import DenseStorage


@pytest.fixture
def frugal(monkeypatch):
    return lambda: [monkeypatch.setattr(stacks, name, 64) for name in ("_LEAST_RELEASED", "_RESERVE")]


def test_idle_copies_are_freed_once_nobody_reads_them(frugal):
    frugal()
    X = np.random.default_rng(0).normal(size=(40, 100))
    design = DenseStorage(X).design(np.full(40, 1 / 40), centre=False, standardize=False, name="X")
    stack, few = stacks.Stack([design], 1, False, None), np.array([3, 50])
    earlier = stack.columns(np.arange(100))
    memory = weakref.ref(earlier.values.base)

    stack.release_all_but(few)
    later = stack.columns(few)
    assert np.array_equal(earlier.values[earlier.start[7] :][:40], X[:, 7])
    assert np.array_equal(later.values[later.start[1] :][:40], X[:, 50])
    del earlier
    assert memory() is None
    assert len(later.values) < X.size / 10


@pytest.mark.parametrize("stored", [np.asarray, sparse.csc_array])
def test_releasing_changes_no_digit(frugal, stored):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 30_000))
    y = X[:, :5].sum(axis=1) + rng.normal(size=60)
    kept = sl.path(stored(X), y, n_alphas=20)
    frugal()
    assert np.array_equal(sl.path(stored(X), y, n_alphas=20).coef.toarray(), kept.coef.toarray())
