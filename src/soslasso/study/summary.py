"""What summary.json holds."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

import soslasso
from soslasso.study.analysis import Decisions, StudyFindings
from soslasso.study.claims.evidence import own_p_values
from soslasso.study.claims.group_evidence import tested_across
from soslasso.study.claims.population import Estimate, RowScore, group_mean, prevalence, within_subject
from soslasso.study.claims.scores import dimension_scores, matrix_scores, subject_score
from soslasso.study.grouping import codes, first_rows
from soslasso.study.plan import FORMAT_VERSION, Plan
from soslasso.study.statistics.permutations import p_values
from soslasso.study.tuning import describe_choice
from soslasso.study.work import StudyWork

_LEAST_ERROR_IN_BLOCKS = 1.5  # two of which are the rule of three
_SCORE_RANGES = {"balanced_accuracy": (0, 1), "r2": (-np.inf, 1), "correlation": (-1, 1)}


def _number(value: Any) -> float | None:
    """JSON has no NaN."""
    return float(value) if math.isfinite(value) else None


def _tested(scores: np.ndarray) -> dict[str, float | None]:
    real, null = scores[0], scores[1:]
    return {"test_score": float(real), "p_value": float(p_values(real, null)) if len(null) else None}


def _row_score(work: StudyWork, decisions: Decisions) -> RowScore:
    """The mean over the windows."""

    def score(subject: int, rows: np.ndarray) -> float:
        return float(np.mean([subject_score(work, subject, work.y[subject], own[subject], rows) for own in decisions]))

    return score


def _interval(work: StudyWork, estimate: Estimate) -> list[float] | None:
    if work.target.classes:  # scores that are all perfect show no scatter, yet one more block could be missed
        subjects = zip(work.blocks, map(work.target.outcome_codes, work.y), work.tested, strict=True)
        classes = np.concatenate([y[rows][first_rows(codes(blocks, y)[rows])] for blocks, y, rows in subjects])
        one_block = 1 / (len(work.target.outcomes) * np.bincount(classes).min())  # of the rarest class
        estimate = estimate._replace(error=max(estimate.error, _LEAST_ERROR_IN_BLOCKS * one_block))
    interval = estimate.interval
    return None if interval is None else np.clip(interval, *_SCORE_RANGES[work.target.metric]).tolist()


def _comparison(work: StudyWork, ours: RowScore, theirs: RowScore, ids: list[str]) -> dict[str, Any]:
    scores = [theirs(subject, rows) for subject, rows in enumerate(work.tested)]
    difference = group_mean(work, lambda subject, rows: ours(subject, rows) - theirs(subject, rows))
    return {
        "test_score": float(np.mean(scores)),
        "difference": difference.value,
        "interval": difference.interval,
        "p_value": difference.p_value,
        "subjects": dict(zip(ids, scores, strict=True)),
    }


def _evidence_p(work: StudyWork, findings: StudyFindings, subject: int) -> float:
    """Of all a subject's evidence together."""
    totals = sum(found.evidence[subject].parts.sum(axis=1) for window in findings.fits for found in window)
    return float(own_p_values(work, subject, np.reshape(totals, (-1, 1)))[0])


