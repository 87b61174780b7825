"""GrOWL beside WISC_MVPA's method, written in NumPy: FISTA with backtracking, on all the columns, from zero.

Both start afresh at each setting, on one thread, and are timed by the CPU. FISTA is timed twice: until its objective is
within 1e-6 of the optimum, which it could not know, beside our default `tol`; and until the toolbox's own rule
stops it, beside a `tol` of 1e-8. It takes two products with X a step, where the toolbox takes three or more.
"""

import os
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from scipy.ndimage import gaussian_filter
from scipy.optimize import isotonic_regression
from threadpoolctl import threadpool_limits

import soslasso as sl
from soslasso.penalties import OWL
from soslasso.study.similarity import embed

SETTINGS = [("linear", 1.0, 1.0), ("linear", 3.0, 3.0), ("inf", 3.0, 3.0)]  # LambdaSeq, lambda, lambda1
MOST_STEPS = 100_000


def problems() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(0)
    features = rng.gamma(0.3, size=(100, 40)) + np.repeat(rng.gamma(0.5, size=(4, 40)), 25, axis=0)
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    C = embed(features @ features.T, rank=3).coordinates[rng.permutation(100)[:90]]
    X = gaussian_filter(rng.normal(size=(90, 25, 20, 20)), (0, 0.7, 0.7, 0.7)).reshape(90, -1)
    X[:, :100] += 0.3 * X.std() * (C / C.std(axis=0)) @ rng.normal(size=(3, 100))
    yield "simulated", X, C
    if "SOSLASSO_DATA" in os.environ:
        example = Path(os.environ["SOSLASSO_DATA"], "wisc/example")
        targets = loadmat(example / "metadata.mat", simplify_cells=True)["metadata"][0]["targets"]
        classes = np.column_stack([target["target"] for target in targets]).astype(float)
        yield "faces, places and objects", loadmat(example / "s01.mat")["X"].astype(float), classes


def row_norms(U: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("kj,kj->j", U, U))


def prox(V: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With the new norms, falling."""
    norms = row_norms(V)
    order = np.argsort(-norms)
    shrunk = isotonic_regression(norms[order] - weights, increasing=False).x.clip(0)
    norms[order] = shrunk / norms[order]
    return V * norms, shrunk


def fista(X: np.ndarray, C: np.ndarray, weights: np.ndarray, optimum: float) -> tuple[float, float, int]:
    """Seconds until the objective is near, leaving out the stopping rule's; and seconds and steps until that is met."""
    C, U = C.T, np.zeros((C.shape[1], X.shape[1]))
    ahead, fitted, fitted_ahead = U, 0 * C, 0 * C
    lipschitz, momentum, near, checking, start = 1.0, 1.0, np.nan, 0.0, time.process_time()
    for step in range(1, MOST_STEPS + 1):  # noqa: B007
        residual = fitted_ahead - C
        gradient, loss = residual @ X, np.sum(residual**2) / 2
        before = time.process_time()
        primal = loss + weights @ np.sort(row_norms(ahead))[::-1]
        excess = np.cumsum(np.sort(row_norms(gradient))[::-1] - weights).max()
        if abs(primal + loss + np.sum(residual * C)) < 1e-8 * max(1, primal) and excess < 1e-6 * weights[0]:
            break
        checking += time.process_time() - before
        while True:
            new, norms = prox(ahead - gradient / lipschitz, weights / lipschitz)
            new_fitted = new @ X.T
            if np.sum((new_fitted - fitted_ahead) ** 2) <= lipschitz * np.sum((new - ahead) ** 2):
                break
            lipschitz *= 2
        if np.isnan(near) and np.sum((new_fitted - C) ** 2) / 2 + weights @ norms <= optimum * (1 + 1e-6):
            near = time.process_time() - start - checking
        earlier, momentum = momentum, (1 + np.sqrt(1 + 4 * momentum**2)) / 2
        lead = (earlier - 1) / momentum
        ahead, fitted_ahead = new + lead * (new - U), new_fitted + lead * (new_fitted - fitted)
        U, fitted = new, new_fitted
    return near, time.process_time() - start, step


def ours(X: np.ndarray, C: np.ndarray, weights: np.ndarray, tol: float) -> tuple[float, float]:
    """The least of five times, and the objective on the toolbox's scale."""
    seconds = []
    for _ in range(5):
        start = time.process_time()
        fit = sl.path(X, C, OWL(weights), alphas=[1 / len(X)], fit_intercept=False, tol=tol)
        seconds.append(time.process_time() - start)
    assert fit.converged.all()
    return min(seconds), len(X) * fit.objective[0]


def main() -> None:
    print("| data | sequence, lambda, lambda1 | soslasso, s | FISTA to 1e-6, s | ratio ", end="")
    print("| soslasso at 1e-8, s | FISTA to its own stop, s | ratio |\n" + "|---" * 8 + "|")
    for name, X, C in problems():
        X, C = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1), C - C.mean(axis=0)
        for sequence, common, extra in SETTINGS:
            weights = common * OWL(sequence, spread=extra / common).sequence_for(X.shape[1])
            (usual, _), (fine, optimum) = ours(X, C, weights, 1e-6), ours(X, C, weights, 1e-8)
            near, stopped, steps = fista(X, C, weights, optimum)
            print(
                f"| {name}, {len(X)} x {X.shape[1]:,} | {sequence}, {common:g}, {extra:g} "
                f"| {usual:.3f} | {near:.2f} | {near / usual:.0f}x "
                f"| {fine:.3f} | {stopped:.1f} ({steps:,} steps) | {stopped / fine:.0f}x |",
                flush=True,
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
