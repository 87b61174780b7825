"""`soslasso init`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from soslasso.cli.console import say


class Input(StrEnum):
    IMAGES = "images"
    EVENTS = "events"
    MATRIX = "matrix"


def init(
    file: Annotated[Path, typer.Argument(help="The file to write, or a folder for a study.toml.")] = Path("study.toml"),
    kind: Annotated[
        Input, typer.Option("--input", help="An image of trials, raw runs with events, or a matrix.")
    ] = Input.IMAGES,
    target: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column to predict.")] = None,
    subject: Annotated[list[str] | None, typer.Option(metavar="ID", help="A subject's id. May be repeated.")] = None,
) -> None:
    """Write a commented study file to fill in."""
    from soslasso.study.starter import write_starter

    if file.is_dir() or not file.suffix:
        file /= "study.toml"
    write_starter(file, kind, target, subject or ())
    say(f"Wrote {file}. Edit it, then: soslasso run {file} --check")
