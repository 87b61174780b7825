"""A study's report.html, and its figures as files."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from soslasso.report import render_page, save_vector, versions
from soslasso.study import figures
from soslasso.study.claims.group_evidence import N_FLIPS
from soslasso.study.notes import Caution
from soslasso.study.reading.describing import input_figures, input_methods
from soslasso.study.result import METRIC_NAMES, StudyResult

FIGURES = "figures"


def write_report(result: StudyResult, folder: Path) -> None:
    """One page that needs no other file, and each of its figures for a paper."""
    plan, work, summary = result.plan, result.plan.work, result.summary
    of_input, drawn = input_figures(plan.subjects, work.settings), _of_the_study(result)
    contrasts = [_contrast(result, index) for index in range(len(work.target.contrasts))]
    penalty = figures.PENALTY_NAMES[work.settings.model.penalty]
    page = render_page(
        "soslasso.study",
        "report.html",
        title=f"{penalty[0].upper()}{penalty[1:]}: {work.target.describe()}",
        plan=plan,
        work=work,
        settings=work.settings,
        summary=summary,
        metric=METRIC_NAMES[work.target.metric],
        penalty=penalty,
        penalty_names=figures.PENALTY_NAMES,
        cautions=[note for note in result.notes if isinstance(note, Caution)],
        remarks=[note for note in result.notes if not isinstance(note, Caution)],
        subjects=_subjects_table(summary),
        comparisons=_comparisons_table(summary),
        drawn=drawn,
        of_input=of_input,
        contrasts=contrasts,
        input_methods=input_methods(plan.subjects, work.settings),
        subjects_shown=figures.SUBJECTS_SHOWN,
        has_blocks=any(subject.has_blocks for subject in plan.subjects),
        n_flips=N_FLIPS,
        versions=versions("nibabel", "nilearn"),
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
    drawn |= {f"input_{stem}": figure for stem, (figure, _) in of_input.items()}
    for number, contrast in enumerate(contrasts, start=1):
        drawn |= {f"{number}-" * (len(contrasts) > 1) + stem: figure for stem, figure in contrast["drawn"].items()}
    (folder / FIGURES).mkdir()
    for stem, figure in drawn.items():
        save_vector(figure, folder / FIGURES / f"{stem}.svg")


def _titled(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns=lambda name: name.replace("_", " "))


def _subjects_table(summary: dict[str, Any]) -> pd.DataFrame:
    rows = [{"subject": name} | own | own.get("dimension_scores", {}) for name, own in summary["subjects"].items()]
    table = pd.DataFrame(rows).drop(columns="dimension_scores", errors="ignore").dropna(axis=1, how="all")
    return _titled(table.drop(columns=[name for name in table if name.startswith("dropped") and not table[name].any()]))


def _comparisons_table(summary: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(
        {"penalty": figures.PENALTY_NAMES[name], "test score": own["test_score"], "our lead": own["difference"]}
        | dict(zip(("95% from", "to"), own["interval"] or (), strict=False))
        | {"p": own["p_value"]}
        for name, own in summary["compare"].items()
    )


def _of_the_study(result: StudyResult) -> dict[str, Figure]:
    work, drawn = result.plan.work, {"scores": figures.scores_figure(result)}
    if work.target.classes:
        drawn["confusion"] = figures.confusion_figure(result)
    if work.settings.similarity:
        drawn["similarity"] = figures.similarity_figure(result)
    if work.settings.windows:
        drawn["time_course"] = figures.time_course_figure(result)
    if len(work.windows.starts) > 1:
        drawn["generalization"] = figures.generalization_figure(result)
    if len(null := result.findings.scores[1:, 0].mean(axis=1)):
        label = f"mean test {METRIC_NAMES[work.target.metric]}"
        drawn["null_scores"] = figures.null_figure(null, result.summary["test_score"], label)
    return drawn


def _contrast(result: StudyResult, index: int) -> dict[str, Any]:
    work, findings, name = result.plan.work, result.findings, result.plan.work.target.contrasts[index]
    found, evidence, space = findings.contrasts[index], findings.evidence[index], work.space
    drawn, tables = {"tuning": figures.tuning_figure(work, found)}, {}
    if (clusters := result.evidence) is not None:
        tables["evidence"] = _titled(clusters[clusters.contrast == name].drop(columns="contrast"))
    if len(work.windows.starts) > 1:
        drawn["channels"] = figures.channels_figure(result, index)
    if space and evidence:
        window, level = findings.best_window, work.settings.maps.level
        significant = evidence.as_map(False if evidence.p is None else evidence.p[window] <= level)
        mean = evidence.as_map(evidence.mean[window].clip(0))
        drawn["evidence"] = space.draw_group(mean, evidence.as_map(True), significant, "evidence")
        of_subjects = [own.of_units() for own in found.evidence]
        drawn["subjects"] = figures.subjects_figure(work, space, list(result.summary["subjects"]), of_subjects)
    if space and (maps := found.maps) and len(maps.null_maxima):
        weight = maps.volumes["weight"]
        drawn["weights"] = space.draw_group(weight, maps.covered, maps.significant, "weight")
        drawn["null_weights"] = figures.null_figure(maps.null_maxima, weight.max(), "largest weight in the group map")
        tables["weights"] = _titled(maps.clusters)
    return {"name": name, "summary": result.summary["contrasts"][name], "drawn": drawn, "tables": tables}
