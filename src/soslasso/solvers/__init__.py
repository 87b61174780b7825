"""The path loop, its result and the inner solvers."""