def _of_responses(work: StudyWork, decisions: Decisions, subjects: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The scores that only several responses have. Each subject's are added to its entry."""
    responses = work.target.responses
    assert responses

    def named(scores: np.ndarray) -> dict[str, Any]:
        known = np.ma.masked_invalid(np.atleast_2d(scores)).mean(axis=0).filled(np.nan)
        *dimensions, matrix = map(_number, known)
        of_matrix = {"matrix_score": matrix} if work.target.is_nominal else {}
        return {"dimension_scores": dict(zip(responses.names, dimensions, strict=True))} | of_matrix

    each = [np.column_stack([dimension_scores(work, own), matrix_scores(work, own)]) for own in decisions]
    scores = np.mean(each, axis=0)
    for entry, own in zip(subjects.values(), scores, strict=True):
        entry.update(named(own))
    embedding = {"rank": len(responses.names), "residual": responses.residual}
    return named(scores) | ({"embedding": embedding} if work.target.is_nominal else {})


def _settings(work: StudyWork) -> dict[str, Any]:
    """The study file, with its defaults."""
    settings = work.settings.model_dump(mode="json", exclude_none=True)
    settings["model"]["l1_ratio"] = work.settings.model.ratios
    return settings


def summarise(plan: Plan, findings: StudyFindings, rivals: Mapping[str, Decisions]) -> dict[str, Any]:
    """Everything but the counts of fits and the notes."""
    work, scores, ids = plan.work, findings.scores[:, 0], [subject.id for subject in plan.subjects]
    score = _row_score(work, findings.decisions)
    subjects: dict[str, dict[str, Any]] = {
        subject.id: {
            **_tested(scores[:, index]),
            "standard_error": _number(within_subject(work, index, score).error),
            "evidence_p": _evidence_p(work, findings, index),
            "rows": len(subject.y),
            "features": subject.X.shape[1] - len(subject.incomplete),
            "dropped_trials": subject.dropped_trials,
            "dropped_features": len(subject.incomplete),
        }
        for index, subject in enumerate(plan.subjects)
    }
    own_p = np.array([entry["evidence_p"] for entry in subjects.values()])
    summary = {
        "metric": work.target.metric,
        **_tested(scores.mean(axis=1)),
        "interval": _interval(work, group_mean(work, score)),
        "chance": work.target.chance,
        "prevalence": prevalence(own_p, work.settings.maps.level) if len(ids) > 1 else None,
        "evidence_across": tested_across(work),
        "compare": {name: _comparison(work, score, _row_score(work, own), ids) for name, own in rivals.items()},
        **(_of_responses(work, findings.decisions, subjects) if work.target.responses else {}),
    }
    if work.settings.generalize:
        summary["train_score"] = _number(np.mean([score(k, own.trains) for k, own in enumerate(plan.subjects)]))
    if work.settings.windows:
        summary["best_window"] = work.windows.starts[findings.best_window]
    return summary | {
        "subjects": subjects,
        "contrasts": {name: _contrast(plan, findings, index) for index, name in enumerate(work.target.contrasts)},
        "permutations": work.settings.permutations.model_dump(include={"maps", "accuracy", "seed"}),
        "blocks": asdict(plan.blocks),
        "items": {"fixed": plan.scheme.items_fixed, "statement": plan.scheme.statement},
        "settings": _settings(work),
        "fingerprint": plan.fingerprint,
        "format_version": FORMAT_VERSION,
        "soslasso_version": soslasso.__version__,
    }


def _contrast(plan: Plan, findings: StudyFindings, index: int) -> dict[str, Any]:
    work, found, evidence = plan.work, findings.contrasts[index], findings.evidence[index]
    scores, final = findings.scores[:, 1 + index], found.final
    outer = [describe_choice(work, choice) for choice in found.nested.choices]
    intercepts = final.intercept if work.target.responses else final.intercept[:, 0]
    per_subject = zip(plan.subjects, scores[0], work.by_subject(final.coef.toarray()[0]), intercepts, strict=True)
    summary = {
        **_tested(scores.mean(axis=1)),
        "final_model": describe_choice(work, found.choice) | {"alpha": final.alpha, "duality_gap": final.gap},
        "fold_models": dict(zip(plan.fold_names, outer, strict=True)),
        "subjects": {
            subject.id: {"test_score": float(score), "nonzero": int(np.count_nonzero(w)), "intercept": b.tolist()}
            for subject, score, w, b in per_subject
        },
    }
    if evidence and evidence.p is not None:
        summary["evidence_p_value"] = float(evidence.p.min())
        summary["evidence_clusters"] = sum(map(len, evidence.clusters))
    if found.maps:
        summary["map_model"] = describe_choice(work, work.mapped_model(found.choice))
    if found.maps and len(found.maps.null_maxima):
        summary["map_p_value"] = float(found.maps.volumes["p_corrected"].min())
        summary["clusters"] = len(found.maps.clusters)
    if found.stability:
        summary["stability"] = {
            "threshold": float(found.stability["threshold"]),
            "expected_false_selections": float(found.stability["bound"]),
            "stable_features": int(found.stability["stable"].sum()),
        }
    return summary
