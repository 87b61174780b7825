"""A polygenic score: its variants' effects, matched to another cohort's alleles or written for PLINK."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

SCORE_FILE, FREQUENCY_FILE = "variants.score", "variants.afreq"
_SUFFIXES = (".bed", ".bim", ".fam", ".pgen")
_OTHER_STRAND = str.maketrans("ACGT", "TGCA")
_UNSEEN = ("0", ".")  # what PLINK writes for an allele that nobody in the file has


def is_genotypes(source: Any) -> bool:
    """Whether a fit's or a prediction's input is PLINK files."""
    first = source[0] if isinstance(source, list | tuple) and source else source
    if isinstance(first, str | os.PathLike):
        return Path(first).suffix in _SUFFIXES or (not Path(first).exists() and os.path.isfile(f"{first}.bed"))  # noqa: PTH113
    return type(source).__name__ == "Genotypes"  # which is slow to import


def _direction(fitted: tuple[str, str], found: tuple[str, str]) -> int:
    """1 if the alleles are the same, -1 if they are swapped, and otherwise 0."""
    for sign, pair in (1, fitted), (-1, fitted[::-1]):
        agrees = [ours == theirs for ours, theirs in zip(pair, found, strict=True) if theirs not in _UNSEEN]
        if agrees and all(agrees):
            return sign
    return 0


def _compare(fitted: tuple[str, str], found: tuple[str, str]) -> tuple[int, str]:
    """The direction in which a variant counts, and how its alleles matched."""
    flipped = fitted[0].translate(_OTHER_STRAND), fitted[1].translate(_OTHER_STRAND)
    is_snp = len(fitted[0]) == len(fitted[1]) == 1
    if sign := _direction(fitted, found):
        return sign, "ambiguous" if is_snp and flipped == fitted[::-1] else "same"
    if is_snp and not set(found) & set(_UNSEEN) and (sign := _direction(flipped, found)):
        return sign, "flipped"
    return 0, "mismatched"


@dataclass(frozen=True, eq=False)
class VariantEffects:
    """The variants in a model.

    Attributes
    ----------
    ids, chromosomes, positions : ndarray
    alleles, others : ndarray
        The allele that is counted, and the other one.
    coef : ndarray, outputs x variants
        The effect of each copy.
    means : ndarray
        The mean count in the fit, which stands in for a missing call and for an absent variant.
    """

    ids: np.ndarray
    chromosomes: np.ndarray
    positions: np.ndarray
    alleles: np.ndarray
    others: np.ndarray
    coef: np.ndarray
    means: np.ndarray

    def __post_init__(self) -> None:
        columns = self.ids, self.chromosomes, self.positions, self.alleles, self.others, self.means, *self.coef
        if len({column.shape for column in columns}) > 1 or not np.isfinite([self.means, *self.coef]).all():
            raise ValueError("The model's effects are not finite, or do not match its variants")

    def open(self, source: Any) -> Any:
        """The `Genotypes` of those of these variants that the files have. Other ids there may repeat."""
        from soslasso.data.genotypes import Genotypes

        def wanted(variants: Any) -> np.ndarray:
            held = variants["id"].isin(self.ids).to_numpy()
            return held if held.any() else np.arange(1)  # to read the people

        return source.subset(variants=wanted) if isinstance(source, Genotypes) else Genotypes(source, variants=wanted)

    def _directions(self, genotypes: Any, places: np.ndarray, notes: list[str]) -> np.ndarray:
        """For each of the genotypes' variants, which are ours at `places`: 1, -1, or 0 if it cannot be used."""
        fitted = zip(*(np.char.upper(own[places]).tolist() for own in (self.alleles, self.others)), strict=True)
        found = zip(*(genotypes.variants[name].str.upper() for name in ("a1", "a2")), strict=True)
        compared = list(map(_compare, fitted, found))
        counts = Counter(how for _, how in compared)
        # Where some variants are on the other strand, an A/T or C/G one could be on either.
        signs = np.array([0 if how == "ambiguous" and counts["flipped"] else sign for sign, how in compared])
        fate = "left out, as the strands differ" if counts["flipped"] else "taken to be on the same strand"
        notes.append(
            f"Of the model's {len(self.ids):,} variants, {np.count_nonzero(signs):,} were used: "
            f"{np.count_nonzero(signs < 0):,} with their alleles swapped, and {counts['flipped']:,} from the other "
            f"strand. Absent: {len(self.ids) - len(places):,}. With other alleles: {counts['mismatched']:,}. "
            f"Ambiguous (A/T or C/G, and {fate}): {counts['ambiguous']:,}."
        )
        return signs

    def scores(self, genotypes: Any, notes: list[str]) -> tuple[np.ndarray, int]:
        """People x outputs, for what `open` returned, and how many variants could not be used."""
        if not len(self.ids):
            return np.zeros((len(genotypes), len(self.coef))), 0
        place_of = {name: at for at, name in enumerate(self.ids.tolist())}
        places = np.array([place_of[name] for name in genotypes.variants["id"] if name in place_of], int)
        signs = self._directions(genotypes, places, notes) if len(places) else places
        if not signs.any():
            raise ValueError(
                f"{genotypes.source('.bim')} has none of the model's variants, such as {self.ids[0].item()!r} with "
                f"the alleles {self.alleles[0]} and {self.others[0]}. They are matched by id and alleles."
            )
        # Measured from the means, a variant that cannot be used adds nothing.
        means = np.where(signs < 0, 2 - self.means[places], self.means[places])
        weights = (self.coef[:, places] * signs).T
        sums = genotypes.filled_with(means).product(genotypes.n_unpenalised + np.arange(len(places)), weights)
        return sums - means @ weights + self.coef @ self.means, len(self.ids) - int(np.count_nonzero(signs))

    def write(self, folder: Path) -> None:
        """The files for plink2's --score and --read-freq."""
        names = ["BETA"] if len(self.coef) == 1 else [f"BETA{output + 1}" for output in range(len(self.coef))]
        places = {"A2": self.others, "CHROM": self.chromosomes, "POS": self.positions}
        files = {
            SCORE_FILE: {"ID": self.ids, "A1": self.alleles, **dict(zip(names, self.coef, strict=True)), **places},
            FREQUENCY_FILE: {"#ID": self.ids, "REF": self.others, "ALT": self.alleles, "ALT_FREQS": self.means / 2},
        }
        for name, columns in files.items():
            rows = [list(columns), *zip(*(own.tolist() for own in columns.values()), strict=True)]
            (folder / name).write_text("".join("\t".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
