from .least_squares_summary import Summary as Summary
from .stability import StabilitySelection as StabilitySelection
