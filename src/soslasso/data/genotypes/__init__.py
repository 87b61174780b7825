"""PLINK genotypes as X, read in place."""

from soslasso.data.genotypes.storage import Genotypes

__all__ = ["Genotypes"]
