"""`soslasso run`."""

from pathlib import Path
from typing import Annotated

import typer

from soslasso.cli.console import say

Jobs = Annotated[int | None, typer.Option(metavar="N", help="How many cores to use.  [default: all]")]


def run(
    study: Annotated[Path, typer.Argument(metavar="STUDY.toml", help="The study file; `soslasso init` writes one.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder for results and checkpoints.")] = None,
    jobs: Jobs = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Fit on the workers of this Dask scheduler.")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Validate everything and print the work ahead, without fitting.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace results that came from other data or settings.")
    ] = False,
) -> None:
    """Run a multi-subject study, from images to maps. The same command resumes one that was stopped."""
    if out is None and not check:
        raise typer.BadParameter("give a folder for the results, or use --check.", param_hint="--out")

    from soslasso.study.outputs import check_output
    from soslasso.study.workflow import Study, run_plan

    plan = Study.from_toml(study).check(None if check else out)
    if check or out is None:
        if out is not None:
            check_output(out, plan, overwrite)
        print(plan)
        return
    say(str(plan))
    result = run_plan(plan, out, jobs, scheduler, overwrite)
    for note in result.notes[len(plan.notes) :]:
        say(f"Note: {note}")
    if result.n_reused:
        say(f"Reused {result.n_reused:,} of {result.n_fits:,} fits from checkpoints, and wrote the results anew.")
    print(result)
    say(f"Report: {out / 'report.html'}")
