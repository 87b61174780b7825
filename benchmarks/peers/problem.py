"""What every entrant is given, and how it reaches workers in Python and in R."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse, special

HYPERPRIOR = (1.0, 0.1)  # shape and rate of the Gamma prior on the Bayesian lasso's lambda squared


@dataclass
class Problem:
    """Data and an objective in soslasso's conventions, with an unpenalised intercept.

    Dense columns, and a response with squared loss, have mean 0 and variance 1. That makes the objective
    the same for peers that rescale their input or fit no intercept.
    """

    X: Any  # Fortran-ordered or CSC; tasks stand side by side
    y: np.ndarray  # classes are coded 0, 1, ...; one column per task
    alphas: np.ndarray | None = None
    work: str = "path"  # or cv, fit, constrained, pursuit, posterior, ridge-cv, least-squares
    loss: str = "squared"
    parameter: float = 0.0  # Tweedie's power, Huber's delta or the quantile loss's bandwidth
    quantile: float = 0.5
    ties: str = "efron"
    events: np.ndarray | None = None  # for cox, whose y is the times
    strata: np.ndarray | None = None
    levels: np.ndarray | None = None  # of each factor, whose indicators are X's last columns
    penalty: str = (
        "l1"  # with l1_ratio below 1, the elastic net; or group, joint (across outputs), sos, mcp, scad, slope
    )
    l1_ratio: float = 1.0
    gamma: float = 0.0
    group_size: int = 1  # groups are runs of neighbouring columns
    members: Any = None  # sets x columns, for sos
    bound: float = 0.0  # the radius, or the largest residual sum of squares
    folds: np.ndarray | None = None
    task_sizes: np.ndarray | None = None
    cores: int = 1
    stored: str = ""  # how soslasso is given X: C, F, csr or csc, then 32 for float32. Peers get the form they prefer

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.X)

    @property
    def sequence(self) -> np.ndarray:
        """SLOPE's weights, for a false discovery rate of 0.1."""
        p = self.X.shape[1]
        return -special.ndtri(0.1 * np.arange(1, p + 1) / (2 * p))

    @property
    def is_tall(self) -> bool:
        return not self.is_sparse and self.X.shape[0] > self.X.shape[1]

    def as_stored(self) -> Any:
        X, form = self.X.astype(np.float32) if "32" in self.stored else self.X, self.stored.removesuffix("32")
        return X.asformat(form or None) if self.is_sparse else np.asarray(X, order=form or None)

    def sparse_centring(self) -> dict[str, np.ndarray]:
        """The arguments with which scikit-learn's and celer's path functions centre a sparse X."""
        if not self.is_sparse:
            return {}
        return {"X_offset": np.asarray(self.X.mean(axis=0))[0], "X_scale": np.ones(self.X.shape[1])}

    def tasks(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        return np.split(self.X, np.cumsum(self.task_sizes)[:-1], axis=1), list(self.y.T)

    def splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        held_out = (self.folds == fold for fold in np.unique(self.folds))
        return [(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in held_out]

    def save(self, folder: Path) -> None:
        """Write JSON, with each array in a raw column-major file, which both languages read."""

        def describe(name: str, value: Any) -> Any:
            if sparse.issparse(value):
                value = value.tocsc()
                parts = ("data", "indices", "indptr")
                files = [describe(f"{name}-{part}", getattr(value, part)) for part in parts]
                return {"csc": files, "shape": value.shape}
            if isinstance(value, np.ndarray):
                dtype = "float64" if value.dtype.kind == "f" else "int32"
                np.asarray(value, dtype).T.tofile(folder / name)
                return {"file": str(folder / name), "dtype": dtype, "shape": value.shape}
            return value

        fields = {name: describe(name, value) for name, value in vars(self).items()}
        (folder / "problem.json").write_text(json.dumps(fields))

    @classmethod
    def load(cls, folder: Path) -> "Problem":
        def restore(entry: dict[str, Any]) -> Any:
            if "file" in entry:
                return np.fromfile(entry["file"], entry["dtype"]).reshape(entry["shape"], order="F")
            if "csc" in entry:
                return sparse.csc_matrix(tuple(entry["csc"]), shape=entry["shape"])
            return entry

        return cls(**json.loads((folder / "problem.json").read_text(), object_hook=restore))
