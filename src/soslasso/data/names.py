"""Values given by name or by column, such as a Series of penalty weights, meet their features."""

import copy
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from soslasso.data.dataset import Dataset
from soslasso.penalties import Penalty
from soslasso.penalties.base import flatten
from soslasso.runtime.arrays import Ints
from soslasso.sets import Sets, as_sets


def _is_named(values: Any) -> bool:
    return isinstance(values, Mapping) or (hasattr(values, "iloc") and values.ndim == 1)


def _in_order(values: Any, names: Sequence[str] | None, what: str, kind: str) -> Any:
    """The values that go with `names`. A Series that is merely numbered goes by position."""
    if not _is_named(values):
        return values
    keys = [str(key) for key in values.keys()]  # noqa: SIM118  A Series iterates over its values.
    if names is not None and keys == list(names):
        return [value for _, value in values.items()]
    numbered = not isinstance(values, Mapping) and values.index.dtype.kind in "iu"
    if numbered and (names is None or set(keys) != set(names)):
        return values
    if names is None:
        raise ValueError(
            f"{what} has names, such as {keys[0]!r}, but the {kind}s have none. Give X as a data frame, or give "
            f"a plain array in the order of the {kind}s."
        )
    for listed in (keys, names):
        if repeated := [name for name, count in Counter(listed).items() if count > 1]:
            raise ValueError(f"{what} is matched to the {kind}s by name, but {repeated[0]!r} occurs twice.")
    by_name = {str(key): value for key, value in values.items()}
    if missing := [name for name in names if name not in by_name]:
        raise ValueError(f"{what} is matched to the {kind}s by name, but has no entry for {missing[0]!r}.")
    return [by_name[name] for name in names]


def _task_in_order(values: Any, data: Dataset, task: int, what: str) -> Any:
    """With factors, the names are the columns', unless every feature has an entry of its own."""
    names, coding = data.feature_names[task], data.codings[task]
    if coding and _is_named(values) and not set(coding.feature_names) <= set(map(str, values.keys())):
        names = coding.columns
    return _in_order(values, names, what, "feature")


def _by_name(values: Any, data: Dataset, what: str) -> Any:
    """`values` in X's order, if it has names or is a list with such an entry for each task."""
    if isinstance(values, list | tuple) and len(values) == len(data.storages) and any(map(_is_named, values)):
        ordered = [_task_in_order(own, data, task, what) for task, own in enumerate(values)]
    elif _is_named(values):
        ordered = [_task_in_order(values, data, task, what) for task in range(len(data.storages))]
        if all(own is values for own in ordered):
            return values
    else:
        return values
    return ordered if len(ordered) > 1 else ordered[0]


def _columns_of_features(data: Dataset) -> list[Ints]:
    tasks = zip(data.codings, data.n_features, strict=True)
    return [coding.column_of_feature if coding else np.arange(p) for coding, p in tasks]


def by_feature(values: Any, data: Dataset, what: str) -> Any:
    """`values` in the order of the features. A value for a factor's column goes to each of its levels."""
    values = _by_name(values, data, what)
    if not any(data.codings):
        return values
    nested = isinstance(values, list | tuple) and any(map(np.ndim, values))
    tasks = values if nested else [values] * len(data.storages)
    if [np.shape(own) for own in tasks] != [(count,) for count in data.n_columns]:
        return values
    return [np.asarray(own)[columns] for own, columns in zip(tasks, _columns_of_features(data), strict=True)]


def _set_for_each_column(data: Dataset) -> Sets:
    count, *others = set(data.n_columns)
    if others:
        raise ValueError("The tasks differ in their columns, so give sets to say which belong together.")
    names = data.codings[0].columns if data.codings[0] else data.feature_names[0]
    return Sets(np.arange(count + 1), np.arange(count), count, tuple(names or range(count)))


def _sets_of_features(given: Any, data: Dataset, what: str) -> Any:
    """Sets of columns become sets of features, in which a factor's levels stay together."""
    given = _set_for_each_column(data) if given is None else _by_name(given, data, what)
    if data.n_columns == data.n_features:
        return given
    sets, columns = as_sets(given), _columns_of_features(data)
    if {sets.n_features} != set(data.n_columns):  # so they are not one task's columns, which stand for all
        is_for_features = {sets.n_features} == set(data.n_features) and sets.task_sizes != data.n_columns
        if sets.n_features != sum(data.n_columns) or is_for_features:
            return given
        columns = [own + sum(data.n_columns[:task]) for task, own in enumerate(columns)]
    by_column = sparse.csr_array((np.ones(len(sets.indices)), sets.indices, sets.indptr))
    members = by_column[:, np.concatenate(columns)].sorted_indices()
    return Sets(members.indptr, members.indices, members.shape[1], sets.names, data.n_features)


def _sparing_covariates(penalty: Penalty, given: dict[str, Any], data: Dataset) -> dict[str, Any]:
    """Weights of 0 on a storage's own covariates. Sets and weights may have been given for the other features alone."""
    if "weights" not in given:
        raise ValueError(f"{type(penalty).__name__} takes no weights, so it cannot leave the covariates unpenalised.")
    spared = np.concatenate([np.arange(X.shape[1]) < X.n_unpenalised for X in data.storages])
    first, others = data.storages[0].n_unpenalised, data.n_features[0] - data.storages[0].n_unpenalised
    weights, changed = given["weights"], dict[str, Any]()
    if weights is not None and len(flatten(weights)) == others:
        weights = np.append(np.zeros(first), weights)
    if weights is None or len(weights := flatten(weights)) == len(spared):
        changed["weights"] = np.where(spared, 0.0, 1.0 if weights is None else weights)
    else:
        changed["weights"] = data.spread("weights", weights, 1.0) * data.spread("X", ~spared, 1.0)
    if "sets" in given and (sets := as_sets(given["sets"])).n_features == others:
        indptr = np.append(sets.indptr, sets.indptr[-1] + 1 + np.arange(first))
        names = sets.names and (*sets.names, *(data.feature_names[0] or range(first))[:first])
        changed["sets"] = Sets(indptr, np.append(sets.indices + first, np.arange(first)), first + others, names)
        if given.get("set_weights") is not None and np.size(given["set_weights"]) == len(sets):
            changed["set_weights"] = np.append(given["set_weights"], np.ones(first))
    return changed


def penalty_by_name(penalty: Penalty, data: Dataset) -> Penalty:
    """The penalty itself or, if any of its arrays is by name or by column, a copy with those by feature."""
    given, title, ordered = vars(penalty), type(penalty).__name__, {}
    if given.get("weights") is not None:
        ordered["weights"] = by_feature(given["weights"], data, f"{title}'s weights")
    if "sets" in given:
        ordered["sets"] = _sets_of_features(given["sets"], data, f"{title}'s sets")
    if _is_named(given.get("set_weights")):
        set_names = as_sets(ordered["sets"]).names
        known = None if set_names is None else [str(name) for name in set_names]
        ordered["set_weights"] = _in_order(given["set_weights"], known, "set_weights", "set")
    if any(storage.n_unpenalised for storage in data.storages):
        ordered |= _sparing_covariates(penalty, given | ordered, data)
    changed = {key: values for key, values in ordered.items() if values is not given[key]}
    return copy.copy(penalty).set_params(**changed) if changed else penalty


def bounds_by_name(bounds: Any, data: Dataset) -> Any:
    if not isinstance(bounds, list | tuple | np.ndarray):
        return bounds
    return tuple(by_feature(side, data, "A bound") for side in bounds)
