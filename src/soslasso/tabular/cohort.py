"""A fitted model's scores on a new table that has the outcome."""

from typing import Any

import numpy as np

from soslasso.formats.tables import Table
from soslasso.losses import get_loss
from soslasso.tabular.columns import level_codes
from soslasso.tabular.model import Predicted, TableModel
from soslasso.tabular.outcome import naming_cells
from soslasso.tabular.scores import Scored
from soslasso.tabular.sentences import list_scores

_LEVEL = 0.95


def _subjects(model: TableModel, table: Table) -> np.ndarray | None:
    name = model.group_column
    return table.factor(name).codes + 1 if name and name in table else None


def score_cohort(model: TableModel, predicted: Predicted) -> dict[str, Any]:
    """The scores of the rows that have a prediction and an outcome."""
    if not model.target:
        raise ValueError("This model was not fitted to a table, so it does not know which column is its outcome.")
    table, loss = predicted.table, model.fitted_loss or get_loss(model.loss)
    weights_column = [model.weights_column] if model.weights_column and model.weights_column in table else []
    complete = ~table.missing([*model.outcome_columns, *weights_column]).any(axis=1)
    if model.variants and model.classes == ("1", "2"):
        complete &= table.values([model.target])[:, 0] != 0  # PLINK's code for an unknown status
    rows = np.flatnonzero(complete & ~np.isnan(predicted.margins).any(axis=1))
    if len(rows) < 2:
        raise ValueError(f"{table.source} has {len(rows)} row(s) with both a prediction and an outcome.")
    table, tasks, margins = table.take(rows), predicted.tasks[rows], predicted.margins[rows]
    if model.classes:
        y = level_codes(table, model.target, model.classes)
    elif model.outcome.event:
        y = model.outcome.survival(table, model.target)
    else:
        with naming_cells(table, y=model.target):
            y = loss.read(table.numbers(model.target), "y", len(table))
    weights = table.numbers(weights_column[0]) if weights_column else np.ones(len(table))
    table.refuse(weights < 0, weights_column, "a weight is negative")
    risks = None if predicted.risks is None else predicted.risks[rows]
    scored = Scored(
        loss,
        y,
        weights,
        model.outcome.offsets(table) if model.outcome.offset_columns else None,
        [np.flatnonzero(tasks == task) for task in np.unique(tasks[weights > 0])],
        margins[None],
        (margins + model.decision_shifts(tasks))[None],
        None if risks is None or np.isnan(risks).any() else risks[None],
        model.horizon,
        _subjects(model, table),
    )
    return {"n_rows": len(rows)} | scored.facts(scored.per_task(), _LEVEL, cross_validated=False)


def score_table(model: TableModel, table: Any, **options: Any) -> dict[str, Any]:
    """Test a model on a table that has the outcome. The options are those of `TableModel.apply`.

    Returns
    -------
    dict
        `n_rows`, and as in a fit's summary `metric`, `test_score`, `test_scores` and any `test_interval`.
    """
    return score_cohort(model, model.apply(table, **options))


def describe_cohort(facts: dict[str, Any]) -> str:
    return f"On the {facts['n_rows']:,} rows with an outcome: {list_scores(facts)}."
