"""A study's final models as plain data, and their decisions on new rows."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from soslasso.formats.labels import listing
from soslasso.losses import get_loss
from soslasso.resampling.metrics import predicted_classes, score
from soslasso.study.analysis import StudyFindings
from soslasso.study.cleaning import Cleaning, cleaning_of
from soslasso.study.grouping import Vocabulary
from soslasso.study.notes import by_subject
from soslasso.study.plan import Plan
from soslasso.study.reading.files import naming
from soslasso.study.reading.new_data import read_new_data
from soslasso.study.reading.subjects import Subject
from soslasso.study.windows import Windows

_SAME_PLACE_MM = 0.05
_MOST_WEIGHT_ABSENT = 0.1


def prediction_columns(
    decisions: np.ndarray, outputs: list[str], outcomes: list[str] | None, several_responses: bool
) -> dict[str, np.ndarray]:
    """Those of a table of predictions, from rows x `outputs`. `outcomes` are the classes, if there are any."""
    each = dict(zip(outputs, decisions.T, strict=True))
    if several_responses:
        return {f"prediction_{name}": own for name, own in each.items()}
    prediction = np.array(outcomes)[predicted_classes(decisions)] if outcomes else decisions[:, 0]
    by_class = {f"decision_{name}": own for name, own in each.items() if len(each) > 1}
    return {"prediction": prediction, "decision": decisions.max(axis=1)} | by_class


@dataclass(frozen=True)
class Decoder:
    """One subject's. A decision is `weights` . (x - `means`) + `level` + the covariates times their `effects`.

    `places` has the coordinates of the voxels or vertices in use or, for a matrix of `n_places` columns, their
    numbers. `weights` is windows x outputs x features, and the other arrays leave out an axis or two of those.
    """

    places: np.ndarray
    n_places: int
    weights: np.ndarray
    means: np.ndarray
    level: np.ndarray
    effects: dict[str, np.ndarray]

    def _find(self, subject: Subject) -> np.ndarray:
        """The number of each of `places` among a new subject's, or -1."""
        if (self.places.ndim == 2) != bool(subject.mask):
            raise ValueError(
                f"the model was fitted to {'a matrix' if subject.mask else 'images'}, unlike {subject.file}"
            )
        if subject.mask:
            distances, found = KDTree(subject.xyz).query(self.places)
            return np.where(distances <= _SAME_PLACE_MM, found, -1)
        if subject.n_columns != self.n_places:
            raise ValueError(f"{subject.file} has {subject.n_columns:,} columns, but the model's had {self.n_places:,}")
        return pd.Index(subject.columns).get_indexer(self.places)

    def decide(self, subject: Subject, windows: Windows, cleaning: Cleaning | None) -> np.ndarray:
        """Windows x rows x outputs. A feature that is absent counts at its mean, if such bear little weight."""
        if subject.n_times != windows.n_times:
            raise ValueError(
                f"{subject.file} has {subject.n_times} samples in time, but the model's had {windows.n_times}"
            )
        found, n_rows = self._find(subject), len(subject.X)
        X = subject.X.reshape(n_rows, -1, subject.n_times)[:, found].reshape(n_rows, -1)
        is_blank = np.zeros(subject.n_places, bool)
        is_blank[subject.incomplete // subject.n_times] = True
        absent = ((found < 0) | is_blank[found]).repeat(windows.width)
        # Without a mask, the only places left out are those where every image is 0.
        are_zeros = bool(subject.mask and not subject.files.masks and not subject.files.events)
        if absent.any():
            share = np.abs(self.weights[..., absent]).sum() / np.abs(self.weights).sum()
            lack = f"{absent.sum():,} of the model's features, with {share:.0%} of its weight"
            if share > _MOST_WEIGHT_ABSENT:
                raise ValueError(f"{subject.file} lacks {lack}. It must be in the same space and on the same grid")
            if are_zeros:
                X[:, found < 0], absent = 0, absent & (found >= 0)
            if absent.any():
                subject.notes.append(f"The data lack {lack}. Those count at their means.")
        covariates = np.empty((n_rows, 0))
        if cleaning:
            X, covariates = cleaning.levelled(X, np.ones(n_rows, bool))
        decisions = np.zeros((len(self.level), n_rows, self.level.shape[1])) + self.level[:, None]
        for name, column in zip(cleaning.names if cleaning else (), covariates.T, strict=True):
            if name not in self.effects:
                raise ValueError(f"{subject.table_file} has rows with {name}, which the study had not")
            decisions += column[:, None] * self.effects[name][:, None]
        for window, (weights, means) in enumerate(zip(self.weights, self.means, strict=True)):
            if len(means):
                decisions[window] += np.where(absent, 0, windows.cut(X, window) - means) @ weights.T
        return decisions


@dataclass(frozen=True, repr=False)
class StudyModel:
    """A study's tuned models, fitted on all its rows. `soslasso.load` reads one from a folder of results.

    Attributes
    ----------
    settings : dict
        The study file's keys.
    outputs : list of str
        The contrasts, or the responses.
    outcomes : list of str or None
        The classes that a prediction chooses among.
    windows : dict
        Their `starts` and `width`, and the data's `n_times`.
    decoders : dict
        One for each subject.
    """

    settings: dict[str, Any]
    outputs: list[str]
    outcomes: list[str] | None
    windows: dict[str, Any]
    decoders: dict[str, Decoder]

    def predict(self, source: str | os.PathLike[str] | Mapping[str, Any]) -> pd.DataFrame:
        """Predict new sessions of the study's subjects, or new members of its cohort.

        Parameters
        ----------
        source : path-like or mapping
            A study file that lists the new data, or its keys. Only `[[subjects]]` or `[bids]` is needed. For a
            cohort whose table fills its images' paths, it may be just the new table.

        Returns
        -------
        DataFrame
            As a study's predictions, with `truth` if the new tables have the target. Any notes are in `attrs`.
        """
        settings, subjects = read_new_data(self.settings, source)
        windows, tables = Windows(**self.windows), []
        several = not isinstance(self.settings.get("target"), str)
        for subject in subjects:
            with naming(subject.id):
                decoder = self._decoder_of(subject)
            cleaning = cleaning_of(subject, settings, decoder.effects)
            with naming(subject.id):
                decisions = decoder.decide(subject, windows, cleaning)
            rows = {"subject": subject.id, "row": subject.rows}
            rows |= {
                name: subject.labels[role]
                for name, role in (("id", "people"), ("truth", "truth"))
                if role in subject.labels
            }
            for start, own in zip(windows.starts, decisions, strict=True):
                when = {"start": start} if "windows" in self.settings else {}
                tables.append(pd.DataFrame(when | rows | prediction_columns(own, self.outputs, self.outcomes, several)))
        table = pd.concat(tables, ignore_index=True)
        table.attrs["notes"] = by_subject({subject.id: subject.notes for subject in subjects})
        return table

    @property
    def metric(self) -> str:
        return "balanced_accuracy" if self.outcomes else "r2"

    def score(self, predictions: pd.DataFrame) -> dict[str, float]:
        """Each subject's balanced accuracy or R², over the rows of `predictions` whose truth is known."""
        if "truth" not in predictions:
            return {}
        predictions = predictions.reset_index(drop=True)  # the caller may have chosen or sorted rows
        keep_case = self.settings.get("tables", {}).get("keep_case", False)
        truth, labels = pd.to_numeric(predictions.truth, errors="coerce").to_numpy(), predictions.truth.to_numpy(str)
        if self.outcomes:
            known = Vocabulary(self.outcomes, keep_case)
            truth = np.append(np.argsort(known.codes(self.outcomes)), np.nan)[known.codes(labels)]
            if self.outcomes[0] == f"not {self.outputs[0]}":  # one class against the rest
                classes = Vocabulary(self.settings.get("classes", labels), keep_case)
                truth[np.isnan(truth) & (classes.codes(labels) >= 0)] = 0
        columns = [f"decision_{name}" for name in self.outputs] if len(self.outputs) > 1 else ["decision"]
        scores = {}
        for subject, rows in predictions[~np.isnan(truth)].groupby("subject", sort=False):
            y = truth[rows.index].astype(np.int64 if self.outcomes else float)
            if np.ptp(y):
                scores[subject] = score(self.metric, get_loss(), y, rows[columns].to_numpy())
        return scores

    def _decoder_of(self, subject: Subject) -> Decoder:
        if subject.id not in self.decoders:
            raise ValueError(
                f"the study has models only of {listing(list(self.decoders))}, and each is that subject's own"
            )
        return self.decoders[subject.id]

    def __repr__(self) -> str:
        return f"<StudyModel of {listing(self.outputs)}, for {listing(list(self.decoders))}>"


def final_model(plan: Plan, findings: StudyFindings) -> StudyModel:
    work, windows, decoders = plan.work, plan.work.windows, {}
    blocks = [[work.problem.task_blocks(own.final.coef.toarray()[0]) for own in window] for window in findings.fits]
    for task, (subject, cleaning) in enumerate(zip(plan.subjects, work.cleanings, strict=True)):
        weights = windows.by_place(np.array([np.vstack([own[task] for own in window]) for window in blocks]))
        used = np.flatnonzero(weights.any(axis=(0, 1, 3)))
        weights = weights[:, :, used].reshape(*weights.shape[:2], -1)
        level = np.array([np.concatenate([own.final.intercept[task] for own in window]) for window in findings.fits])
        X = subject.X.reshape(len(subject.X), -1, subject.n_times)[:, used].reshape(len(subject.X), -1).astype(float)
        X, covariates = cleaning.levelled(X, subject.trains) if cleaning else (X, np.empty((len(X), 0)))
        means, effects = np.zeros(weights[:, 0].shape), np.zeros((covariates.shape[1], *level.shape))
        for window, w in enumerate(weights if len(used) else ()):
            cut = windows.cut(X, window)
            means[window] = cut[subject.trains].mean(axis=0)
            level[window] += w @ means[window]
            if cleaning and cleaning.names:
                centre, slopes = cleaning.effects(cut, covariates, subject.trains)
                effects[:, window] = -slopes @ w.T
                level[window] -= centre @ effects[:, window]
        places = np.asarray(subject.xyz if subject.mask else subject.columns)[used]
        by_name = dict(zip(cleaning.names if cleaning else (), effects, strict=True))
        decoders[subject.id] = Decoder(places, subject.n_columns, weights, means, level, by_name)
    settings = work.settings.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    outcomes = work.target.outcomes if work.target.classes else None
    return StudyModel(settings, work.target.outputs, outcomes, windows._asdict(), decoders)
