"""The losses beyond `reference.LOSSES`, written out again in NumPy and for CVXPY."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from scipy import special

import soslasso as sl
from soslasso.losses import Cox, Gamma, Huber, NegativeBinomial, Quantile, Tweedie
from tests.reference import Case, random_case

OUTCOMES = ("gamma", "tweedie", "negative-binomial", "huber", "quantile", "cox")


def row_terms(loss, y, m):
    """Each row's loss above its least value, that value, minus its slope, and its curvature."""
    if loss.name == "gamma":
        ratio = y * np.exp(-m)
        return ratio - 1 + m - np.log(y), 1 + np.log(y), ratio - 1, ratio
    if loss.name == "tweedie":
        a, b = loss.power - 1, 2 - loss.power
        falling, rising, least = y * np.exp(-a * m * (y > 0)), np.exp(b * m), y**b / (a * b)
        return rising / b + falling / a - least, least, falling - rising, a * falling + b * rising
    if loss.name == "negative-binomial":
        trials, odds = y + loss.theta, m - np.log(loss.theta)
        above = -y * special.log_expit(odds) - loss.theta * special.log_expit(-odds)
        above += special.xlogy(y, y / trials) - loss.theta * np.log1p(y / loss.theta)
        least = special.xlogy(trials, trials) - special.xlogy(y, y)
        pull = y * special.expit(-odds) - loss.theta * special.expit(odds)
        return above, least, pull, trials * special.expit(odds) * special.expit(-odds)
    if loss.name == "huber":
        return special.huber(loss.delta, y - m), 0 * y, np.clip(y - m, -loss.delta, loss.delta), abs(y - m) < loss.delta
    q, h = loss.q, loss.bandwidth
    below, least = special.expit((m - y) / h), h * (special.entr(q) + special.entr(1 - q)) + 0 * y
    return q * (y - m) + h * np.logaddexp(0, (m - y) / h) - least, least, q - below, below * (1 - below) / h


def risk_sets(y, weight, ties):
    """For each term of the partial likelihood: its weight, each row's weight in its sum, and its least sum."""
    names = y.dtype.names
    start = y["start"] if "start" in names else np.full(len(y), -1.0)
    strata = y["strata"] if "strata" in names else np.zeros(len(y))
    ended = y["event"] & (weight > 0)
    for stratum, time in sorted(set(zip(strata[ended].tolist(), y["time"][ended].tolist(), strict=True))):
        at_risk = (strata == stratum) & (start < time) & (time <= y["time"])
        own = at_risk & ended & (y["time"] == time)
        for term in range(own.sum()):
            shares = weight * np.count_nonzero(weight) * (at_risk - own * term / own.sum() * (ties == "efron"))
            yield weight[own].mean(), shares, shares[own].sum()


def terms(loss, y, m, weight):
    """A task's loss above its least value, that value, minus its gradient, and its Hessian. The weights sum to 1."""
    if loss.name != "cox":
        y, m = np.where(weight > 0, y, 1), np.where(weight > 0, m, 0)
        above, least, pull, curvature = row_terms(loss, y, m)
        return weight @ above, weight @ least, weight * pull, np.diag(weight * curvature)
    observed = weight * y["event"]
    value, least, expected, hessian = -observed @ m, 0.0, np.zeros(len(m)), np.zeros((len(m), len(m)))
    for count, shares, smallest in risk_sets(y, weight, loss.ties):
        chances = np.zeros(len(m))
        logs = m[shares > 0] + np.log(shares[shares > 0])
        chances[shares > 0] = special.softmax(logs)
        value += count * np.logaddexp.reduce(logs)
        least += count * np.log(smallest)
        expected += count * chances
        hessian += count * (np.diag(chances) - np.outer(chances, chances))
    return value - least, least, observed - expected, hessian


def convex_form(loss, y, m, weight):
    """The loss as the manual states it."""
    if loss.name == "cox":
        sums = [
            count * cp.log_sum_exp(m[np.flatnonzero(shares)] + np.log(shares[shares > 0]))
            for count, shares, _ in risk_sets(y, weight, loss.ties)
        ]
        return sum(sums) - (weight * y["event"]) @ m
    if loss.name == "gamma":
        return weight @ (cp.exp(np.log(y) - m) + m)
    if loss.name == "tweedie":
        p = loss.power
        return weight @ (cp.exp((2 - p) * m) / (2 - p) + cp.multiply(y / (p - 1), cp.exp((1 - p) * m)))
    if loss.name == "negative-binomial":
        log_theta = np.log(loss.theta)
        return weight @ (cp.multiply(y + loss.theta, cp.logistic(m - log_theta) + log_theta) - cp.multiply(y, m))
    if loss.name == "huber":
        return weight @ cp.huber(y - m, loss.delta) / 2
    return weight @ (loss.q * (y - m) + loss.bandwidth * cp.logistic((m - y) / loss.bandwidth))


@dataclass
class OutcomeCase(Case):
    """`loss` is an object, with all its parameters given."""

    @property
    def has_intercept(self):
        return self.loss.has_intercept and self.options.get("fit_intercept", True)

    def margins(self, w, b):
        ends = np.cumsum([0] + [X.shape[1] for X in self.Xs])
        offsets = self.options.get("offset", [0] * len(self.Xs))
        return [X @ w[ends[task] : ends[task + 1]] + b[task, 0] + offsets[task] for task, X in enumerate(self.Xs)]

    def _loss(self, w, b):
        b = b if self.has_intercept else np.zeros(b.shape)
        tasks = enumerate(zip(self.ys, self.margins(w, b), strict=True))
        return sum(convex_form(self.loss, y, m, self.row_weights(task)) for task, (y, m) in tasks)


def survival(rng, signal):
    """Times with or without ties, late entry and strata."""
    n = len(signal)
    time = rng.exponential(np.exp(-signal))
    time = np.ceil(time * rng.choice([2, 10])) - 1 if rng.random() < 0.6 else time
    start = np.floor(time * rng.random(n) * 8) / 8 * (rng.random(n) < 0.7) if rng.random() < 0.5 else None
    strata = rng.choice(["a", "b", "c"], n) if rng.random() < 0.5 else None
    return sl.Survival(time + (start is not None) / 8, rng.random(n) < 0.7, start, strata)


def outcome(rng, name, signals):
    """A loss, and a y for each of these linear predictors."""
    if name == "cox":
        return Cox(rng.choice(["efron", "breslow"])), [survival(rng, m) for m in signals]
    if name == "gamma":
        return Gamma(), [rng.gamma(2, np.exp(m)) for m in signals]
    if name == "tweedie":
        return Tweedie(rng.choice([1.05, 1.5, 1.9])), [rng.gamma(rng.poisson(np.exp(m / 2)), 2) for m in signals]
    if name == "negative-binomial":
        return NegativeBinomial(rng.choice([0.1, 2, 100])), [rng.poisson(rng.gamma(2, np.exp(m))) for m in signals]
    ys = [m + 0.5 * rng.standard_t(2, len(m)) for m in signals]
    if name == "huber":
        return Huber(rng.choice([0.05, 0.5, 5])), ys
    return Quantile(rng.choice([0.05, 0.5, 0.8]), rng.choice([0.02, 0.3])), ys


def outcome_case(seed, name, kind, n_tasks=1, weighted=False, **options):
    case = random_case(seed, "squared", kind, n_tasks, weighted, **options)
    loss, ys = outcome(np.random.default_rng(seed), name, [y - 2 for y in case.ys])
    return OutcomeCase(case.Xs, ys, loss, case.penalty, case.options)
