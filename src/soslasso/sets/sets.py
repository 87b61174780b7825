"""The `Sets` type and its constructors."""

import operator
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from .gmt import gene_name, read_gmt
from .labels import group_by_label
from .lattice import as_points, lattice_sets
from .members import Members, check_feature_count, cover, from_index_lists, is_nested, lone_names, pointers, uncovered


def _spread(values: np.ndarray) -> str:
    low, high = values.min(), values.max()
    return f"{low:,}" if low == high else f"{low:,} to {high:,} (median {np.median(values):,g})"


def _lone_note(alone: np.ndarray) -> tuple[str, ...]:
    return (f"Features given a set of their own: {len(alone):,}",) if len(alone) else ()


@dataclass(frozen=True, eq=False, repr=False)
class Sets:
    """Sets of features, which may overlap and may span tasks. Immutable.

    Build them with `from_labels`, `from_lists`, `from_gmt`, `from_coordinates` or `from_mesh`, each of which puts
    every feature in at least one set. `sets[g]` gives the features of set g. Two `Sets` are equal when they hold
    the same sets in the same order.

    Attributes
    ----------
    indptr, indices : ndarray of int64
        Set g is `indices[indptr[g]:indptr[g + 1]]`: increasing positions among all the tasks' columns,
        end to end.
    n_features : int
        The number of columns over all tasks.
    names : tuple or None
        A label or name for each set.
    task_sizes : tuple of int or None
        The number of columns of each task, if the sets were given task by task.
    centres : ndarray or None
        Where each set lies, if the sets came from coordinates or a mesh.
    notes : tuple of str
        What the constructor left out or added. `summary` shows them.
    """

    indptr: np.ndarray
    indices: np.ndarray
    n_features: int
    names: tuple[Hashable, ...] | None = None
    task_sizes: tuple[int, ...] | None = None
    centres: np.ndarray | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name, dtype in (("indptr", np.int64), ("indices", np.int64), ("centres", np.float64)):
            if getattr(self, name) is not None:
                array = np.array(getattr(self, name), dtype=dtype)
                array.flags.writeable = False
                object.__setattr__(self, name, array)
        for name in ("names", "task_sizes", "notes"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, tuple(getattr(self, name)))
        object.__setattr__(self, "n_features", check_feature_count(self.n_features))
        if not self._is_consistent():  # compiled solvers index with these arrays unchecked
            raise ValueError("These arrays do not describe sets of features; build them with Sets.from_lists.")

    def _is_consistent(self) -> bool:
        indptr, indices = self.indptr, self.indices
        if indptr.ndim != 1 or indices.ndim != 1 or len(indptr) < 2:
            return False
        if indptr[0] != 0 or indptr[-1] != len(indices) or (indptr[1:] <= indptr[:-1]).any():
            return False
        rising = indices[1:] > indices[:-1]
        rising[indptr[1:-1] - 1] = True
        return (
            bool(rising.all() and indices.min() >= 0 and indices.max() < self.n_features)
            and not uncovered(indices, self.n_features).size
            and (self.names is None or len(self.names) == len(self))
            and (self.task_sizes is None or sum(self.task_sizes) == self.n_features)
        )

    @classmethod
    def from_labels(cls, labels: Any) -> "Sets":
        """Make one set of the features that share each label.

        Parameters
        ----------
        labels : array-like, or a list with one per task
            A hashable label for each feature. Equal labels make one set, across tasks too. A feature
            labelled None, NaN or NA forms a set of its own.

        Returns
        -------
        Sets
            In sorted order of label (order of appearance, if they cannot be sorted), then the unlabelled.
        """
        nested = is_nested(labels)
        members, names, sizes = group_by_label(list(labels) if nested else [labels], nested)
        members, alone = cover(members, sum(sizes))
        task_sizes = tuple(sizes) if nested else None
        return cls(*members, sum(sizes), (*names, *lone_names(alone)), task_sizes, notes=_lone_note(alone))

    @classmethod
    def from_lists(cls, lists: Iterable[Any], n_features: int, *, names: Iterable[Hashable] | None = None) -> "Sets":
        """Make sets from lists of feature indices.

        Parameters
        ----------
        lists : iterable of array-like, or a dict from name to array-like
            Zero-based indices into all the tasks' columns, end to end. Repeats within a set count once.
        n_features : int
            The number of columns over all tasks.
        names : iterable, optional
            A name for each list.

        Returns
        -------
        Sets
            In the order given, then a set for each feature that is in none.
        """
        n_features = check_feature_count(n_features)
        if isinstance(lists, Mapping):
            names, lists = (lists.keys() if names is None else names), lists.values()
        lists, given = list(lists), None if names is None else tuple(names)
        if given is not None and len(given) != len(lists):
            raise ValueError(f"There are {len(given)} names for {len(lists)} sets.")
        members, alone = cover(from_index_lists(lists, n_features, given), n_features)
        all_names = None if given is None else (*given, *lone_names(alone))
        return cls(*members, n_features, all_names, notes=_lone_note(alone))

    @classmethod
    def from_gmt(cls, path: str | PathLike[str], feature_names: Any) -> "Sets":
        """Read gene sets from a GMT file.

        Parameters
        ----------
        path : path-like
            On each line a set's name, a description and its genes, separated by tabs.
        feature_names : sequence of str, or a list with one per task
            The gene of each column. A gene's sets take every column that bears its name. Genes without a
            column are left out, and so are sets made only of them.

        Returns
        -------
        Sets
            In the file's order, then a set for each feature that is in none, named after it.
        """
        if isinstance(feature_names, str) or not isinstance(feature_names, Iterable):
            raise ValueError(f"feature_names must list the name of each column, not be {feature_names!r}.")
        nested = is_nested(feature_names)
        tasks = [list(task) for task in (feature_names if nested else [feature_names])]
        features = [gene_name(name) for task in tasks for name in task]
        lists, names, notes = read_gmt(Path(path), features)
        members, alone = cover(from_index_lists(lists, len(features), names), len(features))
        all_names = (*names, *(features[feature] for feature in alone))
        task_sizes = tuple(map(len, tasks)) if nested else None
        return cls(*members, len(features), all_names, task_sizes, notes=(*notes, *_lone_note(alone)))

    @classmethod
    def from_coordinates(cls, coordinates: Any, diameter: Any, overlap: Any = 0, shape: str = "sphere") -> "Sets":
        """Lay overlapping spheres or cubes over the features. Each set spans all the tasks.

        Parameters
        ----------
        coordinates : array-like, or a list with one per task
            One row per feature and one column per axis (up to four), in a space that the tasks share.
        diameter, overlap : float, or one per axis
            A set's width and how much of it the next one shares, in the coordinates' units. Spheres given a
            diameter per axis are spaced by each, but all take the smallest.
        shape : {"sphere", "cube"}

        Returns
        -------
        Sets
            Those that are not empty, with the first axis varying fastest. A feature that falls between
            them joins the one with the nearest centre.
        """
        points, sizes = as_points(coordinates)
        members, centres, n_strays = lattice_sets(points, diameter, overlap, shape)
        return cls._placed(members, sizes, centres, n_strays)

    @classmethod
    def from_mesh(
        cls, coordinates: Any, faces: Any, diameter: float, overlap: float = 0, *, vertices: Any = None
    ) -> "Sets":
        """Lay overlapping discs along a surface, so that none jumps a fold. Each set spans all the tasks.

        Parameters
        ----------
        coordinates, faces : array-like
            Each vertex's place, and each triangle's three vertices. The mesh may be in pieces, such as hemispheres.
        diameter, overlap : float
            A set's width along the surface, and the most of it that the next one shares.
        vertices : array-like, or a list with one per task, optional
            The vertex of each feature. By default there is one task, with a feature at every vertex.

        Returns
        -------
        Sets
            In the order of the vertices at their centres. A feature that falls between them joins the nearest.
        """
        from .mesh import mesh_sets  # it loads numba

        return cls._placed(*mesh_sets(coordinates, faces, diameter, overlap, vertices))

    @classmethod
    def _placed(cls, members: Members, sizes: list[int], centres: np.ndarray, n_strays: int) -> "Sets":
        notes = (f"Features between sets, which joined the nearest: {n_strays:,}",) if n_strays else ()
        return cls(*members, sum(sizes), None, tuple(sizes) if len(sizes) > 1 else None, centres, notes)

    @property
    def sizes(self) -> np.ndarray:
        """The number of features in each set."""
        return np.diff(self.indptr)

    def summary(self) -> str:
        """Describe how many sets there are, their sizes and their overlap."""
        sets_per_feature = np.bincount(self.indices, minlength=self.n_features)
        lines = [
            f"Sets: {len(self):,}",
            f"Features: {self.n_features:,}",
            f"Memberships: {len(self.indices):,}",
            f"Features per set: {_spread(self.sizes)}",
            f"Sets per feature: {_spread(sets_per_feature)}" + " (no overlap)" * int(sets_per_feature.max() == 1),
        ]
        if self.task_sizes is not None and len(self.task_sizes) > 1:
            task = np.searchsorted(pointers(self.task_sizes), self.indices, side="right")
            enters_task = np.diff(task, prepend=0) != 0
            enters_task[self.indptr[:-1]] = True
            spanned = np.add.reduceat(enters_task, self.indptr[:-1], dtype=np.int64)
            lines.append(f"Tasks per set: {_spread(spanned)}, of {len(self.task_sizes):,}")
        return "\n".join([*lines, *self.notes])

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __getitem__(self, position: int) -> np.ndarray:
        if not -len(self) <= operator.index(position) < len(self):
            raise IndexError(f"There is no set {position} among these {len(self):,}.")
        position %= len(self)
        return self.indices[self.indptr[position] : self.indptr[position + 1]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, range(len(self)))

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Sets)
            and self.n_features == other.n_features
            and np.array_equal(self.indptr, other.indptr)
            and np.array_equal(self.indices, other.indices)
        )

    def __hash__(self) -> int:
        return hash((self.n_features, len(self), len(self.indices)))

    def __repr__(self) -> str:
        return f"<Sets: {len(self):,} over {self.n_features:,} features, {len(self.indices):,} memberships>"

    def __deepcopy__(self, memo: dict[int, Any]) -> "Sets":
        return self  # scikit-learn clones an estimator's parameters for every fold

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))


def as_sets(sets: Any) -> Sets:
    """Return `Sets` as they are, and turn a label array, or a list with one per task, into `Sets`."""
    return sets if isinstance(sets, Sets) else Sets.from_labels(sets)
