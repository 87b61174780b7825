"""Times to an event, some of them censored: the outcome of Cox regression."""

from typing import Any, Self

import numpy as np

from soslasso.runtime.arrays import as_floats, check_rows, finite_floats, refuse_entry


class Survival(np.recarray):
    """A survival outcome, to pass as y. It is a structured array, so rows can be taken from it as from any other y.

    Parameters
    ----------
    time : array
        When each row's event happened or its follow-up ended. Zero or more.
    event : array
        True or 1 for an event, and False or 0 for a censored row. As in R, the codes may also be 1 for a
        censored row and 2 for an event.
    start : array, optional
        When the row came under observation. It is at risk after `start`, up to and including `time`. Several
        rows can then describe one subject whose features change.
    strata : array, optional
        A label for each row. Each stratum has its own baseline hazard.
    """

    def __new__(cls, time: Any, event: Any, start: Any = None, strata: Any = None) -> Self:
        time = finite_floats(time, "time", non_negative=True)
        if time.ndim != 1:
            raise ValueError(f"time must have one value for each row, but its shape is {time.shape}.")
        fields = {"event": _read_events(event), "time": time}
        if start is not None:
            fields["start"] = finite_floats(start, "start", non_negative=True)
        if strata is not None:
            fields["strata"] = read_strata(strata)
        for name, values in fields.items():
            if values.shape != time.shape:
                raise ValueError(f"{name} has shape {values.shape}, but time has {len(time)} rows.")
        if start is not None:
            start = fields["start"]
            refuse_entry("start", start, start > time, "a start must not be after its row's time")
            refuse_entry("start", start, (start == time) & fields["event"], "an event must come after its row's start")
        dtype = [(name, values.dtype) for name, values in fields.items()]
        return np.rec.fromarrays(list(fields.values()), dtype).view(cls)


def _read_events(event: Any) -> np.ndarray:
    advice = "give 1 or True for an event and 0 or False for a censored row, as in status == 'dead'"
    try:
        codes = as_floats(event, "event")
    except ValueError:
        labels = np.ravel(event).tolist()
        row = next((row for row, label in enumerate(labels) if not isinstance(label, int | float)), 0)
        raise ValueError(f"event contains {labels[row]!r} at index {row}; {advice}.") from None
    if np.array_equal(np.unique(codes), (1, 2)):
        return codes == 2
    refuse_entry("event", codes, (codes != 0) & (codes != 1), advice)
    return codes == 1


def read_strata(strata: Any) -> np.ndarray:
    """Labels as numbers or as text, with none missing."""
    labels = np.asarray(strata)
    if labels.dtype == object:
        for row, label in enumerate(labels.ravel()):
            if label is None or type(label).__name__ == "NAType" or label != label:
                raise ValueError(f"strata has a missing label ({label!r}) at index {row}.")
        labels = np.array(labels.tolist())
    if labels.dtype.kind == "f":
        finite_floats(labels, "strata")
    return labels if labels.dtype.kind in "biuf" else labels.astype(str)


def read_survival(y: Any, name: str = "y", n_rows: int | None = None) -> np.ndarray:
    """A checked, plain structured array with `Survival`'s fields, from one or from scikit-survival's."""
    names: Any = getattr(getattr(y, "dtype", None), "names", None) or ()
    if {"event", "time"} <= set(names) <= {"event", "time", "start", "strata"}:
        fields = {field: y[field] for field in names}
    elif len(names) == 2 and y.dtype[0].kind == "b":
        fields = {"event": y[names[0]], "time": y[names[1]]}
    else:
        raise ValueError(
            f"{name} must be a soslasso.Survival(time, event), or a structured array of a true or false event and "
            "a time, as in scikit-survival."
        )
    checked = np.asarray(Survival(**fields))
    if n_rows is not None:
        check_rows(checked, name, n_rows)
    return checked


def stratum_numbers(y: np.ndarray) -> np.ndarray:
    """Each row's stratum, counting from 0 in sorted order."""
    if "strata" not in (y.dtype.names or ()):
        return np.zeros(len(y), np.int64)
    return np.unique(y["strata"], return_inverse=True)[1]


def time_keys(y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Whole numbers that sort the rows by stratum and then by time: of their times, starts and strata's beginnings."""
    has_start = "start" in (y.dtype.names or ())
    moments, ranks = np.unique(np.append(y["time"], y["start"] if has_start else []), return_inverse=True)
    beginning = stratum_numbers(y) * (len(moments) + 1)
    start = beginning + 1 + ranks[len(y) :] if has_start else beginning
    return beginning + 1 + ranks[: len(y)], start, beginning
