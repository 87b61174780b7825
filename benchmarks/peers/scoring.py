"""The objectives, evaluated from an entrant's coefficients with none of soslasso's code."""

import itertools
from typing import Any

import numpy as np
from scipy import optimize, sparse, special

from .problem import Problem

ACCURACY = 1e-6  # above the best known objective, as a share of the null objective, at every alpha
NONCONVEX_ACCURACY = 1e-2  # on average, since minima are local
# Basis pursuit pays this for each unit of root mean square residual beyond its bound. It exceeds the
# constraint's multiplier on these problems, so the solution is still the minimum.
INFEASIBILITY_PRICE = 100
_RIDGE_RATIO = 0.01  # ridge's alphas are those of this elastic net
_OTHER_OUTCOMES = ("cox", "gamma", "tweedie", "huber", "quantile")


def objectives(problem: Problem, coef: Any, intercept: np.ndarray, alphas: np.ndarray | None) -> np.ndarray:
    """One objective for each row of `coef`, measured from the saturated model's loss."""
    coef = sparse.csr_array(coef)
    if problem.work == "constrained":
        coef = coef * (problem.bound / max(abs(coef).sum(), problem.bound))
    loss = _loss(problem, coef, np.reshape(intercept, (coef.shape[0], -1)))
    if problem.work in ("constrained", "least-squares"):
        return loss
    if problem.work == "pursuit":
        beyond = np.sqrt(2 * loss) - np.sqrt(problem.bound / len(problem.y))
        return abs(coef).sum() + INFEASIBILITY_PRICE * np.maximum(beyond, 0)
    if problem.work == "ridge-cv":
        return loss + alphas * coef.power(2).sum() / (2 * len(problem.y))
    penalties = []
    for alpha, (first, stop) in zip(alphas, itertools.pairwise(coef.indptr), strict=True):
        w = np.bincount(coef.indices[first:stop], coef.data[first:stop], coef.shape[1])
        penalties.append(_penalty(problem, w, alpha))
    return loss + penalties


def null_objective(problem: Problem) -> float:
    if problem.loss in _OTHER_OUTCOMES:
        return _null_fit(problem)[0]
    mean = _coded(problem).mean(axis=0)
    link = {"squared": np.array, "logistic": special.logit}.get(problem.loss, np.log)
    blocks = 1 if problem.penalty == "sos" else mean.size
    return objectives(problem, np.zeros((1, blocks * problem.X.shape[1])), link(mean), np.zeros(1))[0]


def is_accurate(problem: Problem, excess: np.ndarray) -> bool:
    """Judge the objectives' excess over the best known, as shares of the null objective."""
    if problem.penalty in ("mcp", "scad"):
        return bool(excess.mean() <= NONCONVEX_ACCURACY)
    return bool(excess.max() <= ACCURACY)


def largest_alpha(problem: Problem) -> float:
    """The smallest alpha at which every coefficient is zero."""
    y = _coded(problem)
    residual = _null_fit(problem)[1] if problem.loss in _OTHER_OUTCOMES else (y - y.mean(axis=0)) / len(y)
    if problem.penalty == "sos":
        pull = np.abs(np.concatenate([r @ X for r, X in zip(residual.T, problem.tasks()[0], strict=True)]))

        def violation(alpha: float) -> float:
            shrunk = np.maximum(pull - alpha * problem.l1_ratio, 0)
            return np.sqrt((problem.members @ shrunk**2).max()) - alpha * (1 - problem.l1_ratio)

        return optimize.brentq(violation, 0, np.linalg.norm(pull))
    if problem.penalty == "slope":
        return (np.sort(np.abs(problem.X.T @ residual))[::-1].cumsum() / problem.sequence.cumsum()).max()
    if problem.penalty == "joint":
        return np.linalg.norm(problem.X.T @ residual, axis=1).max()
    groups = (problem.X.T @ residual).reshape(-1, problem.group_size)
    return np.sqrt((groups**2).mean(axis=1).max()) / (problem.l1_ratio or _RIDGE_RATIO)


def overlap_norm(w: np.ndarray, members: Any) -> float:
    """The least sum of norms over all splits of `w` among the sets, approached from above.

    It is the minimum over t of (sum_j w_j^2 / z_j + sum_g t_g^2) / 2, where z_j adds up t_g^2 over the sets
    that hold j.
    """
    if not w.any():
        return 0.0
    scale = np.linalg.norm(w)
    squares = (w[w != 0] / scale) ** 2
    members = sparse.csc_array(members)[:, w != 0].tocsr()
    members = members[np.diff(members.indptr) > 0]
    holders = members.T.tocsr()

    def value_and_gradient(t: np.ndarray) -> tuple[float, np.ndarray]:
        z = holders @ t**2
        return ((squares / z).sum() + t @ t) / 2, t * (1 - members @ (squares / z**2))

    t = np.ones(members.shape[0])
    for _ in range(20):  # reweighting finds the scale of each t, and L-BFGS finishes
        t *= (members @ (squares / (holders @ t**2) ** 2)) ** 0.25
    options = {"ftol": 1e-12, "gtol": 1e-7}
    return scale * optimize.minimize(value_and_gradient, t, jac=True, method="L-BFGS-B", options=options).fun


def least_effective_size(draws: np.ndarray) -> float:
    """The least bulk effective sample size over the coefficients of draws (chains x draws x p)."""
    import arviz

    return min(float(arviz.ess(draws[..., j])) for j in range(draws.shape[-1]))


