"""The arrays that a fit needs, taken from PLINK files and their people's tables."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from soslasso.data.genotypes import Genotypes
from soslasso.formats.tables import ReadOptions, Table
from soslasso.tabular.columns import Column
from soslasso.tabular.effects import VariantEffects
from soslasso.tabular.encoded import EncodedTable
from soslasso.tabular.events import refuse_ignored_censoring
from soslasso.tabular.people import families, match_people, twins, uncoded_status
from soslasso.tabular.roles import Roles
from soslasso.tabular.settings import Settings

USUAL_MAF, USUAL_GENO = 0.01, 0.1
LARGE_COHORT = 3000  # people, from which one held-out split takes the place of nested folds
_FEWEST_FAMILIES = 2
_UNSUPPORTED = ("task", "debias", "features_in_rows", "keep")


def _check_settings(settings: Settings) -> None:
    for name in _UNSUPPORTED:
        if getattr(settings, name):
            advice = " Name covariates with --unpenalized." if name == "keep" else ""
            raise ValueError(f"--{name.replace('_', '-')} does not go with PLINK files.{advice}")
    if (
        settings.penalty in ("ridge", "constrained", "basis-pursuit", "least-squares", "bayesian")
        or settings.alpha == 0
    ):
        raise ValueError(
            "PLINK files need a penalty that selects: lasso, elastic-net, group, sos, scad, mcp, lq, slope."
        )


class EncodedGenotypes(EncodedTable):
    """`columns` and X are the covariates. The `features` are theirs, and then the variants that pass the filters."""

    large_from = LARGE_COHORT

    def __init__(self, source: Any, samples: Any, covariates: Any, reading: ReadOptions, settings: Settings) -> None:
        _check_settings(settings)
        self.notes: list[str] = []
        every = source if isinstance(source, Genotypes) else Genotypes(source, n_jobs=settings.jobs)
        if every.n_unpenalised:
            raise ValueError("Give the covariates by unpenalized= or covariates=, and not within the Genotypes.")
        table, rows, from_file = match_people(every, samples, covariates, reading, self.notes)
        self.name, self.reading, self.settings = every.source(), reading, settings.respelt(table.resolve)
        self._name_covariates(table, from_file)
        refuse_ignored_censoring(table, self.settings, table.distinct_names)
        known = self._with_outcome(table)
        table, rows = table.take(known), rows[known]
        usable = self._usable_rows(table)
        table, rows = table.take(usable), rows[usable]
        self._encode(table, None)
        self.genotypes, maf = self._filtered(every.subset(rows))
        self.groups = self.groups or families(every.people, rows, twins(self.genotypes, maf))
        if self.groups and not settings.groups and not settings.folds:
            self._note_families(len(self.groups.levels))
        self.facts = {**self.facts, "genome": self._genome()}
        self.features = np.append(self.features, self.genotypes.variants["id"].to_numpy(object))
        self.forced = np.arange(len(self.features)) < self.X.shape[1]
        self.identifier = None
        self.row_labels = {"row": rows + 1, "FID": self.genotypes.people["fid"], "IID": self.genotypes.people["iid"]}

    def _note_families(self, count: int) -> None:
        if count < _FEWEST_FAMILIES + self.settings.tuned:
            raise ValueError(
                f"The FIDs of {self.genotypes.source('.fam')} make only {count} families, too few to hold any out. "
                "If they name populations or batches, give --groups IID, or a column of the real families."
            )
        self.notes.append(f"Relatives and duplicates are kept together in the folds, as {count:,} families.")

    def _group_copies(self) -> None:
        """People are told apart by their variants, and not by their covariates."""

    def _name_covariates(self, table: Table, from_file: list[str]) -> None:
        settings = self.settings
        taken = {*settings.required, *(spelling for name in settings.drop for spelling in table.spellings(name))}
        if clash := sorted(taken.intersection(settings.unpenalized)):
            raise ValueError(f"Column {clash[0]!r} is dropped or has another role, so it cannot be a covariate.")
        names = [name for name in dict.fromkeys([*settings.unpenalized, *from_file]) if name not in taken]
        self.settings, self.roles = replace(settings, unpenalized=names), Roles(names)

    def _with_outcome(self, table: Table) -> np.ndarray:
        """The rows that have one. A cohort's files list everybody, whatever was measured."""
        settings = self.settings
        unknown = table.missing([name for name in (settings.target, settings.event) if name]).any(axis=1)
        is_status = settings.kind in ("auto", "classification") and settings.loss in (None, "logistic")
        if is_status and not settings.event and (uncoded := uncoded_status(table, settings.target)).any():
            unknown |= uncoded
            self.notes.append(
                f"As in PLINK, 1 in {settings.target!r} is a control, 2 a case and 0 unknown. "
                "If they are three values, give --kind regression or --loss multinomial."
            )
        if unknown.all():
            raise ValueError(f"{table.source} has no value of {settings.target!r} for anyone. Give it by --samples.")
        if unknown.any():
            self.notes.append(f"People left out for having no outcome: {unknown.sum():,} of {len(table):,}.")
        return np.flatnonzero(~unknown)

    def _refuse_no_columns(self) -> None:
        """The variants are enough."""

    def _filtered(self, genotypes: Genotypes) -> tuple[Genotypes, np.ndarray]:
        """With their minor allele frequencies. The filters look at no outcome, so they may look at everybody."""
        least = USUAL_MAF if self.settings.maf is None else self.settings.maf
        most = USUAL_GENO if self.settings.geno is None else self.settings.geno
        found = genotypes.frequencies()
        gappy = (found["missing"] > most).to_numpy()
        rare = ~gappy & ~((found["maf"] >= least) & (found["maf"] > 0)).to_numpy()
        self.facts = {
            "variants": {"read": len(found), "too_often_missing": int(gappy.sum()), "too_rare": int(rare.sum())},
            "filters": {"maf": least, "geno": most},
        }
        rarity = f"under {least:g}" if least else "0"
        self.notes.append(
            f"Of {len(found):,} variants, {gappy.sum():,} were left out for missing over {most:g} of their calls "
            f"(--geno), and {rare.sum():,} for a minor allele frequency of {rarity} (--maf)."
        )
        if (gappy | rare).all():
            raise ValueError(f"No variant of {self.name} is left. {self.notes[-1]}")
        return genotypes.subset(variants=~(gappy | rare)), found["maf"].to_numpy()[~(gappy | rare)]

    @functools.cached_property
    def all_columns(self) -> list[Column]:
        return [*self.columns, *map(Column, self.genotypes.variants["id"])]

    def _stored(self) -> list[Any]:
        return [self.genotypes.subset(covariates=super()._stored()[0]) if self.X.shape[1] else self.genotypes]

    def effects(self, coef: np.ndarray, means: np.ndarray) -> VariantEffects:
        """Of the variants in a model, from its outputs x features and the features' means."""
        first = self.X.shape[1]
        used = np.flatnonzero(coef[:, first:].any(axis=0))
        chosen = self.genotypes.variants.iloc[used]
        ids, chromosomes, alleles, others = (
            chosen[name].to_numpy().astype(str) for name in ("id", "chromosome", "a1", "a2")
        )
        positions = chosen["position"].to_numpy(np.int64)
        return VariantEffects(ids, chromosomes, positions, alleles, others, coef[:, first + used], means[first + used])

    def describe_variants(self, coefficients: pd.DataFrame) -> pd.DataFrame:
        """Without the variants that nothing selected, and with the places and alleles of the others."""
        shown = (
            coefficients["unpenalized"] | (coefficients["coefficient"] != 0) | (coefficients.get("frequency", 0) > 0)
        )
        kept = coefficients[shown]
        variants = self.genotypes.variants.reindex(kept.index % len(self.features) - self.X.shape[1]).set_axis(
            kept.index
        )
        places = variants[["chromosome", "position", "a1", "a2"]].astype({"position": "Int64"})
        return pd.concat(
            [kept.iloc[:, :1], places.astype(object).where(places.notna(), None), kept.iloc[:, 1:]], axis=1
        )

    def _genome(self) -> dict[str, list[int]]:
        """The first and last position on each chromosome."""
        spans = self.genotypes.variants.groupby("chromosome", sort=False)["position"].agg(["min", "max"])
        return dict(zip(spans.index, spans.to_numpy().tolist(), strict=True))
