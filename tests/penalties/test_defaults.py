"""Penalties by name, and the defaults that depend on the loss."""

import numpy as np
import pytest
from sklearn.base import clone

import soslasso as sl
from soslasso.penalties import L1, L1L2, MCP, SCAD, Lq
from tests.solvers.test_answers import data, dense

GRID = {"n_alphas": 4, "alpha_min_ratio": 0.3}


@pytest.mark.parametrize(("kind", "usual"), [(MCP, 3), (SCAD, 3.7)])
@pytest.mark.parametrize(("loss", "factor"), [("squared", 1), ("poisson", 1), ("logistic", 4), ("multinomial", 4)])
def test_the_default_gamma_suits_the_loss_and_a_given_one_stands(kind, usual, loss, factor):
    (X, y), default = data(60, 8, loss=loss, noise=2), kind()
    fit, given = (sl.path(X, y, penalty, loss, **GRID) for penalty in (default, kind(usual)))
    assert fit.penalty.gamma == factor * usual and given.penalty.gamma == usual and default.gamma is None
    np.testing.assert_array_equal(dense(fit), dense(sl.path(X, y, kind(factor * usual), loss, **GRID)))
    assert np.array_equal(dense(fit), dense(given)) == (factor == 1)


def test_a_default_gamma_survives_cloning_and_saving(tmp_path):
    X, y = data(60, 8, loss="logistic", noise=2)
    sl.save(clone(sl.SparseClassifier(MCP(), 0.1)), tmp_path / "model")
    model = sl.load(tmp_path / "model")
    assert repr(model.penalty) == "MCP()"
    np.testing.assert_array_equal(model.fit(X, y).coef_, sl.SparseClassifier(MCP(12), 0.1).fit(X, y).coef_)


@pytest.mark.parametrize(
    ("name", "penalty"),
    [("l1", L1()), ("elastic-net", L1L2()), ("ridge", L1L2(0)), ("mcp", MCP()), ("scad", SCAD()), ("lq", Lq())],
)
def test_a_name_is_the_penalty_at_its_defaults(name, penalty):
    X, y = data(30, 8)
    np.testing.assert_array_equal(dense(sl.path(X, y, name, **GRID)), dense(sl.path(X, y, penalty, **GRID)))
