"""Random problems, and their objectives written out again for CVXPY."""

import itertools
from dataclasses import dataclass, field

import cvxpy as cp
import numpy as np
from scipy import sparse

from soslasso.penalties import L1, L1L2, OWL, SOS, Group
from soslasso.sets import Sets
from soslasso.solvers import path

LOSSES = ("squared", "logistic", "poisson", "multinomial")
CONVEX = ("l1", "l1l2", "ridge", "group", "sos", "owl")
STORAGES = {
    "dense": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
}


def correlated(rng, n, p, rho=0.5):
    X = rng.normal(size=(n, p))
    for j in range(1, p):
        X[:, j] = rho * X[:, j - 1] + np.sqrt(1 - rho**2) * X[:, j]
    return X


def response(rng, X, loss, noise=0.5):
    n, p = X.shape
    signal = X[:, : min(p, 5)] @ rng.normal(size=(min(p, 5), 3))
    signal = (signal - signal.mean(axis=0)) / (signal.std(axis=0) + 1e-300)
    if loss == "squared":
        return signal[:, 0] + noise * rng.normal(size=n) + 2
    if loss == "poisson":
        return rng.poisson(np.exp(0.7 * signal[:, 0] + 0.5)).astype(float)
    K = 2 if loss == "logistic" else 3
    y = (signal[:, :K] + noise * rng.gumbel(size=(n, K))).argmax(axis=1)
    y[:K] = np.arange(K)
    return y


@dataclass
class Case:
    """Dense float64 data, a penalty, and path's other arguments."""

    Xs: list
    ys: list
    loss: str
    penalty: object
    options: dict = field(default_factory=dict)

    @property
    def n_outputs(self):
        return 3 if self.loss == "multinomial" else (self.ys[0].shape[1:] or (1,))[0]

    def fit(self, storage="dense", **more):
        """`storage` is one of `STORAGES`, or each task's X as it is stored."""
        stored = [STORAGES[storage](X) for X in self.Xs] if isinstance(storage, str) else storage
        return path(stored, self.ys, self.penalty, self.loss, **{**self.options, **more})

    def row_weights(self, task):
        given = self.options.get("sample_weight")
        weight = np.ones(len(self.Xs[task])) if given is None else given[task]
        return weight / weight.sum()

    def scales(self):
        scales = []
        for task, X in enumerate(self.Xs):
            weight = self.row_weights(task)
            deviation = np.sqrt(weight @ (X - weight @ X) ** 2)
            varies = np.ptp(X[weight > 0], axis=0) > 0
            scale = np.where(varies, deviation, 1) if self.options.get("standardize") else np.ones(X.shape[1])
            scales.append(np.tile(scale, self.n_outputs))
        return np.concatenate(scales)

    def _loss(self, w, b):
        total, end, K = 0, 0, self.n_outputs
        for task, (X, y) in enumerate(zip(self.Xs, self.ys, strict=True)):
            n, p = X.shape
            m = X @ cp.reshape(w[end : end + K * p], (p, K), order="F") + np.ones((n, 1)) @ b[task : task + 1]
            if self.options.get("offset") is not None:
                m = m + np.broadcast_to(self.options["offset"][task].reshape(n, -1), (n, K))
            Y = np.eye(3)[y] if self.loss == "multinomial" else y.reshape(n, K)
            if self.loss == "squared":
                rows = cp.sum(cp.square(Y - m), axis=1) / 2
            elif self.loss == "multinomial":
                rows = cp.log_sum_exp(m, axis=1) - cp.sum(cp.multiply(Y, m), axis=1)
            else:
                cumulant = cp.logistic(m) if self.loss == "logistic" else cp.exp(m)
                rows = cp.sum(cumulant - cp.multiply(Y, m), axis=1)
            total, end = total + self.row_weights(task) @ rows, end + K * p
        return total

    def penalty_at(self, u):
        """The penalty at alpha = 1, with the constraints that tie a split among the sets to u."""
        penalty, size = self.penalty, u.shape[0]
        d = np.ones(size) if penalty.weights is None else penalty.weights
        if isinstance(penalty, L1 | L1L2):
            r = getattr(penalty, "l1_ratio", 1)
            return r * d @ cp.abs(u) + (1 - r) / 2 * d @ cp.square(u), []
        if isinstance(penalty, OWL):
            return self._sorted_norm(cp.multiply(d, u), d), []
        r, sets = getattr(penalty, "l1_ratio", 0), penalty.sets
        c = np.sqrt(sets.sizes) if isinstance(penalty, Group) else np.ones(len(sets))
        c = c if penalty.set_weights is None else penalty.set_weights
        shares = [cp.Variable(count) for count in sets.sizes]
        joined = sum(sparse.eye_array(size, format="csc")[:, sets[g]] @ share for g, share in enumerate(shares))
        omega = sum(c[g] * cp.norm(share) for g, share in enumerate(shares))
        return r * d @ cp.abs(u) + (1 - r) * omega, [joined == cp.multiply(d, u)]

    def rankings(self, d):
        """Under OWL: the features that are ranked together, each as its coefficients' places, with their sequence."""
        edges = np.cumsum([0] + [X.shape[1] * self.n_outputs for X in self.Xs])
        tasks = [np.arange(lo, hi).reshape(self.n_outputs, -1).T for lo, hi in itertools.pairwise(edges)]
        tasks = [rows[d[rows].any(axis=1)] for rows in tasks]
        if isinstance(self.penalty.sequence, list):
            return [
                (rows, own[: len(rows)]) for rows, own in zip(tasks, self.penalty.sequence, strict=True) if len(rows)
            ]
        rows = np.vstack(tasks)
        return [(rows, self.penalty.sequence_for(len(rows)))] if len(rows) else []

    def _sorted_norm(self, u, d):
        total = cp.Constant(0)
        for rows, sequence in self.rankings(d):
            lengths = cp.norm(cp.reshape(u[rows.ravel()], rows.shape, order="C"), axis=1)
            total += cp.dotsort(lengths, sequence[::-1])
        return total

    def optimum(self, alpha):
        return self.solution(alpha)[0]

    def solution(self, alpha):
        """CVXPY's objective, coefficients and intercepts."""
        scales = self.scales()
        u, shape = cp.Variable(len(scales)), (len(self.Xs), self.n_outputs)
        b = cp.Variable(shape) if self.options.get("fit_intercept", True) else np.zeros(shape)
        w = cp.multiply(1 / scales, u)
        penalty, constraints = self.penalty_at(u)
        if self.options.get("bounds") is not None:
            lower, upper = (np.broadcast_to(side, len(scales)) for side in self.options["bounds"])
            constraints += [w[j] >= lower[j] for j in np.flatnonzero(np.isfinite(lower))]
            constraints += [w[j] <= upper[j] for j in np.flatnonzero(np.isfinite(upper))]
        return solve(self._loss(w, b) + alpha * penalty, constraints), w.value, getattr(b, "value", b)

    def objective(self, fit, index):
        """The formula at the returned coefficients."""
        w = fit.coef[[index]].toarray()[0]
        loss = self._loss(cp.Constant(w), fit.intercept[index].reshape(len(self.Xs), -1)).value
        penalty, constraints = self.penalty_at(cp.Constant(w * self.scales()))
        return loss + fit.alphas[index] * (solve(penalty, constraints) if constraints else penalty.value)


