"""The inner solver for the lasso and the elastic net: proximal Newton steps, each exact, with an updated factor."""
