"""`soslasso predict`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from soslasso.cli import table_options as shared
from soslasso.cli.console import say
from soslasso.tabular.settings import Missing


def predict(
    model: Annotated[Path, Argument(metavar="DIR", help="The folder that fit or run wrote, or a saved model.")],
    table: shared.TableFile,
    more: shared.MoreFiles = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write to this .tsv or .csv file.")] = None,
    missing: Annotated[
        Missing | None,
        Option(help="With drop, rows that lack a value get no prediction. Imputes if the fit did."),
    ] = None,
    features_in_rows: Annotated[
        bool | None, Option("--features-in-rows/--features-in-columns", help="By default, as in the fit.")
    ] = None,
    score: Annotated[bool, Option(help="If the table has the outcome, say how well it was predicted.")] = True,
    samples: shared.Samples = None,
    covariates: shared.Covariates = None,
    encoding: shared.Encoding = None,
    delimiter: shared.Delimiter = None,
    decimal: shared.Decimal = None,
    sheet: shared.Sheet = None,
    header_row: shared.HeaderRow = None,
    na: shared.Na = None,
    keep_case: shared.KeepCase = False,
) -> None:
    """Predict each row of a table from a fitted model.

    For a study's results, TABLE is a study file that lists the new sessions, or a cohort's new table.

    Columns are matched by name, and variants by id and alleles. Prints a tab-separated table, and any scores on
    standard error.
    """
    options = dict(locals())
    from soslasso.formats.atomic import read_summary
    from soslasso.formats.tsv import write_table
    from soslasso.tabular import TableModel
    from soslasso.tabular.folder import fit_files

    reading = shared.take_reading(options)
    suffix = out.suffix.lower() if out else ""
    if suffix in (".xlsx", ".xls", ".parquet", ".gz"):
        raise ValueError(f"--out writes text, so it cannot be a {suffix} file. End its name in .csv or .tsv.")
    inputs = [table, *(more or ()), samples, covariates, model]
    inputs += [
        bed.with_suffix(own) for bed in (table, *(more or ())) if bed.suffix == ".bed" for own in (".bim", ".fam")
    ]
    if out is not None and out.exists() and any(path.exists() and out.samefile(path) for path in inputs if path):
        raise ValueError(f"--out would overwrite the input {out}.")
    if out is not None and out.name in fit_files(out.parent):
        raise ValueError(f"--out would overwrite {out}, which is one of a fit's results. Choose another name.")
    if "contrasts" in read_summary(model if model.is_dir() else model.parent) or table.suffix.lower() == ".toml":
        from soslasso.cli.predict_study import predict_study

        return predict_study(model, table, out, score)
    fitted = TableModel.load(model)
    predicted = fitted.apply(
        shared.all_files(table, more),
        samples=samples,
        covariates=covariates,
        reading=reading,
        missing=missing,
        features_in_rows=features_in_rows,
    )
    for note in predicted.notes:
        say(note)
    write_table(out or sys.stdout, fitted.columns_of(predicted), "," if suffix == ".csv" else "\t")
    if score and fitted.target and all(name in predicted.table for name in fitted.outcome_columns):
        from soslasso.tabular.cohort import describe_cohort, score_cohort

        try:
            say(describe_cohort(score_cohort(fitted, predicted)))
        except ValueError as error:  # the predictions stand without it
            say(f"The predictions were not scored. {error}")
