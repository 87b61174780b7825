"""Compilation, threads and progress bars."""
