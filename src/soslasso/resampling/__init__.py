"""Fitting on some rows and scoring on others: splits, grids, metrics, one nested driver, and its executors."""
