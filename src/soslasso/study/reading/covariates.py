"""A subject's covariates, as numbers."""

import numpy as np

from soslasso.formats.labels import label_key
from soslasso.study.grouping import Vocabulary, group_means
from soslasso.study.reading.columns import read_column
from soslasso.study.reading.subjects import Subject
from soslasso.study.schema import StudyFile


def read_covariates(subject: Subject, settings: StudyFile) -> dict[str, np.ndarray]:
    """A value for every row of the tables, by name. A factor has an indicator for each level.

    A missing value gets an indicator too, which takes it out without guessing what it was.
    """
    columns: dict[str, np.ndarray] = {}
    keep_case = settings.tables.keep_case
    for name in settings.covariates or ():
        if any(name in table and table.is_numeric(name) for table in subject.tables):
            values = np.concatenate([table.numbers(name, allow_missing=True) for table in subject.tables])
            columns[name], missing = np.nan_to_num(values), np.isnan(values)
        else:
            labels = read_column(subject.tables, subject.files, name)
            levels, missing = Vocabulary(labels[subject.in_use], keep_case), labels == ""
            codes = levels.codes(labels)
            columns |= {f"{name} = {label_key(level, keep_case)}": codes == k for k, level in enumerate(levels.names)}
        if missing[subject.in_use].any():
            columns[f"a missing {name}"] = missing
    _, estimate = np.unique(subject.leaders, return_inverse=True)
    return {name: group_means(values.astype(float), estimate)[estimate] for name, values in columns.items()}
