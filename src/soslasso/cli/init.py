"""`soslasso init`, and the commented study file that it writes."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from soslasso.cli.console import say
from soslasso.formats.atomic import atomic_file

if TYPE_CHECKING:
    from soslasso.study.reading.survey import Survey

_TOP = """\
# Check this file with:  soslasso run study.toml --check
# Run it with:           soslasso run study.toml --out results
# Paths are relative to this file. Settings behind a # are optional, and show an example or the default.

target = {target}   # a column of the samples table: classes, or numbers for regression
{classes}   # rows with other labels are left out
# positive = "face"             # this class against the rest; otherwise, with over two, each against the rest
{grouping}# blocks = "block"              # rows that are not independent trials; they stay together
# average = "stimulus"          # repeats of one value are averaged into one row
# items = "stimulus"            # rows with one value show the same item, in every subject
# include = "good"              # rows where this column is 0 are left out
# covariates = ["rt"]           # regressed out of the features, inside each fold
# within_runs = "center"        # or "standardize"

[model]
# penalty = "sos"               # or "lasso", "elastic-net", "ridge"
# l1_ratio = [0, 0.1, 0.3, 0.5, 0.9]
# compare = ["lasso", "ridge"]  # a paired test against each, on the same folds
# n_alphas = 30
# alpha_min_ratio = 0.01
# sets = {{ shape = "sphere", diameter = 18, overlap = 9 }}   # mm; or "cube"; or {{ atlas = "atlas.nii.gz" }}

[permutations]
maps = 0        # one fit each; 1000 is usual
accuracy = 0    # the whole nested procedure each
# seed = 0

[maps]
# fwhm = 9            # mm
# stability = false   # true adds a map of how often each voxel is selected

"""
_GROUPING = """\
runs = "run"                    # the column that says which run a row is from; remove it if there is none
# folds = "fold"                # by default the runs or, without them, seeded stratified folds
"""
_BIDS_GROUPING = '# folds = "session"             # by default the runs\n'
_MESH = 'mesh = { left = "L.midthickness.surf.gii", right = "R.midthickness.surf.gii" }   # to be filled in\n'
_SUBJECTS = """\
[[subjects]]    # repeat this table for subjects whose files are named otherwise
id = {ids}
"""
_BIDS = """\
[bids]
root = {root}
derivatives = {derivatives}
task = {task}   # of {tasks}
space = {space}   # of {spaces}
{subjects}
# sessions = {sessions}
# exclude = ["sub-03", "sub-05_run-2"]
# mask = "region.nii.gz"   # within the brain masks of all the runs

[glm]
# estimates = "trial"    # or "block", or "condition" for one in each run
# strategy = "simple"    # or "scrubbing", "compcor"; by default the confounds are the six motion parameters
"""
_LISTED = 20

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
    "surfaces": """\
left = "{subject}/betas_hemi-L.func.gii"    # a CIFTI file goes in images, in place of these two
right = "{subject}/betas_hemi-R.func.gii"
samples = "{subject}/samples.tsv"
""",
    "matrix": """\
matrix = "{subject}/X.npy"          # rows x features: .npy, .mat or a table
coordinates = "{subject}/xyz.npy"   # a row for each feature, in mm
samples = "{subject}/samples.tsv"
""",
}


def _toml(value: object) -> str:
    """JSON's strings and lists are also TOML's."""
    return json.dumps(value, ensure_ascii=False)


def _top(target: str, classes: list[str], grouping: str) -> str:
    return _TOP.format(target=_toml(target).ljust(20), classes=f"# classes = {_toml(classes)}", grouping=grouping)


def _of_bids(found: "Survey", folder: Path, target: str, subjects: list[str] | None) -> str:
    """Say what the data set holds, and return its study file."""
    offered = {"Subjects": found.subjects, "Sessions": found.sessions, "Tasks": found.tasks, "Spaces": found.spaces}
    offered |= {"Columns of the events": found.columns, f"Values of {target}": found.labels}
    for name, items in offered.items():
        if items:
            say(f"{name} ({len(items):,}): {', '.join(items[:_LISTED])}" + ", ..." * (len(items) > _LISTED))
    if not found.labels:
        say(f"The events have no values of {target}, so set target to another of their columns.")
    if found.needs_mesh:
        say(f"Fill in mesh with the midthickness surfaces of {found.space}.")
    paths = {"root": found.root, "derivatives": found.derivatives}
    # A path beside the study file stays right when the two move together.
    values: dict[str, object] = {
        key: (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()
        for key, path in paths.items()
    }
    values |= {key: getattr(found, key) for key in ("task", "tasks", "space", "spaces")}
    values["sessions"] = found.sessions or ["1", "2"]
    chosen = f"subjects = {_toml(subjects)}" if subjects else f"# subjects = {_toml(found.subjects[:2])}"
    top = _top(target, found.labels[:_LISTED], _BIDS_GROUPING + _MESH * found.needs_mesh)
    return top + _BIDS.format(subjects=chosen, **{key: _toml(value) for key, value in values.items()})


def init(
    file: Annotated[Path, typer.Argument(help="The file to write, or a folder for a study.toml.")] = Path("study.toml"),
    kind: Annotated[
        Literal["images", "events", "surfaces", "matrix"] | None,
        typer.Option("--input", help="An image of trials (the default), raw runs with events, GIFTI, or a matrix."),
    ] = None,
    target: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column to predict.")] = None,
    subject: Annotated[list[str] | None, typer.Option(metavar="ID", help="A subject's id. May be repeated.")] = None,
    bids: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A BIDS data set that fMRIPrep has been run on.")
    ] = None,
    derivatives: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="fMRIPrep's output, if it is not under the data set's derivatives."),
    ] = None,
    task: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --bids. By default the one with most runs.")
    ] = None,
    space: Annotated[str | None, typer.Option(metavar="NAME", help="With --bids. By default an MNI space.")] = None,
) -> None:
    """Write a commented study file to fill in. With --bids, list what the data set holds, and fill it in from that."""
    if bids and kind:
        raise typer.BadParameter("it cannot apply with --bids, which finds the runs.", param_hint="--input")
    if not bids and (derivatives or task or space):
        raise typer.BadParameter("--derivatives, --task and --space go with it.", param_hint="--bids")
    if file.is_dir() or not file.suffix:
        file /= "study.toml"
    if file.exists():
        raise FileExistsError(f"{file} already exists.")
    target = target or ("trial_type" if bids or kind == "events" else "label")
    if bids:
        from soslasso.study.reading.survey import survey

        found = survey(_absolute(bids), derivatives and _absolute(derivatives), target, task, space)
        text = _of_bids(found, _absolute(file).parent, target, subject)
    else:
        text = _top(target, ["face", "house"], _GROUPING + 'mesh = "fsaverage5"\n' * (kind == "surfaces"))
        text += _SUBJECTS.format(ids=_toml(subject or ["s01", "s02"])) + _INPUTS[kind or "images"]
    with atomic_file(file) as partial:
        partial.write_text(text, encoding="utf-8")
    say(f"Wrote {file}. {'Choose the classes in it' if bids else 'Edit it'}, then: soslasso run {file} --check")


def _absolute(path: Path) -> Path:
    return path.expanduser().resolve()
