"""A study's report.html."""

from typing import Any

import numpy as np
import pandas as pd

from soslasso.report import render_page, versions
from soslasso.study.analysis import ContrastFindings
from soslasso.study.reading.trials import AUTOCORRELATION
from soslasso.study.report import figures
from soslasso.study.result import METRIC_NAMES, StudyResult

_PENALTY_NAMES = {"sos": "SOS Lasso", "lasso": "lasso", "elastic-net": "elastic net", "ridge": "ridge"}


def render_report(result: StudyResult) -> str:
    """One page that needs no other file."""
    plan, work, summary = result.plan, result.plan.work, result.summary
    ids, metric = list(summary["subjects"]), METRIC_NAMES[work.target.metric]
    subjects = pd.DataFrame(summary["subjects"].values()).dropna(axis=1)
    subjects.insert(0, "subject", ids)
    null = np.array([scores.subjects.mean() for scores in result.findings.null])
    penalty = _PENALTY_NAMES[work.settings.model.penalty]
    return render_page(
        "soslasso.study.report",
        "report.html",
        title=f"{penalty[0].upper()}{penalty[1:]}: {work.target.describe()}",
        plan=plan,
        subjects_shown=figures.SUBJECTS_SHOWN,
        work=work,
        settings=work.settings,
        summary=summary,
        metric=metric,
        penalty=penalty,
        subjects=subjects.rename(columns=lambda name: name.replace("_", " ")),
        scores_figure=figures.scores_figure(ids, result.findings.scores.subjects, work.target.chance, metric),
        null_figure=figures.null_figure(null, summary["test_score"], f"mean test {metric}") if len(null) else None,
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
        parts["group_figure"] = work.space.draw_group(maps.volumes["weight"], maps.covered, maps.significant)
        parts["subjects_figure"] = figures.subjects_figure(work.space, ids, work.as_fitted(found.final))
        if len(maps.null_maxima):
            peak = maps.volumes["weight"].max()
            parts["null_figure"] = figures.null_figure(maps.null_maxima, peak, "largest weight in the group map")
            parts["clusters"] = maps.clusters.rename(columns=lambda name: name.replace("_", " "))
    return parts | {"tuning_figure": figures.tuning_figure(work, found)}
