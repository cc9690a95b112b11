"""Studies: the file, the runner and the report."""
