"""A multi-subject study, from files to a report."""
