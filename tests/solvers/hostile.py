"""Awkward problems drawn from a seed, and an audit of each fit's certificate.

python -m tests.solvers.hostile FIRST STOP    # the long run, which prints a tally and any seed at fault
python -m tests.solvers.hostile FIRST STOP outcomes    # the same for Cox, Gamma and the other losses
python -m tests.solvers.hostile FIRST STOP owl    # either, under SLOPE and GrOWL
python -m tests.solvers.hostile FIRST STOP genotypes    # any of those, from PLINK files

Once a fault is fixed, `keep("tests/solvers/once_at_fault/NAME.npz", *draw(seed))` makes its problem a test.
"""

import collections
import functools
import json
import sys
import tempfile
import time
import warnings
from pathlib import Path
from unittest import mock

import cvxpy as cp
import numpy as np
from scipy import special

import soslasso as sl
from soslasso.penalties import L1, L1L2, MCP, OWL, SCAD, SOS, Group, Lq
from soslasso.sets import Sets
from tests.cohorts import filled, write_bed
from tests.outcomes import OUTCOMES, OutcomeCase, outcome
from tests.reference import LOSSES, STORAGES, Case, correlated, response
from tests.solvers.optimality import Judge, Point, bound_near
from tests.solvers.tangents import TangentJudge

KINDS = ("l1", "l1", "l1l2", "ridge", "group", "sos", "sos", "mcp", "scad", "lq")


def _matrix(rng, n, scales):
    p = int(rng.choice([1, 2, 5, 12, 40, 90]))
    X = correlated(rng, n, p, rng.choice([0, 0.5, 0.9, 0.999]))
    X = np.round(X) if rng.random() < 0.15 else X
    X = X * (rng.random(X.shape) < 0.3) if rng.random() < 0.25 else X
    for _ in range(rng.integers(4)):
        a, b, c = rng.integers(p, size=3)
        X[:, a] = [X[:, b], X[:, b] - X[:, c], 0, 3, X[:, a] + 1000][rng.integers(5)]
    return X, X * {
        0: 1,
        1: 10.0 ** rng.uniform(-8, 8),
        2: 10.0 ** rng.uniform(-2, 2, p),
        3: 10.0 ** rng.uniform(-8, 8, p),
    }[scales]


