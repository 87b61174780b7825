"""What a study found, as a summary and tables."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

import soslasso
from soslasso.resampling.choice import Choice
from soslasso.resampling.metrics import predicted_classes
from soslasso.study.analysis import ContrastFindings, StudyFindings
from soslasso.study.plan import FORMAT_VERSION, Plan
from soslasso.study.statistics.permutations import p_values
from soslasso.study.work import StudyWork

METRIC_NAMES = {"balanced_accuracy": "balanced accuracy", "r2": "R²"}


@dataclass(frozen=True, repr=False)
class StudyResult:
    """The results of `Study.run`. Print it for the test scores.

    Attributes
    ----------
    plan : Plan
        The subjects as they were fitted, and the notes made while reading them.
    findings : StudyFindings
        The arrays behind everything below.
    n_fits, n_unconverged, n_reused : int
        How many paths or single fits the results rest on, how many fell short of `tol`, and how many came
        from checkpoints.
    """

    plan: Plan
    findings: StudyFindings
    n_fits: int
    n_unconverged: int
    n_reused: int

    @property
    def contrasts(self) -> dict[str, ContrastFindings]:
        """Each contrast's tuning, final model and group maps, by its class (or the target's name)."""
        return dict(zip(self.plan.work.target.contrasts, self.findings.contrasts, strict=True))

    @property
    def weights(self) -> dict[str, dict[str, np.ndarray]]:
        """The final models' weights, by contrast and then by subject, in the units of the data."""
        return {name: dict(zip(self._ids, found.weights, strict=True)) for name, found in self.contrasts.items()}

    @property
    def _ids(self) -> list[str]:
        return [subject.id for subject in self.plan.subjects]

    @property
    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        work, scores = self.plan.work, self.findings.scores[:, 0]
        subjects = {
            subject.id: {
                **_tested(scores[:, index]),
                "rows": len(subject.y),
                "features": subject.X.shape[1] - subject.dropped_features,
                "dropped_trials": subject.dropped_trials,
                "dropped_features": subject.dropped_features,
            }
            for index, subject in enumerate(self.plan.subjects)
        }
        return {
            "metric": work.target.metric,
            **_tested(scores.mean(axis=1)),
            "chance": work.target.chance,
            "converged": self.n_unconverged == 0,
            "subjects": subjects,
            "contrasts": {name: self._contrast_summary(index) for index, name in enumerate(self.contrasts)},
            "fits": self.n_fits,
            "unconverged_fits": self.n_unconverged,
            "permutations": work.settings.permutations.model_dump(include={"maps", "accuracy", "seed"}),
            "blocks": asdict(self.plan.blocks),
            "items": {"fixed": self.plan.scheme.items_fixed, "statement": self.plan.scheme.statement},
            "notes": self.notes,
            "settings": work.settings.model_dump(mode="json", exclude_none=True),
            "fingerprint": self.plan.fingerprint,
            "format_version": FORMAT_VERSION,
            "soslasso_version": soslasso.__version__,
        }

    def _contrast_summary(self, index: int) -> dict[str, Any]:
        work, found = self.plan.work, self.findings.contrasts[index]
        scores = self.findings.scores[:, 1 + index]
        outer = [_describe(work, choice) for choice in found.nested.choices]
        fitted = {"alpha": found.final.alpha, "duality_gap": found.final.gap}
        per_subject = zip(self._ids, scores[0], found.weights, found.final.intercept[:, 0], strict=True)
        summary = {
            **_tested(scores.mean(axis=1)),
            "final_model": _describe(work, found.choice) | fitted,
            "fold_models": dict(zip(self.plan.fold_names, outer, strict=True)),
            "subjects": {
                name: {"test_score": float(score), "nonzero": int(np.count_nonzero(w)), "intercept": float(b)}
                for name, score, w, b in per_subject
            },
        }
        if found.maps:
            summary["map_model"] = _describe(work, work.mapped_model(found.choice))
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

    @property
    def notes(self) -> list[str]:
        """What a reader of the results should know."""
        notes = list(self.plan.notes)
        for name, found in self.contrasts.items():
            if not found.final.coef.count_nonzero():
                notes.append(f"No model of '{name}' predicted better than the empty one, so its weights are all 0.")
            else:
                notes += [f"For '{name}', {edge}" for edge in _edges(self.plan.work, found.choice)]
        return notes

    @property
    def predictions(self) -> pd.DataFrame:
        """Each row's prediction, from the model that was tuned and fitted without its fold."""
        work, subjects, decisions = self.plan.work, self.plan.subjects, self.findings.decisions
        truth, prediction = np.concatenate(work.y), decisions[:, 0]
        if work.target.classes:
            names = np.array(work.target.outcomes)
            truth, prediction = names[work.target.outcome_codes(truth)], names[predicted_classes(decisions)]
        table = {
            "subject": np.repeat(self._ids, [len(subject.y) for subject in subjects]),
            "row": np.concatenate([subject.rows for subject in subjects]),
            "fold": np.array(self.plan.fold_names)[np.concatenate(work.folds)],
            "truth": truth,
            "prediction": prediction,
            "decision": decisions.max(axis=1),
        }
        if decisions.shape[1] > 1:
            table |= {f"decision_{name}": own for name, own in zip(self.contrasts, decisions.T, strict=True)}
        if work.settings.average:
            table["item"] = np.concatenate([subject.labels["average"] for subject in subjects])
        return pd.DataFrame(table)

    @property
    def tuning(self) -> pd.DataFrame:
        """The held-out loss that chose each final model. It is not a test score."""
        rows = [
            {"contrast": name, **_describe(self.plan.work, Choice(*at)), "tuning_loss": loss}
            for name, found in self.contrasts.items()
            for at, loss in np.ndenumerate(found.tuning_loss)
        ]
        return pd.DataFrame(rows)

    @property
    def clusters(self) -> pd.DataFrame | None:
        """The significant clusters of all the contrasts, or None without map permutations."""
        if not self.plan.work.settings.permutations.maps:
            return None
        tables = {name: found.maps.clusters for name, found in self.contrasts.items() if found.maps}
        return pd.concat(tables, names=["contrast"]).reset_index(level=0).reset_index(drop=True)

    def __str__(self) -> str:
        summary, target = self.summary, self.plan.work.target
        width = max(4, *map(len, self._ids))
        lines = [f"Test {METRIC_NAMES[target.metric]}, {target.describe()} (chance {target.chance:.3g})"]
        lines += [f"  {name:<{width}}  {own['test_score']:.3f}" for name, own in summary["subjects"].items()]
        tested = "" if summary["p_value"] is None else f"  p = {summary['p_value']:.3g}"
        lines.append(f"  {'mean':<{width}}  {summary['test_score']:.3f}{tested}")
        if (clusters := self.clusters) is not None:
            lines.append(f"Clusters at corrected p <= {self.plan.work.settings.maps.level:g}: {len(clusters)}")
        return "\n".join(lines)

    __repr__ = __str__


