"""From a study's files to its rows of features."""