def same_means(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two samplers' posterior means agree within five Monte Carlo standard errors."""
    variance = sum(draws.var(axis=(0, 1)) / least_effective_size(draws) for draws in (first, second))
    return bool((np.abs(first.mean(axis=(0, 1)) - second.mean(axis=(0, 1))) <= 5 * np.sqrt(variance)).all())


def _coded(problem: Problem) -> np.ndarray:
    if problem.loss == "multinomial":
        return (problem.y[:, None] == np.unique(problem.y)).astype(float)
    return problem.y


def _loss(problem: Problem, coef: sparse.csr_array, intercept: np.ndarray) -> np.ndarray:
    n, p = problem.X.shape
    if problem.loss in _OTHER_OUTCOMES:
        margins = (_product(problem.X, coef[[k]])[:, 0] + intercept[k] for k in range(coef.shape[0]))
        return np.array([_mean_loss(problem, margin) for margin in margins])
    blocks = problem.tasks()[0] if problem.penalty == "sos" else [problem.X] * (coef.shape[1] // p)
    starts = np.cumsum([0] + [X.shape[1] for X in blocks])
    products = [_product(X, coef[:, at : at + X.shape[1]]) for X, at in zip(blocks, starts, strict=False)]
    margin = np.stack(products, axis=-1) + intercept  # rows x alphas x tasks or classes
    y = _coded(problem).reshape(n, 1, -1)
    if problem.loss == "multinomial":
        return (special.logsumexp(margin, axis=-1) - (y * margin).sum(axis=-1)).mean(axis=0)
    if problem.loss == "logistic":
        pointwise = np.logaddexp(0, margin) - y * margin
    elif problem.loss == "poisson":
        pointwise = special.kl_div(y, np.exp(margin))
    else:
        pointwise = (y - margin) ** 2 / 2
    return pointwise.mean(axis=0).sum(axis=-1)


def _mean_loss(problem: Problem, margin: np.ndarray) -> float:
    if problem.loss != "cox":
        return float(_row_losses(problem, margin).mean())
    strata = np.zeros(len(margin)) if problem.strata is None else problem.strata
    total = 0.0
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        times, time = np.unique(problem.y[rows], return_inverse=True)
        risk, ended = np.exp(margin[rows] - margin[rows].max()), problem.events[rows] > 0
        at_risk = np.bincount(time, risk)[::-1].cumsum()[::-1]
        own, n_tied = np.bincount(time, risk * ended), np.bincount(time[ended], minlength=len(times))
        when = np.sort(time[ended])
        gone = (np.arange(len(when)) - when.searchsorted(when)) / n_tied[when] * (problem.ties == "efron")
        total += np.log((at_risk[when] - gone * own[when]) / (n_tied[when] * (1 - gone))).sum()
        total -= np.log(risk[ended]).sum()
    return total / len(margin)


def _row_losses(problem: Problem, margin: np.ndarray) -> np.ndarray:
    y, error, parameter, q = problem.y, problem.y - margin, problem.parameter, problem.quantile
    if problem.loss == "gamma":
        return y * np.exp(-margin) + margin - 1 - np.log(y)
    if problem.loss == "tweedie":
        fall, rise = parameter - 1, 2 - parameter
        return np.exp(rise * margin) / rise + y * np.exp(-fall * margin) / fall - y**rise / (fall * rise)
    if problem.loss == "huber":
        return special.huber(parameter, error)
    return q * error + parameter * (np.logaddexp(0, -error / parameter) - special.entr(q) - special.entr(1 - q))


def _null_fit(problem: Problem) -> tuple[float, np.ndarray]:
    """The loss with no features, and about minus its gradient in the margins."""
    zeros, step = np.zeros(len(problem.y)), 1e-6
    if problem.loss == "cox":
        strata = zeros if problem.strata is None else problem.strata
        expected = np.empty(len(zeros))
        for rows in (strata == stratum for stratum in np.unique(strata)):
            time = np.unique(problem.y[rows], return_inverse=True)[1]
            hazard = np.bincount(time, problem.events[rows]) / np.bincount(time)[::-1].cumsum()[::-1]
            expected[rows] = hazard.cumsum()[time]
        return _mean_loss(problem, zeros), (problem.events - expected) / len(zeros)
    best = optimize.minimize_scalar(lambda constant: _mean_loss(problem, zeros + constant))
    below, above = (_row_losses(problem, zeros + best.x + shift) for shift in (-step, step))
    return best.fun, (below - above) / (2 * step * len(zeros))


def _product(X: Any, coef: sparse.csr_array) -> np.ndarray:
    used = np.unique(coef.indices)
    return (X if len(used) == X.shape[1] else X[:, used]) @ coef[:, used].toarray().T


def _penalty(problem: Problem, w: np.ndarray, a: float) -> float:
    t, r, gamma = np.abs(w[w != 0]), problem.l1_ratio, problem.gamma
    if problem.penalty == "group":
        return a * np.sqrt(problem.group_size * (w.reshape(-1, problem.group_size) ** 2).sum(axis=1)).sum()
    if problem.penalty == "joint":
        return a * np.linalg.norm(w.reshape(-1, problem.X.shape[1]), axis=0).sum()
    if problem.penalty == "sos":
        return a * (r * t.sum() + (1 - r) * overlap_norm(w, problem.members))
    if problem.penalty == "slope":
        return a * np.sort(t)[::-1] @ problem.sequence[: len(t)]
    if problem.penalty == "l1":
        return a * (r * t.sum() + (1 - r) * (t @ t) / 2)
    t = np.minimum(t, a * gamma)
    if problem.penalty == "mcp":
        return (a * t - t**2 / (2 * gamma)).sum()
    return np.where(t <= a, a * t, (a * gamma * t - (t**2 + a**2) / 2) / (gamma - 1)).sum()
