"""soslasso beside its peers, on the same problems at the same accuracy: `python -m benchmarks.peers`."""