def solve(objective, constraints=()):
    problem = cp.Problem(cp.Minimize(objective), list(constraints))
    problem.solve(solver="CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    if not problem.status.startswith("optimal"):
        raise cp.SolverError(problem.status)
    return problem.value


def random_penalty(rng, kind, size, weighted):
    weights = rng.uniform(0.5, 2, size) * (np.arange(size) != 1) if weighted else None
    if kind in ("l1", "l1l2", "ridge"):
        return L1(weights) if kind == "l1" else L1L2(0 if kind == "ridge" else rng.uniform(0.05, 0.95), weights)
    if kind == "owl":
        return OWL(str(rng.choice(["bh", "linear", "exponential", "inf"])), 0.3, 2.0, weights)
    if kind == "group":
        sets = Sets.from_labels(rng.integers(max(2, size // 4), size=size))
    else:
        lists = [rng.choice(size, rng.integers(1, min(size, 9) + 1), replace=False) for _ in range(size // 3 + 1)]
        sets = Sets.from_lists(lists, n_features=size)
    set_weights = rng.uniform(0.5, 2, len(sets)) if weighted else None
    if kind == "group":
        return Group(sets, weights, set_weights)
    return SOS(sets, rng.choice([0, 0.1, 0.5, 0.9, 0.99]), weights, set_weights)


def random_case(seed, loss, kind, n_tasks=1, weighted=False, **options):
    rng = np.random.default_rng(seed)
    Xs = []
    for _ in range(n_tasks):
        X = correlated(rng, rng.integers(20, 45), rng.integers(4, 30 if loss == "multinomial" else 50))
        X = (X + 0.5) * rng.uniform(0.5, 2, X.shape[1]) * (rng.random(X.shape) < rng.uniform(0.3, 1, X.shape[1]))
        Xs.append(X.astype(np.float32).astype(float))
    ys = [response(rng, X, loss) for X in Xs]
    if weighted:
        options["sample_weight"] = [np.append([1, 2, 1], rng.integers(4, size=len(X) - 3)) for X in Xs]
        shape = (3,) * (loss == "multinomial")
        options["offset"] = [0.3 * rng.normal(size=(len(X), *shape)) for X in Xs]
    size = sum(X.shape[1] for X in Xs) * (3 if loss == "multinomial" else 1)
    return Case(Xs, ys, loss, random_penalty(rng, kind, size, weighted), options)
