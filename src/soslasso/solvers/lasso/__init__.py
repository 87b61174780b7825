"""The inner solver for the lasso and the elastic net: exact steps with an updated Cholesky factor."""
