"""Fits straight from PLINK files, against bigstatsr and adelie. Run it as `python -m benchmarks.genotypes`."""
