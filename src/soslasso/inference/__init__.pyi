from .bayesian import BayesianLasso as BayesianLasso
from .debiased import DebiasedLasso as DebiasedLasso
from .least_squares_summary import Summary as Summary
from .stability import StabilitySelection as StabilitySelection
