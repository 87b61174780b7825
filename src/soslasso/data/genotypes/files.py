"""A PLINK 1 fileset, or one for each chromosome: checked, and mapped into memory."""

import glob
import mmap
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from soslasso.runtime.extras import import_extra
from soslasso.runtime.text import natural_order

Bytes = NDArray[np.uint8]
Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_MAGIC, _HEADER = b"\x6c\x1b", 3
_PEOPLE = {"fid": "fid", "iid": "iid", "father": "father", "mother": "mother", "sex": "sex", "phenotype": "pheno"}
_VARIANTS = {"chromosome": "chromosome", "id": "sid", "position": "bp_position", "a1": "allele_1", "a2": "allele_2"}
_REWRITE = "Write it again with plink2 --make-bed."
_SAMPLED = 200  # variants whose last byte is held against the count of people


class BedFile:
    """`calls` has a row of bytes for each variant, with four people to a byte from its low bits up.

    The code 0 is two copies of the first allele, 1 a missing call, 2 one copy, and 3 none.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.fam, self.bim = path, path.with_suffix(".fam"), path.with_suffix(".bim")
        self._check_header()
        self.people, self.variants = self._table(self.fam, _PEOPLE), self._table(self.bim, _VARIANTS)
        self._map()
        self._check_last_byte()

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in ("calls", "_memory")}
        return state | {"path": self.path.resolve()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._map()

    def _check_header(self) -> None:
        if self.path.suffix == ".pgen":
            raise ValueError(f"{self.path} is in PLINK 2's own format. {_REWRITE}")
        with self.path.open("rb") as stream:
            header = stream.read(_HEADER)
        if header == _MAGIC + b"\x00":
            raise ValueError(f"{self.path} has the old sample-major layout. {_REWRITE}")
        if header != _MAGIC + b"\x01":
            raise ValueError(f"{self.path} does not start as a PLINK .bed file does.")

    def _table(self, path: Path, columns: dict[str, str]) -> pd.DataFrame:
        if not path.is_file():
            raise FileNotFoundError(f"{self.path} needs {path.name} beside it.")
        reader = import_extra("bed_reader", "genotypes").open_bed(self.path, skip_format_check=True)
        try:
            with warnings.catch_warnings(action="ignore"):
                table = pd.DataFrame({name: getattr(reader, source) for name, source in columns.items()})
        except (ValueError, IndexError, OverflowError) as error:
            raise ValueError(f"{path} is not a PLINK {path.suffix} file of six columns: {error}") from None
        if not len(table):
            raise ValueError(f"{path} is empty.")
        return table

    def _map(self) -> None:
        n_variants, width = len(self.variants), -(-len(self.people) // 4)
        if (size := self.path.stat().st_size) != (wanted := _HEADER + n_variants * width):
            cause = "is cut short, or does" if size < wanted else "does"
            raise ValueError(
                f"{self.path} has {size:,} bytes, but the {len(self.people):,} people of {self.fam.name} and the "
                f"{n_variants:,} variants of {self.bim.name} take {wanted:,}. It {cause} not belong with them."
            )
        with self.path.open("rb") as stream:
            self._memory = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        self.calls: Bytes = np.frombuffer(self._memory, np.uint8, offset=_HEADER).reshape(n_variants, width)

    def _check_last_byte(self) -> None:
        """A count of people that is out by under four can leave the size right."""
        sampled = self.calls[:: 1 + len(self.calls) // _SAMPLED]
        used = 2 * ((len(self.people) - 1) % 4 + 1)
        last = sampled[:, -1].astype(int)
        if np.ptp(last >> used):
            raise ValueError(f"{self.path} has calls for more people than the {len(self.people):,} of {self.fam.name}.")
        is_blank = len(sampled) >= _SAMPLED // 2 and not (last >> (used - 2)).any()
        if is_blank and np.mean(sampled[:, 0] & 3 == 0) < 0.5:  # padding reads as the first allele, twice
            raise ValueError(
                f"{self.path} has calls for fewer people than the {len(self.people):,} of {self.fam.name}."
            )

    def read_ahead(self, first: int, last: int) -> None:
        """Ask for these variants' pages, so that a file which is not in memory is read in order."""
        if hasattr(mmap, "MADV_WILLNEED"):
            start = (_HEADER + first * self.calls.shape[1]) // mmap.PAGESIZE * mmap.PAGESIZE
            self._memory.madvise(mmap.MADV_WILLNEED, start, (last + 1) * self.calls.shape[1] + _HEADER - start)


def _beds(given: str) -> list[Path]:
    """Those that a path means. It may lack the suffix, as PLINK's --bfile does, or have wildcards."""
    path = Path(given)
    if path.suffix in (".bim", ".fam"):
        path = path.with_suffix(".bed")
    elif path.suffix not in (".bed", ".pgen"):
        path = Path(f"{given}.bed")
    if path.is_file():
        return [path]
    if matches := glob.glob(str(path)):  # noqa: PTH207  The pattern may be absolute.
        return [Path(match) for match in sorted(matches, key=natural_order)]
    raise FileNotFoundError(f"{path} does not exist.")


def open_files(paths: Paths) -> list[BedFile]:
    """Files that hold the same people in the same order, each of them once."""
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    files = [BedFile(path) for given in listed for path in _beds(os.fspath(given))]
    if not files:
        raise ValueError("The list of .bed files is empty.")
    first, ids = files[0], files[0].people[["fid", "iid"]]
    if len(repeated := ids[ids.duplicated()]):
        raise ValueError(f"{first.fam} has more than one person with the ids {' '.join(repeated.iloc[0])!r}.")
    for other in files[1:]:
        if not other.people[["fid", "iid"]].equals(ids):
            raise ValueError(f"{other.fam} does not list the people of {first.fam}, in the same order.")
    return files
