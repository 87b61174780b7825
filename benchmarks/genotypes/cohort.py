"""Simulated genotypes with linkage, and a polygenic trait."""

from dataclasses import dataclass
from pathlib import Path

import numba
import numpy as np

from ..peers.environments import WORKSPACE

BLOCK, POOL, NEIGHBOURS = 50, 256, 0.9  # variants; haplotypes; the latent correlation of adjacent variants
HERITABILITY, CAUSAL = 0.5, 1000


@numba.njit(cache=True)
def _pack(haplotypes: np.ndarray, mothers: np.ndarray, fathers: np.ndarray) -> np.ndarray:
    codes, packed = np.array([3, 2, 0], np.uint8), np.zeros((len(haplotypes), (len(mothers) + 3) // 4), np.uint8)
    for j, alleles in enumerate(haplotypes):
        for i in range(len(mothers)):
            packed[j, i >> 2] |= codes[alleles[mothers[i]] + alleles[fathers[i]]] << 2 * (i & 3)
    return packed


def _haplotypes(rng: np.random.Generator) -> np.ndarray:
    """Variants x haplotypes, with frequencies from 0.01 to 0.5."""
    latent = rng.normal(size=(BLOCK, POOL))
    for j in range(1, BLOCK):
        latent[j] = NEIGHBOURS * latent[j - 1] + np.sqrt(1 - NEIGHBOURS**2) * latent[j]
    return (latent.argsort(axis=1).argsort(axis=1) < POOL * rng.uniform(0.01, 0.5, (BLOCK, 1))).astype(np.uint8)


def _lose_calls(packed: np.ndarray, n_people: int, share: float, rng: np.random.Generator) -> None:
    count = int(share * len(packed) * n_people)
    variant, person = rng.integers(len(packed), size=count), rng.integers(n_people, size=count)
    shift = 2 * (person & 3)
    packed[variant, person >> 2] = packed[variant, person >> 2] & ~(3 << shift) | 1 << shift


@dataclass(frozen=True)
class Cohort:
    """In each block of variants, every person has two haplotypes from a pool."""

    people: int
    variants: int
    missing: float = 0.0

    @property
    def folder(self) -> Path:
        return WORKSPACE / "genotypes" / f"{self.people}x{self.variants}-{self.missing:g}"

    def write(self) -> Path:
        """Make the folder, unless it is there: cohort.bed with its .bim and .fam, and y.txt."""
        folder, (rng, gaps) = self.folder, np.random.default_rng(0).spawn(2)
        if (folder / "y.txt").exists():
            return folder
        folder.mkdir(parents=True, exist_ok=True)
        effects, genetic = np.zeros(self.variants), np.zeros(self.people)
        effects[rng.choice(self.variants, CAUSAL, replace=False)] = rng.normal(size=CAUSAL)
        with (folder / "cohort.bed").open("wb") as bed:
            bed.write(b"\x6c\x1b\x01")
            for own in effects.reshape(-1, BLOCK):
                haplotypes, parents = _haplotypes(rng), rng.integers(POOL, size=(2, self.people), dtype=np.uint8)
                genetic += (own / haplotypes.std(axis=1) @ haplotypes)[parents].sum(axis=0)
                packed = _pack(haplotypes, *parents)
                _lose_calls(packed, self.people, self.missing, gaps)
                bed.write(packed.tobytes())
        chromosomes = 1 + np.arange(self.variants) * 22 // self.variants
        lines = (f"{own}\trs{j}\t0\t{1000 * (j + 1)}\tA\tG\n" for j, own in enumerate(chromosomes))
        (folder / "cohort.bim").write_text("".join(lines))
        (folder / "cohort.fam").write_text("".join(f"p{i} p{i} 0 0 0 -9\n" for i in range(self.people)))
        noise = np.sqrt(1 - HERITABILITY) * rng.normal(size=self.people)
        np.savetxt(folder / "y.txt", np.sqrt(HERITABILITY) * (genetic - genetic.mean()) / genetic.std() + noise)
        return folder
