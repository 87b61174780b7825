"""The command line: one file per command, each a thin call into the library.

Command files import nothing heavy at the top, so that `--help` answers at once.
"""

from typing import Annotated

import typer

from soslasso import __version__
from soslasso.cli import demo, init, run, wisc
from soslasso.cli.compile import compile_kernels
from soslasso.cli.console import announces_compiling, plain_messages
from soslasso.cli.fit import fit
from soslasso.cli.predict import predict

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

# The commands.
app.command()(announces_compiling(fit))
app.command()(predict)
app.command()(announces_compiling(demo.demo))
app.command()(init.init)
app.command()(announces_compiling(run.run))
app.command("compile")(compile_kernels)
app.add_typer(wisc.app, name="wisc")


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"soslasso {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Sparse regression: the lasso family on a table, and SOS Lasso on many subjects at once."""
    context.with_resource(plain_messages())


def main() -> None:
    """Run the `soslasso` command."""
    app(prog_name="soslasso")
