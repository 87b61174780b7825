"""Standard errors, posteriors and selection with error control."""
