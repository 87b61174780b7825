"""The pictures of a study's report, other than those of brains."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from soslasso.plots import literal
from soslasso.report import new_figure
from soslasso.resampling.metrics import predicted_classes
from soslasso.study.analysis import ContrastFindings
from soslasso.study.grouping import group_means
from soslasso.study.result import METRIC_NAMES, StudyResult
from soslasso.study.spaces.base import Space
from soslasso.study.work import StudyWork

PENALTY_NAMES = {
    "sos": "SOS Lasso", "lasso": "lasso", "elastic-net": "elastic net", "ridge": "ridge",
    "group": "group lasso", "growl": "GrOWL",
}  # fmt: skip
SUBJECTS_SHOWN = 40
_BLUE, _RED, _GREY = "#2b6cb0", "#c53030", "#a9b1c0"
_SUBJECTS_PER_ROW, _MOST_NAMED = 5, 24
_RIVAL_MARKS = "s^vDP"


def _finish(figure: Figure, ax: Axes) -> Figure:
    figure.legend(loc="outside upper right", ncols=6, frameon=False)
    ax.spines[["top", "right"]].set_visible(False)
    return figure


def _score_label(work: StudyWork) -> str:
    return f"test {METRIC_NAMES[work.target.metric]}"


def scores_figure(result: StudyResult) -> Figure:
    """Each subject's test score and the mean, with their errors, beside those of any other penalties."""
    summary, work = result.summary, result.plan.work
    ids, subjects = list(summary["subjects"]), summary["subjects"].values()
    figure, places = new_figure(min(8.8, 4.5 + 0.45 * len(ids)), 3.3), np.arange(len(ids))
    ax, mean = figure.subplots(), summary["test_score"]
    errors = [own["standard_error"] or 0 for own in subjects]
    name = PENALTY_NAMES[work.settings.model.penalty]
    ax.errorbar(places, [own["test_score"] for own in subjects], errors, fmt="o", color=_BLUE, label=name)
    reach = np.abs(np.subtract(summary["interval"] or [mean, mean], mean))[:, None]
    ax.errorbar([len(ids) + 0.3], [mean], reach, fmt="o", color=_BLUE, linewidth=2.5, capsize=5, markersize=8)
    for mark, (rival, own) in zip(_RIVAL_MARKS, summary["compare"].items(), strict=False):
        where, scores = np.append(places + 0.22, len(ids) + 0.6), [*own["subjects"].values(), own["test_score"]]
        ax.plot(where, scores, mark, color="#6b7385", markersize=5, fillstyle="none", label=PENALTY_NAMES[rival])
    ax.axhline(summary["chance"], color="black", linewidth=1, linestyle="--", label="chance")
    names = [*(literal(name[:20]) for name in ids), "mean"]
    ax.set_xticks([*places, len(ids) + 0.3], names, rotation=90 * (len(ids) > 12))
    ax.set(ylabel=_score_label(work), xlim=(-0.7, len(ids) + 1.1))
    return _finish(figure, ax)


def confusion_figure(result: StudyResult) -> Figure:
    """For each true class, the share of its rows that got each prediction, averaged over subjects."""
    work, findings = result.plan.work, result.findings
    names, shares = work.target.outcomes, []
    for y, decisions, rows in zip(work.y, findings.decisions[findings.best_window], work.tested, strict=True):
        predicted = np.eye(len(names))[predicted_classes(decisions[rows])]
        shares.append(group_means(predicted, work.target.outcome_codes(y[rows])))
    matrix, side = np.mean(shares, axis=0), min(2.4 + 0.4 * len(names), 8)
    figure = new_figure(side + 1.2, side)
    ax = figure.subplots()
    figure.colorbar(ax.imshow(matrix, cmap="Blues", vmin=0, vmax=1), label="share of the true class", shrink=0.8)
    if len(names) <= _MOST_NAMED:
        labels = [literal(name[:20]) for name in names]
        ax.set_xticks(range(len(names)), labels, rotation=90 * (len(names) > 3))
        ax.set_yticks(range(len(names)), labels)
    for (row, column), share in np.ndenumerate(matrix if len(names) <= _MOST_NAMED / 2 else []):
        ax.text(column, row, f"{share:.2f}", ha="center", va="center", color="white" if share > 0.6 else "black")
    ax.set(xlabel="predicted", ylabel="true")
    return figure


def similarity_figure(result: StudyResult) -> Figure:
    """The given matrix, its embedding's inner products, and those of the held-out predictions."""
    work, findings, responses = result.plan.work, result.findings, result.plan.work.target.responses
    assert responses and responses.matrix is not None and responses.shown_order is not None
    tested = np.concatenate(work.tested)
    items, item = np.unique(np.concatenate(work.y)[tested], return_inverse=True)
    predicted = np.full(responses.table.shape, np.nan)
    predicted[items] = group_means(np.vstack(findings.decisions[findings.best_window])[tested], item)
    order, rank = responses.shown_order, len(responses.names)
    true, predicted = responses.table[order], predicted[order]
    panels = {"given": responses.matrix[np.ix_(order, order)], f"embedded at rank {rank}": true @ true.T}
    figure = new_figure(9, 3.1)
    for ax, (title, matrix) in zip(
        figure.subplots(1, 3), (panels | {"predicted": predicted @ predicted.T}).items(), strict=True
    ):
        figure.colorbar(ax.imshow(matrix, cmap="viridis", interpolation="nearest"), shrink=0.7)
        names = [literal(responses.labels.names[k][:12]) for k in order] if len(order) <= _MOST_NAMED else []
        ax.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
        ax.set_yticks(range(len(names)), names, fontsize=7)
        ax.set_title(title, fontsize=11)
    return figure


