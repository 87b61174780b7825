"""How X is stored and read."""
