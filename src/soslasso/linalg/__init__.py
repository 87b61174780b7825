"""Linear algebra: working columns, Gram matrices, Cholesky updates, least squares, rank and ridge spectra."""
