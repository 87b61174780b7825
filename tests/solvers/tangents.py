"""`optimality.Judge` for the other outcomes. Its bounds are tangent planes, which need no conjugate."""

import dataclasses

import numpy as np
from scipy import linalg, sparse

from soslasso.penalties import Lq
from tests.outcomes import terms
from tests.solvers.optimality import Judge


class TangentJudge(Judge):
    def __init__(self, case):
        options = case.options | {"fit_intercept": case.has_intercept or case.loss.name == "cox"}
        zeros = [np.zeros(len(y)) for y in case.ys]
        super().__init__(dataclasses.replace(case, ys=zeros, loss="squared", options=options))
        self.case = case
        weights = [case.row_weights(task) for task in range(len(case.ys))]
        self.tasks = [(case.loss, y[own > 0], own[own > 0]) for y, own in zip(case.ys, weights, strict=True)]
        self.columns = linalg.block_diag(*self.rows.centred) / self.scales
        self.ones = self.rows.intercept_moves()[:, 0, : len(self.tasks) * case.has_intercept]

    def terms(self, margin):
        with np.errstate(over="ignore", invalid="ignore"):
            each = [terms(loss, y, margin[self.rows.task == at], w) for at, (loss, y, w) in enumerate(self.tasks)]
        above, least, pulls, hessians = zip(*each, strict=True)
        return sum(above), sum(least), np.concatenate(pulls), linalg.block_diag(*hessians)

    def loss(self, w, intercepts):
        return self.terms(self.rows.margin(w, intercepts)[:, 0])[0]

    @property
    def saturated(self):
        return self.terms(np.zeros(len(self.rows.task)))[1]

    def lower_bound(self, point):
        u, start = point.w * self.scales, self.rows.margin(point.w, point.intercepts)[:, 0]
        inside = (self.lower < u) & (u < self.upper)
        free = np.flatnonzero(inside & (self.d == 0))
        loose = np.hstack([self.columns[:, free], self.ones])
        bounds = [0.0]
        for directions, slopes in self._tight_directions(point, inside):
            A, margin = np.hstack([self.columns @ sparse.csr_array(directions).T, loose]), start
            for _ in range(4):
                value, _, pull, hessian = self.terms(margin)
                if not np.isfinite(hessian).all():
                    break
                size = np.abs(pull).sum() + np.trace(hessian) * (1 + np.abs(margin).max())
                if (np.abs(pull @ loose) <= 1e-13 * size * np.abs(loose).max(axis=0, initial=0)).all():
                    z = pull @ self.columns
                    z[free] = 0
                    tangent = value + pull @ (margin - start) + z @ u
                    for shrink in (self._feasible_multiple(z, point.alpha), 1.0):
                        bounds.append(shrink * tangent - self._conjugate(shrink * z, point.alpha))
                system = A.T @ hessian @ A
                unit = np.sqrt(np.where(np.diag(system) > 1e-200, np.diag(system), 1))
                excess = pull @ A - np.pad(slopes, (0, loose.shape[1]))
                margin = margin + A @ (np.linalg.lstsq(system / np.outer(unit, unit), excess / unit)[0] / unit)
        return max(bounds)

    def best_single_move(self, point):
        """The most that a small move of one coefficient or intercept gains. These fits claim only a local minimum."""
        u, alpha = point.w * self.scales, point.alpha
        _, _, pull, hessian = self.terms(self.rows.margin(point.w, point.intercepts)[:, 0])
        loss = self.tasks[0][0]
        weight = self.rows.weight[:, 0]
        most = loss.curvature_bound
        if most is None:  # the most that it curves here, or with no features
            intercepts = self.case.fit(alphas=[1e300], warn=False).intercept
            empty = self.terms(self.rows.margin(0 * point.w, intercepts)[:, 0])[2:]
            most = max(2 * np.max((np.diag(H) + np.abs(g)) / weight) for g, H in [(pull, hessian), empty]) + 1e-300
        z, curvature = pull @ self.columns, most * weight @ self.columns**2
        newton = np.divide(z, curvature, out=0 * z, where=curvature > 0)
        moves = np.clip(np.outer(np.geomspace(1e-8, 1, 50), newton), self.lower - u, self.upper - u)
        gains = moves * (z - curvature * moves / 2) + self.each_penalty(u, alpha) - self.each_penalty(u + moves, alpha)
        if loss.curvature_bound is None:
            gains[np.abs(moves) * np.abs(self.columns).max(axis=0) > 1e-3] = 0
            if isinstance(self.penalty, Lq):
                gains[:, (u == 0) & (self.d > 0)] = 0
        return max([gains.max(), *(pull @ self.ones) ** 2 / (2 * most)])