def _window_times(result: StudyResult) -> tuple[np.ndarray, str]:
    starts, seconds = np.array(result.plan.work.windows.starts), result.plan.subjects[0].seconds
    return (starts, "start, in samples") if seconds is None else (seconds[starts], "start, in seconds")


def time_course_figure(result: StudyResult) -> Figure:
    work, scores, table = result.plan.work, result.findings.window_scores[0, :, 0], result.windows
    assert table is not None
    figure, (times, unit) = new_figure(8, 3.2), _window_times(result)
    ax, mean = figure.subplots(), scores.mean(axis=1)
    if scores.shape[1] > 1:
        error = scores.std(axis=1, ddof=1) / np.sqrt(scores.shape[1])
        ax.fill_between(times, mean - error, mean + error, color=_BLUE, alpha=0.2, linewidth=0)
    ax.plot(times, mean, ".-", color=_BLUE, label="mean")
    if (passed := (table.p_corrected <= work.settings.maps.level).to_numpy()).any():
        ax.plot(times[passed], mean[passed], "o", color=_RED, label=f"corrected p ≤ {work.settings.maps.level:g}")
    ax.axhline(work.target.chance, color="black", linewidth=1, linestyle="--", label="chance")
    ax.set(xlabel=f"window's {unit}", ylabel=_score_label(work))
    return _finish(figure, ax)


def generalization_figure(result: StudyResult) -> Figure:
    work, scores, (times, unit) = result.plan.work, result.findings.generalisation, _window_times(result)
    assert scores is not None
    figure, chance = new_figure(5.6, 4.5), work.target.chance
    ax, reach = figure.subplots(), max(scores.max() - chance, 0.01)
    shown = ax.pcolormesh(
        times, times, scores, cmap="RdBu_r", vmin=chance - reach, vmax=chance + reach, rasterized=True
    )
    figure.colorbar(shown, label=_score_label(work))
    ax.set(xlabel=f"test window's {unit}", ylabel=f"training window's {unit}", aspect="equal")
    return figure


def channels_figure(result: StudyResult, contrast: int) -> Figure:
    """Evidence by channel and window. Subjects' channels are stacked, since they need not correspond."""
    fits, (times, unit) = result.findings.fits, _window_times(result)
    values = np.array([np.concatenate([own.of_units() for own in window[contrast].evidence]) for window in fits])
    figure, reach = new_figure(8, 4.2), np.abs(values).max() or 1
    ax, channels = figure.subplots(), np.arange(values.shape[1])
    shown = ax.pcolormesh(times, channels, values.T, cmap="RdBu_r", vmin=-reach, vmax=reach, rasterized=True)
    figure.colorbar(shown, label="evidence")
    ax.set(xlabel=f"window's {unit}", ylabel="channel")
    if len(subjects := result.plan.subjects) > 1:
        firsts = np.cumsum([0, *(subject.n_places for subject in subjects[:-1])])
        ax.set_yticks(firsts, [literal(subject.id[:20]) for subject in subjects], fontsize=8)
        ax.set_ylabel("each subject's channels")
    return figure


def subjects_figure(work: StudyWork, space: Space, ids: Sequence[str], values: Sequence[np.ndarray]) -> Figure:
    """Each subject's signed values, smoothed."""
    count = min(len(ids), SUBJECTS_SHOWN)
    columns = min(count, _SUBJECTS_PER_ROW)
    rows = math.ceil(count / columns)
    figure = new_figure(1.75 * columns, space.panel_height * rows)
    axes = figure.subplots(rows, columns, squeeze=False).ravel()
    for subject, ax in enumerate(axes[:count]):
        space.draw_subject(ax, space.smooth(subject, values[subject])[0], work.covered[subject])
        ax.set_title(literal(ids[subject]), fontsize=10)
    for ax in axes:
        ax.set_axis_off()
    return figure


def null_figure(null: np.ndarray, observed: float, label: str) -> Figure:
    """The permutations' values, against the real labels'."""
    figure = new_figure(6, 2.6)
    ax = figure.subplots()
    low, high = min(null.min(), observed), max(null.max(), observed)
    ax.hist(null, 40, range=(low - 1e-9, high + 1e-9), color=_GREY, label="permuted labels")
    ax.axvline(observed, color=_RED, label="real labels")
    ax.set(xlabel=label, ylabel="permutations")
    return _finish(figure, ax)


def tuning_figure(work: StudyWork, found: ContrastFindings) -> Figure:
    """The held-out loss of every model, with the final choice and the outer folds' choices."""
    n_candidates, values = len(work.candidates), work.grid.values
    figure = new_figure(8.5, min(12, 1.7 + 0.3 * n_candidates))
    ax = figure.subplots()
    figure.colorbar(ax.imshow(found.tuning_loss, aspect="auto", cmap="viridis_r"), label="tuning loss", aspect=10)
    outer, final = found.nested.choices, found.choice
    ax.plot(*np.array(outer).T[::-1], "o", color="white", markeredgecolor="black", label="chosen in an outer fold")
    ax.plot(*final[::-1], "*", color=_RED, markeredgecolor="white", markersize=16, label="final model")
    several_sets = len({candidate.sets_name for candidate in work.candidates}) > 1
    names = [f"{each.sets_name}: " * several_sets + f"{each.mix:g}" for each in work.candidates]
    ticks = np.unique(np.linspace(0, len(values) - 1, 7).round().astype(int))
    ax.set_yticks(range(n_candidates), [literal(name) for name in names])
    ax.set_xticks(ticks, [f"{value:.2g}" for value in values[ticks]])
    ax.set(
        ylabel=work.candidates[0].mix_name,
        xlabel="alpha" + ", as a fraction of the largest" * (work.grid.kind == "fractions"),
    )
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure
