from .least_squares_summary import Summary as Summary
