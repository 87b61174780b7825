"""How good a fit is, worked out in NumPy from the raw data and the returned coefficients."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import sparse, special

from soslasso.penalties import L1, L1L2, MCP, OWL, SCAD, SOS, Group, Lq

# The most that each loss curves along one margin.
CURVATURE = {"squared": 1, "logistic": 1 / 4, "multinomial": 1 / 2}
MOST_DIRECTIONS = 600


class Rows:
    """All the tasks' rows of positive weight. Margins, responses and means are rows by outputs."""

    def __init__(self, case):
        self.loss, self.has_intercept = case.loss, case.options.get("fit_intercept", True)
        self.raw, self.centred, weights, ys, offsets = [], [], [], [], []
        for task, X in enumerate(case.Xs):
            weight = case.row_weights(task)
            kept = weight > 0
            X = np.asarray(X[kept], float)
            self.raw.append(X)
            self.centred.append((X - weight[kept] @ X) * (np.ptp(X, axis=0) > 0) if self.has_intercept else X)
            weights.append(weight[kept])
            ys.append(case.ys[task][kept])
            if "offset" in case.options:
                offsets.append(case.options["offset"][task].reshape(len(kept), -1)[kept])
        y = np.concatenate(ys)
        self.y = np.eye(3)[y] if case.loss == "multinomial" else y.reshape(len(y), -1).astype(float)
        self.weight = np.concatenate(weights)[:, None]
        self.offset = np.concatenate(offsets) if offsets else 0
        self.task = np.repeat(np.arange(len(ys)), [len(own) for own in ys])

    def times(self, Xs, W):
        """Rows by outputs by the columns of W, which holds coefficients."""
        end, parts = 0, []
        for X in Xs:
            starts = end + X.shape[1] * np.arange(self.y.shape[1])
            parts.append(np.stack([X @ W[start : start + X.shape[1]] for start in starts], axis=1))
            end = starts[-1] + X.shape[1]
        return np.concatenate(parts)

    def sums(self, Xs, values):
        """For each coefficient, the weighted sum of its column times `values`."""
        weighted = self.weight * values
        return np.concatenate([(weighted[self.task == task].T @ X).ravel() for task, X in enumerate(Xs)])

    def margin(self, w, intercepts):
        return self.times(self.raw, w) + np.reshape(intercepts, (len(self.raw), -1))[self.task] + self.offset

    def intercept_moves(self):
        """What raising each intercept by 1 does to the margins."""
        n_outputs = self.y.shape[1]
        in_task = np.eye(len(self.raw))[self.task, : len(self.raw) * self.has_intercept]
        return np.kron(in_task, np.eye(n_outputs)).reshape(len(in_task), n_outputs, -1)

    def mean(self, margin):
        if self.loss == "multinomial":
            return special.softmax(margin, axis=1)
        return {"squared": np.positive, "logistic": special.expit, "poisson": np.exp}[self.loss](margin)

    def divergence(self, target, margin):
        """The loss above the saturated model's, if the responses were `target`."""
        if self.loss == "squared":
            rows = (target - margin) ** 2 / 2
        elif self.loss == "poisson":
            rows = special.kl_div(target, np.exp(margin))
        else:
            if self.loss == "logistic":
                target, margin = np.hstack([1 - target, target]), np.hstack([0 * margin, margin])
            rows = -special.entr(target) - target * special.log_softmax(margin, axis=1)
        return float((self.weight * rows).sum())

    def balanced(self, mean, directions, wanted):
        """Means one Newton step away, which pull as `wanted` along the `directions` and not on the intercepts."""
        A = np.concatenate([self.times(self.centred, directions), self.intercept_moves()], axis=2)
        wanted = np.pad(wanted, (0, A.shape[2] - len(wanted)))
        if self.loss == "multinomial":
            moves = mean[:, :, None] * (A - np.einsum("ik,ikj->ij", mean, A)[:, None])
        else:
            moves = {"squared": 1 + 0 * mean, "logistic": mean * (1 - mean), "poisson": mean}[self.loss][:, :, None] * A
        weighted = (A * self.weight[:, :, None]).reshape(mean.size, -1).T
        hessian = weighted @ moves.reshape(mean.size, -1)
        unit = np.sqrt(np.where(np.diag(hessian) > 1e-200, np.diag(hessian), 1))
        excess = weighted @ (self.y - mean).ravel() - wanted
        mean = mean + moves @ (np.linalg.lstsq(hessian / np.outer(unit, unit), excess / unit)[0] / unit)
        if self.loss != "squared":
            mean = np.clip(mean, 0, np.inf if self.loss == "poisson" else 1)
        if self.loss == "multinomial":
            mean = mean / mean.sum(axis=1, keepdims=True)
        # No bound follows from means that still pull on something unpenalised.
        left = np.abs(weighted @ (self.y - mean).ravel())
        rounding = 1e-13 * np.abs([self.y, mean]).max() * np.abs(weighted).sum(axis=1)
        return mean if (left <= rounding)[wanted == 0].all() else None


