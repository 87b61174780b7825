"""Which people and variants an argument means."""

from typing import Any

import numpy as np
import pandas as pd

from soslasso.runtime.arrays import Ints


def _by_id(wanted: np.ndarray, ids: pd.DataFrame, name: str, source: str) -> Ints:
    """`wanted` has the last of the columns of `ids`, or all of them."""
    wanted = wanted.astype(str).reshape(len(wanted), -1)
    if wanted.shape[1] > ids.shape[1]:
        raise ValueError(f"{name} has {wanted.shape[1]} columns, which are too many for an id.")
    known, asked = pd.MultiIndex.from_frame(ids.iloc[:, -wanted.shape[1] :]), pd.MultiIndex.from_arrays(list(wanted.T))
    places = np.flatnonzero(known.isin(asked))
    known = known[places]
    if not known.is_unique:
        raise ValueError(f"{source} has the id {' '.join(known[known.duplicated()][0])!r} more than once.")
    found = known.get_indexer(asked)
    if len(absent := wanted[found < 0]):
        raise ValueError(f"{source} lacks {len(absent):,} of the ids in {name}, such as {' '.join(absent[0])!r}.")
    return places[found]


def positions(given: Any, ids: pd.DataFrame, name: str, source: str) -> Ints:
    """From None for all, a slice, a mask, positions, or ids as text."""
    every = np.arange(len(ids))
    if given is None or given is ...:
        return every
    if isinstance(given, slice):
        given = every[given]
    given = np.atleast_1d(given)
    if given.dtype.kind in "OUST" and len(given):
        return _by_id(given, ids, name, source)
    if len(given) and (given.dtype.kind not in "biu" or given.ndim > 1):
        raise ValueError(f"{name} must be positions, a mask, or ids as text.")
    try:
        found = every[given] if len(given) else every[:0]
    except IndexError:
        raise ValueError(f"{name} does not fit the {len(ids):,} that {source} has. Give ids as text.") from None
    if not len(found):
        raise ValueError(f"{name} chooses none of those that {source} has.")
    return found
