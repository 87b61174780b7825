import numpy as np
import pytest

from benchmarks.peers import report, runner
from benchmarks.peers.entrants import ENTRANTS
from benchmarks.peers.ledger import Ledger
from benchmarks.peers.problem import Problem
from benchmarks.peers.problems import CASES
from benchmarks.peers.sweep import sweep
from benchmarks.peers.worker import write_coefficients


class ScriptedWorker:
    """Solves a one-column lasso, whose solution is 0.5, and is right from a given tolerance down."""

    def __init__(self, name, seconds, right_from):
        self.entrant, self.about = ENTRANTS[name], {"version": "1"}
        self.seconds, self.right_from, self.tried = seconds, right_from, []

    def run(self, job, tolerance, cap, repeats):
        self.tried.append(tolerance)
        if self.seconds > cap:
            return cap, {}
        w = 0.5 if tolerance <= self.right_from else 0.51
        return self.seconds, {"coef": write_coefficients([[w]], job[0] / "answer")}


@pytest.fixture
def race(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "WORKSPACE", tmp_path)
    column = np.array([1.0, -1.0])
    problem = Problem(column[:, None], column, np.array([0.5]))
    return lambda *workers: runner.Race("one", problem, tmp_path, cap=10, patience=2).run(workers)


def test_we_run_at_our_default_and_a_peer_at_its_loosest_accurate_tolerance(race):
    results = race(ScriptedWorker("soslasso", 1, 1e-3), ScriptedWorker("celer", 3, 1e-5))
    assert {name: result.tolerance for name, result in results.items()} == {"soslasso": 1e-6, "celer": 1e-5}


def test_a_remembered_tolerance_is_checked_again(race):
    race(ScriptedWorker("soslasso", 1, 1), ScriptedWorker("celer", 3, 1e-5))
    worse = ScriptedWorker("celer", 3, 1e-6)
    assert race(worse)["celer"].tolerance == 1e-6
    assert worse.tried == [1e-5, 1e-6]


def test_a_peer_that_beats_our_objective_makes_us_inaccurate(race):
    results = race(ScriptedWorker("soslasso", 1, 0), ScriptedWorker("celer", 3, 1))
    assert results["soslasso"].status == "inaccurate"
    assert report.Row(CASES["lasso-wide"], (2, 1), results).ratio is None


def test_slow_peers_are_capped_by_the_fastest(race):
    results = race(ScriptedWorker("soslasso", 1, 1), ScriptedWorker("celer", 3, 1), ScriptedWorker("skglm", 7, 1))
    assert (results["skglm"].status, results["skglm"].seconds) == ("capped", 6)
    assert report.Row(CASES["lasso-wide"], (2, 1), results).cells()[-1] == "3.0x"


@pytest.mark.parametrize(("ours", "expected"), [(1, ">10.0x"), (8, ">1.25x")])
def test_a_capped_peer_gives_a_bound(race, ours, expected):
    results = race(ScriptedWorker("soslasso", ours, 1), ScriptedWorker("celer", 50, 1))
    rows = [report.Row(CASES["lasso-wide"], (2, 1), results)]
    assert expected in report.page(rows, [])
    assert report.geometric_mean(rows).is_bound


def test_a_later_run_replaces_only_its_own_entrants(race, tmp_path):
    case, file = CASES["lasso-wide"], tmp_path / "ledger.json"
    Ledger(file).enter(report.Row(case, (2, 1), race(ScriptedWorker("soslasso", 1, 1), ScriptedWorker("celer", 3, 1))))
    Ledger(file).enter(report.Row(case, (2, 1), race(ScriptedWorker("soslasso", 2, 1))))
    assert [row.ratio.value for row in Ledger(file).rows(CASES)] == [1.5]


def test_a_seed_always_draws_the_same_sweep():
    assert len(sweep(3)) == 200
    assert list(sweep(3)) == list(sweep(3)) != list(sweep(4))
