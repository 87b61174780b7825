"""A study's report.html, and its pictures."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from soslasso.plots import literal
from soslasso.report import new_figure, render_page, versions
from soslasso.study.analysis import ContrastFindings
from soslasso.study.reading.trials import AUTOCORRELATION
from soslasso.study.result import METRIC_NAMES, StudyResult
from soslasso.study.spaces.base import Space
from soslasso.study.work import StudyWork

_PENALTY_NAMES = {"sos": "SOS Lasso", "lasso": "lasso", "elastic-net": "elastic net", "ridge": "ridge"}
_BLUE, _RED, _GREY = "#2b6cb0", "#c53030", "#a9b1c0"
_SUBJECTS_PER_ROW, _SUBJECTS_SHOWN = 5, 40


def render_report(result: StudyResult) -> str:
    """One page that needs no other file."""
    plan, work, summary = result.plan, result.plan.work, result.summary
    ids, metric = list(summary["subjects"]), METRIC_NAMES[work.target.metric]
    subjects = pd.DataFrame(summary["subjects"].values()).dropna(axis=1)
    subjects.insert(0, "subject", ids)
    scores = result.findings.scores[:, 0]
    null = scores[1:].mean(axis=1)
    penalty = _PENALTY_NAMES[work.settings.model.penalty]
    return render_page(
        "soslasso.study",
        "report.html",
        title=f"{penalty[0].upper()}{penalty[1:]}: {work.target.describe()}",
        plan=plan,
        subjects_shown=_SUBJECTS_SHOWN,
        work=work,
        settings=work.settings,
        summary=summary,
        metric=metric,
        penalty=penalty,
        subjects=subjects.rename(columns=lambda name: name.replace("_", " ")),
        scores_figure=_scores_figure(ids, scores[0], work.target.chance, metric),
        null_figure=_null_figure(null, summary["test_score"], f"mean test {metric}") if len(null) else None,
        contrasts=[
            _contrast(result, ids, found) | {"name": name, "summary": summary["contrasts"][name]}
            for name, found in result.contrasts.items()
        ],
        has_blocks=any(subject.has_blocks for subject in plan.subjects),
        has_events=any(entry.events for entry in work.settings.subjects),
        autocorrelation=AUTOCORRELATION,
        versions=versions("nibabel", "nilearn"),
    )


def _contrast(result: StudyResult, ids: list[str], found: ContrastFindings) -> dict[str, Any]:
    work, maps = result.plan.work, found.maps
    parts: dict[str, Any] = dict.fromkeys(("group_figure", "subjects_figure", "null_figure", "clusters"))
    if work.space and maps:
        parts["group_figure"] = work.space.draw_group(maps.volumes["weight"], maps.covered, maps.significant, "weight")
        parts["subjects_figure"] = _subjects_figure(work.space, ids, work.as_fitted(found.final))
        if len(maps.null_maxima):
            peak = maps.volumes["weight"].max()
            parts["null_figure"] = _null_figure(maps.null_maxima, peak, "largest weight in the group map")
            parts["clusters"] = maps.clusters.rename(columns=lambda name: name.replace("_", " "))
    return parts | {"tuning_figure": _tuning_figure(work, found)}


def _subjects_figure(space: Space, ids: Sequence[str], weights: Sequence[np.ndarray]) -> Figure:
    """Each subject's signed weights, smoothed."""
    count = min(len(ids), _SUBJECTS_SHOWN)
    columns = min(count, _SUBJECTS_PER_ROW)
    rows = math.ceil(count / columns)
    figure = new_figure(1.75 * columns, space.panel_height * rows)
    axes = figure.subplots(rows, columns, squeeze=False).ravel()
    for subject, ax in enumerate(axes[:count]):
        smooth, _ = space.smooth(subject, weights[subject])
        _, covered = space.smooth(subject, np.ones_like(weights[subject]))
        space.draw_subject(ax, smooth, covered)
        ax.set_title(literal(ids[subject]), fontsize=10)
    for ax in axes:
        ax.set_axis_off()
    return figure


def _scores_figure(ids: Sequence[str], scores: np.ndarray, chance: float, metric: str) -> Figure:
    """Each subject's test score, as a bar from chance."""
    figure = new_figure(min(8.8, 3.5 + 0.45 * len(ids)), 3.2)
    ax = figure.subplots()
    ax.bar(range(len(ids)), scores - chance, bottom=chance, color=_BLUE, width=0.65)
    ax.axhline(chance, color="black", linewidth=1, label="chance")
    ax.axhline(scores.mean(), color=_RED, linestyle="--", linewidth=1, label="mean")
    ax.set_xticks(range(len(ids)), [literal(name[:20]) for name in ids], rotation=90 * (len(ids) > 12))
    ax.set(ylabel=f"test {metric}", ylim=(min(scores.min(), chance) - 0.1, 1.02), xlim=(-0.8, len(ids) - 0.2))
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    ax.spines[["top", "right"]].set_visible(False)
    return figure


def _null_figure(null: np.ndarray, observed: float, label: str) -> Figure:
    """The permutations' values, against the real labels'."""
    figure = new_figure(6, 2.6)
    ax = figure.subplots()
    low, high = min(null.min(), observed), max(null.max(), observed)
    ax.hist(null, 40, range=(low - 1e-9, high + 1e-9), color=_GREY, label="permuted labels")
    ax.axvline(observed, color=_RED, label="real labels")
    ax.set(xlabel=label, ylabel="permutations")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    ax.spines[["top", "right"]].set_visible(False)
    return figure


def _tuning_figure(work: StudyWork, found: ContrastFindings) -> Figure:
    """The held-out loss of every model, with the final choice and the outer folds' choices."""
    n_candidates, values = len(work.candidates), work.grid.values
    figure = new_figure(8.5, min(12, 1.7 + 0.3 * n_candidates))
    ax = figure.subplots()
    figure.colorbar(ax.imshow(found.tuning_loss, aspect="auto", cmap="viridis_r"), label="tuning loss", aspect=10)
    outer, final = found.nested.choices, found.choice
    ax.plot(*np.array(outer).T[::-1], "o", color="white", markeredgecolor="black", label="chosen in an outer fold")
    ax.plot(*final[::-1], "*", color=_RED, markeredgecolor="white", markersize=16, label="final model")
    several_sets = len({candidate.sets_name for candidate in work.candidates}) > 1
    names = [f"{each.sets_name}: " * several_sets + f"{each.l1_ratio:g}" for each in work.candidates]
    ticks = np.unique(np.linspace(0, len(values) - 1, 7).round().astype(int))
    ax.set_yticks(range(n_candidates), [literal(name) for name in names])
    ax.set_xticks(ticks, [f"{value:.2g}" for value in values[ticks]])
    ax.set(ylabel="l1_ratio", xlabel="alpha" + ", as a fraction of the largest" * (work.grid.kind == "fractions"))
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure
