"""The options for reading a table, which `fit` and `predict` share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

TableFile = Annotated[Path, Argument(metavar="TABLE", help="A CSV, TSV, xlsx or Parquet file, or a PLINK .bed file.")]
MoreFiles = Annotated[
    list[Path] | None, Argument(metavar="[BED]...", help="Further .bed files, as with one for each chromosome.")
]
Covariates = Annotated[Path | None, Option(metavar="FILE", help="For a .bed file: a table of people's covariates.")]
Samples = Annotated[
    Path | None,
    Option(metavar="FILE", help="A second table, with the target, matched to the first by sample name."),
]
Encoding = Annotated[str | None, Option(metavar="NAME", help="Such as cp1251, if not Unicode or Western European.")]
Delimiter = Annotated[str | None, Option(metavar="CHARACTER", help="One character, or tab or space.")]
Decimal = Annotated[str | None, Option(metavar="MARK", help="The decimal mark: . or ,")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")]
HeaderRow = Annotated[int | None, Option(metavar="ROW", help="The row that holds the column names, from 1.")]
Na = Annotated[
    list[str] | None,
    Option(metavar="WORD", help="What marks a missing value, in place of NA and the like. Repeatable."),
]
KeepCase = Annotated[bool, Option("--keep-case", help="Labels that differ only in case are different labels.")]


def all_files(table: Path, more: list[Path] | None) -> Path | list[Path]:
    """The one table, or the .bed files."""
    if not more:
        return table
    if other := [path for path in (table, *more) if path.suffix != ".bed"]:
        raise ValueError(f"{other[-1]} is one argument too many: only .bed files can come several at a time.")
    return [table, *more]


def take_reading(options: dict[str, Any]) -> Any:
    """Move these options out of a command's arguments, into a `ReadOptions`."""
    from soslasso.formats.tables import ReadOptions

    names = ("encoding", "delimiter", "decimal", "sheet", "header_row", "keep_case")
    return ReadOptions(missing=tuple(options.pop("na") or ()) or None, **{name: options.pop(name) for name in names})
