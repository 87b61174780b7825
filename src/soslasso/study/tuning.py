"""What tuning chose, in words, and whether a wider grid would have done better."""

from typing import Any

import numpy as np

from soslasso.resampling.choice import Choice, CVResult, mean_and_error
from soslasso.study.work import StudyWork

# A gain matters if it is over its standard error, and this share of the loss at the grid's largest alpha.
_LEAST_GAIN = 0.02
_LOOK_BACK = 1.5  # the factor in alpha over which the loss must still be falling


def describe_choice(work: StudyWork, choice: Choice) -> dict[str, Any]:
    """A model's settings, by name."""
    settings = work.candidates[choice.candidate].describe()
    name = next(iter(settings))
    return {name: settings[name], work.grid.kind[:-1]: float(work.grid.values[choice.alpha])} | settings


def _gains(table: CVResult, choice: Choice, rivals: list[Choice]) -> bool:
    """Whether the choice is clearly better than the best of these."""
    rival = min(rivals, key=table.loss_of)
    gain, error = mean_and_error(table.loss[:, *rival] - table.loss[:, *choice], table.shares)
    return bool(gain > max(error, _LEAST_GAIN * table.loss_of(Choice(choice.candidate, 0))))


def edges(work: StudyWork, table: CVResult, choice: Choice) -> list[str]:
    """The edges of the grid at which the held-out loss is still falling."""
    found, values, chosen = [], work.grid.values, work.candidates[choice.candidate]
    if len(values) > 1 and choice.alpha == len(values) - 1:
        earlier = int(np.flatnonzero(values >= _LOOK_BACK * values[-1]).max(initial=0))
        if _gains(table, choice, [Choice(choice.candidate, earlier)]):
            remedy = "a smaller alpha" if work.grid.kind == "alphas" else "a lower alpha_min_ratio"
            found.append(f"the best alpha is the smallest, on the grid's edge; {remedy} may do better.")
    if len(values) > 1 and choice.alpha == 0:
        found.append("the best alpha is the largest, on the grid's edge.")

    def beats_all(others: list[bool]) -> bool:
        return _gains(
            table, choice, [Choice(at, alpha) for at in np.flatnonzero(others).tolist() for alpha in range(len(values))]
        )

    mixes = {each.mix for each in work.candidates}
    is_outermost = len(mixes) > 2 and chosen.mix in {min(mixes), max(mixes)} - {0, 1}
    if is_outermost and beats_all([each.mix != chosen.mix for each in work.candidates]):
        found.append(f"the best {chosen.mix_name}, {chosen.mix:g}, is on the grid's edge.")
    sizes = {name: sets.sizes.mean() for name, (sets, _) in work.sets.items()}
    is_outermost = len(sizes) > 2 and sizes[chosen.sets_name or ""] in (min(sizes.values()), max(sizes.values()))
    if is_outermost and beats_all([each.sets_name != chosen.sets_name for each in work.candidates]):
        found.append(f"the best sets, {chosen.sets_name}, are on the edge of the sizes tried.")
    return found
