"""Random splits of one task's rows into two halves that respect classes and groups."""

import numpy as np

_ATTEMPTS = 200


class Halves:
    """Splits the rows of positive weight. Groups stay whole, and each half gets half of every stratum."""

    def __init__(self, weights: np.ndarray, labels: np.ndarray | None, groups: np.ndarray | None, place: str) -> None:
        self.rows, self.place = np.flatnonzero(weights > 0), place
        self.what = "rows" if groups is None else "groups"
        names = self.rows if groups is None else groups[self.rows]
        if names.ndim != 1 or (names != names).any():
            raise ValueError(f"groups{place} must hold one label for each row, with none missing.")
        self.unit = np.unique(names, return_inverse=True)[1]
        count = self.unit.max() + 1
        if len(self.rows) < 4 or count < 2:
            raise ValueError(
                f"Two halves need at least 4 rows in at least 2 groups, but X{place} has "
                f"{len(self.rows)} sample(s) in {count} group(s)."
            )
        kinds = np.zeros(len(self.rows)) if labels is None else labels[self.rows]
        classes, codes = np.unique(kinds, return_inverse=True)
        self.holds = np.zeros((count, len(classes)), dtype=bool)
        self.holds[self.unit, codes] = True
        for label in classes[self.holds.sum(axis=0) < 2].tolist():
            raise ValueError(f"Both halves need class {label!r}{place}, but it is in only one of the {self.what}.")
        self.stratum = np.unique(self.holds, axis=0, return_inverse=True)[1]

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Two disjoint arrays of row indices, from equally many rows or groups."""
        count = len(self.holds)
        for _ in range(_ATTEMPTS):
            # Dealing out units in turn, stratum by stratum, halves each stratum and also the whole.
            order = np.lexsort((rng.random(count), rng.permutation(self.stratum.max() + 1)[self.stratum]))
            if count % 2:
                order = np.delete(order, rng.integers(count))
            first, second = order[::2], order[1::2]
            if self.holds[first].any(axis=0).all() and self.holds[second].any(axis=0).all():
                return self.rows[np.isin(self.unit, first)], self.rows[np.isin(self.unit, second)]
        raise ValueError(f"The {self.what}{self.place} cannot be halved with every class on both sides.")
