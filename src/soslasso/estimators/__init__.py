"""Estimators in scikit-learn's style. Their public names are at the top level, and load on first use."""
