"""Simulated and public data sets, as (X, y)."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

Data = tuple[Any, np.ndarray]


class MissingData(Exception):
    """The public data sets are not at hand."""


def shared_file(name: str) -> Path:
    if "SOSLASSO_DATA" not in os.environ:
        raise MissingData("SOSLASSO_DATA is not set")
    return Path(os.environ["SOSLASSO_DATA"]) / name


def standardized(values: np.ndarray) -> np.ndarray:
    values = np.array(values, float, order="F")
    values -= values.mean(axis=0)
    values /= np.sqrt(np.einsum("i...,i...->...", values, values) / len(values))
    return values


def public(name: str) -> Data:
    """A regression data set. Reuters has log(1 + count), and its largest class against the rest."""
    with np.load(shared_file(f"data/regression/{name}.npz")) as file:
        if name != "reuters_r8":
            return standardized(file["X"]), file["y"].astype(float)
        counts = (np.log1p(file["X_data"].astype(float)), file["X_indices"], file["X_indptr"])
        largest = np.bincount(file["y"]).argmax()
        return sparse.csr_matrix(counts, shape=file["X_shape"]).tocsc(), (file["y"] == largest).astype(float)


def survival(name: str) -> dict[str, Any]:
    with np.load(shared_file(f"data/more/survival/{name}.npz")) as file:
        return {"X": standardized(file["X"]), "y": file["time"].astype(float), "events": file["event"].astype(int)}


def with_factors(numbers: np.ndarray, codes: list[np.ndarray]) -> dict[str, Any]:
    """Standardised numbers, and then an indicator for every level of each factor."""
    rows = np.arange(len(numbers))
    indicators = [sparse.csc_matrix((np.ones(len(own)), (rows, own))) for own in codes]
    X = sparse.hstack([sparse.csc_matrix(standardized(numbers)), *indicators], format="csc")
    return {"X": X, "levels": np.array([own.shape[1] for own in indicators])}


def claims(loss: str) -> dict[str, Any]:
    """The cost of car insurance claims, in thousands. The Gamma loss has only the policies with a claim."""
    import pandas as pd

    table = pd.read_csv(shared_file("data/more/insurance/car.csv.gz"))
    table = table[table["claimcst0"] > 0] if loss == "gamma" else table
    codes = [pd.factorize(table[name])[0] for name in ("veh_body", "veh_age", "gender", "area", "agecat")]
    numbers = np.column_stack([table["veh_value"], np.log(table["exposure"])])
    return with_factors(numbers, codes) | {"y": table["claimcst0"].to_numpy() / 1000}


def faces() -> tuple[list[np.ndarray], list[np.ndarray], list[np.ndarray]]:
    """Each JLP subject's standardised voxels, face against the rest, and coordinates."""
    with np.load(shared_file("data/fmri/jlp.npz")) as file:
        subjects = file["subjects"]
        return (
            [standardized(file[f"{subject}_X"]) for subject in subjects],
            [(file[f"{subject}_label"] == 1).astype(float) for subject in subjects],
            [file[f"{subject}_xyz"] for subject in subjects],
        )


def correlated_columns(rng: np.random.Generator, n: int, p: int, correlation: float) -> np.ndarray:
    """Gaussian columns, each correlated with its neighbour."""
    columns = rng.standard_normal((p, n))
    columns[1:] *= np.sqrt(1 - correlation**2)
    for j in range(1, p):
        columns[j] += correlation * columns[j - 1]
    return standardized(columns.T)


def word_counts(rng: np.random.Generator, n: int, p: int, per_row: int) -> sparse.csc_matrix:
    """log(1 + count) of words whose frequency falls as one over their rank.

    Rows differ in length, and half of each row's words are ranked by its topic, which correlates the columns.
    """
    lengths = rng.exponential(size=n)
    rows = np.repeat(np.arange(n), rng.multinomial(n * per_row, lengths / lengths.sum()))
    topic_start = rng.choice(20 * np.arange(20), n)[rows] * rng.integers(2, size=len(rows))
    words = ((p ** rng.random(len(rows))).astype(int) - 1 + topic_start) % p
    return sparse.csc_matrix((np.ones(len(rows)), (rows, words)), shape=(n, p)).log1p()


def response(
    rng: np.random.Generator, X: Any, loss: str, n_true: int = 40, noise: float = 0.5, n_classes: int = 4
) -> np.ndarray:
    """Draw y from `n_true` columns (common words, if X is sparse), with noise relative to the signal."""
    n, p = X.shape
    candidates = min(p, 10 * n_true) if sparse.issparse(X) else p

    def noisy_signal() -> np.ndarray:
        true = rng.choice(candidates, min(n_true, p // 2), replace=False)
        return np.nan_to_num(standardized(X[:, true] @ rng.standard_normal(len(true)))) + noise * rng.standard_normal(n)

    if loss == "multinomial":
        return np.argmax([noisy_signal() for _ in range(n_classes)], axis=0).astype(float)
    if loss == "cox":
        return rng.exponential(np.exp(-noisy_signal()))
    if loss == "gamma":
        return rng.gamma(2, np.exp(noisy_signal() / 2) / 2)
    if loss == "tweedie":  # a Poisson number of Gamma amounts, mostly none
        root_mean = np.exp(noisy_signal() / 4)
        return rng.gamma(rng.poisson(root_mean / 5), 5 * root_mean)
    if loss in ("huber", "quantile"):
        return noisy_signal() + noise * rng.standard_t(2, n)
    if loss == "poisson":
        return rng.poisson(np.exp(noisy_signal().clip(max=12) / 2)).astype(float)
    return (noisy_signal() > 0).astype(float) if loss == "logistic" else noisy_signal()
