"""Which rows of a survival table had their event."""

import re

import numpy as np

from soslasso.formats.labels import label_key, name_key
from soslasso.formats.tables import Table
from soslasso.tabular.settings import Settings
from soslasso.tabular.target import find_level

# A censored row's code and an event's. The second pair is R's.
_CONVENTIONS = (("0", "1"), ("1", "2"), ("false", "true"), ("no", "yes"))
_NAMED_TIME = re.compile(r"(.* )?(time|futime|tstop|survival|follow ?up|os|pfs|dfs|rfs)( .*)?")
_NAMED_EVENT = re.compile(r"(.* )?(status|fustat|event|dead|death|died|cens|censor|censored)")


def event_labels(table: Table, settings: Settings) -> tuple[str, ...]:
    """The label of an event, and then that of a censored row."""
    assert settings.event is not None
    factor = table.factor(name := settings.event)
    if len(factor.levels) > 2:
        rare = np.argsort(-np.bincount(factor.codes), kind="stable")[2:]
        advice = "Give one code to the event, and another to censored rows and any competing events."
        table.refuse(np.isin(factor.codes, rare), [name], "there is a third event code", advice)
    if settings.positive is not None:
        event = find_level(factor.levels, settings.positive, "--positive", name)
        return event, *(label for label in factor.levels if label != event)
    spelling = {label_key(label): label for label in factor.levels}
    for censored, event in _CONVENTIONS:
        # In a column named for censoring, 1 means an event to some and its absence to others.
        if spelling.keys() <= {censored, event} and "cens" not in name_key(name):
            return spelling.get(event, event), spelling.get(censored, censored)
    options = " or ".join(f"--positive {label!r}" for label in factor.levels)
    raise ValueError(f"{table.source}: which value of {name!r} means that the event happened? Give {options}.")


def refuse_ignored_censoring(table: Table, settings: Settings, features: list[str]) -> None:
    """Least squares on follow-up times, with their status as a feature, is never what was meant."""
    if (
        settings.loss
        or settings.event
        or settings.kind != "auto"
        or not _NAMED_TIME.fullmatch(name_key(settings.target))
    ):
        return
    for name in features:
        if name not in settings.kept and _NAMED_EVENT.fullmatch(name_key(name)) and len(table.factor(name).levels) < 4:
            raise ValueError(
                f"{settings.target!r} may be a time to an event, which {name!r} says is censored in some rows. "
                f"If so, give --event {name!r}. If not, give --kind regression."
            )
