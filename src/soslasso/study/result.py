"""What a study found, as a summary and tables."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from soslasso.resampling.choice import Choice
from soslasso.study.analysis import ContrastFindings, Decisions, StudyFindings
from soslasso.study.claims.evidence import activation_patterns
from soslasso.study.model import StudyModel, final_model, prediction_columns
from soslasso.study.notes import Caution
from soslasso.study.plan import Plan
from soslasso.study.statistics.permutations import p_values
from soslasso.study.summary import summarise
from soslasso.study.tuning import describe_choice, edges

METRIC_NAMES = {"balanced_accuracy": "balanced accuracy", "r2": "R²", "correlation": "correlation"}


@dataclass(frozen=True, repr=False)
class StudyResult:
    """The results of `Study.run`. Print it for the test scores.

    With windows, the scores are means over them, and `contrasts`, `weights` and `patterns` are the best window's.

    Attributes
    ----------
    plan : Plan
        The subjects as they were fitted, and the notes made while reading them.
    findings : StudyFindings
        The arrays behind everything below.
    rivals : dict
        The held-out decisions of each penalty in `compare`.
    n_fits, n_unconverged, n_reused : int
        How many paths or single fits the results rest on, how many fell short of `tol`, and how many came
        from checkpoints.
    """

    plan: Plan
    findings: StudyFindings
    rivals: dict[str, Decisions]
    n_fits: int
    n_unconverged: int
    n_reused: int

    @property
    def contrasts(self) -> dict[str, ContrastFindings]:
        """Each contrast's tuning, final model and map of weights, by its class (or the target's name)."""
        return dict(zip(self.plan.work.target.contrasts, self.findings.contrasts, strict=True))

    @property
    def weights(self) -> dict[str, dict[str, np.ndarray]]:
        """The final models' weights, by contrast and then by subject, in the units of the data.

        A subject's have a first axis for any several responses, and axes of channels and samples for data through time.
        """
        work = self.plan.work
        return {
            name: self._shaped(work.by_subject(own.final.coef.toarray()[0])) for name, own in self.contrasts.items()
        }

    @functools.cached_property
    def patterns(self) -> dict[str, dict[str, np.ndarray]]:
        """Laid out as `weights`: how much each feature changes with the model's decision. Their signs can be read."""
        work, found = self.plan.work, {}
        for name, own in self.contrasts.items():
            patterns = activation_patterns(work, own.labelling, own.final)
            found[name] = self._shaped(work.by_subject(np.concatenate(patterns, axis=None)))
        return found

    def _shaped(self, values: list[np.ndarray]) -> dict[str, np.ndarray]:
        windows = self.plan.work.windows
        return dict(zip(self._ids, map(windows.by_place, values) if windows.n_times > 1 else values, strict=True))

    @functools.cached_property
    def model(self) -> StudyModel:
        """The final models, ready for new sessions of these subjects or new members of this cohort."""
        return final_model(self.plan, self.findings)

    @property
    def _ids(self) -> list[str]:
        return [subject.id for subject in self.plan.subjects]

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        counts = {"converged": self.n_unconverged == 0, "fits": self.n_fits, "unconverged_fits": self.n_unconverged}
        return summarise(self.plan, self.findings, self.rivals) | counts | {"notes": self.notes}

    @property
    def notes(self) -> list[str]:
        """What a reader of the results should know."""
        notes = list(self.plan.notes)
        for name, found in self.contrasts.items():
            if not found.final.coef.count_nonzero():
                notes.append(f"No model of '{name}' predicted better than the empty one, so its weights are all 0.")
            else:
                notes += [
                    Caution(f"For '{name}', {edge}") for edge in edges(self.plan.work, found.nested.table, found.choice)
                ]
        return notes

    def _by_window(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        """One table from each window's, with a first column that says which."""
        if not self.plan.work.settings.windows:
            return tables[0]
        return _joined(dict(zip(self.plan.work.windows.starts, tables, strict=True)), "start")

    @property
    def predictions(self) -> pd.DataFrame:
        """Each tested row's prediction, from the model that was tuned and fitted without its fold."""
        work, subjects, target = self.plan.work, self.plan.subjects, self.plan.work.target
        y, tested = np.concatenate(work.y), np.concatenate(work.tested)
        rows: dict[str, Any] = {
            "subject": np.repeat(self._ids, [len(subject.y) for subject in subjects]),
            "row": np.concatenate([subject.rows for subject in subjects]),
            "fold": np.array(self.plan.fold_names)[np.concatenate(work.folds)],
        }
        if target.responses:
            rows |= {f"truth_{name}": own for name, own in zip(target.outputs, target.response(y, 0).T, strict=True)}
        else:
            rows["truth"] = np.array(target.outcomes)[target.outcome_codes(y)] if target.classes else y
        role = "average" if work.settings.average else "items" if work.settings.similarity else None
        items = {"item": np.concatenate([subject.labels[role] for subject in subjects])} if role else {}
        outcomes, several = target.outcomes if target.classes else None, bool(target.responses)
        predicted = [
            prediction_columns(np.vstack(own), target.outputs, outcomes, several) for own in self.findings.decisions
        ]
        return self._by_window([pd.DataFrame(rows | own | items)[tested].reset_index(drop=True) for own in predicted])

    @property
    def tuning(self) -> pd.DataFrame:
        """The held-out loss that chose each final model. It is not a test score."""
        work = self.plan.work

        def of_window(fits: list[ContrastFindings]) -> pd.DataFrame:
            return pd.DataFrame(
                {"contrast": name, **describe_choice(work, Choice(*at)), "tuning_loss": loss}
                for name, found in zip(work.target.contrasts, fits, strict=True)
                for at, loss in np.ndenumerate(found.tuning_loss)
            )

        return self._by_window(list(map(of_window, self.findings.fits)))

    @property
    def evidence(self) -> pd.DataFrame | None:
        """The clusters in which the group has held-out evidence, or None if there is too little to test it across."""
        contrasts = zip(self.plan.work.target.contrasts, self.findings.evidence, strict=True)
        tables = {name: self._by_window(own.clusters) for name, own in contrasts if own and own.clusters}
        return _joined(tables, "contrast") if tables else None

    @property
    def clusters(self) -> pd.DataFrame | None:
        """Where the weights show that some subject has signal, or None without map permutations."""
        if not self.plan.work.settings.permutations.maps:
            return None
        return _joined({name: found.maps.clusters for name, found in self.contrasts.items() if found.maps}, "contrast")

    @property
    def windows(self) -> pd.DataFrame | None:
        """Each window's score, and its p-value against the permutations' best windows. None without [windows]."""
        work, seconds = self.plan.work, self.plan.subjects[0].seconds
        if not work.settings.windows:
            return None
        starts, scores = np.array(work.windows.starts), self.findings.window_scores[:, :, 0].mean(axis=2)
        table = {"start": starts} | ({} if seconds is None else {"seconds": seconds[starts]})
        p = p_values(scores[0], scores[1:].max(axis=1)) if len(scores) > 1 else np.nan
        return pd.DataFrame(table | {"test_score": scores[0], "p_corrected": p})

    @property
    def generalization(self) -> pd.DataFrame | None:
        """The temporal generalisation matrix: the score of the models of each window (rows) in each (columns)."""
        scores, starts = self.findings.generalisation, self.plan.work.windows.starts
        if scores is None:
            return None
        return pd.DataFrame(scores, pd.Index(starts, name="train_start"), pd.Index(starts, name="test_start"))

    def __str__(self) -> str:
        summary, work = self.summary, self.plan.work
        width, level = max(4, *map(len, self._ids)), work.settings.maps.level
        lines = [f"Test {METRIC_NAMES[work.target.metric]}, {work.target.describe()} (chance {work.target.chance:.3g})"]
        lines += [f"  {name:<{width}}  {own['test_score']:.3f}" for name, own in summary["subjects"].items()]
        lines.append(f"  {'mean':<{width}}  {summary['test_score']:.3f}{_certainty(summary)}")
        if (windows := self.windows) is not None:
            passed = f"; {(windows.p_corrected <= level).sum()} at corrected p <= {level:g}" * bool(summary["p_value"])
            best = f"{windows.test_score.max():.3f}, from sample {summary['best_window']}"
            lines.append(f"Those are means over {len(windows)} windows. The best has {best}{passed}.")
        for name, own in summary["compare"].items():
            lines.append(f"Against {name} ({own['test_score']:.3f}): {own['difference']:+.3f}{_certainty(own)}")
        if share := summary["prevalence"]:
            shown = f"{share['subjects']} of {len(self._ids)}, so at least {share['lower_bound']:.0%} of the population"
            lines.append(f"Subjects with evidence of their own: {shown}")
        for kind, table in (("Evidence clusters", self.evidence), ("Clusters of weight", self.clusters)):
            if table is not None:
                lines.append(f"{kind} at corrected p <= {level:g}: {len(table)}")
        return "\n".join(lines)

    __repr__ = __str__


def _joined(tables: dict[Any, pd.DataFrame], column: str) -> pd.DataFrame:
    return pd.concat(tables, names=[column]).reset_index(level=0).reset_index(drop=True)


def _certainty(figures: dict[str, Any]) -> str:
    interval = "  (95% interval {:.3f} to {:.3f})".format(*figures["interval"]) if figures["interval"] else ""
    return interval + ("" if figures["p_value"] is None else f"  p = {figures['p_value']:.3g}")
