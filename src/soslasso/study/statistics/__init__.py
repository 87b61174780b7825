"""What makes the scores and maps of a study honest: blocks, items, folds, permutations and group maps."""