def _penalty(rng, kind, size):
    weights = None
    if rng.random() < 0.3:
        weights = rng.choice([0, 0.01, 1, 30], size, p=[min(0.1, 2 / size), 0.1, 0.8 - min(0.1, 2 / size), 0.1])
    if kind not in ("group", "sos"):
        ratio = rng.choice([0.01, 0.5, 0.999999])
        return {
            "l1": L1(weights), "l1l2": L1L2(ratio, weights), "ridge": L1L2(0, weights),
            "mcp": MCP(rng.choice([1.1, 3, 50]), weights), "scad": SCAD(rng.choice([2.1, 3.7]), weights),
            "lq": Lq(rng.choice([0.1, 0.5, 0.9]), weights),
        }[kind]  # fmt: skip
    if kind == "group":
        return Group(Sets.from_labels(rng.integers(size // 3 + 1, size=size)), weights)
    lists = [rng.choice(size, rng.integers(1, min(size, 12) + 1), replace=False) for _ in range(size // 3 + 1)]
    lists += [lists[0], lists[0][::2], np.arange(size)][: rng.integers(4)]  # identical, nested, everything
    sets = Sets.from_lists(lists, n_features=size)
    set_weights = rng.choice([0.1, 1, 5], len(sets)) if rng.random() < 0.3 else None
    return SOS(sets, rng.choice([0, 0.01, 0.5, 0.9, 0.999, 0.999999, 1]), weights, set_weights)


def draw(seed, losses=LOSSES):
    """A case, how to store it, and the options that choose its alphas."""
    rng = np.random.default_rng(seed)
    loss, kind, storage = rng.choice(losses), rng.choice(KINDS), rng.choice(list(STORAGES))
    least = {"logistic": 2, "multinomial": 3}.get(loss, 1)
    options = {"fit_intercept": rng.random() < 0.8, "standardize": rng.random() < 0.4}
    Xs, ys, scales = [], [], rng.choice(4, p=[0.5, 0.2, 0.15, 0.15])
    y_scale = 10.0 ** rng.choice([0, 0, -8, 8]) if loss == "squared" else 1
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        plain, X = _matrix(rng, max(least, int(rng.choice([1, 3, 10, 30, 80]))), scales)
        Xs.append(X.astype(np.float32).astype(float) if storage == "float32" else X)
        y = response(rng, plain, loss, noise=rng.choice([0, 0.5, 3]))
        ys.append(y * y_scale if loss == "squared" else y * rng.choice([1, 1, 1000]) if loss == "poisson" else y)
    if rng.random() < 0.3:
        weights = [rng.choice([0, 0.001, 1, 5], len(X)) for X in Xs]
        options["sample_weight"] = [np.append(np.ones(least), own[least:]) for own in weights]
    if rng.random() < 0.2:
        shape = (3,) * (loss == "multinomial")
        options["offset"] = [y_scale * rng.normal(size=(len(X), *shape)) for X in Xs]
    if rng.random() < 0.15:
        options["bounds"] = (0, np.inf) if rng.random() < 0.6 or kind not in KINDS[:4] else (-0.3, 0.5)
    size = sum(X.shape[1] for X in Xs) * (3 if loss == "multinomial" else 1)
    depth = rng.choice([0.1, 1e-2, 1e-4, 1e-7], p=[0.2, 0.4, 0.3, 0.1])
    grid = (
        {"fractions": [depth]}
        if rng.random() < 0.3
        else {"n_alphas": int(rng.choice([3, 12])), "alpha_min_ratio": depth}
    )
    return Case(Xs, ys, str(loss), _penalty(rng, kind, size), options), str(storage), grid


def draw_outcome(seed):
    """The same, with one of the other losses. Some have no event, one time for all, or a stratum with no event."""
    case, storage, grid = draw(seed, ["squared"])
    rng = np.random.default_rng([seed, 1])
    name = rng.choice([*OUTCOMES, "cox", "cox"])
    loss, ys = outcome(rng, name, [(y - y.mean()) / (y.std() or 1) * rng.choice([0.5, 3]) for y in case.ys])
    if "offset" in case.options:
        case.options["offset"] = [rng.normal(size=len(y)) for y in ys]
    if name == "cox":
        for y, fault in zip(ys, rng.integers(8, size=len(ys)), strict=True):
            y.event &= fault != 0
            if fault == 1:
                y.time = y.time.max()
            if fault == 2 and "strata" in y.dtype.names:
                y.event &= y.strata != "a"
    elif name in ("gamma", "tweedie"):
        ys = [y * 10.0 ** rng.choice([0, 0, -4, 4]) for y in ys]
    elif name in ("huber", "quantile"):
        unit, size = 10.0 ** rng.choice([0, 0, -8, 8]), "delta" if name == "huber" else "bandwidth"
        ys = [y * unit for y in ys]
        loss.set_params(**{size: getattr(loss, size) * unit})
        case.options["offset"] = [unit * own for own in case.options.get("offset", [0 * y for y in ys])]
    return OutcomeCase(case.Xs, ys, loss, case.penalty, case.options), storage, grid


def _sequence(rng, size):
    shapes = [
        np.ones(size), np.geomspace(1, 1e-6, size), np.sort(rng.choice([0, 1, 1, 2.5], size))[::-1],
        np.eye(size)[0], np.sort(rng.random(size))[::-1], np.linspace(1 + 1e-9, 1, size),
    ]  # fmt: skip
    sequence = shapes[rng.integers(len(shapes))].copy()
    sequence[0] = sequence[0] or 1
    return sequence


def draw_owl(seed, draw=draw):
    """One of those under OWL, with tied, zero or tiny weights for the ranks, and perhaps with several responses."""
    case, storage, grid = draw(seed)
    rng = np.random.default_rng([seed, 2])
    if case.loss == "squared" and rng.random() < 0.6:
        mixing = rng.normal(size=(2, 2)) * rng.choice([1, 1, 1e-3, 0], 2)
        case.ys = [np.column_stack([y, np.column_stack([y, rng.permutation(y)]) @ mixing]) for y in case.ys]
        if "offset" in case.options:
            case.options["offset"] = [np.outer(own, [1, 0, -1]) for own in case.options["offset"]]
    if "bounds" in case.options:
        case.options["bounds"] = (0, np.inf)
    sizes = [X.shape[1] for X in case.Xs]
    weights = _penalty(rng, "l1", sum(sizes) * case.n_outputs).weights
    names = ["bh", "linear", "inf"] + ["exponential"] * (weights is None and sum(sizes) > 1)
    sequence = [_sequence(rng, size) for size in sizes] if rng.random() < 0.5 else str(rng.choice(names))
    case.penalty = OWL(sequence, rng.choice([0.01, 0.9]), rng.choice([0, 0.1, 3, 1000]), weights)
    return case, storage, grid


def audit_as_genotypes(seed, draw=draw):
    """One of those with its columns cut into counts, some calls missing, and perhaps a covariate or packed columns."""
    case, _, grid = draw(seed)
    rng, stored, free = np.random.default_rng([seed, 3]), [], []
    has_covariate = rng.random() < 0.3 and case.penalty.weights is None and not isinstance(case.penalty, OWL)
    with tempfile.TemporaryDirectory() as folder:
        for task, X in enumerate(case.Xs):
            first = int(has_covariate and X.shape[1] > 1)
            scores = (X - X.mean(axis=0))[:, first:] / np.where(np.ptp(X, axis=0), X.std(axis=0), 1)[first:]
            counts = np.digitize(scores, [(-0.5, 0.5), (1.5, 2.5)][rng.integers(2)]).astype(float)
            counts[rng.random(counts.shape) < rng.choice([0, 0.05, 0.6])] = np.nan
            file = write_bed(Path(folder, f"{task}.bed"), counts)
            stored.append(sl.Genotypes(file, covariates=X[:, :1] if first else None, n_jobs=1))
            case.Xs[task] = np.column_stack([X[:, :first], filled(counts, case.row_weights(task))])
            free.append(np.tile(np.arange(X.shape[1]) < first, case.n_outputs))
        with mock.patch("soslasso.data.genotypes.design.PACKED_FROM", rng.choice([1, 10**6])):
            fit = case.fit(stored, warn=False, **grid)
    if has_covariate:
        case.penalty.weights = 1.0 - np.concatenate(free)
    return audit(case, fit)


def keep(file, case, storage, grid):
    """Store a drawn problem, so that it outlives any change to `draw`."""
    arrays = {}

    def plain(value):
        if isinstance(value, Sets):
            return {"lists": [members.tolist() for members in value], "n_features": value.n_features}
        if isinstance(value, sl.losses.Loss):
            return {"loss": type(value).__name__, "parameters": value.get_params()}
        if isinstance(value, np.generic):
            return value.item()
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}

    penalty = [type(case.penalty).__name__, case.penalty.get_params()]
    text = json.dumps([case.Xs, case.ys, case.loss, penalty, case.options, storage, grid], default=plain)
    np.savez_compressed(file, problem=text, **arrays)


def kept(file):
    """What `keep` was given."""

    def rebuilt(value):
        if "lists" in value:
            return Sets.from_lists(**value)
        if "loss" in value:
            return getattr(sl.losses, value["loss"])(**value["parameters"])
        return arrays[value["array"]] if "array" in value else value

    with np.load(file) as arrays:
        Xs, ys, loss, penalty, options, storage, grid = json.loads(str(arrays["problem"]), object_hook=rebuilt)
    kind = Case if isinstance(loss, str) else OutcomeCase
    return kind(Xs, ys, loss, getattr(sl.penalties, penalty[0])(**penalty[1]), options), storage, grid


def rival(case, judge, alpha):
    """The objective at CVXPY's answer, which is at least the optimum however poor that answer is."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            _, w, intercepts = case.solution(alpha)
        except cp.SolverError:
            return np.inf
        w = np.clip(w, *case.options.get("bounds", (-np.inf, np.inf)))
        intercepts = np.zeros(len(case.Xs) * case.n_outputs) if intercepts is None else intercepts
        if isinstance(case.penalty, OWL):
            return judge.objective(Point(alpha, w, intercepts, None))
        return judge.loss(w, intercepts) + case.penalty.value(w * judge.scales, alpha)


def judge_of(case):
    return Judge(case) if isinstance(case.loss, str) else TangentJudge(case)


def saturated_loss(case):
    if not isinstance(case.loss, str):
        return TangentJudge(case).saturated
    if case.loss != "poisson":
        return 0.0
    return sum(case.row_weights(task) @ (y + special.entr(y)) for task, y in enumerate(case.ys))


def audit(case, fit):
    """Assert that what the last fit claims is true, and say what shows it. A claim that nothing shows is a fault."""
    assert np.isfinite(fit.coef.data).all() and np.isfinite(fit.intercept).all()
    judge = judge_of(case)
    point = Point.of(fit, -1)
    alpha, w, intercepts, _ = point
    lower, upper = case.options.get("bounds", (-np.inf, np.inf))
    assert lower - 1e-15 <= w.min() and w.max() <= upper + 1e-15, "a bound is broken"
    claimed, gap = fit.objective[-1] - saturated_loss(case), np.nan_to_num(fit.gap[-1])
    empty_loss = judge.loss(0 * w, 0 * intercepts)
    rounding = 1e-10 * empty_loss + 1e-18
    if not isinstance(case.loss, str):  # whose least value need not be near 0
        rounding += 1e-14 * (abs(saturated_loss(case)) + (case.loss.name == "cox"))
    # Where no minimiser exists, coefficients grow until the margins themselves carry rounding error.
    terms = sum(
        (np.abs(X) @ np.abs(np.atleast_2d(own)).T).max() for X, own in zip(case.Xs, fit.task_coef(), strict=True)
    )
    rounding += 1e-15 * terms * (fit.loss in ("logistic", "multinomial", "cox", "huber", "quantile"))
    assert -gap - rounding <= judge.objective(point) - claimed <= rounding, "the objective is misreported"
    if not fit.converged.all():
        return "convex, marked unconverged" if case.penalty.convex else "nonconvex, marked unconverged"
    if np.isnan(fit.gap[-1]):
        assert judge.best_single_move(point) <= rounding, "it is not stationary"
        return "stationary"
    assert gap <= 1e-6 * claimed + rounding, "the gap is too large"
    theirs = rival(case, judge, alpha)
    assert not claimed - gap > theirs + rounding, "CVXPY does better"
    enough = claimed * (1 - 2e-6) - rounding
    bound = bound_near(case, judge, point, enough)
    assert bound <= min(claimed, theirs) + rounding, "the audit's own bound is wrong"
    if bound >= enough:
        return "certified by an independent dual bound"
    assert theirs <= claimed * (1 + 1e-5) + rounding, "nothing shows it to be optimal"
    return "certified by CVXPY alone"


def fit_and_audit(case, storage, grid):
    return audit(case, case.fit(storage, warn=False, **grid))


def main(first, stop, draw, as_genotypes):
    warnings.simplefilter("error")
    tally, slowest = collections.Counter(), (0.0, first)
    for seed in range(first, stop):
        started = time.process_time()
        try:
            verdict = audit_as_genotypes(seed, draw) if as_genotypes else fit_and_audit(*draw(seed))
        except Exception as error:
            verdict = f"FAULT: {type(error).__name__}: {error}"
        tally[verdict] += 1
        slowest = max(slowest, (time.process_time() - started, seed))
        if "FAULT" in verdict or "unconverged" in verdict:
            print(seed, verdict, flush=True)
    print(*(f"{count:7,}  {verdict}" for verdict, count in tally.most_common()), sep="\n")
    print(f"Slowest, with its audit and any compiling: seed {slowest[1]}, {slowest[0]:.1f} s")


if __name__ == "__main__":
    chosen = draw_outcome if "outcomes" in sys.argv else draw
    chosen = functools.partial(draw_owl, draw=chosen) if "owl" in sys.argv else chosen
    main(*map(int, sys.argv[1:3]), chosen, "genotypes" in sys.argv)
