"""The inner solver for sets, nonconvex penalties and huge supports: coordinate sweeps and Newton steps."""
