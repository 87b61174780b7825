"""Which rows of a survival table had their event."""

import re

import numpy as np

from soslasso.formats.labels import label_key, name_key
from soslasso.formats.tables import Table
from soslasso.tabular.settings import Settings
from soslasso.tabular.target import find_level

# A censored row's code and an event's. The second pair is R's.
_CONVENTIONS = (("0", "1"), ("1", "2"), ("false", "true"), ("no", "yes"))
_ENDPOINT = "os|pfs|dfs|rfs|efs|dss|pfi|dfi"
_NAMED_FOLLOW_UP = re.compile(
    rf"(fu|s|r|d|surv|event|{_ENDPOINT})? ?time|tstop|ttr|tte|(time|days|weeks|months|years) to .*"
    rf"|(.* )?(survival|surv|follow ?up|{_ENDPOINT})( (time|days|weeks|months|years).*)?"
)
_NAMED_TIME = re.compile(rf"(.* )?(time|futime|survival|follow ?up|duration|{_ENDPOINT})( .*)?")
_NAMED_EVENT = re.compile(
    r"(.* )?(status|fustat|event|dead|death|died|cens|censor|censored|delta|relapse|recur|recurrence)" + f"|{_ENDPOINT}"
)
_NAMED_START = re.compile(r"t?start( time)?")
_FEWEST_SHARED_TIMES, _LEAST_SHARED = 10, 0.3
_MOST_CODES = 3  # censored, the event, and a competing one


def _is_named(pattern: re.Pattern[str], name: str) -> bool:
    return bool(pattern.fullmatch(re.sub(r"[ .-]+", " ", name_key(name))))


def _is_status(table: Table, name: str) -> bool:
    return _is_named(_NAMED_EVENT, name) and len(table.cells(name).drop_null().unique()) <= _MOST_CODES


def event_labels(table: Table, settings: Settings) -> tuple[str, ...]:
    """The label of an event, and then those of censored rows."""
    assert settings.event is not None
    factor = table.factor(name := settings.event)
    if settings.positive is not None:
        event = find_level(factor.levels, settings.positive, "--positive", name)
        return event, *(label for label in factor.levels if label != event)
    if len(factor.levels) > 2:
        rare = np.argsort(-np.bincount(factor.codes), kind="stable")[2:]
        advice = "Correct it, or name the event by --positive, which counts competing events as censored."
        table.refuse(np.isin(factor.codes, rare), [name], "there is a third event code", advice)
    spelling = {label_key(label): label for label in factor.levels}
    for censored, event in _CONVENTIONS:
        # In a column named for censoring, 1 means an event to some and its absence to others.
        if spelling.keys() <= {censored, event} and "cens" not in name_key(name):
            return spelling.get(event, event), spelling.get(censored, censored)
    options = " or ".join(f"--positive {label!r}" for label in factor.levels)
    raise ValueError(f"{table.source}: which value of {name!r} means that the event happened? Give {options}.")


def refuse_ignored_censoring(table: Table, settings: Settings, features: list[str]) -> None:
    """Least squares on follow-up times, with their status as a feature, is never what was meant."""
    is_time = _is_named(_NAMED_TIME, settings.target) or _is_named(_NAMED_FOLLOW_UP, settings.target)
    if settings.loss or settings.event or settings.kind != "auto" or not is_time or _is_status(table, settings.target):
        return
    for name in features:
        if name not in settings.kept and _is_status(table, name):
            raise ValueError(
                f"{settings.target!r} may be a time to an event, which {name!r} says is censored in some rows. "
                f"If so, give --event {name!r}. If not, give --kind regression."
            )


def _other_endpoints(table: Table, time: str, features: list[str]) -> set[str]:
    """Rows that are censored for two endpoints have the same time for both."""
    times = table.values([time])
    equal = table.values(features) == times
    likely = np.flatnonzero(equal.mean(axis=0) >= _LEAST_SHARED)
    return {features[at] for at in likely if len(np.unique(times[equal[:, at]])) >= _FEWEST_SHARED_TIMES}


def refuse_follow_up_features(table: Table, settings: Settings, features: list[str]) -> None:
    """How long a row was followed is known only afterwards, and gives its outcome away."""
    if not (settings.event or _is_status(table, settings.target)):
        return
    endpoints = _other_endpoints(table, settings.target, features) if settings.event else set()
    for name in features:
        if name in settings.kept or not table.is_numeric(name):
            continue
        if settings.event and not settings.start and _is_named(_NAMED_START, name):
            raise ValueError(
                f"If {name!r} is when each row came under observation, give it to --start. If not, --keep."
            )
        if name in endpoints or (_is_named(_NAMED_FOLLOW_UP, name) and not _is_status(table, name)):
            cox = ", with its status" if settings.event else f", or fit --target {name!r} --event {settings.target!r}"
            raise ValueError(
                f"{name!r} may be a follow-up time, which would give the outcome away. If so, give it to --drop{cox}. "
                "If it was known at the start, give it to --keep."
            )