class Judge:
    """Judges the fits of one `Case`. `u` is coefficients on the scale that the penalty sees, and `z` their pull."""

    def __init__(self, case):
        self.penalty = penalty = case.penalty
        self.rows, self.scales = Rows(case), case.scales()
        self.lower, self.upper = (side * self.scales for side in case.options.get("bounds", (-np.inf, np.inf)))
        self.d = np.ones(len(self.scales)) if penalty.weights is None else penalty.weights
        self.ratio = 0 if isinstance(penalty, Group) else getattr(penalty, "l1_ratio", 1)
        self.members = None
        self.rankings = case.rankings(self.d) if isinstance(penalty, OWL) else None
        if isinstance(penalty, SOS | Group) and self.ratio < 1:
            sets = penalty.resolve_sets([X.shape[1] for X in case.Xs], case.n_outputs)
            self.members = sparse.csr_array((np.ones(len(sets.indices)), sets.indices, sets.indptr), copy=True)
            self.c = np.sqrt(sets.sizes) if isinstance(penalty, Group) else np.ones(len(sets))
            self.c = self.c if penalty.set_weights is None else penalty.set_weights

    def loss(self, w, intercepts):
        """Above the saturated model's."""
        return self.rows.divergence(self.rows.y, self.rows.margin(w, intercepts))

    def pull(self, mean):
        return self.rows.sums(self.rows.centred, self.rows.y - mean) / self.scales

    def each_penalty(self, u, alpha):
        """A separable penalty at each coefficient, which is the last axis."""
        t, a, penalty = np.abs(u), alpha * self.d, self.penalty
        if isinstance(penalty, Lq):
            return a * t**penalty.q
        if isinstance(penalty, MCP):
            return np.where(t < a * penalty.gamma, a * t - t**2 / (2 * penalty.gamma), a**2 * penalty.gamma / 2)
        if isinstance(penalty, SCAD):
            middle = (2 * penalty.gamma * a * t - t**2 - a**2) / (2 * (penalty.gamma - 1))
            return np.select([t <= a, t < a * penalty.gamma], [a * t, middle], a**2 * (penalty.gamma + 1) / 2)
        assert isinstance(penalty, L1 | L1L2 | SOS) or not a.any()
        return a * (self.ratio * t + (1 - self.ratio) * t**2 / 2)

    def _split(self, u, set_norms):
        """Sets by coefficients, whose columns add up to u. The fit's `set_norms` only suggest where to start."""
        v = self.d * u
        set_norms = [] if set_norms is None else set_norms  # where no feature is penalised
        norms = np.pad(set_norms, (0, len(self.c) - len(set_norms))) + 1e-30 * np.abs(v).max()
        for _ in range(20):
            # Each set takes a share of a coefficient in proportion to its claim.
            claims = norms / self.c
            rate = np.divide(u, self.members.T @ claims, out=0 * u, where=v != 0)
            norms = claims * np.sqrt(self.members @ (self.d * rate) ** 2)
        return sparse.diags_array(claims) @ self.members @ sparse.diags_array(rate)

    def _costs(self, shares, alpha):
        norms = np.sqrt(shares.power(2) @ self.d**2)
        return alpha * (self.ratio * abs(shares) @ self.d + (1 - self.ratio) * self.c * norms)

    def _ranked(self, values):
        """Under OWL, for each ranking: its rows, their lengths from the longest down, and their weights."""
        for rows, sequence in self.rankings:
            lengths = np.linalg.norm(values[rows], axis=1)
            order = np.argsort(-lengths)
            yield rows[order], lengths[order], sequence

    def _clusters(self, u, alpha):
        """Under OWL, u's part in each cluster of equal lengths, and what that part pays."""
        parts, costs = [], []
        for rows, lengths, sequence in self._ranked(self.d * u):
            cluster = np.cumsum(np.diff(lengths, prepend=lengths[0]) < -1e-9 * lengths)
            for own in (cluster == number for number in np.unique(cluster[lengths > 0])):
                parts.append(u * (self.d > 0) * np.isin(np.arange(len(u)), rows[own]))
                costs.append(alpha * sequence[own] @ lengths[own])
        return sparse.csr_array(np.reshape(parts, (-1, len(u)))), np.array(costs)

    def objective(self, point):
        """Above the saturated model's. Sets are charged for one split, which costs at least what the best does."""
        u, loss = point.w * self.scales, self.loss(point.w, point.intercepts)
        if self.rankings is not None:
            return loss + self._clusters(u, point.alpha)[1].sum()
        if self.members is None:
            return loss + self.each_penalty(u, point.alpha).sum()
        return loss + self._costs(self._split(u, point.set_norms), point.alpha).sum()

    def _conjugate(self, z, alpha):
        """The most that z.u - penalty(u) can be within the bounds."""
        reach = np.where(z > 0, self.upper, -self.lower)
        if self.rankings is not None:
            ranked = self._ranked(z * (reach > 0) / np.where(self.d > 0, self.d, np.inf))
            is_inside = all(np.cumsum(lengths - alpha * sequence).max() <= 0 for _, lengths, sequence in ranked)
            return 0 if is_inside and not z[(self.d == 0) & (reach > 0)].any() else np.inf
        excess = np.maximum(np.abs(z) - alpha * self.ratio * self.d, 0) * (reach > 0)
        if self.members is not None:
            norms = np.sqrt(self.members @ (excess / np.where(self.d > 0, self.d, 1)) ** 2)
            return 0 if (norms <= alpha * (1 - self.ratio) * self.c).all() and not excess[self.d == 0].any() else np.inf
        pulled = excess > 0
        excess, reach, ridge = excess[pulled], reach[pulled], alpha * (1 - self.ratio) * self.d[pulled]
        with np.errstate(divide="ignore"):
            best = np.minimum(excess / ridge, reach)
        return np.inf if np.isinf(best).any() else (best * (excess - ridge * best / 2)).sum()

    def _tight_directions(self, point, inside):
        """Families of directions in u along which the penalty is smooth, each with its slopes."""
        u, each = point.w * self.scales, sparse.eye_array(len(point.w), format="csr")
        yield each[:0], np.zeros(0)
        if self.rankings is not None:
            yield self._clusters(u, point.alpha)
            return
        smooth = u
        if self.members is not None:
            shares = self._split(u, point.set_norms)
            costs = self._costs(shares, point.alpha)
            active = np.flatnonzero(costs > 1e-12 * costs.max())
            yield shares[active], costs[active]
            norms = np.sqrt(shares.power(2) @ self.d**2)
            total = self.members.T @ (norms / self.c)
            smooth = np.divide(self.d * u, total, out=0 * u, where=total > 0)
        support = np.flatnonzero(inside & (self.d * u != 0))
        if len(support) <= MOST_DIRECTIONS:
            yield each[support], (point.alpha * self.d * (self.ratio * np.sign(u) + (1 - self.ratio) * smooth))[support]

    def lower_bound(self, point):
        """A number that no objective of a convex problem is below, by weak duality. Any point gives a true one."""
        u, margin = point.w * self.scales, self.rows.margin(point.w, point.intercepts)
        inside = (self.lower < u) & (u < self.upper)
        free = np.flatnonzero(inside & (self.d == 0))
        unpenalised = sparse.eye_array(len(u), format="csr")[free]
        bounds = [0.0]
        for directions, slopes in self._tight_directions(point, inside):
            directions = sparse.vstack([directions, unpenalised]) @ sparse.diags_array(1 / self.scales)
            mean = self.rows.balanced(self.rows.mean(margin), directions.T.tocsr(), np.pad(slopes, (0, len(free))))
            if mean is not None:
                z = self.pull(mean)
                z[free] = 0
                for shrink in (self._feasible_multiple(z, point.alpha), 1.0):
                    slack = self.rows.divergence(self.rows.y + shrink * (mean - self.rows.y), margin)
                    dual = self.rows.divergence(self.rows.y, margin) - slack + shrink * z @ u
                    bounds.append(dual - self._conjugate(shrink * z, point.alpha))
        return max(bounds)

    def _feasible_multiple(self, z, alpha):
        """The largest multiple of z, up to 1, at which the penalty's conjugate is 0."""
        low, high = 0.0, 1.0
        for _ in range(40):
            middle = (low + high) / 2
            low, high = (low, middle) if self._conjugate(middle * z, alpha) else (middle, high)
        return low

    def best_single_move(self, point):
        """The most that moving one coefficient or intercept is sure to gain, by trying moves of every size."""
        rows, alpha = self.rows, point.alpha
        mean = rows.mean(rows.margin(point.w, point.intercepts))
        # Poisson's curvature has no limit, so its fits claim to be only local minima.
        local = rows.loss == "poisson"
        most = 2 * np.max([rows.y, mean]) if local else CURVATURE[rows.loss]
        u, z = point.w * self.scales, self.pull(mean)
        curvature = rows.sums([X**2 for X in rows.centred], np.full_like(mean, most)) / self.scales**2
        newton = np.divide(z, curvature, out=0 * z, where=curvature > 0)
        sizes = np.outer(np.append(np.geomspace(1e-8, 1, 150), 2), np.abs(newton) + np.abs(u))
        moves = np.clip([*sizes, *-sizes, newton, -u], self.lower - u, self.upper - u)
        gains = moves * (z - curvature * moves / 2) + self.each_penalty(u, alpha) - self.each_penalty(u + moves, alpha)
        if local:
            reach = np.concatenate([np.abs(X).max(axis=0) for X in rows.centred]) / self.scales
            gains[np.abs(moves) * reach > 1e-3] = 0
        if local and isinstance(self.penalty, Lq):
            gains[:, (u == 0) & (self.d > 0)] = 0  # where the slope is infinite
        on_intercepts = np.einsum("ik,ikj->j", rows.weight * (rows.y - mean), rows.intercept_moves())
        return max([gains.max(), *on_intercepts**2 / (2 * most)])


class Point(NamedTuple):
    alpha: float
    w: np.ndarray
    intercepts: np.ndarray
    set_norms: np.ndarray | None

    @classmethod
    def of(cls, fit, index):
        set_norms = None if fit.set_norms is None else fit.set_norms[[index]].toarray()[0]
        return cls(fit.alphas[index], fit.coef[[index]].toarray()[0], fit.intercept[index], set_norms)


def bound_near(case, judge, point, enough):
    """A lower bound is true wherever it is taken, but tighter nearer the optimum. So look there if need be."""
    bound = judge.lower_bound(point)
    if bound >= enough:
        return bound
    closer = case.fit(alphas=[point.alpha], coef_init=point.w, tol=1e-14, warn=False)
    return max(bound, judge.lower_bound(Point.of(closer, 0)))


def assert_path_is_optimal(case, fit, every=1):
    """Each objective, counting back from the last, is within twice the default `tol` of a lower bound."""
    assert fit.converged.all()
    judge = Judge(case)
    for index in range(len(fit.alphas))[::-every]:
        point = Point.of(fit, index)
        objective = judge.objective(point)
        assert bound_near(case, judge, point, (1 - 2e-6) * objective) == pytest.approx(objective, rel=2e-6)
