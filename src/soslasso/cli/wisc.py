"""`soslasso wisc`: the files of the MATLAB toolbox WISC_MVPA."""

from pathlib import Path
from typing import Annotated

import typer

from soslasso.cli.console import announces_compiling, say

app = typer.Typer(help="Run, convert or read the files of the MATLAB toolbox WISC_MVPA.", no_args_is_help=True)

JobFile = Annotated[Path, typer.Argument(metavar="FILE", help="A params.json or a stub.yaml.")]
Data = Annotated[Path | None, typer.Option(help="A folder in which to look first for the job's files.")]
AsDocumented = Annotated[
    bool,
    typer.Option("--as-documented", help="Weigh the L1 norm by lamL1, not by the old solver's lamSOS * lamL1."),
]


@app.command()
@announces_compiling
def run(
    file: JobFile,
    out: Annotated[Path, typer.Option(help="The folder for results.mat; a stub's jobs get numbered ones in it.")],
    data: Data = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="Models to fit at once. [default: one per core]")] = None,
    tol: Annotated[float, typer.Option(help="The duality gap to reach, relative to the objective.")] = 1e-6,
    as_documented: AsDocumented = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")] = False,
) -> None:
    """Run a lasso, ridge, soslasso, growl or L1L2 job, and write its results as the toolbox would."""
    from soslasso import wisc

    files = wisc.run(file, out, data=data, n_jobs=jobs or -1, tol=tol, as_documented=as_documented, overwrite=overwrite)
    say(f"Wrote {files[0]}" + f" to {files[-1]}" * (len(files) > 1))


@app.command()
def convert(
    file: JobFile,
    out: Annotated[Path, typer.Option(help="A folder, or the name of the .toml file.")] = Path(),
    data: Data = None,
    as_documented: AsDocumented = False,
) -> None:
    """Turn a job or a stub into a study.toml, for `soslasso run`."""
    from soslasso import wisc

    for study in wisc.convert(file, out, data=data, as_documented=as_documented):
        say(f"Wrote {study}. Its comments say what changed.")


@app.command()
def show(file: Annotated[Path, typer.Argument(help="A job, a stub, metadata or results.")]) -> None:
    """Summarise a file of the toolbox."""
    from soslasso import wisc

    typer.echo(wisc.describe(file))
