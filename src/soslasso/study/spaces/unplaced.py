"""One subject's features when nothing says where they lie."""

import numpy as np


class Unplaced:
    """As much of a `Space` as testing needs. Each feature is a cell, with no neighbours."""

    def __init__(self, columns: np.ndarray) -> None:
        self._columns, self.shape = columns, columns.shape

    def smooth(self, subject: int, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return values, values != 0

    def clusters(self, chosen: np.ndarray) -> np.ndarray:
        return chosen * np.cumsum(chosen)

    def describe_clusters(self, clusters: np.ndarray, peaks: np.ndarray) -> dict[str, np.ndarray]:
        return {"feature": self._columns[peaks]}
