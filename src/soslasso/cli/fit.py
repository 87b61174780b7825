"""`soslasso fit`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from soslasso.cli import table_options as shared
from soslasso.cli.console import say
from soslasso.tabular.settings import Kind, LossName, Method, Missing, Rule, Scheme, Settings


def _column(text: str) -> Any:
    return Option(metavar="COLUMN", help=text)


def fit(
    table: shared.TableFile,
    target: Annotated[str, _column("The column to predict.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the results.")],
    more: shared.MoreFiles = None,
    kind: Annotated[Kind, Option(help="What the target is. Counts get Poisson regression.")] = Settings.kind,
    loss: Annotated[LossName | None, Option(help="By default it follows from the kind.")] = None,
    quantile: Annotated[float | None, Option(help="For the quantile loss (default 0.5).")] = None,
    power: Annotated[float | None, Option(help="For the Tweedie loss (default 1.5).")] = None,
    event: Annotated[str | None, _column("For Cox regression: whether the target's time ended in an event.")] = None,
    start: Annotated[str | None, _column("When each row came under observation.")] = None,
    strata: Annotated[str | None, _column("Each of its values has its own baseline hazard.")] = None,
    horizon: Annotated[float | None, Option(help="The time by which risks of an event are given.")] = None,
    offset: Annotated[str | None, _column("A known part of the linear predictor.")] = None,
    exposure: Annotated[str | None, _column("The time or size to which each row's mean is proportional.")] = None,
    penalty: Annotated[Method | None, Option(help="The default is lasso, or sos with --sets or --task.")] = None,
    alpha: Annotated[float | None, Option(help="The penalty's strength. By default it is tuned.")] = None,
    l1_ratio: Annotated[
        list[float] | None,
        Option(help="For elastic-net and sos (default 0.5). Repeat it to tune over several."),
    ] = None,
    gamma: Annotated[
        float | None, Option(help="For scad (default 3.7) and mcp (3); with classes, 4 times those.")
    ] = None,
    q: Annotated[float | None, Option(help="For lq (default 0.5).")] = None,
    radius: Annotated[
        float | None, Option(help="For constrained: the most that the coefficients may add up to.")
    ] = None,
    max_rss: Annotated[float | None, Option(help="For basis-pursuit: the largest residual sum of squares.")] = None,
    sets: Annotated[Path | None, Option(metavar="FILE", help="A GMT file, or two columns: feature and set.")] = None,
    standardize: Annotated[bool, Option(help="Penalise the columns on a common scale.")] = True,
    balance: Annotated[bool, Option("--balance", help="Weigh the classes equally. Probabilities stay risks.")] = False,
    stability: Annotated[bool, Option("--stability", help="Add stability selection.")] = False,
    max_false: Annotated[float, Option(help="Its bound on the expected false selections.")] = Settings.max_false,
    debias: Annotated[bool, Option("--debias", help="Add the debiased lasso's intervals and p-values.")] = False,
    level: Annotated[float, Option(help="The level of intervals.")] = Settings.level,
    task: Annotated[str | None, _column("Fit each of its values as a data set of its own, jointly.")] = None,
    folds: Annotated[str | None, _column("Each row's fold.")] = None,
    groups: Annotated[str | None, _column("Rows with the same value stay in one fold.")] = None,
    weights: Annotated[str | None, _column("Each row's weight.")] = None,
    drop: Annotated[list[str] | None, _column("Leave it out. Repeatable, like the next three.")] = None,
    keep: Annotated[list[str] | None, _column("Use it, though it looks like an identifier or is in --samples.")] = None,
    categorical: Annotated[list[str] | None, _column("Read it as labels, though it holds numbers.")] = None,
    unpenalized: Annotated[list[str] | None, _column("Keep it in the model, unshrunk.")] = None,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="Of two classes, or two codes in --event, the event.")
    ] = None,
    reference: Annotated[
        list[str] | None, Option(metavar="COLUMN=LABEL", help="The label that a column's others are measured from.")
    ] = None,
    features_in_rows: Annotated[
        bool, Option("--features-in-rows", help="Each row is a feature and each column a sample.")
    ] = False,
    samples: shared.Samples = None,
    covariates: shared.Covariates = None,
    maf: Annotated[float | None, Option(help="A variant's least minor allele frequency (default 0.01).")] = None,
    geno: Annotated[float | None, Option(help="The most of a variant's calls that may be missing (0.1).")] = None,
    validation: Annotated[
        Scheme, Option(help="A split tunes on one fold and tests on one: quick, and auto for large cohorts.")
    ] = Settings.validation,
    missing: Annotated[Missing, Option(help="What to do with rows that have missing values.")] = Settings.missing,
    n_folds: Annotated[int, Option(help="How many folds.")] = Settings.n_folds,
    repeats: Annotated[int, Option(help="How many times to draw them.")] = Settings.repeats,
    seed: Annotated[int, Option(help="For the folds and all else that is random.")] = Settings.seed,
    rule: Annotated[
        Rule, Option(help="1se takes the sparsest model within a standard error of the best.")
    ] = Settings.rule,
    jobs: Annotated[int, Option(help="How many cores to use; -1 is all.")] = Settings.jobs,
    encoding: shared.Encoding = None,
    delimiter: shared.Delimiter = None,
    decimal: shared.Decimal = None,
    sheet: shared.Sheet = None,
    header_row: shared.HeaderRow = None,
    na: shared.Na = None,
    keep_case: shared.KeepCase = False,
) -> None:
    """Find the columns of a table, or the variants of PLINK files, that predict a target.

    Prints the selected features and a score on rows that tuning never saw. Writes coefficients.tsv,
    predictions.tsv, summary.json, model and report.html.
    """
    options = dict(locals())
    from soslasso.tabular import fit_table

    reading = shared.take_reading(options)
    options["table"] = shared.all_files(table, options.pop("more"))
    print(fit_table(reading=reading, **options))
    say(f"Wrote {out / 'report.html'}, with the tables and the model beside it.")
