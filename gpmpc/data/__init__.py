"""Reading tables, cutting them into records, and the archive format."""