def _tested(scores: np.ndarray) -> dict[str, float | None]:
    real, null = scores[0], scores[1:]
    return {"test_score": float(real), "p_value": float(p_values(real, null)) if len(null) else None}


def _describe(work: StudyWork, choice: Choice) -> dict[str, Any]:
    """A model's settings, by name."""
    candidate = work.candidates[choice.candidate]
    settings = {"l1_ratio": candidate.l1_ratio, work.grid.kind[:-1]: float(work.grid.values[choice.alpha])}
    return settings | ({"sets": candidate.sets_name} if candidate.sets_name else {})


def _edges(work: StudyWork, choice: Choice) -> list[str]:
    """The ways in which a choice lies on the edge of a grid that could be wider."""
    edges, n_alphas = [], len(work.grid)
    if n_alphas > 1 and choice.alpha == n_alphas - 1:
        remedy = "a smaller alpha" if work.grid.kind == "alphas" else "a lower alpha_min_ratio"
        edges.append(f"the best alpha is the smallest, on the grid's edge; {remedy} may do better.")
    if n_alphas > 1 and choice.alpha == 0:
        edges.append("the best alpha is the largest, on the grid's edge.")
    ratios, chosen = {each.l1_ratio for each in work.candidates}, work.candidates[choice.candidate]
    if len(ratios) > 2 and chosen.l1_ratio in {min(ratios), max(ratios)} - {0, 1}:
        edges.append(f"the best l1_ratio, {chosen.l1_ratio:g}, is on the grid's edge.")
    sizes = {name: sets.sizes.mean() for name, sets in work.sets.items()}
    if len(sizes) > 2 and chosen.sets_name and sizes[chosen.sets_name] in (min(sizes.values()), max(sizes.values())):
        edges.append(f"the best sets, {chosen.sets_name}, are on the edge of the sizes tried.")
    return edges
