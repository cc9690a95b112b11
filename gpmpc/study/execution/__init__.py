"""Where a study's work is done and kept: processes, clusters and the cache."""
