"""One table, from a file to a report."""
