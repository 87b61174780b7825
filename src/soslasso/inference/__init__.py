"""Intervals, tests and error control: least-squares tables, the Bayesian lasso, stability and debiasing."""
