"""Simulated raw runs with BIDS names."""

import json

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score

from soslasso import Study

SHAPE, VOXELS = (4, 4, 3), 48


def save(file, volumes, tr=None):
    image = nib.Nifti1Image(np.asarray(volumes, np.float32), np.diag([3.0, 3, 3, 1]))
    if tr:
        image.header.set_xyzt_units("mm", "sec")
        image.header.set_zooms((3, 3, 3, tr))
    file.parent.mkdir(parents=True, exist_ok=True)
    image.to_filename(file)


def write_table(file, table, **options):
    file.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(table).to_csv(file, **{"sep": "\t", "index": False, "na_rep": "n/a"} | options)


def responses(events, times):
    """Each event through SPM's two gamma densities, whose difference has an area of 5/6."""

    def step(lags):
        return (stats.gamma.cdf(lags, 6) - stats.gamma.cdf(lags, 16) / 6) * 6 / 5

    lags = times[:, None] - events.onset.to_numpy()
    return np.nan_to_num(step(lags) - step(lags - events.duration.replace(0, 1).to_numpy()))


def events_table(onsets, durations, kinds):
    return pd.DataFrame({"onset": onsets, "duration": durations, "trial_type": kinds})


def with_rest(events, end):
    starts = np.r_[0, events.onset + events.duration]
    return pd.concat([events, events_table(starts, np.r_[events.onset, end] - starts, "rest")]).sort_values("onset")


def accuracy(subject):
    """Of a ridge classifier, on each fold in turn."""
    classifier = RidgeClassifier(VOXELS * subject.X.var(axis=0).mean(), class_weight="balanced")
    options = {"groups": subject.fold, "cv": LeaveOneGroupOut(), "scoring": "balanced_accuracy"}
    return cross_val_score(classifier, subject.X.astype(float), subject.y, **options).mean()


class Scanner:
    """One subject, whose voxels answer to faces and to houses with two fixed patterns."""

    def __init__(self, folder, seed=0):
        self.folder, self.rng = folder, np.random.default_rng(seed)
        self.patterns = {name: 4 * self.rng.normal(size=VOXELS) for name in ("face", "house")}
        save(folder / "mask.nii", np.ones(SHAPE))

    def trials(self, count=16, gap=9.0, first=6.0):
        kinds = self.rng.permutation(["face", "house"] * (count // 2))
        return events_table(first + gap * np.arange(count), 1.0, kinds)

    def blocks(self, kinds, pictures=12, gap=2.0, rest=12.0):
        onsets = 12 + (pictures * gap + rest) * np.arange(len(kinds))[:, None] + gap * np.arange(pictures)
        return events_table(onsets.ravel(), gap / 4, np.repeat(kinds, pictures))

    def stem(self, run):
        return self.folder / f"sub-01/func/sub-01_task-look_run-{run}"

    def file(self, run, ending):
        return self.stem(run).with_name(f"{self.stem(run).name}_{ending}")

    def write(self, run, events, tr=2.0, volumes=90, header=True, extra=0.0):
        patterns = np.array([self.patterns.get(kind, np.zeros(VOXELS)) for kind in events.trial_type])
        noise = self.rng.normal(size=(volumes, VOXELS))
        series = 100 + noise + extra + responses(events, tr * np.arange(volumes)) @ patterns
        save(self.file(run, "bold.nii"), series.T.reshape(*SHAPE, volumes), tr if header else None)
        write_table(self.file(run, "events.tsv"), events)

    def write_runs(self, **options):
        for run in (1, 2, 3):
            self.write(run, self.trials(), **options)

    def sidecar(self, name, **fields):
        (self.folder / name).write_text(json.dumps(fields))

    def append(self, run, *rows):
        with self.file(run, "events.tsv").open("a") as events:
            events.writelines(f"{row}\n" for row in rows)

    def check(self, files=None, glm=None, **settings):
        subject = {"id": "01", "mask": "mask.nii", "images": "sub*/*/*_bold.nii", "events": "sub*/*/*_events.tsv"}
        study = {"target": "trial_type", "classes": ["face", "house"], "glm": {"hrf": "spm"} | (glm or {})}
        return Study(study | {"subjects": [subject | (files or {})]} | settings, self.folder).check()

    def subject(self, *arguments, **settings):
        return self.check(*arguments, **settings).subjects[0]

    def X(self, *arguments, **settings):
        return self.subject(*arguments, **settings).X
