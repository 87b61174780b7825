"""Estimators in scikit-learn's style."""
