"""Values that come with names, such as a Series of penalty weights, meet their features by name."""

import copy
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from soslasso.penalties import Penalty
from soslasso.sets import as_sets

Names = Sequence[Sequence[str] | None]  # for each task
_PER_FEATURE = ("weights", "sets")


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


def by_feature(values: Any, names: Names, what: str) -> Any:
    """`values` in the order of the columns, if it has names or is a list with such an entry for each task."""
    if isinstance(values, list | tuple) and len(values) == len(names) and any(map(_is_named, values)):
        ordered = [_in_order(own, known, what, "feature") for own, known in zip(values, names, strict=True)]
    elif _is_named(values):
        ordered = [_in_order(values, known, what, "feature") for known in names]
        if all(own is values for own in ordered):
            return values
    else:
        return values
    return ordered if len(names) > 1 else ordered[0]


def penalty_by_name(penalty: Penalty, names: Names) -> Penalty:
    """The penalty itself or, if any of its arrays has names, a copy with those in order."""
    given, title = vars(penalty), type(penalty).__name__
    ordered = {key: by_feature(given[key], names, f"{title}'s {key}") for key in _PER_FEATURE if key in given}
    if _is_named(given.get("set_weights")):
        set_names = as_sets(ordered["sets"]).names
        known = None if set_names is None else [str(name) for name in set_names]
        ordered["set_weights"] = _in_order(given["set_weights"], known, "set_weights", "set")
    changed = {key: values for key, values in ordered.items() if values is not given[key]}
    return copy.copy(penalty).set_params(**changed) if changed else penalty


def bounds_by_name(bounds: Any, names: Names) -> Any:
    if not isinstance(bounds, list | tuple):
        return bounds
    return tuple(by_feature(side, names, "A bound") for side in bounds)
