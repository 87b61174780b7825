"""Penalties, one to a file."""
