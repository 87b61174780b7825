"""Small PLINK filesets, written by bed-reader."""

import numpy as np
import pytest

bed_reader = pytest.importorskip("bed_reader")


def draw_counts(n_people, n_variants, seed=0, missing=0.03):
    """Counts with some linkage. Variants 1 to 3 do not vary, and variant 4 has no call."""
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(2, n_people, n_variants))
    latent[..., 1:] += 0.7 * latent[..., :-1]
    counts = (latent > rng.uniform(-0.5, 1.5, n_variants)).sum(axis=0).astype(float)
    counts[:, 1:5] = 0, 1, 2, np.nan
    counts[rng.random(counts.shape) < missing] = np.nan
    return counts


def write_bed(path, counts, first=0, **properties):
    n_people, numbers = len(counts), first + np.arange(counts.shape[1])
    usual = {
        "fid": [f"f{at}" for at in range(n_people)],
        "iid": [f"p{at}" for at in range(n_people)],
        "sid": [f"rs{at}" for at in numbers],
        "chromosome": [str(1 + at // 40) for at in numbers],
        "bp_position": 1000 * (1 + numbers % 40),
        "allele_1": ["A"] * len(numbers),
        "allele_2": ["G"] * len(numbers),
    }
    bed_reader.to_bed(path, np.ascontiguousarray(counts), properties=usual | properties)
    return path


def filled(counts, weights=None):
    """With each variant's weighted mean in place of its missing calls."""
    gaps, weights = np.isnan(counts), np.ones(len(counts)) if weights is None else weights
    return np.where(gaps, weights @ np.nan_to_num(counts) / np.maximum(weights @ ~gaps, 1e-300), counts)
