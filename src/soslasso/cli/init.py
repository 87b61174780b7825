"""`soslasso init`, and the commented study file that it writes."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from soslasso.cli.console import say
from soslasso.formats.atomic import atomic_file

_TOP = """\
# Check this file with:  soslasso run study.toml --check
# Run it with:           soslasso run study.toml --out results
# Paths are relative to this file. Settings behind a # are optional, and show an example or the default.

target = {target}   # a column of the samples table: classes, or numbers for regression
# classes = ["face", "house"]   # rows with other labels are left out
# positive = "face"             # this class against the rest; otherwise, with over two, each against the rest
runs = "run"                    # the column that says which run a row is from; remove it if there is none
# folds = "fold"                # by default the runs or, without them, seeded stratified folds
# blocks = "block"              # rows that are not independent trials; they stay together
# average = "stimulus"          # repeats of one value are averaged into one row
# items = "stimulus"            # rows with one value show the same item, in every subject
# include = "good"              # rows where this column is 0 are left out

[model]
# penalty = "sos"               # or "lasso", "elastic-net", "ridge"
# l1_ratio = [0.1, 0.3, 0.5, 0.7, 0.9]   # for "sos" and "elastic-net"
# n_alphas = 30
# alpha_min_ratio = 0.03
# sets = {{ shape = "sphere", diameter = 18, overlap = 9 }}   # mm; or "cube"; or {{ atlas = "atlas.nii.gz" }}

[permutations]
maps = 0        # one fit each; 1000 is usual
accuracy = 0    # the whole nested procedure each
# seed = 0

[maps]
# fwhm = 9            # mm
# stability = false   # true adds a map of how often each voxel is selected

[[subjects]]    # repeat this table for subjects whose files are named otherwise
id = {ids}
"""

_INPUTS = {
    "images": """\
images = "{subject}/betas.nii.gz"   # one volume per row of samples; or a file per run, as "run-*.nii.gz"
mask = "{subject}/mask.nii.gz"
samples = "{subject}/samples.tsv"
""",
    "events": """\
images = "{subject}/func/*_bold.nii.gz"    # raw runs, which become one estimate per trial
events = "{subject}/func/*_events.tsv"
# confounds = "{subject}/func/*_timeseries.tsv"
mask = "{subject}/mask.nii.gz"

[glm]
# estimates = "trial"                # or "block", or "condition" for one in each run
# tr = 2.0                           # seconds; by default from each run's sidecars or header
# confounds = ["trans_?", "rot_?"]   # which columns to use
""",
    "matrix": """\
matrix = "{subject}/X.npy"          # rows x features: .npy, .mat or a table
coordinates = "{subject}/xyz.npy"   # a row for each feature, in mm
samples = "{subject}/samples.tsv"
""",
}


def init(
    file: Annotated[Path, typer.Argument(help="The file to write, or a folder for a study.toml.")] = Path("study.toml"),
    kind: Annotated[
        Literal["images", "events", "matrix"],
        typer.Option("--input", help="An image of trials, raw runs with events, or a matrix."),
    ] = "images",
    target: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column to predict.")] = None,
    subject: Annotated[list[str] | None, typer.Option(metavar="ID", help="A subject's id. May be repeated.")] = None,
) -> None:
    """Write a commented study file to fill in."""
    if file.is_dir() or not file.suffix:
        file /= "study.toml"
    if file.exists():
        raise FileExistsError(f"{file} already exists.")
    # JSON's strings and lists are also TOML's.
    column = json.dumps(target or ("trial_type" if kind == "events" else "label"), ensure_ascii=False)
    ids = json.dumps(subject or ["s01", "s02"], ensure_ascii=False)
    with atomic_file(file) as partial:
        partial.write_text(_TOP.format(target=column.ljust(20), ids=ids) + _INPUTS[kind], encoding="utf-8")
    say(f"Wrote {file}. Edit it, then: soslasso run {file} --check")
