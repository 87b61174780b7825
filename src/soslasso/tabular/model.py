"""A fitted model that reads tables."""

import os
import warnings
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from soslasso.formats.labels import NameIndex, label_key, listing, name_key
from soslasso.formats.models import load
from soslasso.formats.tables import ReadOptions, Table
from soslasso.runtime.arrays import class_margins
from soslasso.tabular.columns import Column, column_of_feature, encode, feature_names, level_codes
from soslasso.tabular.effects import VariantEffects, is_genotypes
from soslasso.tabular.outcome import Outcome
from soslasso.tabular.settings import Missing, check_choice
from soslasso.tabular.source import open_table, refuse_gaps, row_labels

# An empty model of balanced classes favours none, give or take rounding.
_DIGITS_OF_A_TIE = 9
_FAR_SPREADS = 5  # from the mean of the fit, for most rows of a column in other units


class Predicted(NamedTuple):
    """A table, and each row's task, linear predictors and any risk. A row with no prediction has NaN.

    For genotypes, `labels` has the people's ids, `scores` the variants' part, and `notes` says what was matched.
    """

    table: Table
    tasks: np.ndarray
    margins: np.ndarray
    risks: np.ndarray | None
    labels: dict[str, Any] | None = None
    scores: np.ndarray | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class TableModel:
    """Coefficients, and how to make their features from a table. `soslasso.save` and `load` store it.

    Attributes
    ----------
    target, loss : str
    columns : list of Column
    coef : ndarray, tasks x outputs x features
        In the table's own units. There is one output, or with over two classes one for each.
    intercept : ndarray, tasks x outputs
    classes, tasks : tuple of str or None
        With two classes, the coefficients are log odds of the second.
    task_column, identifier : str or None
        The columns that give each row's task and its name.
    means : ndarray, tasks x features
        What fills missing values.
    missing : str
        What was done with missing values, and by default is done again in `predict`.
    features_in_rows : bool
    missing_words, keep_case
        What the fit's `ReadOptions` said about the values' meaning, which `predict` also goes by.
    decision_shift : ndarray, tasks x outputs, or None
        With `balance`, what is added to the intercept to choose a class. The probabilities go without it.
    is_linear : bool
        True spares `predict` the slow import of the loss, to learn that its link is the identity.
    outcome : Outcome
        The columns of events, starts, strata and offsets.
    fitted_loss : Loss or None
        The loss, if it has parameters.
    horizon, baselines
        For survival: the time by which `predict` gives risks, and each task's `Baseline`. The intercept is then
        what makes the mean training row's log hazard ratio 0.
    weights_column, group_column : str or None
        What `score_table` weighs rows by, and tells subjects by, if a table has them.
    variants : VariantEffects or None
        In a model of genotypes, whose `columns` are then its covariates.
    spreads : ndarray, tasks x features, or None
        The standard deviations in the fit, by which `predict` tells that a column has changed its units.
    """

    target: str
    loss: str
    columns: list[Column]
    coef: np.ndarray
    intercept: np.ndarray
    means: np.ndarray | None = None
    classes: tuple[str, ...] | None = None
    tasks: tuple[str, ...] | None = None
    task_column: str | None = None
    identifier: str | None = None
    missing: Missing = "refuse"
    features_in_rows: bool = False
    missing_words: tuple[str, ...] | None = None
    keep_case: bool = False
    decision_shift: np.ndarray | None = None
    is_linear: bool = False
    outcome: Outcome = field(default_factory=Outcome)
    fitted_loss: Any = None
    horizon: float | None = None
    baselines: list[Any] | None = None
    weights_column: str | None = None
    group_column: str | None = None
    variants: VariantEffects | None = None
    spreads: np.ndarray | None = None

    def __post_init__(self) -> None:
        n_tasks, n_features = len(self.tasks or [None]), len(self.features)
        n_classes, n_outputs = len(self.classes or ()), self.intercept.shape[-1]
        if not (
            (n_outputs == n_classes > 1 or (n_outputs == 1 and n_classes in (0, 2)))
            and (self.coef.shape, self.intercept.shape) == ((n_tasks, n_outputs, n_features), (n_tasks, n_outputs))
            and all(own is None or own.shape == (n_tasks, n_features) for own in (self.means, self.spreads))
            and (self.decision_shift is None or self.decision_shift.shape == self.intercept.shape)
            and np.isfinite(self.coef).all()
            and np.isfinite(self.intercept).all()
            and (self.tasks is None) == (self.task_column is None)
        ):
            raise ValueError("The model's coefficients are not finite, or do not match its columns")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "TableModel":
        """Like `soslasso.load`, but an estimator fitted to a data frame also becomes a `TableModel`."""
        model = load(path)
        if isinstance(model, cls):
            return model
        if not all(hasattr(model, name) for name in ("feature_names_in_", "coef_", "intercept_", "predict")):
            raise ValueError(
                f"{path} holds a {type(model).__name__} that does not know its columns' names. "
                "Save an estimator that was fitted to one data frame."
            )
        # These predict from a sparse fit that is not their coef_, or predict several responses.
        coef, classes = np.atleast_2d(model.coef_)[None], getattr(model, "classes_", None)
        if hasattr(model, "p_values_") or (classes is None and coef.shape[1] > 1):
            raise ValueError(f"The {type(model).__name__} in {path} can predict only from Python.")
        from soslasso.losses import Squared, class_loss, get_loss

        loss = get_loss(getattr(model, "loss_", getattr(model, "loss", Squared())))
        loss = loss if classes is None else class_loss(len(classes))
        factors = model.codings_[0].factors if getattr(model, "codings_", None) else {}
        columns = [Column(str(name)) for name in model.feature_names_in_]
        for at, factor in factors.items():
            columns[at] = Column(columns[at].name, tuple(map(str, factor.levels)), factor.reference)
        return cls(
            target="",
            loss=loss.name,
            columns=columns,
            coef=coef,
            intercept=np.broadcast_to(model.intercept_, coef.shape[:2]),
            classes=None if classes is None else tuple(map(str, classes)),
        )

    @property
    def features(self) -> list[str]:
        """The name of each coefficient: a numeric column's own, or `column=label`."""
        return feature_names(self.columns)

    @property
    def outcome_columns(self) -> list[str]:
        """Those that a table needs in order to be scored."""
        return [self.target, *self.outcome.survival_columns]

    def predict(self, table: Any, **options: Any) -> pd.DataFrame:
        """Predict each row of a table, as a data frame. The arguments are those of `predict_columns`."""
        return pd.DataFrame(self.predict_columns(table, **options))

    def predict_columns(self, table: Any, **options: Any) -> dict[str, Any]:
        """Predict each row of a table. The arguments are those of `apply`.

        Returns
        -------
        dict of columns
            `row`, the identifier if there is one, `prediction`, and `probability_<class>` for classes. For survival,
            `prediction` is the log hazard ratio, and `risk` the chance of an event by the `horizon`.
        """
        return self.columns_of(self.apply(table, **options))

    def apply(
        self,
        table: Any,
        *,
        samples: Any = None,
        covariates: Any = None,
        reading: ReadOptions | None = None,
        missing: Missing | None = None,
        features_in_rows: bool | None = None,
    ) -> Predicted:
        """Work out a table's linear predictors. Columns are matched by name, and only those in use are needed.

        Parameters
        ----------
        table, samples, covariates : path or data frame
            As for `fit_table`.
        reading : ReadOptions, optional
        missing : {"refuse", "drop", "impute"}, optional
            With "drop", a row that lacks a value keeps its place and has no prediction.
        features_in_rows : bool, optional
            This and `missing` default to what the fit used.
        """
        missing = missing or self.missing
        check_choice("missing", missing, Missing)
        turned = self.features_in_rows if features_in_rows is None else features_in_rows
        reading = reading or ReadOptions()
        words = reading.missing and (*reading.missing, *(self.missing_words or ()))
        reading = replace(reading, missing=words or self.missing_words, keep_case=reading.keep_case or self.keep_case)
        if is_genotypes(table) != (self.variants is not None):
            kind = "genotypes, so it needs a PLINK .bed file" if self.variants else "a table, and not to PLINK files"
            raise ValueError(f"The model was fitted to {kind}.")
        if self.variants is not None:
            return self._apply_to_genotypes(self.variants, table, samples, covariates, reading, missing)
        if covariates is not None:
            raise ValueError("--covariates is for PLINK files.")
        return self._apply(open_table(table, samples, reading, [], turned)[0], missing, turned)

    def _apply_to_genotypes(
        self,
        variants: VariantEffects,
        source: Any,
        samples: Any,
        covariates: Any,
        reading: ReadOptions,
        missing: Missing,
    ) -> Predicted:
        from soslasso.tabular.people import match_people  # the genotypes' kernels are slow to import

        genotypes, notes = variants.open(source), list[str]()
        table, rows, _ = match_people(genotypes, samples, covariates, reading, notes)
        genotypes = genotypes.subset(rows)
        scores, unused = variants.scores(genotypes, notes)
        if unused:
            message = (
                f"{unused:,} of the model's {len(variants.ids):,} variants could not be used, and count at their means."
            )
            warnings.warn(message, stacklevel=3)
        needed = [*(column.name for column in self.columns), *self.outcome.offset_columns]
        if samples is None and covariates is None and any(name not in table for name in needed):
            message = f"There are only scores. For predictions, give {listing(needed)} by --samples or --covariates."
            warnings.warn(message, stacklevel=3)
            predicted = Predicted(table, np.zeros(len(table), int), scores * np.nan, None)
        else:
            predicted = self._apply(table, missing, False, scores)
        labels = {"row": rows + 1, "FID": genotypes.people["fid"].tolist(), "IID": genotypes.people["iid"].tolist()}
        return predicted._replace(labels=labels, scores=scores, notes=tuple(notes))

    def _apply(self, table: Table, missing: Missing, turned: bool, scores: np.ndarray | float = 0.0) -> Predicted:
        owners = column_of_feature(self.columns)
        used = np.unique(owners[self.coef.any(axis=(0, 1))])
        columns, features = [self.columns[place] for place in used], np.isin(owners, used)
        needed = [column.name for column in columns] + ([self.task_column] if self.task_column else [])
        needed += self.outcome.offset_columns
        self._check_columns(table, needed, turned)
        if missing == "refuse":
            refuse_gaps(table, needed)
        X, tasks = encode(table, columns), np.zeros(len(table), int)
        if self.task_column and self.tasks:
            tasks = level_codes(table, self.task_column, self.tasks)
        margins = np.full((len(X), self.coef.shape[1]), np.nan)
        for task in np.unique(tasks[tasks >= 0]):
            rows = X[tasks == task]
            self._warn_of_other_units(rows, task, features)
            if missing == "impute" and self.means is not None:
                rows = np.where(np.isnan(rows), self.means[task, features], rows)
            margins[tasks == task] = rows @ self.coef[task][:, features].T + self.intercept[task]
        margins += self.outcome.offsets(table)[:, None] + scores
        if unpredicted := np.isnan(margins).any(axis=1).sum():
            warnings.warn(f"Rows with a missing value, and so no prediction: {unpredicted:,}.", stacklevel=2)
        return Predicted(table, tasks, margins, self._risks(table, tasks, margins))

    def _warn_of_other_units(self, rows: np.ndarray, task: int, features: np.ndarray) -> None:
        if self.means is None or self.spreads is None:
            return
        is_far = np.abs(rows - self.means[task, features]) > _FAR_SPREADS * self.spreads[task, features]
        is_measured = np.array([not (own.levels or own.date) for own in self.columns], bool)
        counts = is_measured[column_of_feature(self.columns)[features]] & self.coef[task][:, features].any(axis=0)
        if far := np.array(self.features, object)[features][counts & (is_far.mean(axis=0) > 0.5)].tolist():
            warnings.warn(
                f"Most values of {listing(far)} are over {_FAR_SPREADS} standard deviations from the fit's mean, so "
                "the predictions may be far off. Are they in the same units, and transformed in the same way?",
                stacklevel=4,
            )

    def _risks(self, table: Table, tasks: np.ndarray, margins: np.ndarray) -> np.ndarray | None:
        """They need each row's stratum, which hazard ratios do not."""
        column = self.outcome.strata
        if self.baselines is None or (column and column not in table):
            return None
        risks, given = np.full(len(table), np.nan), table.labels(column, allow_missing=True) if column else None
        for task, baseline in enumerate(self.baselines):
            rows, strata = np.flatnonzero(tasks == task), None
            if given is not None:
                known = {label_key(label): label for label in baseline.known_strata.tolist()}
                labels = np.array([known.get(label_key(label), "") for label in given[rows]], str)
                rows, strata = rows[labels != ""], labels[labels != ""]
            if len(rows):
                risks[rows] = baseline.risk(margins[rows, 0], self.horizon, strata)
        if unknown := np.count_nonzero(np.isnan(risks) & ~np.isnan(margins[:, 0])):
            warnings.warn(f"Rows of a stratum that the fit did not see, and so no risk: {unknown:,}.", stacklevel=3)
        return risks

    def decision_shifts(self, tasks: np.ndarray) -> np.ndarray | float:
        """What is added to the margins of rows of these tasks, to choose their classes."""
        return 0.0 if self.decision_shift is None else self.decision_shift[tasks]

    def columns_of(self, predicted: Predicted) -> dict[str, Any]:
        """What `predict_columns` returns, from what `apply` does."""
        table, tasks, margins, risks, labels, scores, _ = predicted
        columns = dict(labels or row_labels(table, np.arange(len(table)), self.identifier))
        if scores is not None:
            names = ["score"] if scores.shape[1] == 1 else [f"score_{label}" for label in self.classes or ()]
            columns |= dict(zip(names, scores.T, strict=True))
        return (
            columns | self.describe(margins, self.decision_shifts(tasks)) | ({} if risks is None else {"risk": risks})
        )

    def describe(self, margins: np.ndarray, decision_shift: np.ndarray | float) -> dict[str, np.ndarray]:
        """Turn linear predictors (rows x outputs) into a prediction, and each class's probability."""
        if self.is_linear:
            return {"prediction": margins[:, 0]}
        if self.classes is None:
            from soslasso.losses import get_loss

            return {"prediction": get_loss(self.loss).mean(margins[:, 0])}
        both = class_margins(margins)
        decisions = class_margins(margins + decision_shift).round(_DIGITS_OF_A_TIE)
        labels = np.array(self.classes, dtype=object)[decisions.argmax(axis=1)]
        labels[np.isnan(both).any(axis=1)] = None
        chances = np.exp(both - both.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
        return {"prediction": labels} | {f"probability_{label}": chances[:, k] for k, label in enumerate(self.classes)}

    def _check_columns(self, table: Table, needed: list[str], turned: bool) -> None:
        name, spelt, own = table.source, set(table.names), NameIndex([column.name for column in self.columns])

        def lacks(column: str) -> bool:
            # Of two columns that differ only in case, neither may stand in for the other.
            return column not in spelt and (len(own.loose.get(name_key(column), ())) > 1 or column not in table)

        if absent := list(filter(lacks, needed)):
            other_way = "--features-in-columns" if turned else "--features-in-rows"
            hint = (
                f" If it is turned the other way, give {other_way}."
                if len(absent) == len(needed) > 1 and not self.variants
                else ""
            )
            raise ValueError(f"{name} lacks columns that the model needs: {listing(absent, 50)}.{hint}")
        if absent := [column.name for column in self.columns if lacks(column.name)]:
            warnings.warn(f"{name} lacks {listing(absent)}, which the model does not need.", stacklevel=3)
