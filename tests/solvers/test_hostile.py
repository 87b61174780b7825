import dataclasses
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from soslasso.penalties import L1, MCP, SCAD, Lq
from tests.outcomes import OUTCOMES, outcome_case
from tests.reference import CONVEX, LOSSES, random_case
from tests.solvers import hostile
from tests.solvers.optimality import Judge, Point, assert_path_is_optimal

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
# Each of these once gave NaN, diverged, jammed at a kink or lost its certificate to rounding.
ONCE_AT_FAULT = sorted(Path(__file__).with_name("once_at_fault").iterdir())


@pytest.mark.parametrize("seed", range(100_000, 100_150))
def test_hostile_problems_are_certified(seed):
    assert "unconverged" not in hostile.fit_and_audit(*hostile.draw(seed))


@pytest.mark.parametrize("seed", range(100_000, 100_060))
def test_hostile_problems_with_other_outcomes_are_certified(seed):
    assert "unconverged" not in hostile.fit_and_audit(*hostile.draw_outcome(seed))


@pytest.mark.parametrize("seed", range(100_000, 100_016))
def test_hostile_problems_under_owl_are_certified(seed):
    problem = hostile.draw_owl(seed, hostile.draw if seed % 4 else hostile.draw_outcome)
    assert "unconverged" not in hostile.fit_and_audit(*problem)


@pytest.mark.parametrize("seed", range(100_000, 100_012))
def test_hostile_genotypes_are_certified(seed):
    assert "unconverged" not in hostile.audit_as_genotypes(seed, hostile.draw if seed % 3 else hostile.draw_outcome)


@pytest.mark.parametrize("name", OUTCOMES)
def test_the_audit_catches_a_wrong_answer_with_other_outcomes(name, monkeypatch):
    monkeypatch.setattr(hostile, "rival", lambda *_: np.inf)
    case = outcome_case(0, name, "sos", n_tasks=2, weighted=True)
    fit = case.fit(fractions=[0.2])
    assert hostile.audit(case, fit) == "certified by an independent dual bound"
    with pytest.raises(AssertionError, match="nothing shows it to be optimal"):
        hostile.audit(case, planted(case, fit, 1.05))
    case.penalty = MCP(8)
    with pytest.raises(AssertionError, match="not stationary"):
        hostile.audit(case, planted(case, case.fit(fractions=[0.5]), 1.05))


@pytest.mark.parametrize("file", ONCE_AT_FAULT, ids=lambda file: file.stem)
def test_problems_that_were_once_at_fault_are_certified(file):
    assert "unconverged" not in hostile.fit_and_audit(*hostile.kept(file))


def planted(case, fit, factor):
    """A fit with its largest coefficient multiplied, which reports its objective truly but claims to be optimal."""
    coef = fit.coef.toarray()
    coef[0, np.abs(coef[0]).argmax()] *= factor
    wrong = dataclasses.replace(fit, coef=sparse.csr_array(coef))
    value = hostile.judge_of(case).objective(Point.of(wrong, 0)) + hostile.saturated_loss(case)
    return dataclasses.replace(wrong, objective=np.array([value]))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("kind", CONVEX)
def test_the_audit_catches_a_wrong_answer_though_cvxpy_fails(loss, kind, monkeypatch):
    monkeypatch.setattr(hostile, "rival", lambda *_: np.inf)
    case = random_case(0, loss, kind, n_tasks=2, weighted=True)
    fit = case.fit(fractions=[0.1])
    assert hostile.audit(case, fit) == "certified by an independent dual bound"
    for factor in (0, 1.02):
        with pytest.raises(AssertionError, match="nothing shows it to be optimal"):
            hostile.audit(case, planted(case, fit, factor))
        with pytest.raises(AssertionError):
            assert_path_is_optimal(case, planted(case, fit, factor))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("kind", CONVEX)
def test_the_dual_bound_is_below_cvxpys_optimum_wherever_it_is_taken(loss, kind):
    case = random_case(1, loss, kind, weighted=True, standardize=True, bounds=(0, np.inf))
    point = Point.of(case.fit(fractions=[0.2]), 0)
    judge, optimum = Judge(case), case.optimum(point.alpha) - hostile.saturated_loss(case)
    assert judge.lower_bound(point) == pytest.approx(optimum, rel=2e-6)
    for noise in np.geomspace(1e-4, 1, 9):
        w = point.w * np.abs(np.random.default_rng(0).normal(1, noise, len(point.w)))
        assert judge.lower_bound(point._replace(w=w, intercepts=point.intercepts + noise)) <= optimum + 1e-8


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("penalty", [MCP(3), SCAD(3.7), Lq(0.5), L1()], ids=repr)
def test_the_audit_catches_a_fit_that_is_not_stationary(loss, penalty):
    case = random_case(2, loss, "l1")
    case.Xs, case.penalty = [case.Xs[0][:, :3]], penalty
    fit = case.fit(fractions=[0 if penalty.convex else 0.3])
    assert hostile.audit(case, fit) == "stationary"
    with pytest.raises(AssertionError, match="not stationary"):
        hostile.audit(case, planted(case, fit, 1.01))


def test_the_audit_catches_an_empty_model_that_is_only_a_local_minimum():
    case = dataclasses.replace(random_case(2, "squared", "l1"), penalty=Lq(0.5))
    fit = case.fit(fractions=[1.1])
    with pytest.raises(AssertionError, match="not stationary"):
        hostile.audit(case, dataclasses.replace(fit, alphas=fit.alphas / 2))
