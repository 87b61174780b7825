"""Simulated data."""

from .simulated import SimulatedStudy, simulate_study

__all__ = ["SimulatedStudy", "simulate_study"]
